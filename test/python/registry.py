"""registry.py: the stand-in for Confluent's schema registry behind Dlt::Registry.

It serves only what the extension and Confluent's serializer ask for, and checks no compatibility
between versions.
"""

import base64
import contextlib
import datetime
import decimal
import io
import json
import socket
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import fastavro
from calls import from_bytes, serve, to_bytes

TAGS = {
    "$bytes": to_bytes,
    "$decimal": decimal.Decimal,
    "$float": float,
    "$union": tuple,
}


class Refusal(Exception):
    """An error as Confluent numbers them: the first three digits are the HTTP status."""

    def __init__(self, code, message):
        super().__init__(message)
        self.status = int(str(code)[:3])
        self.body = {"error_code": code, "message": message}


class Schemas:
    def __init__(self):
        self.by_id = {}
        self.subjects = {}
        self.deleted = set()
        self.contexts = {}
        self.is_old = False
        self.lock = threading.Lock()

    def add(self, subject, body, check=True):
        entry = {"schema": body.get("schema")}
        if body.get("schemaType", "AVRO") != "AVRO":
            entry["schemaType"] = body["schemaType"]
        if body.get("references"):
            entry["references"] = body["references"]
        if check and "schemaType" not in entry:
            try:
                self.parse(entry, {})
            except Exception as error:
                raise Refusal(42201, f"Invalid schema: {error!r}") from error
        entry["guid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(entry)))

        with self.lock:
            known = (n for n, other in self.by_id.items() if other == entry)
            number = next(known, len(self.by_id) + 1)
            self.by_id[number] = entry
            versions = self.subjects.setdefault(subject, [])
            if number not in versions:
                versions.append(number)
        return self.version(subject, versions.index(number) + 1)

    def look_up(self, subject, body):
        for version in self.versions(subject):
            if self.version(subject, version)["schema"] == body["schema"]:
                return self.version(subject, version)
        raise Refusal(40403, "Schema not found")

    def parse(self, entry, named):
        for reference in entry.get("references", []):
            if reference["name"] not in named:
                self.parse(self.version(reference["subject"], reference["version"], True), named)
        return fastavro.parse_schema(json.loads(entry["schema"]), named)

    def find_id(self, number):
        if not str(number).isdigit() or int(number) not in self.by_id:
            raise Refusal(40403, f"Schema {number} not found")
        return self.by_id[int(number)]

    def find_for_subject(self, number, subject):
        """Ids are Java's ints, and each context has its own."""
        if not number.isdigit() or int(number) >= 2**31:
            raise Refusal(404, "HTTP 404 Not Found")
        for context, schemas in self.contexts.items():
            if int(number) in schemas.subjects.get(subject, []):
                return {"subject": f":.{context}:{subject}", **schemas.find_id(number)}
        if self.is_old and subject and int(number) not in self.subjects.get(subject, []):
            raise Refusal(40403, f"Schema {number} not found")
        return self.find_id(number)

    def context_of(self, subject):
        """The schemas of a subject like ":.context:name", and its name among them."""
        if not subject.startswith(":."):
            return self, subject
        context, name = subject[2:].split(":", 1)
        return self.contexts.setdefault(context, Schemas()), name

    def find_guid(self, guid):
        if self.is_old:
            raise Refusal(404, "HTTP 404 Not Found")
        for entry in self.by_id.values():
            if entry["guid"] == guid:
                return entry
        raise Refusal(40403, f"Schema {guid} not found")

    def versions(self, subject):
        if subject not in self.subjects:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        return list(range(1, len(self.subjects[subject]) + 1))

    def version(self, subject, version, with_deleted=False):
        if subject in self.deleted and not with_deleted:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        versions = self.versions(subject)
        if str(version) in ("latest", "-1"):
            version = versions[-1]
        if not str(version).isdigit() or int(version) == 0:
            raise Refusal(42202, f"The specified version '{version}' is not a valid version id.")
        if int(version) not in versions:
            raise Refusal(40402, f"Version {version} not found.")
        number = self.subjects[subject][int(version) - 1]
        return {"subject": subject, "version": int(version), "id": number, **self.by_id[number]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        registry = self.server.registry
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        registry.log.append(f"{self.command} {self.path}")
        registry.answering.wait()
        try:
            if registry.authorization not in (None, self.headers.get("Authorization")):
                raise Refusal(401, "Unauthorized")
            if registry.failure:
                raise Refusal(registry.failure, "Failing as the test asked")
            status, answer = 200, self.route(registry.schemas, body)
        except Refusal as refusal:
            status, answer = refusal.status, refusal.body

        content = json.dumps(answer, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def route(self, schemas, body):
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        query = dict(parse_qsl(urlsplit(self.path).query))
        match self.command, *path:
            case "GET", "schemas", "ids", number:
                return schemas.find_for_subject(number, query.get("subject"))
            case "GET", "schemas", "guids", guid:
                return schemas.find_guid(guid)
            case "GET", "subjects":
                return sorted(schemas.subjects)
            case "GET", "subjects", subject, "versions":
                return schemas.versions(subject)
            case "GET", "subjects", subject, "versions", version:
                context, name = schemas.context_of(subject)
                return context.version(name, version, query.get("deleted") == "true")
            case "POST", "subjects", subject:
                return schemas.look_up(subject, json.loads(body))
            case "POST", "subjects", subject, "versions":
                if "json" not in self.headers.get("Content-Type", ""):
                    raise Refusal(415, "HTTP 415 Unsupported Media Type")
                try:
                    return schemas.add(subject, json.loads(body))
                except ValueError as error:
                    raise Refusal(400, str(error)) from error
        raise Refusal(404, "HTTP 404 Not Found")

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, registry, port, tls):
        super().__init__(("127.0.0.1", port), Handler)
        self.registry = registry
        self.tls = tls
        self.connections = []

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        self.connections.append(connection)
        return connection, address

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Registry:
    def __init__(self):
        self.schemas = Schemas()
        self.parsed = {}
        self.server = None
        self.authorization = None
        self.failure = None
        self.log = []
        self.answering = threading.Event()
        self.answering.set()

    def start(self, port, login=None, certificate=None):
        tls = None
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
        if login:
            self.authorization = "Basic " + base64.b64encode(to_bytes(login)).decode()
        self.server = Server(self, int(port), tls)
        threading.Thread(target=self.server.serve_forever, args=(0.02,)).start()

    def stop(self):
        self.server.close()

    def fail_with(self, code):
        self.failure = code and int(code)

    def hang(self, on):
        (self.answering.clear if on else self.answering.set)()

    def requests(self):
        log, self.log = self.log, []
        return log

    def register(self, subject, body, check):
        context, name = self.schemas.context_of(subject)
        return context.add(name, body, check)["id"]

    def delete(self, subject):
        self.schemas.deleted.add(subject)

    def act_old(self, on):
        self.schemas.is_old = bool(on)

    def subjects(self):
        return self.schemas.subjects

    def schema(self, number):
        return self.schemas.find_id(number)

    def avro_schema(self, number):
        if number not in self.parsed:
            self.parsed[number] = self.schemas.parse(self.schemas.find_id(number), {})
        return self.parsed[number]

    def encode(self, number, datum):
        output = io.BytesIO()
        fastavro.schemaless_writer(
            output, self.avro_schema(number), json.loads(datum, object_hook=untag)
        )
        return from_bytes(output.getvalue())

    def decode(self, number, data):
        source = io.BytesIO(to_bytes(data))
        datum = fastavro.schemaless_reader(source, self.avro_schema(number))
        if source.read():
            raise ValueError("bytes are left after the datum")
        return printable(datum)


def untag(mapping):
    for tag, convert in TAGS.items():
        if tag in mapping:
            return convert(mapping[tag])
    return mapping


def printable(datum):
    match datum:
        case dict():
            return {name: printable(value) for name, value in datum.items()}
        case list():
            return [printable(value) for value in datum]
        case bytes():
            return "\\x" + datum.hex()
        case datetime.date() | datetime.time():
            return datum.isoformat()
        case decimal.Decimal() | uuid.UUID():
            return str(datum)
        case float() if not decimal.Decimal(datum).is_finite():
            return str(decimal.Decimal(datum))
    return datum


if __name__ == "__main__":
    serve(Registry())
