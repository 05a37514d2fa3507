# Alerts on the metrics of `profctl watch --metrics`. A finding is served only once it has lasted, so
# its rule waits no further.
groups:
  - name: profctl
    rules:
      - alert: JobIsSlow
        expr: profctl_finding_cost_ratio > 0.1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.kind }} on ranks [{{ $labels.ranks }}] in {{ $labels.where }} costs
            {{ $value | humanizePercentage }} of each step
      - alert: JobHangs
        expr: profctl_hang_seconds > 0
        labels:
          severity: critical
        annotations:
          summary: The job has hung for {{ $value | humanizeDuration }}
      - alert: WorkersAreDown
        expr: profctl_workers{state="down"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} workers do not answer"
      - alert: JobIsUnproductive
        expr: rate(profctl_productive_seconds_total[1h]) / rate(profctl_watched_seconds_total[1h]) < 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the last hour was productive
