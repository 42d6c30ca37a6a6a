"""A server for the http backend, on loopback. It keeps one state and its lock."""

import base64
import hashlib
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

PASSWORD = "planted-http-password"
_AUTHORIZATION = "Basic " + base64.b64encode(f"tester:{PASSWORD}".encode()).decode()


class StateServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.state = self.lock = self.last_headers = None
        self.next_statuses = []  # given in place of the next answers
        self.mutex = threading.Lock()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/state"
        addresses = dict.fromkeys(("address", "lock_address", "unlock_address"), self.url)
        self.settings = {**addresses, "username": "tester", "password": PASSWORD, "retry_wait_min": 0}

    def answer(self, method, query, body):
        holder = self.lock and json.loads(self.lock)["ID"]
        if self.next_statuses:
            return self.next_statuses.pop(0), b""
        if method == "GET":
            return (200, self.state) if self.state else (404, b"")
        if method == "POST" and query.get("ID", [holder]) == [holder]:
            self.state = body
        elif method == "LOCK" and not holder:
            self.lock = body
        elif method == "UNLOCK" and json.loads(body)["ID"] == holder:
            self.lock = None
        else:
            return 423, self.lock or b""
        return 200, b""


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.last_headers = self.headers
        if self.headers.get("Authorization") != _AUTHORIZATION:
            status, reply = 401, b""
        elif body and self.headers["Content-MD5"] != base64.b64encode(hashlib.md5(body).digest()).decode():
            status, reply = 400, b""
        else:
            with self.server.mutex:
                status, reply = self.server.answer(self.command, parse_qs(urlsplit(self.path).query), body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Location", self.server.url)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_LOCK = do_UNLOCK = _serve  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def http_state_server(tls=None):
    with StateServer(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def self_signed(folder):
    """A certificate and key in PEM, and a server's context that shows that certificate and demands it."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        builder.add_extension(loopback, False).sign(key, SHA256()).public_bytes(Encoding.PEM).decode()
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    (folder / "server.pem").write_text(certificate + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    context.load_verify_locations(cadata=certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    return certificate, private, context
