// Generated from niceeval/agents/converters/tables.json by scripts/generate_tables.py. Do not edit.
// prettier-ignore
export const TABLES = {
 "tools": {
  "file_read": {
   "names": [
    "Read",
    "read",
    "read_file",
    "read_many_files",
    "fs_read",
    "view_image"
   ],
   "targets": [
    "file_path",
    "filePath",
    "path",
    "notebook_path",
    "include"
   ]
  },
  "file_write": {
   "names": [
    "Write",
    "write",
    "write_file",
    "fs_write"
   ],
   "targets": [
    "file_path",
    "filePath",
    "path",
    "notebook_path"
   ]
  },
  "file_edit": {
   "names": [
    "Edit",
    "MultiEdit",
    "NotebookEdit",
    "edit",
    "multiedit",
    "replace",
    "fs_edit"
   ],
   "targets": [
    "file_path",
    "filePath",
    "path",
    "notebook_path"
   ]
  },
  "shell": {
   "names": [
    "Bash",
    "Monitor",
    "PowerShell",
    "bash",
    "powershell",
    "exec_command",
    "write_stdin",
    "shell_command",
    "run_shell_command"
   ],
   "targets": [
    "command",
    "cmd",
    "chars"
   ]
  },
  "web_fetch": {
   "names": [
    "WebFetch",
    "webfetch",
    "web_fetch"
   ],
   "targets": [
    "url",
    "prompt"
   ]
  },
  "web_search": {
   "names": [
    "WebSearch",
    "websearch",
    "web_search",
    "google_web_search"
   ],
   "targets": [
    "query"
   ]
  },
  "glob": {
   "names": [
    "Glob",
    "glob",
    "find"
   ],
   "targets": [
    "pattern"
   ]
  },
  "grep": {
   "names": [
    "Grep",
    "grep",
    "grep_search"
   ],
   "targets": [
    "pattern"
   ]
  },
  "list_dir": {
   "names": [
    "LS",
    "ls",
    "list",
    "list_dir",
    "list_directory"
   ],
   "targets": [
    "path",
    "dir_path"
   ]
  },
  "agent_task": {
   "names": [
    "Agent",
    "Task",
    "task",
    "spawn_agent",
    "invoke_agent",
    "subagent"
   ],
   "targets": [
    "subagent_type",
    "agent_name",
    "agent_type",
    "task_name"
   ]
  },
  "load_skill": {
   "names": [
    "Skill",
    "skill",
    "activate_skill"
   ],
   "targets": [
    "skill",
    "name"
   ]
  }
 },
 "ignored": {
  "claude": [
   "tool_progress",
   "tool_use_summary",
   "auth_status",
   "rate_limit_event",
   "keep_alive",
   "prompt_suggestion",
   "active_goal",
   "conversation_reset",
   "control_response",
   "control_cancel_request"
  ],
  "claudeSystem": [
   "status",
   "api_retry",
   "control_request_progress",
   "thinking_tokens",
   "session_state_changed",
   "hook_started",
   "hook_progress",
   "hook_response",
   "plugin_install",
   "commands_changed",
   "memory_recall",
   "task_updated",
   "task_progress",
   "background_tasks_changed",
   "worker_shutting_down",
   "files_persisted",
   "notification",
   "informational",
   "local_command_output",
   "elicitation_complete",
   "mirror_error",
   "model_refusal_fallback",
   "model_refusal_no_fallback",
   "session_writes_lost"
  ],
  "pi": [
   "turn_start",
   "turn_end",
   "message_start",
   "message_update",
   "tool_execution_update",
   "queue_update",
   "entry_appended",
   "session_info_changed",
   "thinking_level_changed",
   "compaction_start",
   "auto_retry_start",
   "auto_retry_end"
  ]
 }
};
