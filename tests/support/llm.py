"""A scripted server that speaks OpenAI's chat completions and embeddings, and remembers every call."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    status: int = 200
    body: object = "{}"
    headers: dict = field(default_factory=dict)


def completion(text, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return Response(
        body={"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}}
    )


def error(status, message, **fields):
    return Response(status, {"error": {"message": message, "type": "invalid_request_error", **fields}})


def ollama(window, cuts_to, fingerprint="fp_ollama"):
    """A script that takes a word for a token, cuts a long input as Ollama does, and says how many words it saw."""

    def script(text, _):
        count = len(text.split())
        seen = count if count <= window else cuts_to
        response = completion(f"saw {seen}")
        written = 900 if text.startswith("expand") else 2
        usage = {"prompt_tokens": seen, "completion_tokens": written, "total_tokens": seen + written}
        response.body |= {"usage": usage, "system_fingerprint": fingerprint}
        return response

    return script


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.keys = set()
        self.script = lambda text, request: text.upper()
        """Gives the model's text, or a whole Response."""

    @property
    def asked(self):
        return list(map(_text, self.requests))


def _text(request):
    return request["input"] if "input" in request else request["messages"][-1]["content"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(Response(body={"data": [{"id": "tiny:latest"}]}) if self.path == "/v1/models" else Response(404))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        result = self.server.script(_text(request), request)
        if self.path == "/v1/embeddings" and not isinstance(result, Response):
            result = Response(body={"data": [{"embedding": result}], "usage": {"prompt_tokens": 3, "total_tokens": 3}})
        self._send(result if isinstance(result, Response) else completion(result))

    def _send(self, response):
        body = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
        with suppress(ConnectionError):  # The client timed out, or was killed.
            self.send_response(response.status)
            for name, value in {"Content-Length": len(body), **response.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def model_server():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
