"""A node's connection to NATS: closed, slow for one stream, and under TLS."""
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.request import urlopen

import pytest

from support import csv_of, id_number, visit, wait_until
from support.disk import Disk
from support.history import Workload
from support.nats import CLIENT_PORT, NatsServer, loopback_hosts
from support.nats_proxy import NatsProxy
from test_cluster_joining import FEW_SHARDS, assert_serves, make_certificate


def subscriptions(server):
    """Less those on which the library takes replies, which it makes as it needs them."""
    with urlopen(f"{server.monitor_url}/connz?subs=1") as reply:
        return sorted(subject for connection in json.load(reply)["connections"]
                      for subject in connection.get("subscriptions_list", [])
                      if not subject.startswith("_INBOX") and ".stored." not in subject)


def follows_the_catalogue(server):
    with urlopen(f"{server.monitor_url}/connz?subs=1") as reply:
        return b"suifang.stored.catalogue" in reply.read()


def reconfigure(server, old_setting, new_setting):
    server.config.write_text(server.config.read_text().replace(old_setting, new_setting))
    server.process.send_signal(signal.SIGHUP)


@pytest.mark.parametrize("setting, complaint, times", [
    pytest.param("password: another-word", "Authentication Violation", 2, id="password"),
    pytest.param('password: s3cret-word, permissions {subscribe {deny: "suifang.>"}}',
                 "Not Permitted", 1, id="permissions"),
])
def test_nodes_return_once_nats_admits_them_again(make_cluster, tmp_path, setting, complaint,
                                                  times):
    host, = loopback_hosts(1)
    server = NatsServer(tmp_path / "nats", host,
                        settings="authorization {users: [{user: county, password: s3cret-word}]}")
    cluster = make_cluster(nats=[server], options=FEW_SHARDS)
    for _ in range(2):
        cluster.add_node(urls=f"nats://county:s3cret-word@{host}:{CLIENT_PORT}")
    cluster.start()
    before = subscriptions(server)

    reconfigure(server, "password: s3cret-word", setting)
    wait_until(lambda: all(node.log.count(complaint) >= times for node in cluster.nodes))
    reconfigure(server, setting, "password: s3cret-word")
    wait_until(lambda: subscriptions(server) == before and follows_the_catalogue(server),
               "the subscriptions to be made again")
    assert_serves(cluster.settle())
    assert all("s3cret" not in node.log for node in cluster.nodes)


@pytest.fixture
def proxy(make_cluster):
    """With a `cluster` that is yet to be given nodes."""
    cluster = make_cluster()
    cluster.options = [*FEW_SHARDS, "--nats-monitor", cluster.nats[0].monitor_url]
    with closing(NatsProxy(cluster.nats[0].start().await_listening())) as proxy:
        proxy.cluster = cluster
        yield proxy


@pytest.mark.threads
def test_nodes_return_after_an_error_that_closes_their_clients(proxy):
    nodes = [proxy.cluster.add_node(urls=proxy.url) for _ in range(2)]
    with Workload(proxy.cluster.start()) as workload:
        proxy.tell_clients(b"-ERR 'Maximum Connections Exceeded'\r\n")
        wait_until(lambda: all("connected to NATS again" in node.log for node in nodes))
        workload.progress()
    workload.check()


