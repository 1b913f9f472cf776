"""Metrics, the log, alerts and the webhook."""
import json
import queue
import re
import resource
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import PATIENT, visit, visits, wait_until
from support.waiting import PATIENCE_SECONDS

HISTORY = "/v1/patients/{patient}/records"
PASSPHRASE = {"SUIFANG_PASSPHRASE": "correct horse battery"}


def total(text, name, /, **labels):
    """The sum of a metric's samples that have those labels."""
    return sum(float(value) for found, value in re.findall(rf"(?m)^{name}(\{{.*\}})? (\S+)$", text)
               if all(f'{label}="{wanted}"' in found for label, wanted in labels.items()))


def events(server, message=None):
    lines = [json.loads(line) for line in server.log.splitlines()
             if not line.startswith("listening on")]
    return [line for line in lines if message in (None, line["message"])]


def raised(client):
    return {alert["name"] for alert in client.get("/v1/alerts").expect(200)["alerts"]}


@pytest.mark.threads
def test_metrics_count_what_happened(server, admin, anonymous):
    body = json.dumps(visit()).encode()
    stored = admin.post("/v1/records", body=body, content_type="application/json")
    for _ in range(3):
        admin.history(PATIENT)
    anonymous.get(HISTORY.format(patient=PATIENT)).expect(401)
    anonymous.get(f"/{PATIENT}").expect(404)
    exported = admin.get("/v1/export").body
    text = server.client("monitor").get("/metrics").text

    requests = "suifang_http_requests_total"
    assert [total(text, requests, route=HISTORY, outcome=outcome)
            for outcome in ("ok", "refused", "failed")] == [3, 1, 0]
    assert total(text, requests, route="none") == 1 and PATIENT not in text
    assert total(text, "suifang_http_request_duration_seconds_bucket", route=HISTORY,
                 le="+Inf") == 4
    assert total(text, "suifang_http_received_bytes_total", route="/v1/records") == len(body)
    assert total(text, "suifang_http_sent_bytes_total", route="/v1/records") == len(stored.body)
    assert total(text, "suifang_http_sent_bytes_total", route="/v1/export") == len(exported)
    assert total(text, "suifang_shard_records") == 1
    assert total(text, "suifang_shard_commit_duration_seconds_count") == 1
    assert (total(text, "suifang_shard_read_duration_seconds_count")
            == total(text, "suifang_shard_reads_total") >= 3)
    for name in ("process_cpu_seconds_total", "process_resident_memory_bytes", "process_open_fds",
                 "suifang_memory_available_bytes", "suifang_disk_free_bytes",
                 "suifang_memtable_bytes"):
        assert total(text, name) > 0, name
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                             capture_output=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_refusal_is_logged_by_id_without_what_was_sent(server, admin, anonymous):
    admin.create(visit())
    reply = admin.get(f"{HISTORY.format(patient=PATIENT)}?{PATIENT}=Wang")
    assert reply.expect(400)["request_id"] == reply.headers["X-Request-Id"]
    [line] = events(server, "request refused")
    assert (line["request_id"], line["route"], line["status"], line["token"]) == (
        reply.headers["X-Request-Id"], HISTORY, 400, 1)
    assert PATIENT not in server.log and "Wang" not in server.log
    assert not events(server, "request")

    ids = {anonymous.get("/metrics").headers["X-Request-Id"] for _ in range(300)}
    assert len(ids) == 300 and len(events(server, "request refused")) < 200
    wait_until(lambda: anonymous.get("/metrics") and any("skipped" in e for e in events(server)))


def test_slow_requests_and_every_request(start_server):
    server = start_server("--log-requests", "--slow-ms", 1)
    admin = server.client()
    admin.post("/v1/sql", {"sql": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n "
                                  "WHERE i < 100000) SELECT count(*) FROM n"}).expect(200)
    assert "/v1/sql" in [line["route"] for line in events(server, "slow request")]
    sent = [admin.get("/healthz").headers["X-Request-Id"] for _ in range(50)]
    logged = [line.get("request_id") for line in events(server)]
    assert [request for request in logged if request in sent] == sent


def test_a_log_that_nobody_reads_does_not_stall_the_server(server, suifang):
    admin = server.client()
    server.stop()
    with suifang.start("serve", "--listen", "127.0.0.1:0", "--log-requests",
                       stdout=subprocess.PIPE, stderr=subprocess.PIPE, pipesize=4096) as process:
        try:
            server.url = process.stdout.readline().split()[-1].decode()
            assert all(admin.get("/healthz").status == 200 for _ in range(100))
            process.stderr.read1()
        finally:
            process.terminate()
        assert json.loads(process.stderr.readline())["dropped"] > 50


@pytest.fixture
def webhook():
    """Answers with each of `.statuses` in turn, then 204, and queues (path, body) in `.heard`."""
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(receiver.statuses.pop(0) if receiver.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            receiver.heard.put((self.path, json.loads(body)))

    with HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        receiver.statuses, receiver.heard = [], queue.Queue()
        receiver.url = f"http://127.0.0.1:{receiver.server_port}/hook?key=s3cret"
        threading.Thread(target=receiver.serve_forever, args=(0.01,)).start()
        yield receiver
        receiver.shutdown()


@pytest.mark.threads
def test_an_alert_is_raised_retried_and_cleared(webhook, start_server, data, suifang, tmp_path):
    def hear():
        while True:
            path, news = webhook.heard.get(timeout=PATIENCE_SECONDS)
            assert path == "/hook?key=s3cret"
            if news["name"] == "backup_overdue":
                return news["status"]

    webhook.statuses.append(307)
    server = start_server("--webhook", webhook.url, "--alert-seconds", 1,
                          "--alert-disk-percent", 100, data=data)
    admin = server.client()
    assert "backup_overdue" not in raised(admin)
    admin.create(visit())
    assert [hear(), hear()] == ["raised", "raised"]
    assert "never been backed up" in suifang("alerts").stdout
    text = admin.get("/metrics").text
    assert total(text, "suifang_alert", name="backup_overdue") == 1
    assert total(text, "suifang_webhook_failures_total") == 1

    suifang("backup", tmp_path / "backup", env=PASSPHRASE)
    assert hear() == "cleared" and "backup_overdue" not in raised(admin)
    assert "status 307" in server.log and "s3cret" not in server.log


def test_a_silent_webhook_holds_up_nothing(start_server, data, suifang):
    suifang("import", "-", stdin=json.dumps(visit()))
    assert "backup_overdue" in suifang("alerts").stdout
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as silent:
        server = start_server("--webhook", f"http://127.0.0.1:{silent.server_port}/", data=data)
        with silent.socket.accept()[0]:
            assert "backup_overdue" in raised(server.client())
            server.stop()
    assert "could not tell" not in server.log


@pytest.mark.parametrize("address", ["ftp://127.0.0.1/", "127.0.0.1/hook", "http://", ""])
def test_a_webhook_must_be_http(suifang, address):
    assert "http or https" in suifang("serve", "--webhook", address, status=2).stderr


def test_failing_writes_raise_an_alert(start_server):
    server = start_server("--alert-seconds", 1)
    admin = server.client()
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20000, 20000))
    wait_until(lambda: admin.post("/v1/records/batch", visits(20000)).status == 507)
    wait_until(lambda: "requests_failing" in raised(admin))
    assert events(server, "request failed")[0]["code"] == "storage_full"
    server.kill()
