"""pyarrow as the outside writer of Parquet files, and as the oracle of what they hold."""

import datetime
import decimal
import io
import json
import math
import os
import random
import struct
import uuid

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from calls import serve

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LETTERS = 'abc XYZ 019 "\\\n\t,{}ñ€😀'


def save(table, path, **options):
    """Write a file, dated so that no refresh waits for it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(table, path, **options)
    os.utime(path, (1e9, 1e9))


def random_type(rng, depth):
    if depth > 0 and rng.random() < 0.5:
        return rng.choice(
            [
                lambda: pa.list_(random_type(rng, depth - 1)),
                lambda: pa.map_(rng.choice([pa.string(), pa.int32()]), random_type(rng, depth - 1)),
                lambda: pa.struct([(name, random_type(rng, depth - 1)) for name in "xXy"[: rng.randint(1, 3)]]),
            ]
        )()
    precision = rng.randint(1, 76)
    decimal_type = pa.decimal128 if precision <= 38 else pa.decimal256
    return rng.choice(
        [pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.binary(), pa.binary(3), pa.date32()]
        + [getattr(pa, f"{sign}int{bits}")() for sign in ("", "u") for bits in (8, 16, 32, 64)]
        + [pa.timestamp(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "UTC")]
        + [pa.time32("ms"), pa.time64("us"), pa.time64("ns")]
        + [decimal_type(precision, rng.randint(0, precision))] * 4
    )


def random_scalar(rng, kind):
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_integer(kind):
        low = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
        high = low + 2**kind.bit_width - 1
        return rng.choice([low, high, 0, rng.randint(low, high)])
    if pa.types.is_floating(kind):
        # Programs differ in the shortest digits that they choose for a large float.
        return rng.choice([math.nan, math.inf, -math.inf, 0.1, rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 6)])
    if pa.types.is_string(kind):
        return "".join(rng.choices(LETTERS, k=rng.randint(0, 20)))
    if pa.types.is_decimal(kind):
        limit = 10 ** rng.randint(1, kind.precision)
        return decimal.Decimal(f"{rng.randrange(-limit + 1, limit)}e-{kind.scale}")
    if pa.types.is_date(kind):
        return rng.randint(-700_000, 2_900_000)
    if pa.types.is_temporal(kind):
        step = max(PER_SECOND[kind.unit] // 10**6, 1)
        low, high = (0, 86_400) if pa.types.is_time(kind) else (-9 * 10**9, 9 * 10**9)
        return rng.randrange(low * PER_SECOND[kind.unit], high * PER_SECOND[kind.unit], step)
    return rng.randbytes(3 if pa.types.is_fixed_size_binary(kind) else rng.randint(0, 20))


def random_value(rng, kind):
    if rng.random() < 0.15:
        return None
    if pa.types.is_map(kind):
        keys = {random_scalar(rng, kind.key_type): 1 for _ in range(rng.randint(0, 3))}
        return [(key, random_value(rng, kind.item_type)) for key in keys]
    if pa.types.is_list(kind):
        return [random_value(rng, kind.value_type) for _ in range(rng.randint(0, 3))]
    if pa.types.is_struct(kind):
        return {field.name: random_value(rng, field.type) for field in kind}
    return random_scalar(rng, kind)


def time_text(count, unit, is_timestamp, pads):
    seconds, fraction = divmod(count * (10**9 // PER_SECOND[unit]), 10**9)
    moment = datetime.datetime.min.replace(year=1970) + datetime.timedelta(seconds=seconds)
    digits = f".{fraction:09d}"
    if fraction % 1000 == 0:
        digits = digits[:7] if pads and fraction else digits.rstrip("0").rstrip(".")
    return (moment if is_timestamp else moment.time()).isoformat() + digits


def float_text(value, is_double):
    if not math.isfinite(value):
        return '"NaN"' if math.isnan(value) else '"Infinity"' if value > 0 else '"-Infinity"'
    if is_double:
        return repr(value)
    return pa.scalar(value, pa.float32()).cast(pa.string()).as_py()


def to_json(scalar, in_jsonb):
    """A value as to_jsonb() shows the column that should come of it."""
    kind = scalar.type
    if not scalar.is_valid:
        return "null"
    if pa.types.is_map(kind):
        pairs = [(to_json(pair[0], True), to_json(pair[1], True)) for pair in scalar.values]
        return "{" + ",".join(f"{k if k[0] == chr(34) else json.dumps(k)}:{v}" for k, v in pairs) + "}"
    if pa.types.is_struct(kind):
        return "{" + ",".join(f"{json.dumps(f.name)}:{to_json(scalar[i], True)}" for i, f in enumerate(kind)) + "}"
    if pa.types.is_nested(kind):
        return "[" + ",".join(to_json(item, in_jsonb or pa.types.is_nested(item.type)) for item in scalar.values) + "]"
    if pa.types.is_timestamp(kind):
        return json.dumps(time_text(scalar.value, kind.unit, True, False) + ("+00:00" if kind.tz else ""))
    if pa.types.is_time(kind):
        return json.dumps(time_text(scalar.value, kind.unit, False, in_jsonb))
    value = scalar.as_py()
    if isinstance(value, float):
        return float_text(value, pa.types.is_float64(kind))
    if isinstance(value, decimal.Decimal):
        return str(value)
    return json.dumps("\\x" + value.hex() if isinstance(value, bytes) else value, default=str)


class Files:
    def write(self, path, columns, options=None):
        """columns is Python for a dict of arrays, and options for one of write_table's arguments."""
        names = {"pa": pa, "D": decimal.Decimal, "datetime": datetime, "uuid": uuid}
        save(pa.table(eval(columns, names)), path, **eval(options or "{}", names))

    def from_csv(self, path, text):
        save(pyarrow.csv.read_csv(io.BytesIO(text.encode())), path)

    def write_random(self, path, seed, checksums=False):
        rng = random.Random(seed)
        rows = rng.choice([1, 30, 300, 2500])
        types = [random_type(rng, 3) for _ in range(rng.randint(1, 8))]
        table = pa.table(
            {f"c{i}": pa.array([random_value(rng, kind) for _ in range(rows)], kind) for i, kind in enumerate(types)}
        )
        save(
            table,
            path,
            compression=rng.choice(["none", "snappy", "gzip", "zstd", "brotli", "lz4"]),
            data_page_version=rng.choice(["1.0", "2.0"]),
            use_dictionary=rng.random() < 0.5,
            row_group_size=rng.choice([7, 1000, 10**6]),
            data_page_size=rng.choice([100, 10**6]),
            write_batch_size=rng.choice([5, 1024]),
            store_decimal_as_integer=rng.random() < 0.5,
            use_compliant_nested_type=rng.random() < 0.5,
            write_page_checksum=checksums or rng.random() < 0.5,
        )

    def rows(self, path):
        """JSON: for each row, the array of its values."""
        table = pq.ParquetFile(path).read()
        columns = [[to_json(scalar, False) for scalar in column] for column in table.columns]
        return "[" + ",".join("[" + ",".join(row) + "]" for row in zip(*columns, strict=True)) + "]"

    def spoil_column(self, path, column):
        """Flip a bit in the last byte of a column's first chunk."""
        chunk = pq.ParquetFile(path).metadata.row_group(0).column(column)
        self.patch(path, [(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 1])

    def spoil_randomly(self, path, seed):
        """Change a few bytes, half of the time in the footer."""
        rng = random.Random(seed)
        size = os.path.getsize(path)
        with open(path, "rb") as file:
            file.seek(size - 8)
            start = max(size - 8 - struct.unpack("<I", file.read(4))[0], 0) if rng.random() < 0.5 else 0
        self.patch(path, [rng.randrange(start, size) for _ in range(rng.randint(1, 3))], 1 << rng.randrange(8))

    def patch(self, path, offsets, mask=1):
        with open(path, "r+b") as file:
            for offset in offsets:
                file.seek(offset)
                byte = file.read(1)[0]
                file.seek(offset)
                file.write(bytes([byte ^ mask]))
        os.utime(path, (1e9, 1e9))

    def convert(self, source, path, types):
        """Turn a large file of CSV into Parquet, with pyarrow's default size of row group."""
        options = pyarrow.csv.ConvertOptions(column_types=eval(types, {"pa": pa}))
        save(pyarrow.csv.read_csv(source, convert_options=options), path)

    def write_bytes(self, path, size):
        """Write row groups of 64 MB that do not compress, up to about this size.  Return the rows."""
        count = min(size, 64 * 10**6) // 212
        table = pa.table({"id": range(count), "note": [os.urandom(100).hex() for _ in range(count)]})
        groups = max(round(size / (count * 212)), 1)
        with pq.ParquetWriter(path, table.schema, compression="none") as writer:
            for _ in range(groups):
                writer.write_table(table)
        return count * groups


if __name__ == "__main__":
    serve(Files())
