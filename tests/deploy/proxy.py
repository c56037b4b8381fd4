"""A proxy before moto, for what AWS does and moto does not."""

import contextlib
import http.client
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes


@contextlib.contextmanager
def proxy(moto_url, hook):
    """Yields its URL. `hook(request, forward)` gives each reply as (status, headers, body)."""

    def forward(request):
        with contextlib.closing(http.client.HTTPConnection(urlsplit(moto_url).netloc)) as moto:
            moto.request(
                request.method, request.path, request.body, without_framing(request.headers)
            )
            reply = moto.getresponse()
            return reply.status, dict(reply.headers), reply.read()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, lower_case(self.headers), body)
            status, headers, body = hook(request, forward)
            self.send_response_only(status)
            for name, value in without_framing(headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET = do_POST = do_PUT = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{server.server_port}"
        finally:
            server.shutdown()


def lower_case(headers):
    return {name.lower(): value for name, value in headers.items()}


def without_framing(headers):
    framing = {"content-length", "transfer-encoding"}
    return {name: value for name, value in lower_case(headers).items() if name not in framing}
