"""Makes tests/frozen/cluster-1.0.0.tar.xz: `freeze_cluster.py NATS_SERVER`, where that is version
2.9, and $SUIFANG is version 1.0.0."""
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

from support import HOSPITAL, id_number, visit
from support.cluster import Cluster
from support.frozen import CLUSTER_ARCHIVE, MACHINE, ask
from support.nats import loopback_hosts

PAIR = ("INSERT INTO care_event (id_number, hospital, time, event) "
        "VALUES (?, ?, '2024-05-01', 'called'), (?, ?, '2024-05-01', 'called')")


def fill(cluster):
    admin = cluster.start(3).nodes[0].client()
    admin.create_all([visit(patient) for patient in range(100, 120)])
    doomed = admin.post("/v1/tokens", {"role": "analyst"}).expect(201)
    cluster.nodes[2].stop()
    admin.create_all([visit(patient, "2024-06-01") for patient in range(100, 120)])
    for patient in range(100, 108, 2):
        admin.post("/v1/sql", {"sql": PAIR, "params": [
            id_number(patient), HOSPITAL, id_number(patient + 1), HOSPITAL]}).expect(200)
    admin.delete(f"/v1/tokens/{doomed['id']}").expect(200)
    admin.delete(f"/v1/patients/{id_number(119)}", reason="asked").expect(200)
    return {"machine": MACHINE, "revoked": doomed["token"],
            "answers": {path: ask(admin, path) for path in ("/v1/export", "/v1/withheld")}}


def main(nats_program, folder):
    host, = loopback_hosts(1)
    process = subprocess.Popen([nats_program, "--addr", host, "--jetstream",
                                "--store_dir", folder / "streams"])
    cluster = Cluster(folder, options=["--shards", "4"], nats=[
        SimpleNamespace(url=f"nats://{host}:4222", process=process, kill=process.terminate)])
    try:
        (folder / "expected.json").write_text(json.dumps(fill(cluster)))
    finally:
        cluster.close()
        process.wait()
    with tarfile.open(CLUSTER_ARCHIVE, "w:xz") as archive:
        for name in "cluster.key", "expected.json", "streams", "n1", "n2", "n3":
            archive.add(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch).resolve())
