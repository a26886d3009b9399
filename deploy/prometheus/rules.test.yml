rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series: # healthy for half an hour, and then all goes wrong
      - {series: 'up{job="lpath-stream"}', values: 1x30 0x30}
      - {series: 'lpath_ready{job="lpath-stream"}', values: 1x30 0x30}
      - {series: 'lpath_open_incidents{job="lpath-stream", kind="drift"}', values: 0x30 1x30}
      - {series: 'lpath_batch_size_sum{job="lpath-stream"}', values: 0+6000x60}
      - {series: 'lpath_lag_records{job="lpath-stream", partition="0"}', values: 500x30 90000x30}
      - {series: 'lpath_last_image_age_seconds{job="lpath-stream", partition="0"}', values: 1x30 60+60x30}
      - {series: 'lpath_last_image_age_seconds{job="lpath-stream", partition="1"}', values: 1x55 1000x5}
      - {series: 'lpath_retries_total{job="lpath-stream"}', values: 0x30 0+2x30}
      - {series: 'lpath_bundle_refused{job="lpath-stream"}', values: 0x30 1x30}
    promql_expr_test:
      - {expr: 'count(ALERTS)', eval_time: 29m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 52m, exp_samples: [{labels: "{}", value: 7}]}
      - {expr: 'count(ALERTS{alertname="LPathNoImages"})', eval_time: 58m, exp_samples: [{labels: "{}", value: 1}]}
