# promtool test rules config/prometheus/rules.test.yaml
# Each case lists all that fires, so it also shows that no other rule does.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy worker with a steady lag, one restart and a stray dead letter
    interval: 1m
    input_series:
      - &up {series: 'up{job="monitor", instance="a"}', values: 1x120}
      - {series: 'up{job="another", instance="x"}', values: 0x120}
      - {series: 'process_start_time_seconds{job="monitor", instance="a"}', values: 1x40 2x80}
      - {series: 'monitor_tasks{job="monitor", instance="a"}', values: 20x120}
      - {series: 'monitor_judge_up{job="monitor", instance="a"}', values: 1x50 0x3 1x60}
      - {series: 'monitor_consumer_lag{job="monitor", topic="in", partition="0"}', values: 3x120}
      - {series: 'monitor_messages_total{job="monitor", topic="in"}', values: 0+1x120}
      - {series: 'monitor_dead_letters_total{job="monitor"}', values: 1x45 2x75}
      - {series: 'monitor_publish_errors_total{job="monitor"}', values: 1x52 9x60}
      - {series: 'monitor_role_lag{job="monitor", role="watch", topic="m.results"}', values: 90x120}
      - {series: 'monitor_alert_deliveries_total{job="monitor", outcome="refused"}', values: 0x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 100m
        exp_samples: []

  - name: every worker is down
    interval: 1m
    input_series:
      - series: 'up{job="prod/monitor", instance="a"}'
        values: 1x10 0x30
    promql_expr_test:
      - expr: &firing count without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MonitorDown"}', value: 1}

  - name: there is no worker to scrape
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="MonitorDown"}', value: 1}

  - name: one of two is down
    interval: 1m
    input_series:
      - *up
      - series: 'up{job="monitor", instance="b"}'
        values: 0x30
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MonitorReplicaDown", instance="b"}', value: 1}

  - name: a crash loop
    interval: 1m
    input_series:
      - *up
      - series: 'process_start_time_seconds{job="monitor", instance="a"}'
        values: 1x5 2x5 3x5 4x60
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MonitorRestarting", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: Kafka was never reached
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_tasks{job="monitor"}'
        values: 5x30
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MonitorNotReading"}', value: 1}

  - name: Kafka goes away and comes back
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_publish_errors_total{job="monitor"}'
        values: 1+2x20 41x20
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MonitorCannotPublish"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a slow topic and a stuck one, but not one that two replicas report
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_consumer_lag{job="monitor", instance="a", topic="slow", partition="0"}'
        values: 2000x30
      - series: 'monitor_messages_total{job="monitor", topic="slow"}'
        values: 0+100x30
      - series: 'monitor_consumer_lag{job="monitor", instance="a", topic="stuck", partition="0"}'
        values: 1x30
      - series: 'monitor_consumer_lag{job="monitor", instance="a", topic="moved", partition="0"}'
        values: 1000x30
      - series: 'monitor_consumer_lag{job="monitor", instance="b", topic="moved", partition="0"}'
        values: 1000x30
      - series: 'monitor_messages_total{job="monitor", topic="moved"}'
        values: 0+100x30
      - series: 'monitor_consumer_lag{job="monitor", instance="a", topic="idle", partition="0"}'
        values: 0x30
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MonitorFallingBehind", topic="slow"}', value: 1}
          - {labels: '{alertname="MonitorFallingBehind", topic="stuck"}', value: 1}

  - name: the review role lags
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_role_lag{job="monitor", role="review", topic="m.results", partition="0"}'
        values: 6000x30
      - series: 'monitor_role_lag{job="monitor", role="review", topic="m.results", partition="1"}'
        values: 6000x30
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="MonitorRoleBehind", role="review"}', value: 1}

  - name: one replica's judge is down
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_judge_up{job="monitor", instance="a"}'
        values: 1x30
      - series: 'monitor_judge_up{job="monitor", instance="b"}'
        values: 0x30
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MonitorJudgeDown"}', value: 1}

  - name: dead letters rise from 1% to 10%
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_messages_total{job="monitor", topic="in"}'
        values: 0+100x90
      - series: 'monitor_dead_letters_total{job="monitor"}'
        values: 0+1x30 40+10x59
    promql_expr_test:
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MonitorDeadLetters"}', value: 1}

  - name: retention overtakes the scorer twice
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_offset_resets_total{job="monitor", topic="in"}'
        values: _x10 1x60 2x40
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MonitorMessagesLost", topic="in"}', value: 1}
      - {expr: *firing, eval_time: 50m, exp_samples: []}
      - expr: *firing
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="MonitorMessagesLost", topic="in"}', value: 1}

  - name: a limit is reached once
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_limits_reached_total{job="monitor", limit="apps"}'
        values: _x10 1x50
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MonitorLimitReached", limit="apps"}', value: 1}
      - {expr: *firing, eval_time: 50m, exp_samples: []}

  - name: a receiver is down
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_role_lag{job="monitor", role="slack", topic="m.alerts"}'
        values: 1x20 0x10
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="MonitorAlertsWaiting", role="slack"}', value: 1}
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: a silence is forgotten
    interval: 1m
    input_series:
      - series: 'up{job="monitor", instance="a"}'
        values: 1x400
      - series: 'monitor_alerts_silenced{job="monitor", receiver="slack"}'
        values: 1x370 0x30
    promql_expr_test:
      - {expr: *firing, eval_time: 359m, exp_samples: []}
      - expr: *firing
        eval_time: 361m
        exp_samples:
          - {labels: '{alertname="MonitorAlertsSilenced", receiver="slack"}', value: 1}
      - {expr: *firing, eval_time: 372m, exp_samples: []}

  - name: refusals, one of them before the first scrape
    interval: 1m
    input_series:
      - *up
      - series: 'monitor_alert_deliveries_total{job="monitor", receiver="early", outcome="refused"}'
        values: 1x90
      - series: 'monitor_alert_deliveries_total{job="monitor", receiver="late", outcome="refused"}'
        values: 0x40 1x50
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MonitorAlertRefused", receiver="early"}', value: 1}
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="MonitorAlertRefused", receiver="late"}', value: 1}
      - {expr: *firing, eval_time: 80m, exp_samples: []}
