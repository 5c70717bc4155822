route:
  receiver: team
  group_by: [alertname, job, task]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h

receivers:
  # Add your own slack_configs, pagerduty_configs or webhook_configs. Until then, alerts show only on the page.
  - name: team

inhibit_rules:
  - source_matchers: [alertname = MccmonDown]
    target_matchers: [alertname = MccmonCopyDown]
    equal: [namespace, job]
  - source_matchers: [alertname =~ "MccmonDown|MccmonSourceDown"]
    target_matchers: [alertname = MccmonLagging]
    equal: [namespace, job, task]
