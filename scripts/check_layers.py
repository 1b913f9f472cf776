"""Checks that includes point one way, that each library is wrapped in one layer, and that the
cluster is used only through its seam."""
import re
import sys
from pathlib import Path
from typing import Iterator, Optional

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')

# From the bottom up, each layer with the beginnings of the header names that it alone may include.
LAYERS = {
    "base": ("utf8proc", "xxhash"),
    "schema": (),
    "store": ("lmdb", "zstd", "zdict", "lz4", "openssl/core", "openssl/evp", "openssl/hmac",
              "openssl/rand", "openssl/sha", "openssl/crypto", "liboath"),
    "records": (),
    "jobs": (),
    "index": (),
    "ingest": ("uchardet", "iconv", "zip.h", "expat"),
    "query": ("sqlite3", "xlsxwriter"),
    "care": (),
    "balance": (),
    "cluster": ("nats", "openssl/ssl", "openssl/err"),
    "api": ("microhttpd", "qrencode"),
    "cli": ("curl/",),
}
# JSON values pass between layers, so this library is open to its layer and all above it.
SHARED_LIBRARIES = {"jansson.h": "schema"}
# The only headers of cluster/ that another layer may include, and which layers may.
SEAM = {"cluster/cluster.h": ("api", "cli"), "cluster/startup.h": ("cli",)}
HEIGHT = {layer: height for height, layer in enumerate(LAYERS)}


def fault_of(layer: str, header: str, is_ours: bool) -> Optional[str]:
    if is_ours:
        home = header.split("/")[0]
        if home not in LAYERS or ".." in header:
            return "name the header from the project's root, beginning with its layer"
        if home == "cluster" != layer and layer not in SEAM.get(header, ()):
            return "use the seam: cluster/cluster.h from above, and store/peers/peers.h from below"
    else:
        for wrapper, libraries in LAYERS.items():
            if header.startswith(libraries) and wrapper != layer:
                return f"only {wrapper}/ may use this library"
        home = SHARED_LIBRARIES.get(header, header.split("/")[0])
    return f"{layer}/ is below {home}/" if HEIGHT.get(home, 0) > HEIGHT[layer] else None


def faults() -> Iterator[str]:
    for layer in LAYERS:
        for path in sorted((ROOT / layer).rglob("*.[ch]")):
            for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
                include = INCLUDE.match(line)
                if include and (fault := fault_of(layer, include[2], include[1] == '"')):
                    yield f"{path.relative_to(ROOT)}:{number}: {include[2]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
