#   docker compose --profile all up -d      Collector, Jaeger, Tempo, Prometheus and Grafana
#   docker compose --profile jaeger up -d   Collector and Jaeger
#
# Anyone who reaches a port can read and send, so every port is published on 127.0.0.1 only.
name: otel-tune

x-service: &service
  restart: unless-stopped
  logging:
    driver: local # rotates; the default driver grows without bound

x-collector: &collector
  <<: *service
  image: otel/opentelemetry-collector-contrib:0.165.0
  mem_limit: 1g # above the memory limiter's 768 MiB
  environment:
    COLLECTOR_GRPC_ENDPOINT: 0.0.0.0:4317
    COLLECTOR_HTTP_ENDPOINT: 0.0.0.0:4318
    COLLECTOR_METRICS_ENDPOINT: 0.0.0.0:8889
    COLLECTOR_HEALTH_ENDPOINT: 0.0.0.0:13133
    COLLECTOR_QUEUE_DIR: /data/queue
    JAEGER_OTLP_ENDPOINT: jaeger:4317
    TEMPO_OTLP_ENDPOINT: tempo:4317
  volumes:
    - ./collector.yaml:/etc/otel-tune/collector.yaml:ro
    - ./collector-jaeger-only.yaml:/etc/otel-tune/collector-jaeger-only.yaml:ro
    - queue:/data/queue
  ports:
    - 127.0.0.1:4317:4317
    - 127.0.0.1:4318:4318
    - 127.0.0.1:13133:13133
  depends_on: &after-volume-owner
    volume-owner:
      condition: service_completed_successfully

services:
  # A new volume belongs to root. The Collector and Jaeger run as user 10001, and their images
  # have no data folder whose owner the volume could inherit.
  volume-owner:
    profiles: [all, jaeger]
    image: busybox:1.37.0
    command: [chown, "10001:10001", /data/queue, /data/jaeger]
    network_mode: none
    volumes:
      - queue:/data/queue
      - jaeger:/data/jaeger

  collector:
    <<: *collector
    profiles: [all]
    command:
      - --config=/etc/otel-tune/collector.yaml

  collector-jaeger-only:
    <<: *collector
    profiles: [jaeger]
    command:
      - --config=/etc/otel-tune/collector.yaml
      - --config=/etc/otel-tune/collector-jaeger-only.yaml

  jaeger:
    <<: *service
    profiles: [all, jaeger]
    # 2.21 removed HTTP routes that Grafana's Jaeger data source still calls.
    image: jaegertracing/jaeger:2.20.0
    command:
      - --config=/etc/otel-tune/jaeger.yaml
    environment:
      JAEGER_OTLP_ENDPOINT: 0.0.0.0:4317
      JAEGER_UI_ENDPOINT: 0.0.0.0:16686
      JAEGER_UI_CONFIG: /etc/otel-tune/jaeger-ui.json
      JAEGER_DATA_DIR: /data/jaeger
    volumes:
      - ./jaeger.yaml:/etc/otel-tune/jaeger.yaml:ro
      - ./jaeger-ui.json:/etc/otel-tune/jaeger-ui.json:ro
      - jaeger:/data/jaeger
    ports:
      - 127.0.0.1:16686:16686
    depends_on: *after-volume-owner

  tempo:
    <<: *service
    profiles: [all]
    image: grafana/tempo:3.1.1
    command:
      - -config.file=/etc/otel-tune/tempo.yaml
    volumes:
      - ./tempo.yaml:/etc/otel-tune/tempo.yaml:ro
      - tempo:/var/tempo
    ports:
      - 127.0.0.1:3200:3200

  prometheus:
    <<: *service
    profiles: [all]
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/otel-tune/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ./prometheus.yaml:/etc/otel-tune/prometheus.yaml:ro
      - ./prometheus-targets.yaml:/etc/otel-tune/prometheus-targets.yaml:ro
      - ./alerts.yaml:/etc/otel-tune/alerts.yaml:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *service
    profiles: [all]
    image: grafana/grafana:13.2.5
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      # Lets a viewer open Explore, where trace links lead. Deprecated, but Grafana 13 honours it;
      # the alternative makes every visitor an editor.
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      # Or each start would replace the image's data source plugins with the newest.
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/otel-tune/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards/grafana:/etc/otel-tune/dashboards:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000

volumes:
  queue:
  jaeger:
  tempo:
  prometheus:
  grafana:
