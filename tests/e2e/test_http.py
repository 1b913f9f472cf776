"""The server as HTTP clients meet it: framing, limits, timeouts, TLS and stopping."""
import http.client
import itertools
import json
import os
import resource
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from support import Server, visit, wait_until
from support.disk import Disk
from support.program import use_one_core
from support.sockets import dial, head, reply_on
from support.waiting import PATIENCE_SECONDS

MIB = 1 << 20


@pytest.fixture(scope="module")
def shared(start_module_server):
    return start_module_server()


@pytest.mark.parametrize("method, path, status", [
    ("GET", "/healthz", 200),
    ("HEAD", "/healthz", 200),
    ("GET", "/v1/nothing", 404),
    ("GET", "/v1/datasets/", 404),
    ("GET", "/v1/datasets%2Fbp_reading", 404),
    ("GET", "/v1/datasets/bp%5Freading", 200),
    ("GET", "/v1/datasets/bp_reading%00x", 400),
    ("GET", "/v1/datasets/%ff", 400),
    ("GET", "/v1/datasets/%4", 400),
    ("GET", "/v1/datasets?colour=red", 400),
    ("GET", "/v1/datasets?" + "%E8%A1%80" * 200, 400),
    ("POST", "/v1/records?reason=a&reason=b", 400),
    ("POST", "/v1/records?on_conflict=merge", 400),
    ("PATCH", "/v1/tokens", 405),
])
def test_targets(shared, method, path, status):
    reply = shared.client().request(method, path)
    assert reply.status == status
    assert reply.headers["Cache-Control"] == "no-store"
    if status != 200:
        assert {"type", "title", "detail", "errors"} <= set(reply.json)
        assert reply.json["status"] == status
    if status == 405:
        assert reply.headers["Allow"] == "GET, POST"


def test_a_connection_outlasts_refusals_and_answers_in_order(shared):
    record = json.dumps(visit(7)).encode()
    sized = f"Content-Length: {len(record)}"
    with dial(shared) as connection:
        connection.sendall(head(shared, "POST /v1/nothing", sized) + record
                           + (head(shared, "POST /v1/records", sized) + record) * 2
                           + head(shared, "GET /healthz", "Connection: close"))
        replies = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [reply[:3] for reply in replies] == [b"404", b"201", b"200", b"200"]


@pytest.mark.parametrize("headers, status", [
    (["Content-Length: 5", "Transfer-Encoding: chunked"], 400),
    (["Content-Length: 5", "Content-Length: 6"], 400),
    (["Content-Length: 99999999999"], 413),
    (["Content-Length: 300000", "Expect: 100-continue"], 413),
    (["Content-Length: 100000", "Content-Encoding: gzip"], 415),
])
def test_refused_before_the_body_is_sent(shared, headers, status):
    with dial(shared) as connection:
        connection.sendall(head(shared, "POST /v1/records", *headers))
        assert reply_on(connection).status == status


def test_a_client_that_sends_too_much_anyway_is_told(shared):
    admin = shared.client()
    assert "256 KiB" in admin.post("/v1/records", body=b" " * (20 * MIB)).expect(413)["detail"]
    admin.post("/v1/records", body=iter([b" " * MIB] * 3)).expect(413)
    shared.connect(None).post("/v1/records/batch", body=b" " * (20 * MIB)).expect(401)
    record = json.dumps(visit(8)).encode()
    admin.post("/v1/records", body=iter([record[:9], record[9:]])).expect(201)


def test_idle_and_trickling_clients_are_dropped(start_server):
    server = start_server("--timeout", "1")
    starts = [b"GET /", b"GET /healthz HTTP/1.1\r\nX: ",
              head(server, "POST /v1/records", "Content-Length: 200000")]

    def trickle(start):
        with dial(server) as connection, suppress(ConnectionError):
            connection.sendall(start)
            connection.settimeout(0.1)
            for _ in range(PATIENCE_SECONDS * 10):
                with suppress(TimeoutError):
                    return connection.recv(1)
                connection.sendall(b"a")
            return b"still open"
        return b""

    with dial(server) as idle, ThreadPoolExecutor(len(starts)) as pool:
        assert list(pool.map(trickle, starts)) == [b""] * len(starts)
        assert idle.recv(1) == b""
    server.client().create(visit())


def test_clients_that_hang_up_are_noticed_without_a_timeout(start_server):
    server = start_server("--timeout", "3600", "--connections", "4")
    record = json.dumps(visit()).encode()
    start = head(server, "POST /v1/records", f"Content-Length: {len(record)}")
    for _ in range(12):
        with dial(server) as connection:
            connection.sendall(start + record[:5])
    with dial(server) as connection:
        connection.sendall(start + record)
        assert reply_on(connection).status == 201


