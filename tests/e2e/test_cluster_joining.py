"""Founding and joining a cluster, and the nodes that are refused."""
import json
import os
import signal
import socket
import subprocess
import tarfile

import pytest

from support import PATIENT, Program, visit, wait_until
from support.frozen import CLUSTER_ARCHIVE, MACHINE, ask
from support.nats import NatsServer, await_formed, loopback_hosts
from support.nats_accounts import make_accounts
from support.program import BINARY, ROOT, assert_no_sanitizer_report

FEW_SHARDS = ["--shards", "2"]


def refusal(cluster, data, *options, name="late", key_file=None, urls=None):
    return Program(data)("serve", "--listen", "127.0.0.1:0", "--node", name,
                         "--nats", urls or cluster.nats[0].url,
                         "--key-file", key_file or cluster.key_file, *options, status=1).stderr


def assert_serves(cluster):
    cluster.nodes[0].client().create(visit())
    assert all(len(node.client().history(PATIENT)) == 1 for node in cluster.nodes)


def test_nodes_that_start_together_before_nats_found_one_cluster(make_cluster):
    cluster = make_cluster(nats=3, options=FEW_SHARDS)
    nodes = [cluster.add_node().launch() for _ in range(3)]
    wait_until(lambda: all("could not connect to NATS" in node.log for node in nodes))
    for server in cluster.nats:
        server.start()
    await_formed(cluster.nats)
    for node in nodes:
        node.await_listening()
    assert_serves(cluster.settle())
    assert sum((node.data / "admin.token").exists() for node in nodes) == 1


def test_a_node_that_waits_for_nats_stops_when_told(make_cluster):
    node = make_cluster().add_node().launch()
    wait_until(lambda: "could not connect to NATS" in node.log)
    node.stop()
    assert not (node.data / "store.json").exists()


def test_nodes_that_do_not_belong_are_refused(make_cluster, tmp_path):
    cluster = make_cluster(options=FEW_SHARDS).start(2)
    other_key = tmp_path / "other.key"
    Program(None).run("key", "new", other_key)
    assert "holds the wrong key" in refusal(cluster, tmp_path / "a", key_file=other_key)
    assert "suifang key new" in refusal(cluster, tmp_path / "a", key_file=tmp_path / "none")
    assert "a node named n1 is running" in refusal(cluster, tmp_path / "a", name="n1")
    assert "UTC offset" in refusal(cluster, tmp_path / "a", "--utc-offset", "+06:00")
    assert not (tmp_path / "a/store.json").exists()

    Program(tmp_path / "own")("shards", "--key-file", cluster.key_file)
    assert "holds a store of its own" in refusal(cluster, tmp_path / "own")

    folder = cluster.nodes[1].data
    cluster.nodes[1].stop()
    assert "belongs to node n2" in refusal(cluster, folder, name="n3")
    assert "another cluster" in refusal(cluster, folder, "--cluster", "other", name="n2")
    assert "belongs to node n2" in Program(folder)("history", PATIENT, status=1).stderr
    assert_serves(cluster.start())


@pytest.mark.parametrize("options, complaint", [
    (["--node", "a"], "--node needs --nats"),
    (["--nats", "nats://127.0.0.1:1"], "--nats needs --node and --key-file"),
    (["--nats", "nats://127.0.0.1:1", "--node", "a b", "--key-file", "k"], "--node takes"),
    (["--nats", "nats://127.0.0.1:1", "--node", "a", "--key-file", "k", "--cluster", "a.b"],
     "--cluster takes"),
])
def test_wrong_usage(suifang, options, complaint):
    assert complaint in suifang("serve", *options, status=2).stderr


def test_nats_servers_that_are_not_one_cluster_are_refused(make_cluster, tmp_path):
    cluster = make_cluster(nats=[NatsServer(tmp_path / host, host).start().await_listening()
                                 for host in loopback_hosts(2)])
    urls = ",".join(server.url for server in cluster.nats)
    assert "not one cluster" in refusal(cluster, tmp_path / "data", urls=urls)


SYNC = "sync_interval: always"


def without(server, setting):
    """Takes the lines with that setting out of its configuration."""
    server.config.write_text("".join(line for line in server.config.read_text().splitlines(True)
                                     if setting not in line))
    return server


