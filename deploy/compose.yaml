# A trial on one machine, open to loopback alone:
#   lpath-stream fit IMAGES --out bundles/first && ln -s first bundles/live
#   BUNDLES=$PWD/bundles docker compose -f deploy/compose.yaml up --build
services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_MESSAGE_MAX_BYTES: "67108864"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      # It also creates the input topic, which the worker waits for.
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists --topic images --partitions 6
      interval: 30s
      timeout: 30s
      start_period: 60s

  worker:
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
      args: {INSTALL: "${INSTALL:-light}"} # INSTALL=full for a bundle that needs torch
    command: [run, /bundles/live, --metrics-port, "9464", --metrics-host, 0.0.0.0]
    environment: &settings
      LPATH_BOOTSTRAP_SERVERS: kafka:19092
      LPATH_TOPIC: images
    volumes: ["${BUNDLES:?Set BUNDLES to the absolute path of a folder that holds the bundle live}:/bundles:ro"]
    depends_on:
      kafka: {condition: service_healthy}
    restart: unless-stopped
    stop_grace_period: 60s
    mem_limit: 4g # the worker keeps its decoders within it
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]
      start_period: 60s

  archive:
    build: *build
    command: [archive, --follow, --out, /archive]
    environment: *settings
    volumes: ["archive:/archive"]
    depends_on: [worker]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/lpath-stream/dashboard.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboard.json:/etc/lpath-stream/dashboard.json:ro

volumes:
  kafka:
  archive:
