# A production example: one worker for two products. `monitor init` writes a simpler start.
# yaml-language-server: $schema=schemas/config.json
kafka:
  bootstrap_servers: [broker-1:9093, broker-2:9093]
  input_topics: [llm.outputs, otlp_spans]
  tls: true
  sasl: {mechanism: SCRAM-SHA-512, username: monitor, password: "${KAFKA_PASSWORD}"}
judge:
  model: gpt-5.4-mini
  requests_per_minute: 3000
  second: {model: gpt-5.4}
rubric: rubric.yaml
sampling:
  rate: 0.1
  closer_look: {rate: 1.0, max_extra: 0.25}
  max_record_age_hours: 24
  rules:
    - {span_name: "rewrite*", skip: true}
    - {app: docs-search, rubric: groundedness}
    - {tags: {feedback: thumbs_down}, force: true}
privacy:
  redact: true
budget:
  daily_usd: 50
alerts:
  receivers:
    - {type: slack, url: "${SLACK_WEBHOOK_URL}"}
    - {type: pagerduty, routing_key: "${PAGERDUTY_KEY}", severities: [critical]}
