# What ${HOST_VERIFIER_LOGS_PATH} and its siblings name in a task's compose file.
volumes:
  verifier-logs:
  agent-logs:
  artifacts-logs:
