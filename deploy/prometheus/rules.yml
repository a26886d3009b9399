# One job for each input topic, with a name that starts with lpath-stream.
# A restart resets `for:`, so rules about a worker's health count its bad quarter-minutes in a window instead.
groups:
  - name: lpath-stream
    rules:
      - alert: LPathIncidentOpen
        expr: sum by (job, kind) (max_over_time(lpath_open_incidents[2m])) > 0 # it stays open through a restart
        labels: {severity: page}
        annotations:
          summary: "An incident of the kind {{ $labels.kind }} is open. See: lpath-stream alerts --only incidents --no-follow"
      - record: lpath:no_worker # in a window, absent() would also count the time when Prometheus itself was away
        expr: absent(up{job=~"lpath-stream.*"})
      - alert: LPathWorkerDown
        expr: count_over_time((up{job=~"lpath-stream.*"} == 0 or lpath:no_worker)[10m:15s]) >= 20
        labels: {severity: page}
        annotations:
          summary: A worker has not answered for 5 of the last 10 minutes. The last line of its log says why it ended.
      - alert: LPathWorkerNotReady
        expr: >-
          count_over_time((up{job=~"lpath-stream.*"} unless lpath_ready == 1)[10m:15s]) >= 20
          and count_over_time((lpath_ready == 0)[10m:15s])
          unless count_over_time((up == 0)[10m:15s]) >= 20
        labels: {severity: page}
        annotations:
          summary: A worker was not ready for 5 of the last 10 minutes. Its /readyz says why.
      - alert: LPathWorkerRestarting
        expr: changes(process_start_time_seconds{job=~"lpath-stream.*"}[30m]) >= 3
        labels: {severity: page}
        annotations:
          summary: A worker has restarted three times in half an hour. The last line of each run's log says why.
      - alert: LPathFallingBehind
        expr: >-
          count_over_time(
            (sum by (job) (lpath_lag_records) > 5 * 60 * sum by (job) (rate(lpath_batch_size_sum[5m])) + 1000)[15m:15s]
          ) >= 40
        labels: {severity: warning}
        annotations:
          summary: Over five minutes of input has waited for 10 of the last 15 minutes. Add workers or cores.
      - alert: LPathPartitionSilent
        expr: >-
          lpath_last_image_age_seconds > 15 * 60
          and on (job) min by (job) (lpath_last_image_age_seconds) < 1 * 60
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} has had no image for 15 minutes, while others go on."
      - alert: LPathNoImages
        expr: min by (job) (lpath_last_image_age_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: No image has been scored for 15 minutes.
      - alert: LPathCommitsFailing
        expr: increase(lpath_retries_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: A worker keeps going back to its last commit. Its log has the cause.
      - alert: LPathPastLimit
        expr: sum by (job, limit) (increase(lpath_past_limit_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The stream is past the worker's limit on {{ $labels.limit }}. Its log says what is missed, and the cure."
      - alert: LPathBundleRefused
        expr: lpath_bundle_refused == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The bundle on disk was refused. The old one runs, but a restart would fail.
