# docker build -t judge-monitor --build-arg EXTRAS=review .
FROM python:3.13-slim AS build
# Any of the extras, with commas. None is enough for an OpenAI-compatible judge.
ARG EXTRAS=""
WORKDIR /build
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY monitor monitor
RUN python -m venv /opt/monitor \
    && /opt/monitor/bin/pip install --no-cache-dir -c requirements.lock ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/monitor monitor
COPY --from=build /opt/monitor /opt/monitor
COPY config/kubernetes/sidecar/keep_running.py /opt/monitor/keep_running.py
# Downloaded models go under HOME. The port is set here so that the health check knows it.
ENV PATH=/opt/monitor/bin:$PATH \
    HOME=/var/lib/monitor \
    HF_HUB_DISABLE_TELEMETRY=1 \
    MONITOR_HTTP__HOST=0.0.0.0 \
    MONITOR_HTTP__PORT=9750
# Mount monitor.yaml and its rubrics here.
WORKDIR /etc/monitor
USER 10001:10001
EXPOSE 9750
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['MONITOR_HTTP__PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["monitor"]
CMD ["run"]
