"""A proxy on loopback, before a real MLflow server, that records requests and fails on demand."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP, DROP_ANSWER = "drop", "drop answer"


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "Transfer-Encoding" in self.headers:  # `requests` sends only an empty file like this.
            assert self.rfile.read(5) == b"0\r\n\r\n"
            del self.headers["Transfer-Encoding"]
        with self.server.lock:
            self.server.seen.append((self.command, self.path, body))
            answer = self.server.rule(self.command, self.path, body)
        if answer in (None, DROP_ANSWER):
            upstream = HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            content = response.read()
            upstream.close()
            answer = answer or (response.status, content)
        if answer not in (DROP, DROP_ANSWER):
            self.send_response(answer[0])
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def before(port):
    """Its `rule(method, path, body)` gives a status and a body, a DROP, or None to pass it on."""
    with _Server(("127.0.0.1", 0), _Handler) as proxy:
        proxy.upstream, proxy.seen, proxy.lock = port, [], threading.Lock()
        proxy.rule = lambda method, path, body: None
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
