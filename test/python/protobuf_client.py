"""protobuf_client.py URL: Google's Protobuf and Confluent's serializer, behind Dlt::Protobuf."""

import datetime
import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from calls import from_bytes, serve
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
)
from google.protobuf.descriptor import FieldDescriptor
from google.type import date_pb2, money_pb2, timeofday_pb2

# Files that protoc lacks, as their makers have them.
BUILT_IN = [meta_pb2, decimal_pb2, date_pb2, money_pb2, timeofday_pb2]

RANGES = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], (-(2**31), 2**31 - 1)),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], (-(2**63), 2**63 - 1)),
    **dict.fromkeys(["uint32", "fixed32"], (0, 2**32 - 1)),
    **dict.fromkeys(["uint64", "fixed64"], (0, 2**64 - 1)),
}
KEYS = [*RANGES, "bool", "string"]
PACKABLE = [*RANGES, "bool", "float", "double", "Mood"]
WRAPPERS = ["google.protobuf.UInt64Value", "google.protobuf.StringValue"]
TIMESTAMP = "google.protobuf.Timestamp"


def compile_files(files):
    """Return a pool of the files, given as {name: text}, with all that they import."""
    known = descriptor_pb2.FileDescriptorSet()
    for module in BUILT_IN:
        known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        Path(folder, "known").write_bytes(known.SerializeToString())
        options = ["-I.", "--descriptor_set_in=known", "--include_imports", "-oall"]
        run = subprocess.run(
            ["protoc", *options, *files], cwd=folder, capture_output=True, check=False
        )
        if run.returncode:
            raise ValueError(run.stderr)
        compiled = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "all").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in compiled.file:
        pool.Add(file)
    return pool


def message_class(files, name):
    return message_factory.GetMessageClass(compile_files(files).FindMessageTypeByName(name))


def random_field(rng, number, is_proto3, types):
    kind = rng.choice([*PACKABLE, "string", "bytes", TIMESTAMP, *WRAPPERS, *types * 2])
    plain = "" if is_proto3 else "optional"
    field = f"f{number} = {number}"
    if rng.random() < 0.15:
        return f"map<{rng.choice(KEYS)}, {kind}> {field};"
    if rng.random() < 0.15:
        return f"oneof o{number} {{ {kind} {field}; sint32 g{number} = {number + 5000}; }}"
    if rng.random() < 0.3:
        packing = f"[packed = {rng.choice(['true', 'false'])}]" if kind in PACKABLE else ""
        return f"repeated {kind} {field} {packing};"
    if not is_proto3 and rng.random() < 0.1:
        return f"optional group G{number} = {number} {{ optional {kind} inner = 1; }}"
    return f"{rng.choice([plain, 'optional'])} {kind} {field};"


def random_schema(rng):
    is_proto3 = rng.random() < 0.6
    types = ["Row", "Part", "Other"]
    lines = [
        f'syntax = "proto{3 if is_proto3 else 2}";',
        'import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";',
        "enum Mood { CALM = 0; GLAD = 7; SAD = -1; }",
    ]
    for name in rng.sample(types, len(types)):
        numbers = rng.sample([*range(1, 20), 2047, 2048], rng.randint(4, 14))
        fields = "\n".join(random_field(rng, n, is_proto3, types) for n in numbers)
        lines.append(f"message {name} {{\n{fields}\n}}")
    return "\n".join(lines)


