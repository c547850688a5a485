# Alerts about crashcast itself, for whoever keeps it running. The daemon sends the alarms about
# traffic straight to Alertmanager.
groups:
  - name: crashcast
    rules:
      - alert: CrashcastDown
        expr: up{job="crashcast"} == 0 or absent(up{job="crashcast"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer, so no road is being watched
      - alert: CrashcastNotTakingData
        expr: crashcast_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Records are being refused, perhaps for a full disk. /readyz gives the cause
      - alert: CrashcastCorridorSilent
        expr: crashcast_corridor_silent == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No records from {{ $labels.corridor }}, so it can raise no alarm"
      - alert: CrashcastLagging
        expr: crashcast_lag_seconds > 900 unless crashcast_corridor_silent == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.corridor }} is so far behind that its alarms count as historical"
      - alert: CrashcastLowCoverage
        expr: crashcast_coverage_ratio < 0.7 unless crashcast_corridor_silent == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Many stations on {{ $labels.corridor }} give no reading. /api/detectors names them"
      - alert: CrashcastCrashFeedSilent
        expr: crashcast_crash_feed_live == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No crash report or heartbeat, so error rates and learning are paused
      - alert: CrashcastSourceStale
        expr: crashcast_source_stale == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} brings nothing new"
      - alert: CrashcastSourceFailing
        expr: crashcast_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} cannot fetch or read its input. /api/status gives the cause"
      - alert: CrashcastRecordsRejected
        expr: >
          rate(crashcast_records_total{outcome="rejected"}[15m])
          > ignoring(outcome) 0.05 * rate(crashcast_records_total{outcome="accepted"}[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The feed sends rows that cannot be used. The replies to it give the causes
      - alert: CrashcastOutputDown
        expr: crashcast_output_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Alarms are not reaching {{ $labels.output }}"
      - alert: CrashcastOutputRefused
        expr: increase(crashcast_output_refusals_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.output }} refused a message, which will not be sent again"
      - alert: CrashcastWorkersFailing
        expr: increase(crashcast_worker_restarts_total[1h]) > 2
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying or hanging. The log says why
      - alert: CrashcastReloadRefused
        expr: crashcast_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: The new settings, stations or model were refused, and a restart would fail on them
      - alert: CrashcastScoresDrifting
        # Whole weeks, as a weekend's traffic is not a weekday's.
        expr: >
          abs(log2(
            (increase(crashcast_samples_flagged_total{threshold="balanced"}[7d])
              / ignoring(threshold) increase(crashcast_samples_total[7d]))
            /
            (increase(crashcast_samples_flagged_total{threshold="balanced"}[21d] offset 7d)
              / ignoring(threshold) increase(crashcast_samples_total[21d] offset 7d))
          )) > 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} flags over twice or under half as much as it did. Evaluate it again"
