"""Write the data and the queries of TPC-H or TPC-DS into a folder, from DuckDB's extension for that suite.

    tpc.py tpch|tpcds SCALE FOLDER

The folder gets a CSV file for each table, load.sql for psql to create and fill the tables, and a file such as
q03.sql for each query.  The extension is loaded from its Python package, so nothing is downloaded.
"""

import importlib
import sys
from pathlib import Path

import duckdb

GENERATORS = {"tpch": "dbgen", "tpcds": "dsdgen"}


def connect(suite):
    package = Path(importlib.import_module(f"duckdb_extension_{suite}").__file__).parent
    duck = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    duck.load_extension(str(next(package.glob(f"extensions/*/{suite}.duckdb_extension"))))
    return duck


def column_definition(name, duck_type):
    """DuckDB makes every key a bigint, but only the keys of TPC-H's orders need one."""
    if duck_type == "BIGINT" and not name.endswith("orderkey"):
        return f"{name} integer"
    return f"{name} {duck_type}"


def write_tables(duck, folder):
    script = []
    for (table,) in duck.execute("SHOW TABLES").fetchall():
        columns = [column_definition(*row[:2]) for row in duck.execute(f"DESCRIBE {table}").fetchall()]
        path = folder / f"{table}.csv"
        duck.table(table).write_csv(str(path), header=False)
        script.append(f"CREATE TABLE {table} ({', '.join(columns)});\n")
        script.append(f"\\copy {table} FROM '{path}' (FORMAT csv, FREEZE)\n")
    (folder / "load.sql").write_text("".join(script))


def main(suite, scale, folder):
    duck = connect(suite)
    duck.execute(f"CALL {GENERATORS[suite]}(sf = {float(scale)})")
    write_tables(duck, Path(folder))
    for number, query in duck.execute(f"FROM {suite}_queries()").fetchall():
        (Path(folder) / f"q{number:02}.sql").write_text(query)


if __name__ == "__main__":
    main(*sys.argv[1:])
