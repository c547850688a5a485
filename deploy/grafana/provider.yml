apiVersion: 1
providers:
  - name: crashcast
    type: file
    options:
      path: /etc/grafana/dashboards
