"""The frozen store of format 1, shared by freeze.py, which makes it, and test_frozen.py."""
import json
import mmap
import struct
import sys

from .program import ROOT

ARCHIVE = ROOT / "tests/frozen/format-1.tar.xz"
CLUSTER_ARCHIVE = ROOT / "tests/frozen/cluster-1.0.0.tar.xz"
PASSPHRASE = {"SUIFANG_PASSPHRASE": "a public test value, never for real records"}

# What LMDB's own pages depend on.
MACHINE = {"byte_order": sys.byteorder, "word_bytes": struct.calcsize("P"),
           "page_bytes": mmap.PAGESIZE}


def ask(client, path, body=None):
    """A GET, or a POST of `body`. Of a refusal only the status is kept."""
    reply = client.request("POST" if body else "GET", path, body)
    if reply.status != 200:
        return {"status": reply.status}
    media_type = reply.headers.get_content_type()
    if media_type.endswith("ndjson"):
        return {"status": 200, "lines": [json.loads(line) for line in reply.body.splitlines()]}
    if media_type.endswith("json"):
        return {"status": 200, "json": reply.json}
    return {"status": 200, "bytes": reply.body.hex()}


def audit_trail(client):
    """Every entry, oldest first."""
    return client.rows("/v1/audit", "entries")[::-1]
