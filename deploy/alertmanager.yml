# Give each receiver an integration. Until then, alerts show only on Alertmanager's own page.
route:
  receiver: upkeep
  group_by: [alertname]
  routes:
    - matchers: ['alertname =~ "CrashRisk|PossibleCrash"']
      receiver: control-room
      group_by: [alarm]
      # The default of 30 s is long beside a warning of five minutes.
      group_wait: 0s
      group_interval: 30s

receivers:
  - name: control-room
  - name: upkeep
