services:
  main:
    volumes: ["data:/data"]
    depends_on: {store: {condition: service_started}}
  store:
    image: niceeval-test-busybox
    command: [sleep, "999"]
    volumes: ["data:/data", "${FAULTS_SIGNS}:/signs"]
    healthcheck: {test: [CMD, test, "!", -e, /signs/sick], interval: 1s, retries: 1}
volumes:
  data:
