"""A small HTTP API for servers, on loopback: `CLOUD_TOKEN=... python cloud_api.py`."""

import hmac
import json
import os
import threading
import uuid
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class CloudApi(ThreadingHTTPServer):
    """A new server reports `booting` until it has been asked about `boot_polls` times."""

    request_queue_size = 128

    def __init__(self, token: str, *, port: int = 0, boot_polls: int = 3) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.token = token
        self.boot_polls = boot_polls
        self.servers: dict[str, dict[str, Any]] = {}
        self.lock = threading.Lock()

    def answer(self, method: str, path: str, body: dict[str, Any]) -> tuple[HTTPStatus, object]:
        if (method, path) == ("POST", "/servers"):
            if not body.keys() >= {"name", "size", "labels"}:
                return HTTPStatus.BAD_REQUEST, {"error": "name, size and labels are required"}
            id = f"srv-{uuid.uuid4().hex[:8]}"
            self.servers[id] = {**body, "id": id, "status": "booting", "hostname": None, "polls": 0}
            return HTTPStatus.CREATED, self.servers[id]
        server = self.servers.get(path.removeprefix("/servers/"))
        if server is None:
            return HTTPStatus.NOT_FOUND, {"error": "no such server"}
        if method == "DELETE":
            del self.servers[server["id"]]
        elif method == "PATCH":
            server.update({key: body[key] for key in ("size", "labels") if key in body})
        else:
            server["polls"] += 1
            if server["polls"] >= self.boot_polls:
                server.update(status="running", hostname=f"{server['id']}.cloud.example")
        return HTTPStatus.OK, server


class _Handler(BaseHTTPRequestHandler):
    server: CloudApi

    def _serve(self) -> None:
        status, reply = self._answer()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def _answer(self) -> tuple[HTTPStatus, bytes]:
        try:
            body = dict(json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"{}"))
        except (TypeError, ValueError):
            return HTTPStatus.BAD_REQUEST, b'{"error": "the body is not a JSON object"}'
        given = self.headers.get("Authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {self.server.token}".encode()):
            return HTTPStatus.UNAUTHORIZED, b'{"error": "wrong token"}'
        with self.server.lock:
            status, reply = self.server.answer(self.command, self.path, body)
            return status, json.dumps(reply).encode()

    do_GET = do_POST = do_PATCH = do_DELETE = _serve  # noqa: N815

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    with CloudApi(os.environ["CLOUD_TOKEN"], port=8640) as api:
        print(f"Serving on {api.url}")
        api.serve_forever()
