"""A server in front of an S3 server that spoils chosen requests."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from raycipe.cluster.connection import environment


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        fault = self.server.fault(self)
        self.close_connection = fault in ("hang up", "lose the answer", "cut short")
        if fault == "hang up":
            return
        if isinstance(fault, tuple):
            status, data = fault[0], f"<Error><Code>{fault[1]}</Code><Message>No</Message></Error>".encode()
            headers = [("Content-Length", str(len(data)))]
        else:
            del self.headers["Expect"]
            with closing(HTTPConnection(self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                status, data = answer.status, answer.read()
                headers = [header for header in answer.getheaders() if header[0].lower() != "connection"]
        if fault == "lose the answer":
            return
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data[: len(data) // 2] if fault == "cut short" else data)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay


@contextmanager
def flaky(server):
    """Its `.fault` maps a request to None, `(status, code)`, "hang up", "lose the answer" or "cut short"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as proxy:
        proxy.upstream = server.environment["AWS_ENDPOINT_URL"].removeprefix("http://")
        proxy.requests, proxy.fault = [], lambda request: None
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            with environment({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}"}):
                yield proxy
        finally:
            proxy.shutdown()


def in_turn(*faults, when=lambda request: True):
    """These faults for the next requests of that kind, and then none."""
    left = list(faults)
    return lambda request: left.pop(0) if left and when(request) else None
