# One job for each input topic, with a name that starts with lpath-stream.
groups:
  - name: lpath-stream
    rules:
      - alert: LPathIncidentOpen
        expr: sum by (job, kind) (lpath_open_incidents) > 0
        labels: {severity: page}
        annotations:
          summary: "An incident of the kind {{ $labels.kind }} is open. See: lpath-stream alerts --only incidents --no-follow"
      - alert: LPathWorkerDown
        expr: up{job=~"lpath-stream.*"} == 0 or absent(up{job=~"lpath-stream.*"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A worker doesn't answer. The last line of its log says why it ended.
      - alert: LPathWorkerNotReady
        expr: lpath_ready == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A worker is stuck, or can't reach Kafka. Its /readyz says which.
      - alert: LPathFallingBehind
        expr: sum by (job) (lpath_lag_records) > 300 * sum by (job) (rate(lpath_batch_size_sum[5m])) + 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over five minutes of input waits. Add workers or cores.
      - alert: LPathPartitionSilent
        expr: >-
          lpath_last_image_age_seconds > 900
          and on (job) min by (job) (lpath_last_image_age_seconds) < 60
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} has had no image for 15 minutes, while others go on."
      - alert: LPathNoImages
        expr: min by (job) (lpath_last_image_age_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: No image has been scored for 15 minutes.
      - alert: LPathCommitsFailing
        expr: increase(lpath_retries_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: A worker keeps going back to its last commit. Its log has the cause.
      - alert: LPathBundleRefused
        expr: lpath_bundle_refused == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The bundle on disk was refused. The old one runs, but a restart would fail.
