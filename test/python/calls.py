"""The Python end of Dlt::OutsideServer::python: a JSON line in for each call, and one out for its result.

Bytes travel as strings of the code points 0 to 255.
"""

import json
import os
import sys
import traceback


def to_bytes(text):
    return None if text is None else str(text).encode("latin-1")


def from_bytes(data):
    return None if data is None else data.decode("latin-1")


def serve(target):
    """Call the methods of target until the input ends, then exit without waiting for threads."""
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(target, method)(**arguments)}
        except Exception:  # noqa: BLE001 - the caller raises it
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), flush=True)
    os._exit(0)
