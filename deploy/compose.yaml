# GRAFANA_PASSWORD=... docker compose -f deploy/compose.yaml up
# All three use the host's network and listen on its loopback alone. For keys, see docs/deployment.md.
services:
  nctr:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [run, --config, /etc/nctr/nctr.toml, --state, /var/lib/nctr/state]
    volumes:
      - ./nctr.toml:/etc/nctr/nctr.toml:ro
      # The folder and not its files, so that a key that is added or deleted on the host is seen at once.
      - ./keys:/etc/nctr/keys:ro
      - state:/var/lib/nctr
      - kernels:/var/cache/nctr
    network_mode: host
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 4g
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v2.53.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    network_mode: host
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/nctr.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/nctr.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/nctr.json:ro
      - grafana:/var/lib/grafana
    network_mode: host
    restart: unless-stopped

volumes: { state: {}, kernels: {}, prometheus: {}, grafana: {} }
