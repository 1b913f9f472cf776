"""Tokens, and what each role may reach."""
import re
from datetime import datetime, timedelta, timezone

import pytest

from support import HOSPITAL, PATIENT, visit, wait_until

ROLES = ("admin", "clinic", "device", "analyst", "monitor", "auditor")
SELF = "/v1/tokens/self"


def operations(client):
    """(method, pattern, operation) of every route: a unit test holds these to the route table."""
    return [(method.upper(), pattern, operation)
            for pattern, path in client.get("/openapi.json").expect(200)["paths"].items()
            for method, operation in path.items()]


def test_every_route_refuses_each_role_that_may_not_use_it(server, anonymous):
    clients = {role: server.client(role) for role in ROLES}
    stranger = server.connect("sf_" + "0" * 64)
    for method, pattern, operation in operations(anonymous):
        if operation.get("security") == []:
            continue
        path = re.sub(r"{\w+}", "1", pattern)
        for client in (anonymous, stranger):
            reply = client.request(method, path)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), pattern
        # An unknown parameter stops an allowed request short of doing anything.
        for role, client in clients.items():
            status = client.request(method, path + "?a=1&a=1").status
            assert status == (400 if role in operation["x-roles"] else 403), (role, method, pattern)


def test_the_policy_itself(anonymous):
    for method, pattern, operation in operations(anonymous):
        route, roles = f"{method} {pattern}", operation["x-roles"]
        if operation.get("security") == []:
            assert (method == "GET" and not pattern.startswith("/v1")) \
                or route in ("POST /sign-in", "POST /v1/sessions"), route
            continue
        if pattern.startswith(("/v1/sessions/self", "/v1/users/self/")):
            assert roles == ["admin", "clinic", "analyst", "auditor"], route
            continue
        if "auditor" in roles:
            assert route in (f"GET {SELF}", "GET /v1/audit"), route
        if "device" in roles:
            assert method == "POST" or pattern == SELF, route
        if "monitor" in roles:
            assert pattern in (SELF, "/metrics", "/v1/alerts"), route
        if "analyst" in roles:
            assert method == "GET" or pattern == "/v1/sql", route
        if pattern.startswith(("/v1/tokens", "/v1/shards", "/v1/sign-in")) and pattern != SELF:
            assert roles == ["admin"], route
        if pattern == "/v1/audit":
            assert roles == ["admin", "auditor"]


def test_a_token_from_making_to_revoking(server, admin):
    made = admin.post("/v1/tokens", {"role": "clinic", "hospital": HOSPITAL, "name": "前台",
                                     "shared_history": True}).expect(201)
    clinic = server.connect(made.pop("token"))
    assert made.pop("new_hospital")
    server.restart()
    assert clinic.get(SELF).expect(200) == made == admin.get("/v1/tokens").json["tokens"][-1]
    assert (made["hospital"], made["name"], made["shared_history"]) == (HOSPITAL, "前台", True)

    revoked = admin.delete(f"/v1/tokens/{made['id']}").expect(200)
    assert "revoked" in clinic.get(SELF).expect(401)["detail"]
    server.kill()
    server.start()
    clinic.get(SELF).expect(401)
    assert admin.delete(f"/v1/tokens/{made['id']}").expect(200) == revoked
    admin.delete("/v1/tokens/999").expect(404)


@pytest.mark.parametrize("grant, field", [
    ({}, "role"),
    ({"role": "root"}, "role"),
    ({"role": "clinic"}, "hospital"),
    ({"role": "clinic", "hospital": " "}, "hospital"),
    ({"role": "analyst", "hospital": HOSPITAL}, "hospital"),
    ({"role": "clinic", "hospital": HOSPITAL, "patient": PATIENT}, "patient"),
    ({"role": "device", "hospital": HOSPITAL}, "patient"),
    ({"role": "device", "hospital": HOSPITAL, "patient": "123"}, "patient"),
    ({"role": "device", "hospital": HOSPITAL, "patient": "0" * 32}, "patient"),
    ({"role": "analyst", "shared_history": True}, "shared_history"),
    ({"role": "admin", "rate_limit": 5}, "rate_limit"),
    ({"role": "admin", "expires": "2020-01-01"}, "expires"),
    ({"role": "admin", "expires": "soon"}, "expires"),
    ({"role": "admin", "expiry": "2099-01-01"}, "expiry"),
])
def test_a_grant_that_makes_no_sense(shared_admin, grant, field):
    assert shared_admin.post("/v1/tokens", grant).expect(422)["errors"][0]["field"] == field


@pytest.fixture(scope="module")
def shared_admin(start_module_server):
    return start_module_server().client()


def test_expiry(server):
    lasting = server.client("analyst", expires="2099-12-31")
    assert lasting.get(SELF).expect(200)["expires"] == "2099-12-31T23:59:59+08:00"
    soon = datetime.now(timezone.utc) + timedelta(seconds=2)
    brief = server.client("analyst", expires=soon.isoformat(timespec="milliseconds"))
    wait_until(lambda: brief.get(SELF).status == 401, "the token to expire")
    assert "expired" in brief.get(SELF).json["detail"]


def test_a_rate_limit_binds_one_token(server, analyst):
    slow = server.client("analyst", rate_limit=1)
    replies = [slow.get(SELF) for _ in range(100)]
    assert [reply.status for reply in replies[:30]] == [200] * 30
    assert {reply.headers["Retry-After"] for reply in replies if reply.status == 429} == {"1"}
    assert all(analyst.get(SELF).status == 200 for _ in range(100))
    wait_until(lambda: slow.get(SELF).status == 200, "the limit to lift")


def test_no_secret_or_identity_reaches_the_folder_or_the_log(server, device, admin):
    admin.create(visit(phone="13900001234"))
    admin.get(f"/v1/patients/{PATIENT}/records?colour=red").expect(400)
    assert PATIENT not in admin.get("/v1/tokens").text
    server.stop()
    files = [path for path in server.data.rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    content = server.log.encode() + b"".join(path.read_bytes() for path in files
                                             if path.name != "admin.token")
    for secret in (device.token, admin.token, PATIENT, "王建国", "13900001234"):
        assert secret.encode() not in content


def test_admin_token_is_kept_until_its_file_is_removed(server):
    first = server.admin_token
    assert server.restart().admin_token == first
    (server.data / "admin.token").unlink()
    assert server.restart().admin_token != first
    assert server.client().get(SELF).expect(200)["role"] == "admin"
