"""A paged API on loopback. `GET /deals?after=N` gives the next two deals whose `version` is above N."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit


class Deals(HTTPServer):
    token = "token-4711-of-the-crm"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.deals, self.version, self.asked, self.fails_after = {}, 0, [], None

    def put(self, *deals):
        for deal in deals:
            self.version += 1
            self.deals[deal["id"]] = deal | {"version": self.version}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        api, query = self.server, parse_qs(urlsplit(self.path).query)
        after, offset = (int(query.get(name, [0])[0]) for name in ("after", "offset"))
        api.asked.append(after)
        page = sorted((d for d in api.deals.values() if d["version"] > after), key=lambda d: d["version"])[offset:][:2]
        is_failing = api.fails_after is not None and after + offset >= api.fails_after
        self.send_response(403 if is_failing or self.headers["Authorization"] != f"Bearer {api.token}" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving_deals():
    with Deals() as api:
        threading.Thread(target=api.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
