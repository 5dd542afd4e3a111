"""bench_client.py SERVERS: fills topics for the benchmarks, checks them, and is the consumer to beat."""

import gc
import io
import struct
import sys
import time
import zlib
from datetime import date, datetime
from decimal import Decimal

import fastavro
import orjson
import psycopg
from calls import serve
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from protobuf_client import message_class

BATCH = 10_000
TIMEOUT = 300

CONSUMER = {
    "group.id": "unused",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "queued.min.messages": 1_000_000,
    "queued.max.messages.kbytes": 262_144,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 10,
    "max.partition.fetch.bytes": 4 << 20,
}

# Of the values as Python has them.  Text with known types was quicker than binary, which needs a
# Decimal and a date made for each row, and than lines joined by hand.
TYPES = ["int4", "int4", "float8", "int4", "text", "bool", "text"]
TYPES += ["text", "int4", "int8", "text", "bytea", "text", "text", "int8", "bool"]

# Avro's reader has made the Decimal and the date already.
AVRO_TYPES = [*TYPES[:2], "numeric", "int4", "date", *TYPES[5:]]

# Confluent's framing: a zero byte and the schema's id.
FRAME = struct.Struct(">xI")


class Client:
    def __init__(self, servers):
        self.settings = {"bootstrap.servers": servers, "log_level": 2}
        self.admin = AdminClient(self.settings)
        self.marks = {}
        self.finished = None

    def produce(self, topic, query, schema=None, schema_id=None, form="avro"):
        """Send the keys and JSON values that a query returns; in that form if there is a schema."""
        writer = protobuf_writer if form == "protobuf" else avro_writer
        encode = writer(schema, schema_id) if schema else bytes
        errors = []
        producer = Producer(
            self.settings
            | {
                "enable.idempotence": True,
                "linger.ms": 50,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: errors.append(error),
            }
        )
        with (
            psycopg.connect() as db,
            db.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy,
        ):
            copy.set_types(["bytea", "bytea"])
            for key, value in copy.rows():
                while len(producer) > 90_000:
                    producer.poll(0.01)
                producer.produce(topic, encode(value), key)
        if producer.flush(TIMEOUT) or errors:
            raise RuntimeError(f"could not fill {topic}: {errors[:3]}")

    def ends(self, topics):
        known = self.admin.list_topics(timeout=TIMEOUT).topics
        wanted = {
            TopicPartition(t, n): OffsetSpec.latest() for t in topics for n in known[t].partitions
        }
        found = self.admin.list_offsets(wanted, request_timeout=TIMEOUT)
        return {(p.topic, p.partition): end.result().offset for p, end in found.items()}

    def batches(self, starts, ends):
        """These topics have no gaps, so the offsets tell how many messages are to come."""
        consumer = Consumer(self.settings | CONSUMER)
        consumer.assign([TopicPartition(*place, starts.get(place, 0)) for place in ends])
        left = sum(end - starts.get(place, 0) for place, end in ends.items())
        while left > 0:
            batch = consumer.consume(min(BATCH, left), TIMEOUT)
            if not batch:
                raise TimeoutError
            left -= len(batch)
            yield batch
        self.finished = consumer  # closed later, outside the timing

    def survey(self, topics):
        """Of what each topic has gained since the last survey: messages, bytes and a digest."""
        ends = self.ends(topics)
        found = {topic: {"count": 0, "bytes": 0, "digest": 0} for topic in topics}
        for batch in self.batches(self.marks, ends):
            for message in batch:
                if message.error():
                    raise KafkaException(message.error())
                value, totals = message.value(), found[message.topic()]
                totals["count"] += 1
                totals["bytes"] += len(message.key()) + len(value)
                canonical = orjson.dumps(orjson.loads(value), option=orjson.OPT_SORT_KEYS)
                totals["digest"] += zlib.crc32(canonical)
        self.finished.close()
        self.marks |= ends
        return found

    def ingest(self, topics, table, schema=None):
        """Copy new messages to a table and store the offsets, in one transaction; return the ms."""
        loads = avro_reader(schema) if schema else orjson.loads
        record = orjson.loads(schema)["name"] if schema else None
        gc.disable()
        with psycopg.connect() as db:
            started = time.perf_counter()
            stored = db.execute("SELECT topic, partition, position FROM offsets FOR UPDATE")
            starts = {(topic, partition): position for topic, partition, position in stored}
            ends = self.ends(topics)
            with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.set_types(AVRO_TYPES if schema else TYPES)
                for batch in self.batches(starts, ends):
                    copy_messages(copy, batch, loads, record)
            db.cursor().executemany(
                "INSERT INTO offsets VALUES (%s, %s, %s)"
                " ON CONFLICT (topic, partition) DO UPDATE SET position = excluded.position",
                [(*place, end) for place, end in ends.items()],
            )
            db.commit()
            elapsed = time.perf_counter() - started
        gc.enable()
        self.finished.close()
        return 1000 * elapsed


def avro_writer(schema, schema_id):
    """Return a function that turns a master's row from JSON into framed Avro."""
    parsed = fastavro.parse_schema(orjson.loads(schema))

    def encode(value):
        row, out = orjson.loads(value), io.BytesIO()
        row["price"] = Decimal(f"{row['price']:.2f}")
        row["valid_from"] = date.fromisoformat(row["valid_from"])
        fastavro.schemaless_writer(out, parsed, row)
        return FRAME.pack(schema_id) + out.getvalue()

    return encode


def protobuf_writer(schema, schema_id):
    """Return a function that turns a master's row from JSON into framed Protobuf."""
    master = message_class({"master.proto": schema}, "Master")

    def encode(value):
        row = orjson.loads(value)
        day = date.fromisoformat(row["valid_from"])
        cents = round(100 * row["price"])
        row["price"] = {"value": cents.to_bytes(4, "big", signed=True), "scale": 2}
        row["valid_from"] = {"year": day.year, "month": day.month, "day": day.day}
        fields = {name: row[name] for name in master.DESCRIPTOR.fields_by_name}
        return FRAME.pack(schema_id) + b"\0" + master(**fields).SerializeToString()

    return encode


def avro_reader(schema):
    """Return a function that reads framed Avro, taking its schema on trust."""
    parsed = fastavro.parse_schema(orjson.loads(schema))
    return lambda value: fastavro.schemaless_reader(io.BytesIO(value[FRAME.size :]), parsed)


def copy_messages(copy, messages, loads, record):
    """Write the columns that read_kafka gives.  Neighbours mostly share a timestamp."""
    write_row = copy.write_row
    last_ms = timestamp = None
    for message in messages:
        if message.error():
            raise KafkaException(message.error())
        row = loads(message.value())
        ms = message.timestamp()[1]
        if ms != last_ms:
            last_ms, timestamp = ms, datetime.fromtimestamp(ms / 1000).astimezone().isoformat()
        headers = message.headers()
        write_row(
            (
                row["store_id"],
                row["product_id"],
                row["price"],
                row["quantity"],
                row["valid_from"],
                row["is_active"],
                row["description"],
                message.topic(),
                message.partition(),
                message.offset(),
                timestamp,
                message.key(),
                headers and orjson.dumps({k: v.decode() for k, v in headers}).decode(),
                record,
                message.offset(),
                False,
            )
        )


if __name__ == "__main__":
    serve(Client(sys.argv[1]))