def test_4096_connections_at_once(server):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 5000:
        pytest.skip("too few open files are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    request = head(server, "GET /healthz")
    with ExitStack() as stack:
        connections = [stack.enter_context(dial(server)) for _ in range(4096)]
        for connection in connections:
            connection.sendall(request)
        assert {reply_on(connection).status for connection in connections} == {200}


def test_128_requests_at_the_same_instant(server):
    """As many as libmicrohttpd takes from the kernel at a time. One core means one thread."""
    server.stop()
    request = head(server.start(preexec_fn=use_one_core), "GET /healthz")
    with ExitStack() as stack:
        connections = [stack.enter_context(dial(server)) for _ in range(128)]
        for connection in connections:
            connection.sendall(request)
            reply_on(connection)
        server.pause()
        os.waitpid(server.process.pid, os.WUNTRACED)
        for connection in connections:
            connection.sendall(request)
        server.resume()
        assert {reply_on(connection).status for connection in connections} == {200}


@pytest.mark.threads
def test_stopping_under_load_keeps_what_was_acknowledged(server):
    numbers = itertools.count()
    acknowledged = []

    def write(client, size):
        with suppress(OSError, http.client.HTTPException):
            while True:
                rows = [visit(next(numbers)) for _ in range(size)]
                reply = client.post("/v1/records/batch", rows) if size > 1 else \
                    client.post("/v1/records", rows[0])
                if reply.status == 503:
                    return
                reply.expect(200, 201)
                acknowledged.extend(rows)

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(write, server.client(), size) for size in [1] * 6 + [20] * 2]
        wait_until(lambda: len(acknowledged) > 500)
        server.stop()
        for writer in writers:
            writer.result()
    assert not (server.data / "socket").exists()
    reply = server.start().client().post("/v1/records/batch", acknowledged).expect(200)
    assert reply["duplicate"] == len(acknowledged)


def test_stopping_does_not_wait_for_a_stalled_body(server):
    with dial(server) as connection:
        connection.sendall(head(server, "POST /v1/records", "Content-Length: 100",
                                "Expect: 100-continue"))
        assert b" 100 " in connection.recv(100)
        server.stop()


@pytest.fixture
def certificate(tmp_path):
    paths = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout",
                    paths[1]], check=True, capture_output=True)
    return paths


def test_tls(start_server, suifang, certificate):
    server = start_server("--tls-cert", certificate[0], "--tls-key", certificate[1])
    assert server.url.startswith("https://")
    record = json.dumps(visit()).encode()
    context = ssl.create_default_context(cafile=certificate[0])
    with context.wrap_socket(dial(server), server_hostname="127.0.0.1") as connection:
        for status in (201, 200):
            connection.sendall(head(server, "POST /v1/records", f"Content-Length: {len(record)}")
                               + record)
            assert reply_on(connection).status == status

    command, env = ("token", "list", "--url", server.url), {"SUIFANG_TOKEN": server.admin_token}
    assert "--ca-file" in suifang.run(*command, env=env, status=1).stderr
    assert "admin" in suifang.run(*command, "--ca-file", certificate[0], env=env).stdout


def test_a_key_that_is_no_key(suifang, certificate):
    result = suifang("serve", "--listen", "127.0.0.1:0", "--tls-cert", certificate[0], "--tls-key",
                     certificate[0], status=1)
    assert "PEM" in result.stderr


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_plain_http_stays_on_loopback(suifang, data, address):
    assert "--tls-cert" in suifang("serve", "--listen", address, status=2).stderr
    assert not data.exists()


def test_a_second_server_on_one_folder_or_port(server, suifang, tmp_path):
    assert "another suifang" in suifang("serve", "--listen", "127.0.0.1:0", status=1).stderr
    taken = suifang.run("serve", "--data", tmp_path / "other", "--listen",
                        urlsplit(server.url).netloc, status=1)
    assert "could not listen" in taken.stderr
    suifang("token", "list")


def test_stopping_while_connections_arrive_does_not_abort(tmp_path):
    disk = Disk(tmp_path / "disk")
    server = Server(disk.data, tmp_path / "log", (), disk.env).start()
    process = server.process
    try:
        process.terminate()
        wait_until(lambda: knock(server) or process.poll() is not None, "the server to stop")
        assert process.returncode == 0, server.log
    finally:
        server.process = None
        process.kill()
        server.close()


def knock(server):
    with suppress(OSError):
        dial(server).close()
