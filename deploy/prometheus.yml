global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml
  - totals.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: crashcast
    static_configs:
      - targets: ["127.0.0.1:9555"]
    # Where the daemon has keys:
    # authorization:
    #   credentials_file: prometheus.token
