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
      - {series: 'lpath_past_limit_total{job="lpath-stream", limit="sources"}', values: 0x30 0+1x30}
      - {series: 'lpath_bundle_refused{job="lpath-stream"}', values: 0x30 1x30}
    promql_expr_test:
      - {expr: 'count(ALERTS)', eval_time: 29m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 52m, exp_samples: [{labels: "{}", value: 7}]}
      - {expr: 'count(ALERTS{alertname="LPathNoImages"})', eval_time: 58m, exp_samples: [{labels: "{}", value: 1}]}

  - name: a worker that is ready for a few minutes between crashes
    interval: 1m
    input_series:
      - {series: 'up{job="lpath-stream"}', values: 1x4 0 1x3 0 1x3 0 1x3}
      - {series: 'lpath_ready{job="lpath-stream"}', values: 1x4 stale 1x3 stale 1x3 stale 1x3}
      - {series: 'process_start_time_seconds{job="lpath-stream"}', values: 1x4 stale 2x3 stale 3x3 stale 4x3}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: []}
      - {expr: *firing, eval_time: 17m, exp_samples: [{labels: '{alertname="LPathWorkerRestarting"}', value: 1}]}

  - name: one that is up for a moment between waits of four minutes
    interval: 1m
    input_series:
      - {series: 'up{job="lpath-stream"}', values: 1 0x3 1 0x3 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="LPathWorkerDown"}', value: 1}]}

  - name: one that drops out of the DNS between its starts
    interval: 1m
    input_series:
      - {series: 'up{job="lpath-stream"}', values: 1 stale _x2 1 stale _x2 1}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="LPathWorkerDown"}', value: 1}]}

  - name: one that ends before it is ready
    interval: 1m
    input_series:
      - {series: 'up{job="lpath-stream"}', values: 1 1 0 1 1 0 1 1}
      - {series: 'lpath_ready{job="lpath-stream"}', values: 0 0 stale 0 0 stale 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 7m, exp_samples: [{labels: '{alertname="LPathWorkerNotReady"}', value: 1}]}

  - name: a rolling update pages nobody
    interval: 1m
    input_series:
      - {series: 'up{job="lpath-stream", instance="old"}', values: 1x9 0 stale}
      - {series: 'lpath_ready{job="lpath-stream", instance="old"}', values: 1x9 stale}
      - {series: 'up{job="lpath-stream", instance="new"}', values: _x8 0 1x20}
      - {series: 'lpath_ready{job="lpath-stream", instance="new"}', values: _x9 0 1x19}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[29m])', eval_time: 29m, exp_samples: []}
