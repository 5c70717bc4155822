# A starting point: mccmon run --config config/mccmon.yaml
# Every setting is in docs/settings.md. Try a change with `mccmon check` before you run it.

listen: 127.0.0.1:10622           # /metrics and the status page
state_dir: mccmon-state           # keep it on a disk that survives restarts

kafka:
  bootstrap_servers: localhost:9092
  # For TLS and logins, see docs/sources.md. A password can come from MCCMON_KAFKA__SASL__PASSWORD.

tasks:
  churn:                          # one thing being predicted, by any number of models
    sources:                      # a message's fields say whether it is a prediction or an outcome
      - topic: predictions        # {"id": "a1", "model": "v3", "prediction": 1, "country": "NL"}
      - topic: outcomes           # {"id": "a1", "label": 0}
      # - file: history/*.parquet # what happened before the topics begin

    slices: [country]             # also show MCC for each value of these fields
    windows: [1h, 24h, 7d, last_1000]

    # drift and the other built-in alerts of docs/alerts.md are on without being asked for.
    alerts:
      - {name: low, below: 0.5, window: 24h, severity: warning}
      - {name: low_country, below: 0.3, slice: country, severity: info}

    # compare: [v3, v4]           # champion and challenger, on the ids that both predicted

    join:
      max_memory: 1GiB            # about 17 million predictions; past that, ids are sampled
      horizon: 90d                # when memory is full, older ids go first
