# ${VAR} is read from the environment, and MONITOR_JUDGE__MODEL overrides judge.model.
# Every key is listed in the project's docs/reference/config.md.

kafka:
  bootstrap_servers: localhost:9092
  input_topics: [llm.outputs]   # where your product logs its outputs; the format is recognised
  start_from: latest            # earliest also scores what is in the topic already
  # tls: true
  # sasl: {mechanism: SCRAM-SHA-512, username: monitor, password: "${KAFKA_PASSWORD}"}

# intake: {unit: call}          # judge every model call, and not only each request's final answer
# privacy: {redact: true}       # mask emails and phone numbers too, and not only keys and cards

judge:
  model: gpt-5.4-mini           # the key is read from OPENAI_API_KEY
  # base_url: http://localhost:8000/v1   # any OpenAI-compatible server
  # For a judge with no key, set `kind: local`, remove `model`, and use `rubric: groundedness`.

rubric: rubric.yaml             # or built in: general, groundedness, correctness, safety, agent

# conversations: {idle_minutes: 30}   # also judge each session whole, for one more call
# themes: {enabled: true}             # watch each kind of question; needs the `themes` extra
# links: {trace_url: "https://langfuse.example.com/trace/{trace_id}"}

sampling:
  rate: 1.0                     # the share of sessions to judge; `monitor check` gives the cost
  closer_look:                  # with a rate under 1, judge more on suspicion and after a release
    rate: 1.0                   # the share to judge then
    max_extra: 0.25             # it adds at most this much to a day's base spend

budget:
  daily_usd: null               # near this, sampling thins out to last the day

alerts:
  low_quality:
    max_fail_rate: 0.25         # page when the fail rate is clearly above this
  drift:
    false_alarms_per_month: 1   # for each app, over all its drift alerts
    tags: [release, service_version, prompt_version]   # an alert can name a value of these
  receivers:                    # try them with `monitor check --send-test-alert`
    # - {type: webhook, url: "http://127.0.0.1:9000/hook", secret: "${HOOK_SECRET}"}
    # - {type: slack, url: "${SLACK_WEBHOOK_URL}"}
    # - {type: pagerduty, routing_key: "${PAGERDUTY_KEY}"}
    # - {type: alertmanager, url: "http://localhost:9093"}

http:
  port: 9750                    # /metrics, /healthz and /readyz
  # token: ${MONITOR_HTTP__TOKEN}   # also serves /v1, and the web pages

# For the web pages, install the `review` extra, set the token, and start the worker with
# `monitor run --role score --role watch --role review`.
# review:
#   public_url: http://127.0.0.1:9750   # alerts then link to their incident page
