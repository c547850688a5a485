# The whole stack on one Linux host. Each part shares the host's network and listens only on its
# loopback, so these files are the same as without containers.
name: crashcast

x-service: &service
  network_mode: host
  restart: unless-stopped

services:
  crashcast:
    <<: *service
    build: {context: .., dockerfile: deploy/Containerfile}
    init: true
    stop_grace_period: 30s
    volumes:
      - ${CRASHCAST_SITE:?name the folder with crashcast.toml and stations.csv}:/etc/crashcast:ro
      - state:/var/lib/crashcast

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.listen-address=127.0.0.1:9090
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=400d
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./rules.yml:/etc/prometheus/rules.yml:ro
      - ./totals.yml:/etc/prometheus/totals.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --web.listen-address=127.0.0.1:9093
      - --cluster.listen-address=
      - --storage.path=/alertmanager
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/crashcast.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/crashcast.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/crashcast.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  alertmanager:
  grafana:
