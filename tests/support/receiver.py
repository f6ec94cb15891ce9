"""Somewhere for alerts to go: an HTTP server on loopback that keeps what it is sent."""

import base64
import json
import secrets
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict  # with lower-case names
    body: bytes
    status: int  # what it was answered
    at: float  # time.monotonic()


class Receiver:
    """`with Receiver() as hook:`. Set `status`, to a number or a function of the parsed body."""

    def __init__(self, port=0):
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        self.status = 200
        self.reply = b"ok"
        self.reply_headers = {}
        self.requests = []
        self.on_body = lambda body: None
        self._port = port

    @property
    def alerts(self):
        """The parsed bodies of the requests that were answered with a 2xx."""
        return [json.loads(each.body) for each in self.requests if 200 <= each.status < 300]

    @property
    def settings(self):
        """An entry for `alerts.receivers`."""
        return {"type": "webhook", "url": self.url, "secret": self.secret}

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.on_body(body)
                status = receiver.status
                status = status(json.loads(body)) if callable(status) else status
                headers = {name.lower(): value for name, value in self.headers.items()}
                receiver.requests.append(
                    Request(self.path, headers, body, status, time.monotonic())
                )
                self.send_response(status)
                for name, value in receiver.reply_headers.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(receiver.reply)))
                self.end_headers()
                self.wfile.write(receiver.reply)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class PagerDuty(Receiver):
    """Stands in for the Events API, where a trigger pages only if its key is not open."""

    @property
    def settings(self):
        return {"type": "pagerduty", "url": self.url, "routing_key": "k"}

    @property
    def open(self):
        last = {event["dedup_key"]: event["event_action"] for event in self.alerts}
        return {key for key, action in last.items() if action == "trigger"}

    @property
    def opened(self):
        """The key of each trigger that paged someone."""
        last = {}
        opened = []
        for event in self.alerts:
            key = event["dedup_key"]
            if event["event_action"] == "trigger" and last.get(key) != "trigger":
                opened.append(key)
            last[key] = event["event_action"]
        return opened