def random_scalar(rng, field):
    kind = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type)[len("TYPE_") :].lower()
    if kind in RANGES:
        return rng.choice([*RANGES[kind], 0, 1, rng.randint(*RANGES[kind])])
    return rng.choice(
        {
            "bool": [False, True],
            "enum": [0, 7, -1],
            "float": [0, rng.randint(-999, 999) / 8, math.inf, math.nan],
            "double": [0, rng.uniform(-1e9, 1e9), 1e-300, -math.inf, math.nan],
            "string": ["", "a", "\\x41", '"\n', "José \U0001f600", "NULL", " 12 "],
            "bytes": [b"", rng.randbytes(5)],
        }[kind]
    )


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def fill(rng, message, depth=0):
    message.SetInParent()
    if message.DESCRIPTOR.full_name == TIMESTAMP:
        message.seconds = rng.randint(-62135596800, 253402300799)
        message.nanos = rng.choice([0, 1000 * rng.randrange(10**6)])
        return
    for field in message.DESCRIPTOR.fields:
        if rng.random() < 0.3 + depth / 4:
            continue
        value = getattr(message, field.name)
        for _ in range(rng.randint(0, 5) if field.is_repeated else 1):
            if is_map(field):
                of_keys, of_values = field.message_type.fields
                if of_values.message_type:
                    fill(rng, value[random_scalar(rng, of_keys)], depth + 1)
                else:
                    value[random_scalar(rng, of_keys)] = random_scalar(rng, of_values)
            elif field.message_type:
                fill(rng, value.add() if field.is_repeated else value, depth + 1)
            elif field.is_repeated:
                value.append(random_scalar(rng, field))
            else:
                setattr(message, field.name, random_scalar(rng, field))


def model_value(field, value):
    if field.message_type:
        return model(value)
    if field.enum_type:
        return field.enum_type.values_by_number[value].name
    if field.type == FieldDescriptor.TYPE_BYTES:
        return "\\x" + value.hex()
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def model_field(message, field):
    value = getattr(message, field.name)
    if is_map(field):
        return {key: model_value(field.message_type.fields[1], value[key]) for key in value}
    if field.is_repeated:
        return [model_value(field, element) for element in value]
    if field.has_presence and not message.HasField(field.name):
        return None
    return model_value(field, value)


def model(message):
    """The JSON that the manual promises."""
    if message.DESCRIPTOR.full_name in WRAPPERS:
        return message.value
    if message.DESCRIPTOR.full_name == TIMESTAMP:
        text = message.ToDatetime(datetime.UTC).isoformat(timespec="microseconds")
        return text.removesuffix("+00:00").rstrip("0").removesuffix(".") + "+00:00"
    return {field.name: model_field(message, field) for field in message.DESCRIPTOR.fields}


class Client:
    def __init__(self, url):
        self.url = url

    def serializer(self, of_class, **settings):
        settings["subject.name.strategy"] = topic_subject_name_strategy
        return ProtobufSerializer(of_class, SchemaRegistryClient({"url": self.url}), settings)

    def serialize(self, topic, files, name, texts, is_key=False, in_header=False):
        of_class = message_class(files, name)
        settings = {"schema.id.serializer": header_schema_id_serializer} if in_header else {}
        serializer = self.serializer(of_class, **settings)
        results = []
        for text in texts:
            part = MessageField.KEY if is_key else MessageField.VALUE
            context = SerializationContext(topic, part, [])
            value = from_bytes(serializer(text_format.Parse(text, of_class()), context))
            headers = {key: from_bytes(data) for key, data in context.headers}
            results.append({"value": value, "headers": headers} if in_header else value)
        return results

    def random(self, topic, seed, count):
        """A random schema, messages of its type Row, and what Protobuf itself reads from them."""
        rng = random.Random(seed)
        schema = random_schema(rng)
        of_class = message_class({"random.proto": schema}, "Row")
        frame = self.serializer(of_class)(
            of_class(), SerializationContext(topic, MessageField.VALUE)
        )
        messages, rows = [], []
        for _ in range(int(count)):
            # Messages that are joined are merged.
            data = b""
            for _ in range(rng.choice([1, 1, 2, 3])):
                fill(rng, part := of_class())
                data += part.SerializeToString(deterministic=True)
            messages.append(from_bytes(frame + data))
            rows.append(model(of_class.FromString(data)))
        return {"schema": schema, "messages": messages, "rows": json.dumps(rows)}


if __name__ == "__main__":
    serve(Client(sys.argv[1]))
