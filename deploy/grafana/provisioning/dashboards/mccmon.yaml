apiVersion: 1
providers:
  - name: mccmon
    type: file
    options:
      path: /etc/grafana/dashboards
