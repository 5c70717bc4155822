# Watches the simulated payments that `mccmon demo --send-to HOST:PORT` sends to Kafka:
#
#     mccmon run --config config/demo.yaml --bootstrap-servers HOST:PORT
kafka:
  bootstrap_servers: localhost:9092

tasks:
  fraud:
    sources:
      - topic: predictions
      - topic: outcomes
    slices: [country]
    windows: [5m, 1h, 24h, 7d]
    compare: [v1, v2]              # the champion, then the challenger
    alerts:
      - {name: low, below: 0.65, severity: critical}
