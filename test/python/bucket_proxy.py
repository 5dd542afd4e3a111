"""A proxy in front of an S3 server, which counts requests, delays them and injects faults.

It also stands in for the bucket "standin", whose objects it keeps in memory, for keys and numbers of
objects that are beyond MinIO.  That bucket checks no signature.
"""

import bisect
import contextlib
import hashlib
import http.client
import re
import socket
import ssl
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote_plus, unquote

STANDIN = "/standin"


class StandIn:
    def __init__(self):
        self.objects = {}
        self.keys = []

    def put(self, key, body):
        if key not in self.objects:
            bisect.insort(self.keys, key)
        self.objects[key] = (body, '"' + hashlib.sha256(body).hexdigest()[:32] + '"')

    def answer(self, target):
        path, _, query = target.partition("?")
        if query:
            return 200, {}, self.page(dict(parse_qsl(query))).encode()
        found = self.objects.get(unquote(path[len(STANDIN) + 1 :]))
        if found is None:
            return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
        return 200, {"ETag": found[1]}, found[0]

    def page(self, query):
        prefix, most = query.get("prefix", ""), int(query["max-keys"])
        start = max(
            int(query.get("continuation-token", 0)),
            bisect.bisect_left(self.keys, prefix),
            bisect.bisect_right(self.keys, query.get("start-after", "")),
        )
        keys = [key for key in self.keys[start : start + most + 1] if key.startswith(prefix)]
        contents = "".join(
            f"<Contents><Key>{quote_plus(key, safe='/')}</Key><LastModified>2026-03-25T09:30:00.000Z</LastModified>"
            f"<ETag>{self.objects[key][1]}</ETag><Size>{len(self.objects[key][0])}</Size></Contents>"
            for key in keys[:most]
        )
        return (
            f"<ListBucketResult><IsTruncated>{str(len(keys) > most).lower()}</IsTruncated>{contents}"
            f"<NextContinuationToken>{start + most}</NextContinuationToken>"
            "<EncodingType>url</EncodingType></ListBucketResult>"
        )


class Proxy:
    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self.standin = StandIn()
        self.lock = threading.Lock()
        self.turn = contextlib.nullcontext()
        self.delay = 0
        self.faults = []
        self.requests = []

    def listen(self, certificate=None):
        """Serve on one more port, and return it."""
        server = Server(("127.0.0.1", 0), Handler)
        server.proxy = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server.server_port

    def note(self, request):
        """Record a request, and return the fault that it meets."""
        with self.lock:
            self.requests.append(request)
            for fault in self.faults:
                if re.search(fault["on"], request["target"]):
                    fault["seen"] = fault.get("seen", 0) + 1
                    if 0 < fault["seen"] - fault.get("after", 0) <= fault.get("times", float("inf")):
                        return fault
        return {}


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    upstream = None

    def log_message(self, *arguments):
        pass

    def forward(self, without):
        if self.path.startswith(STANDIN):
            return self.server.proxy.standin.answer(self.path)
        self.upstream = self.upstream or http.client.HTTPConnection("127.0.0.1", self.server.proxy.upstream_port)
        self.upstream.request("GET", self.path, headers={k: v for k, v in self.headers.items() if k != without})
        response = self.upstream.getresponse()
        headers = {k: v for k, v in response.getheaders() if k not in ("Content-Length", "Transfer-Encoding")}
        return response.status, headers, response.read()

    def do_GET(self):
        proxy = self.server.proxy
        request = {"target": self.path, "host": self.headers["Host"], "port": self.client_address[1], "bytes": 0}
        fault = proxy.note(request)

        if "first" in fault:
            fault["first"]()
        if fault.get("hang"):
            self.rfile.read(1)
        if fault.get("hang") or fault.get("reset"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        with proxy.turn:
            time.sleep(proxy.delay)
            if "status" in fault:
                status, headers, body = fault["status"], {}, fault.get("body", "").encode()
            else:
                status, headers, body = self.forward(fault.get("without"))
        if "edit" in fault:
            body = re.sub(fault["edit"][0].encode(), fault["edit"][1].encode(), body, count=1, flags=re.DOTALL)
        request["bytes"] = len(body)
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(body), **fault.get("headers", {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = bool(fault.get("cut"))
        self.wfile.write(body[: len(body) // 2] if fault.get("cut") else body)
