"""Serves the live page, the metrics and the health checks."""

import contextlib
import errno
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus
from importlib import resources
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from prometheus_client import MetricsHandler

from stream_bandit_connectors.errors import ServiceError
from stream_bandit_connectors.http.page_data import build_page_data
from stream_bandit_connectors.monitoring.history import INTERVALS_BY_SPAN
from stream_bandit_connectors.monitoring.monitor import Monitor
from stream_bandit_connectors.monitoring.service_metrics import build_registry

logger = logging.getLogger(__name__)

_COMMON_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The file name and content type, by URL path.
_ASSETS = {
    "/": ("index.html", "text/html"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/format.js": ("format.js", "text/javascript"),
    "/uplot.css": ("uplot/uPlot.min.css", "text/css"),
    "/uplot.js": ("uplot/uPlot.iife.min.js", "text/javascript"),
}


class PortInUseError(ServiceError):
    pass


@contextlib.contextmanager
def serve_http(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Serve from background threads, and yield the page's URL. Port 0 selects a free port."""
    try:
        server = _Server(monitor, host, port)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise PortInUseError(
                f"port {port} on {host} is already in use: give another --port, or 0 for a free one"
            ) from None
        raise ServiceError(f"cannot serve HTTP on {host}, port {port}: {error}") from None
    url = f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        logger.info("The live page is at %s and metrics are at %smetrics", url, url)
        try:
            yield url
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    # On Windows, SO_REUSEADDR allows binding a port that is in use.
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.monitor = monitor
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler.factory(build_registry(monitor)))

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # Client disconnects are normal.
            logger.exception("An HTTP request failed")


class _Handler(MetricsHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        monitor = self.server.monitor
        url = urlsplit(self.path)
        if url.path == "/metrics":
            super().do_GET()
        elif url.path == "/healthz":
            error_message = monitor.stall_message or "the run loop has stalled"
            self._send_health_response(not monitor.is_stalled, error_message)
        elif url.path == "/readyz":
            self._send_health_response(monitor.is_ready and not monitor.is_stalled, "not ready")
        elif url.path == "/page.json":
            self._send_page_data(dict(parse_qsl(url.query)))
        elif url.path in _ASSETS:
            file_name, content_type = _ASSETS[url.path]
            body = (resources.files(__package__) / "page" / file_name).read_bytes()
            self._send_body(body, content_type)
        else:
            self._send_body(b"not found\n", status=HTTPStatus.NOT_FOUND)

    def _send_page_data(self, query: dict[str, str]) -> None:
        spans_by_text = {str(span): span for span in INTERVALS_BY_SPAN}
        span = spans_by_text.get(query.get("span", ""), min(INTERVALS_BY_SPAN))
        data = build_page_data(
            self.server.monitor, query.get("bandit"), query.get("search", ""), span
        )
        self._send_body(msgspec.json.encode(data), "application/json")

    def _send_health_response(self, is_healthy: bool, error_message: str) -> None:
        if is_healthy:
            self._send_body(b"ok\n")
        else:
            self._send_body(f"{error_message}\n".encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)

    def _send_body(
        self, body: bytes, content_type: str = "text/plain", status: int = HTTPStatus.OK
    ) -> None:
        self.send_response(status)
        content_headers = {
            "Content-Type": f"{content_type}; charset=utf-8",
            "Content-Length": str(len(body)),
        }
        for name, value in (content_headers | _COMMON_HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
