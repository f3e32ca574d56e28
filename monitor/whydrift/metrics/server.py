"""Serves /metrics, /healthz and /readyz from threads that never wait for a monitor."""

import logging
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from whydrift.errors import RunError
from whydrift.metrics.collector import MonitorCollector
from whydrift.runtime.control import Control
from whydrift.settings.addresses import local_url
from whydrift.settings.metrics import MetricsSettings

log = logging.getLogger(__name__)


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, control: Control) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.url = local_url(host, self.server_address[1])
        self.control = control
        self.registry = CollectorRegistry()
        self.registry.register(MonitorCollector(control))
        ProcessCollector(registry=self.registry)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):
            log.exception("a request for metrics failed")

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                self._answer(200, encode(self.server.registry), kind)
            case "/healthz":
                self._probe("alive")
            case "/readyz":
                self._probe("ready")
            case _:
                self._answer(404, b"try /metrics, /healthz or /readyz\n")

    do_HEAD = do_GET

    def _probe(self, quality: str) -> None:
        control = self.server.control
        healths = {name: control.report(name).health for name in control.names()}
        faults = [f"{n}: {h.reason}\n" for n, h in healths.items() if not getattr(h, quality)]
        self._answer(503 if faults else 200, ("".join(faults) or "ok\n").encode())

    def _answer(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes are too frequent to log."""


def start(settings: MetricsSettings, control: Control) -> MetricsServer:
    try:
        server = MetricsServer(*settings.address, control)
    except OSError as error:
        cause = f"can't serve metrics on {settings.listen}: {error.strerror}"
        raise RunError(f"{cause}; give metrics.listen another address") from error
    threading.Thread(target=server.serve_forever, args=(0.25,), name="metrics", daemon=True).start()
    return server
