"""The OpenID Connect server behind Dlt::TokenServer, which describes its calls."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from calls import from_bytes, serve, to_bytes

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def openssl(*arguments, text=b""):
    command = ["openssl", *arguments]
    return subprocess.run(command, input=text, capture_output=True, check=True).stdout


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        content = to_bytes(body if isinstance(body, str) else json.dumps(body, indent=1))
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(content)

    def do_POST(self):
        issuer = self.server.issuer
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, _, secret = login.partition(":")
        issuer.log.append({"path": self.path, "client": client, **form})
        issuer.answering.wait()
        if issuer.settings["status"]:
            self.answer(int(issuer.settings["status"]), issuer.settings["body"])
        elif secret != f"{client}-secret":
            self.answer(401, {"error": "invalid_client", "error_description": f"{secret} is wrong"})
        else:
            self.answer(200, issuer.grant(client))

    def do_GET(self):
        issuer = self.server.issuer
        if self.path == "/keys":
            self.answer(200, {"keys": [issuer.public_key]})
        elif self.headers.get("Authorization", "").removeprefix("Bearer ") in issuer.granted:
            issuer.log.append({name.lower(): value for name, value in self.headers.items()})
            self.answer(200, {"schemaType": "JSON", "schema": json.dumps(SCHEMA)})
        else:
            self.answer(401, {"error_code": 401, "message": "Unauthorized"})

    def log_message(self, *_):
        pass


class Issuer:
    def __init__(self):
        self.settings = {}
        self.granted = set()
        self.log = []
        self.relayed_bytes = []
        self.answering = threading.Event()
        self.unanswered = socket.socket()
        self.key_file = None
        self.public_key = None
        self.behave()

    def start(self, port, tls_port, folder):
        self.key_file = f"{folder}/signing.key"
        openssl("genrsa", "-out", self.key_file, "2048")
        modulus = openssl("rsa", "-in", self.key_file, "-noout", "-modulus").decode().split("=")[1]
        self.public_key = {
            "kty": "RSA",
            "kid": "only",
            "alg": "RS256",
            "n": encode(bytes.fromhex(modulus)),
            "e": "AQAB",
        }
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{folder}/server.pem")
        for number in (port, tls_port):
            server = ThreadingHTTPServer(("127.0.0.1", int(number)), Handler)
            server.issuer = self
            if number == tls_port:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            in_background(server.serve_forever)

    def behave(self, hang=False, **settings):
        usual = {"life": 3600, "audience": "kafka", "status": None, "body": "", "unstated": False}
        self.settings = usual | settings
        (self.answering.clear if hang else self.answering.set)()

    def grant(self, client):
        now, life = int(time.time()), int(self.settings["life"])
        claims = {"sub": client, "aud": self.settings["audience"], "iat": now, "exp": now + life}
        parts = [{"alg": "RS256", "kid": "only"}, claims]
        signed = ".".join(encode(json.dumps(part).encode()) for part in parts)
        signature = openssl("dgst", "-sha256", "-sign", self.key_file, text=signed.encode())
        token = f"{signed}.{encode(signature)}"
        self.granted.add(token)
        answer = {"access_token": token, "token_type": "Bearer"}
        return answer if self.settings["unstated"] else answer | {"expires_in": life}

    def closed_port(self):
        """A port that is ours, and where nothing listens."""
        self.unanswered.bind(("127.0.0.1", 0))
        return self.unanswered.getsockname()[1]

    def token(self):
        return self.grant("static")["access_token"]

    def requests(self):
        log, self.log = self.log, []
        return log

    def relay(self, port, target):
        listener = socket.create_server(("127.0.0.1", int(port)))

        def copy(source, destination):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    self.relayed_bytes.append(data)
                    destination.sendall(data)
                destination.shutdown(socket.SHUT_WR)

        def accept():
            while True:
                near, _ = listener.accept()
                far = socket.create_connection(("127.0.0.1", int(target)))
                in_background(copy, near, far)
                in_background(copy, far, near)

        in_background(accept)

    def relayed(self):
        return from_bytes(b"".join(self.relayed_bytes))


if __name__ == "__main__":
    serve(Issuer())