def test_a_nats_server_that_does_not_sync_is_refused_even_behind_another(make_cluster, tmp_path):
    cluster = make_cluster(nats=3)
    first, _, last = cluster.nats
    without(last, SYNC)
    for server in cluster.nats:
        server.start()
    for server in first, last:
        said = refusal(cluster, tmp_path / "data", urls=server.await_routed(2).url)
        assert f"{last.monitor_url} lacks {SYNC}" in said and "suifang nats-config" in said
    assert not (tmp_path / "data").exists()


def test_a_node_waits_for_a_nats_server_that_it_cannot_ask(make_cluster, tmp_path):
    """Another server's word will not do."""
    cluster = make_cluster()
    other = make_cluster().nats[0].start().await_listening()
    without(cluster.nats[0], "http:").start().await_listening()
    nodes = [cluster.add_node().launch(),
             cluster.add_node("--nats-monitor", other.monitor_url).launch()]
    wait_until(lambda: all(f"could not confirm that a NATS server has {SYNC}" in node.log
                           for node in nodes))
    assert not any(node.data.exists() for node in nodes)


def test_writes_stop_while_a_nats_server_is_back_without_syncing(make_cluster):
    cluster = make_cluster(options=[*FEW_SHARDS, "--alert-seconds", "1"]).start(1)
    server, node = cluster.nats[0], cluster.nodes[0]
    admin, right = node.client(), server.config.read_text()
    server.kill()
    without(server, SYNC).start()
    wait_until(lambda: '"alert":"nats_unsynced","severity":"critical"' in node.log)
    assert f"lacks {SYNC}" in node.log
    admin.post("/v1/records", visit()).expect(503)
    server.kill()
    server.config.write_text(right)
    assert_serves(cluster.start())


@pytest.mark.parametrize("arguments, complaint", [
    (["10.0.0.1"], "needs --password-file"),
    (["127.0.0.1.example.org"], "needs --password-file"),
    (["127.0.0.1", "127.0.0.2"], "three servers"),
    (["127.0.0.1:65000"], "HOST:PORT"),
    (['a"b'], "HOST:PORT"),
    (["[::1"], "HOST:PORT"),
    (["--tls-cert", "a.pem"], "go together"),
])
def test_a_nats_configuration_that_would_be_wrong_is_not_printed(arguments, complaint):
    result = Program(None).run("nats-config", *arguments, status=2)
    assert complaint in result.stderr and not result.stdout


def test_a_cluster_of_version_1_upgrades_by_the_manuals_steps(make_cluster, tmp_path):
    """Its last node was stopped early, and so has stale copies."""
    cluster = make_cluster()
    with tarfile.open(CLUSTER_ARCHIVE) as archive:
        archive.extractall(cluster.folder)
    expected = json.loads((cluster.folder / "expected.json").read_text())
    if expected["machine"] != MACHINE:
        pytest.skip("the frozen nodes were made on another kind of machine")
    server = cluster.nats[0]
    stale = [cluster.add_node() for _ in range(3)][-1]

    (cluster.folder / "streams").rename(server.storage)
    server.start().await_listening()
    said = refusal(cluster, stale.data, name=stale.name)
    assert "another version of suifang" in said and "empty store_dir" in said
    server.kill()

    server.storage.rename(server.folder / "old")
    server.start()
    stale.launch()
    wait_until(lambda: "may have the latest" in stale.log, "the stale node to wait for the others")
    for node in [node.launch() for node in cluster.nodes[:2]] + [stale]:
        node.await_listening()
    for node in cluster.settle().nodes:
        assert {path: ask(node.client(), path) for path in expected["answers"]} == \
            expected["answers"]
        node.connect(expected["revoked"]).get("/v1/tokens/self").expect(401)
        assert not (node.data / "set-aside").exists()
    assert_serves(cluster)
    assert stale.client().post("/v1/check").expect(200)["problems"] == []


