global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # List both copies of a pair, or all members of a cluster, in this one job.
  - job_name: mccmon
    static_configs:
      - targets: ["mccmon:10622"]
