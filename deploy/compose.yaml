# The whole chain, on simulated traffic: docker compose -f deploy/compose.yaml up --build
# It has no logins, so every port is open to this machine alone.

x-mccmon: &mccmon
  build:
    context: ..
    dockerfile: deploy/docker/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: on-failure

services:
  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "localhost:9092"]
      interval: 10s
      timeout: 30s
      retries: 12

  traffic:
    <<: *mccmon
    command: [demo, --send-to, "kafka:9092"]
    depends_on:
      kafka: {condition: service_healthy}
    # It first sends days of history, which mccmon must find as a backlog and not take for live traffic.
    healthcheck:
      test: [CMD, sleep, "20"]
      interval: 2s
      timeout: 30s

  mccmon:
    <<: *mccmon
    depends_on:
      traffic: {condition: service_healthy}
    environment:
      MCCMON_KAFKA__BOOTSTRAP_SERVERS: kafka:9092
    volumes:
      - ../config/demo.yaml:/etc/mccmon/mccmon.yaml:ro
      - mccmon:/var/lib/mccmon
    ports: ["127.0.0.1:10622:10622"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/alertmanager.yaml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes: ["./prometheus/alertmanager.yaml:/etc/alertmanager/alertmanager.yaml:ro"]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mccmon.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/mccmon.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  kafka:
  mccmon:
