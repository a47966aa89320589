# Kafka, the service, simulated traffic and dashboards:
# docker compose -f deploy/compose.yaml up --build
name: stream-bandit

x-client: &client
  build: {context: .., dockerfile: deploy/Dockerfile}
  depends_on:
    kafka: {condition: service_healthy}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  STREAM_BANDIT_BOOTSTRAP_SERVERS: kafka:9092
  STREAM_BANDIT_TOPIC: payments
  STREAM_BANDIT_CONNECT_TIMEOUT: "60"

services:
  kafka:
    image: apache/kafka:4.2.2  # Later releases have KAFKA-20734.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # The simulated traffic never ends, so retention is short.
      KAFKA_LOG_RETENTION_HOURS: "1"
      KAFKA_LOG_SEGMENT_BYTES: "67108864"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  stream-bandit:
    <<: *client
    command: [run]
    environment:
      <<: *settings
      STREAM_BANDIT_WORKER_ID: compose-0
    ports: ["127.0.0.1:9464:9464"]

  traffic:
    <<: *client
    command: [traffic]
    environment: *settings

  prometheus:
    image: prom/prometheus:v3.17.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      # Anonymous read-only access, with login disabled.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-bandit.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
