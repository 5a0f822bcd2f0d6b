apiVersion: 1
providers:
  - { name: nctr, type: file, options: { path: /etc/grafana/dashboards } }