def test_a_key_is_never_replaced(tmp_path):
    Program(None).run("key", "new", tmp_path / "key")
    made = (tmp_path / "key").read_bytes()
    assert "exists" in Program(None).run("key", "new", tmp_path / "key", status=1).stderr
    assert (tmp_path / "key").read_bytes() == made
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_the_cluster_outlives_the_loss_of_all_that_nats_held(make_cluster):
    cluster = make_cluster(options=FEW_SHARDS).start(2)
    cluster.nodes[0].client().create(visit())
    cluster.end_nodes(signal.SIGKILL)
    cluster.nats[0].kill()
    cluster.nats[0].storage.rename(cluster.nats[0].folder / "lost")
    cluster.start(1)
    assert [len(node.client().history(PATIENT)) for node in cluster.nodes] == [1, 1, 1]
    assert sum((node.data / "admin.token").exists() for node in cluster.nodes) == 1


def make_certificate(folder, name, *extras):
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-nodes", "-subj", f"/CN={name}",
                    "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", folder / f"{name}.key",
                    "-out", folder / f"{name}.pem", *extras], check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


def test_nats_with_tls_and_a_password(make_cluster, tmp_path):
    host, elsewhere = loopback_hosts(2)
    authority, authority_key = make_certificate(tmp_path, "authority")
    signed = ["-CA", authority, "-CAkey", authority_key]
    certificate, key = make_certificate(tmp_path, "nats", *signed,
                                        "-addext", f"subjectAltName=IP:{host}")
    mistaken = make_certificate(tmp_path, "mistaken", *signed,
                                "-addext", f"subjectAltName=IP:{elsewhere}")
    own = make_certificate(tmp_path, "node", *signed)
    stranger, _ = make_certificate(tmp_path, "stranger")
    server = NatsServer(tmp_path / "nats", host, settings=f'''
        authorization {{user: county, password: s3cret-word}}
        tls {{cert_file: "{certificate}", key_file: "{key}", ca_file: "{authority}", verify: true}}
        ''')
    shown = ["--nats-cert", own[0], "--nats-key", own[1]]
    cluster = make_cluster(nats=[server], options=[*FEW_SHARDS, "--nats-ca", authority, *shown])
    url = f"tls://county:s3cret-word@{host}:4222"
    for _ in range(2):
        cluster.add_node(urls=url)
    assert_serves(cluster.start())
    assert all("s3cret" not in node.log for node in cluster.nodes)

    data = tmp_path / "late"
    wrong = refusal(cluster, data, "--nats-ca", authority, *shown, urls=url.replace("word", "typo"))
    assert "password" in wrong and "s3cret" not in wrong
    assert "--nats-ca" in refusal(cluster, data, "--nats-ca", stranger, *shown, urls=url)

    cluster.end_nodes(signal.SIGTERM)
    server.kill()
    for made, path in zip(mistaken, (certificate, key)):
        made.replace(path)
    server.start().await_listening()
    assert "--nats-ca" in refusal(cluster, data, "--nats-ca", authority, *shown, urls=url)


def test_nats_with_a_credentials_file(make_cluster, tmp_path):
    settings, credentials = make_accounts(tmp_path)
    server = NatsServer(tmp_path / "nats", loopback_hosts(1)[0], settings=settings)
    cluster = make_cluster(nats=[server], options=[*FEW_SHARDS, "--nats-credentials", credentials])
    assert_serves(cluster.start(2))
    assert "--nats-credentials" in refusal(cluster, tmp_path / "late")
    assert "--nats-credentials" in refusal(cluster, tmp_path / "late",
                                           "--nats-credentials", tmp_path / "absent")


def test_the_trial_cluster_starts_and_stops(tmp_path):
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", 4231)) == 0:
            pytest.skip("a trial cluster is running already, on its fixed ports")

    def script(*arguments):
        return subprocess.run([ROOT / "scripts/cluster", *arguments], check=True, text=True,
                              stdout=subprocess.PIPE, env={**os.environ, "SUIFANG": str(BINARY),
                                                           "CLUSTER_DATA": str(tmp_path)}).stdout

    try:
        assert "node3 is at http://127.0.0.1:8373" in script("start", *FEW_SHARDS)
        Program(tmp_path / "node1")("import", ROOT / "fixtures/visits.csv")
        assert "王建国" in Program(tmp_path / "node3")("history", PATIENT, "--json").stdout
        assert len(script("status").splitlines()) == 6
    finally:
        script("stop")
    assert script("status") == ""
    for log in tmp_path.glob("node*.log"):
        assert_no_sanitizer_report(log.read_text())