@pytest.mark.threads
@pytest.mark.parametrize("silence", ["delays an entry", "delays a lease", "loses an entry"])
def test_a_silent_stream_holds_up_only_its_own_shard(proxy, silence):
    node = proxy.cluster.add_node(urls=proxy.url)
    shard = proxy.cluster.start().shards().json["shards"][0]
    admin = node.client()
    stored = admin.create_all([visit(patient) for patient in range(40)])
    is_in_shard = {id_number(number): shard["first"] <= result["patient"][:4] <= shard["last"]
                   for number, result in enumerate(stored)}
    slow, other = (next(patient for patient in is_in_shard if is_in_shard[patient] == wanted)
                   for wanted in (True, False))

    admin.create(visit(slow, "2024-05-01"))  # so that no lease is due for a second
    proxy.silent_subject = f"suifang.log.shard-{shard['id']}"
    if silence == "delays a lease":
        wait_until(lambda: proxy.held)
    with ThreadPoolExecutor(2) as pool:
        first, repeat = (pool.submit(node.client().post, "/v1/records", visit(slow, "2024-06-01"))
                         for _ in range(2))
        wait_until(lambda: proxy.held)
        for day in range(1, 6):
            admin.create(visit(other, f"2024-06-0{day}"))
        assert len(admin.history(slow)) == 2
        assert not first.done() and not repeat.done() and "no longer owns" not in node.log
        proxy.release(loses=silence == "loses an entry")
        statuses = sorted(write.result().status for write in (first, repeat))

    if silence == "loses an entry":
        assert statuses in ([201, 503], [503, 503])
        wait_until(lambda: admin.post("/v1/records", visit(slow, "2024-06-01")).status != 503)
    else:
        assert statuses == [200, 201] and "no longer owns" not in node.log
    assert [len(admin.history(patient)) for patient in (slow, other)] == [3, 6]
    node.kill()
    admin = proxy.cluster.start().nodes[0].client()
    assert [len(admin.history(patient)) for patient in (slow, other)] == [3, 6]
    assert admin.post("/v1/check").json["ok"]


def test_an_index_that_is_made_while_an_entry_is_late_has_its_record(proxy):
    node = proxy.cluster.add_node(urls=proxy.url)
    admin = proxy.cluster.start().nodes[0].client()
    patient = admin.create(visit(1))["patient"]
    proxy.silent_subject = f"suifang.log.shard-{1 if patient < '8' else 2}"
    with ThreadPoolExecutor(2) as pool:
        write = pool.submit(node.client().create, visit(1, "2024-06-01"))
        wait_until(lambda: proxy.held)
        build = pool.submit(node.client().post, "/v1/indexes",
                            {"name": "by_systolic", "kind": "local", "columns": ["systolic"]})
        wait_until(lambda: admin.get("/v1/indexes/by_systolic").status != 404)
        proxy.release()
        write.result()
        assert build.result().status < 300
    wait_until(lambda: admin.get("/v1/indexes/by_systolic").json["state"] == "ready")
    assert admin.post("/v1/check").json["problems"] == []


@pytest.fixture
def secured(make_cluster, tmp_path):
    """A cluster that is yet to be given nodes, whose NATS server wants TLS."""
    host, = loopback_hosts(1)
    certificate, key = make_certificate(tmp_path, "nats", "-addext", f"subjectAltName=IP:{host}")
    server = NatsServer(tmp_path / "nats", host,
                        options=["--tls-cert", certificate, "--tls-key", key])
    return make_cluster(nats=[server], options=[*FEW_SHARDS, "--nats-ca", certificate])


def test_one_thread_at_a_time_uses_a_tls_connection(secured, tmp_path):
    """The library that is preloaded stops a node in which two do."""
    for number in range(2):
        secured.add_node().env = Disk(tmp_path / f"disk{number}").env
    rows = csv_of([visit(5000 + patient, other_signs="水肿" * 150) for patient in range(2000)])
    with Workload(secured.start()) as workload:
        assert secured.nodes[0].client().post("/v1/imports", body=rows).status < 300
        workload.progress()
    workload.check()
    assert not any("lost the connection" in node.log for node in secured.nodes)


def test_a_server_that_falls_silent_in_the_tls_handshake_is_given_up(secured):
    server, = secured.nats
    node = secured.add_node()
    secured.start()
    server.kill()
    with socket.create_server((server.host, CLIENT_PORT)) as listener:
        silent, _ = listener.accept()
    with silent:
        silent.sendall(b'INFO {"tls_required": true, "max_payload": 1048576}\r\n')
        assert silent.recv(1)
        server.start()
        wait_until(lambda: "connected to NATS again" in node.log, "the node to reconnect")
    assert_serves(secured.settle())
