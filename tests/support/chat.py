"""A receiver of notices, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "T0123ABCD/B0456EFGH/x9Kq2LmZ7vTn4RbW8sYd"


class Chat:
    """`statuses` are answered in turn, and then 200. None leaves a request hanging."""

    def __init__(self, *statuses):
        self.notices = []
        self.paths = []
        self._closing = closing = threading.Event()
        chat, statuses = self, list(statuses)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = statuses.pop(0) if statuses else 200
                chat.paths.append(self.path)
                if status is None:
                    closing.wait()
                    return
                if status == 200:
                    chat.notices.append(body)
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self._server.server_port}/services/{KEY}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def events(self):
        return [notice["event"] for notice in self.notices]
