# The worker's own health. Alerts about your product's quality come from the worker itself.
# The scrape job must be called monitor, or NAMESPACE/monitor as a PodMonitor names it.
groups:
  - name: monitor
    rules:
      - alert: MonitorDown
        expr: |
          max by (job) (up{job=~"(.+/)?monitor"}) == 0
          or absent(up{job=~"(.+/)?monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so nothing is scored and no alert is raised.
          runbook: docs/runbook.md#monitordown

      - alert: MonitorReplicaDown
        expr: |
          up{job=~"(.+/)?monitor"} == 0
          and on (job) max by (job) (up{job=~"(.+/)?monitor"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One worker does not answer.
          runbook: docs/runbook.md#monitorreplicadown

      - alert: MonitorRestarting
        expr: changes(process_start_time_seconds{job=~"(.+/)?monitor"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: A worker keeps restarting.
          runbook: docs/runbook.md#monitorrestarting

      - alert: MonitorNotReading
        expr: count by (job) (monitor_tasks) unless count by (job) (monitor_consumer_lag)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Workers are running, but none holds a partition of an input topic.
          runbook: docs/runbook.md#monitornotreading

      - alert: MonitorCannotPublish
        expr: sum by (job) (rate(monitor_publish_errors_total[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Writes to Kafka keep failing.
          runbook: docs/runbook.md#monitorcannotpublish

      # More than 15 minutes of work is waiting. A scorer that reads nothing divides by zero.
      - alert: MonitorFallingBehind
        expr: |
          sum by (job, topic) (max by (job, topic, partition) (monitor_consumer_lag))
          / (
            sum by (job, topic) (rate(monitor_messages_total[10m]))
            or 0 * count by (job, topic) (monitor_consumer_lag)
          ) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Scoring is more than 15 minutes behind.
          runbook: docs/runbook.md#monitorfallingbehind

      - alert: MonitorRoleBehind
        expr: |
          sum by (job, role) (max by (job, role, topic, partition) (monitor_role_lag)) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A role is not keeping up with the results.
          runbook: docs/runbook.md#monitorrolebehind

      - alert: MonitorJudgeDown
        expr: min by (job) (monitor_judge_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A model is down or refuses us, and records are waiting.
          runbook: docs/runbook.md#monitorjudgedown

      - alert: MonitorDeadLetters
        expr: |
          sum by (job) (rate(monitor_dead_letters_total[15m]))
          / sum by (job) (rate(monitor_messages_total[15m])) > 0.05
          and sum by (job) (increase(monitor_dead_letters_total[15m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of messages can't be read or scored.
          runbook: docs/runbook.md#monitordeadletters

      # The counter first appears at 1, a rise that increase() can't see.
      - alert: MonitorMessagesLost
        expr: |
          sum by (job, topic) (
            increase(monitor_offset_resets_total[30m]) > 0
            or monitor_offset_resets_total > 0
              unless last_over_time(monitor_offset_resets_total[1d] offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: Kafka deleted messages before they were read.
          runbook: docs/runbook.md#monitormessageslost

      - alert: MonitorLimitReached
        expr: |
          sum by (job, limit) (
            increase(monitor_limits_reached_total[30m]) > 0
            or monitor_limits_reached_total > 0
              unless last_over_time(monitor_limits_reached_total[1d] offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: A bound on memory or size has cost the worker some of its state.
          runbook: docs/runbook.md#monitorlimitreached

      - alert: MonitorAlertsWaiting
        expr: max by (job, role) (monitor_role_lag{topic=~".+[.]alerts"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A receiver is not taking its alerts.
          runbook: docs/runbook.md#monitoralertswaiting

      - alert: MonitorAlertsSilenced
        expr: max by (job, receiver) (monitor_alerts_silenced) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: A silence has held a firing alert back for hours.
          runbook: docs/runbook.md#monitoralertssilenced

      - alert: MonitorAlertRefused
        expr: |
          sum by (job, receiver) (
            increase(monitor_alert_deliveries_total{outcome="refused"}[30m]) > 0
            or monitor_alert_deliveries_total{outcome="refused"} > 0
              unless last_over_time(monitor_alert_deliveries_total[1d] offset 30m)
          )
        labels: {severity: critical}
        annotations:
          summary: A receiver refused an alert, which will not be sent again.
          runbook: docs/runbook.md#monitoralertrefused
