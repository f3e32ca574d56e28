route:
  receiver: on-call
  # A pager folds a group into one page, so a second incident needs a group of its own.
  group_by: [alertname, namespace, job, monitor, attribute, kind]
  group_wait: 10s
  group_interval: 1m
  routes:
    # Warnings wake nobody. One about drift may stay open for a week.
    - matchers: [severity="warning"]
      receiver: tickets
      repeat_interval: 24h

# An open incident already explains why many tuples alert.
inhibit_rules:
  - source_matchers: [alertname=~"WhydriftDrift|WhydriftDriftWarning"]
    target_matchers: [alertname="WhydriftAlertRateHigh"]
    equal: [namespace, job, monitor]

receivers:
  # Alerts show on Alertmanager's own page until these are given somewhere to send them.
  - name: on-call
    # webhook_configs:
    #   - url: https://pager.example.com/hook
  - name: tickets
    # webhook_configs:
    #   - url: https://tickets.example.com/hook
