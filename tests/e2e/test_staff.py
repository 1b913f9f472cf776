"""People's accounts: passwords, sessions, second factors, managers, and what the trail says."""
import base64
import hmac
import http.client
import itertools
import json
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE
from urllib.parse import urlsplit

import pytest

from support import HOSPITAL, csv_of, reading, visit, wait_until
from support.program import spawn
from support.records import OTHER_HOSPITAL
from test_ledger import SECRET, back_up, restore, schedule
from test_tokens import operations

SELF = "/v1/tokens/self"
PASSWORD, FACTOR = "/v1/users/self/password", "/v1/users/self/second-factor"
FIRST, CHOSEN, LATER = "Given-at-the-desk-7", "Plum rain 2 weeks", "Third One 33"
PROXY = "--trusted-proxy", "127.0.0.1,192.0.2.250"
serials = itertools.count(1)


@pytest.fixture(scope="module")
def county(start_module_server):
    """The tests are its proxy, so they can say that a request came from anywhere."""
    return start_module_server("--shards", 2, *PROXY)


@pytest.fixture
def policy(county):
    admin = county.client()
    before = admin.get("/v1/sign-in-policy").expect(200)
    yield lambda **changes: admin.put("/v1/sign-in-policy", changes).expect(200)
    admin.put("/v1/sign-in-policy", before).expect(200)


def add(manager, role="clinic", status=201, **settings):
    account = {"username": f"staff{next(serials)}", "name": "李医生", "role": role, "password": FIRST,
               **({"hospital": HOSPITAL} if role == "clinic" else {}), **settings}
    return manager.post("/v1/users", account).expect(status).get("username")


def attempt(server, username, password=CHOSEN, code=None, address=None, cookie=None):
    client = server.connect(None)
    reply = client.post("/v1/sessions", {"username": username, "password": password, "code": code},
                        headers={"X-Forwarded-For": address, "Cookie": cookie})
    client.close()
    return reply


def sign_in(server, *proof, **more):
    return server.connect(attempt(server, *proof, **more).expect(201)["token"])


def change_password(client, current, password):
    client.token = client.put(PASSWORD, {"current": current, "password": password}) \
        .expect(200)["token"]
    return client


def person(server, role="clinic", **settings):
    """A username, and a session that has changed its first password."""
    username = add(server.client(), role, **settings)
    return username, change_password(sign_in(server, username, FIRST), FIRST, CHOSEN)


def statuses(client):
    """Three answers, which in a cluster are each node's."""
    return {client.get(SELF).status for _ in range(3)}


def totp(secret, step):
    digest = hmac.digest(base64.b32decode(secret), step.to_bytes(8, "big"), "sha1")
    return f"{(int.from_bytes(digest[digest[-1] & 15:][:4], 'big') & 0x7fffffff) % 10 ** 6:06}"


def set_factor(client):
    """Returns the secret, and the step whose code was used up."""
    secret, step = client.post(FACTOR).expect(200)["secret"], int(time.time() // 30)
    proof = {"current": CHOSEN, "secret": secret, "code": totp(secret, step)}
    client.token = client.put(FACTOR, proof).expect(200)["token"]
    return secret, step


def test_an_account_from_its_first_password_to_its_disabling(county):
    admin = county.client()
    username = add(admin, username="Li.Ming")
    assert username == "li.ming"
    add(admin, username="LI.MING", status=409)
    first = sign_in(county, " ＬＩ.ming", FIRST)
    assert first.get(SELF).expect(200)["needs"] == "password"
    for method, pattern, operation in operations(admin):
        if operation.get("security") != [] and pattern not in (SELF, PASSWORD, "/v1/sessions/self"):
            first.request(method, pattern.replace("{", "").replace("}", "")).expect(403)
    for current, password, field in (LATER, CHOSEN, "current"), (FIRST, FIRST, "password"):
        refusal = first.put(PASSWORD, {"current": current, "password": password}).expect(422)
        assert refusal["errors"][0]["field"] == field
    doctor = change_password(county.connect(first.token), FIRST, CHOSEN)
    assert statuses(first) == {401}

    own = doctor.get(SELF).expect(200)
    assert (own["username"], own["name"], own["hospital"]) == (username, "李医生", HOSPITAL)
    assert not {"needs", "password", "hash", "sessions"} & own.keys()
    assert own["id"] not in [token["id"] for token in admin.get("/v1/tokens").json["tokens"]]
    admin.delete(f"/v1/tokens/{own['id']}").expect(404)
    doctor.post("/v1/records", visit(1, hospital=OTHER_HOSPITAL)).expect(403)
    admin.put(f"/v1/users/{username}", {"hospital": OTHER_HOSPITAL}).expect(200)
    doctor.create(visit(1, hospital=OTHER_HOSPITAL))

    elsewhere = sign_in(county, username, "Ｐｌｕｍ　ｒａｉｎ　２ weeks")
    elsewhere.delete("/v1/sessions/self").expect(200)
    assert (statuses(elsewhere), statuses(doctor)) == ({401}, {200})
    assert admin.delete(f"/v1/users/{username}").expect(200)["disabled"]
    assert statuses(doctor) == {401}
    attempt(county, username).expect(401)
    admin.post(f"/v1/users/{username}/enable").expect(200)
    assert statuses(doctor) == {401}
    doctor = sign_in(county, username)
    made = admin.post(f"/v1/users/{username}/password").expect(200)["password"]
    assert statuses(doctor) == {401}
    assert attempt(county, username, made).expect(201)["needs"] == "password"


@pytest.mark.parametrize("settings, field", [
    *(({"username": name}, "username") for name in ("", "self", "..", "张三", "a b", "a" * 65)),
    *(({"password": text}, "password") for text in (
        "", "Short-1", "only small letters", "Aa1" * 43, "Qwerty-horse-1", "My-ZHAO-wei-1", 7)),
    ({"name": " "}, "name"), ({"role": "device"}, "role"), ({"role": None}, "role"),
    ({"hospital": None}, "hospital"), ({"role": "analyst"}, "hospital"),
    ({"role": "auditor", "hospital": None, "manages_users": True}, "manages_users"),
])
def test_an_account_that_makes_no_sense(county, settings, field):
    account = {"username": "zhao", "name": "赵", "role": "clinic", "hospital": HOSPITAL, **settings}
    assert county.client().post("/v1/users", account).expect(422)["errors"][0]["field"] == field


def test_a_lock_binds_one_username_at_one_address_and_tells_nothing(county, policy):
    policy(attempts=3)
    username, _ = person(county)
    answers = {}
    for name in username, "nobody":
        # The last is from the same IPv6 network, with an address of the client's own making before.
        replies = [attempt(county, name, LATER, address="2001:db8::1") for _ in range(3)] + \
            [attempt(county, name, address="192.0.2.9, 2001:db8::2, 192.0.2.250")]
        answers[name] = [{**reply.json, "request_id": None} for reply in replies]
    assert answers[username] == answers["nobody"]
    assert [answer["status"] for answer in answers[username]] == [401, 401, 401, 429]
    attempt(county, username, address="192.0.2.9").expect(201)
    county.client().post(f"/v1/users/{username}/enable").expect(200)
    attempt(county, username, address="2001:db8::1").expect(201)

    policy(lock_seconds=2)
    wait_until(lambda: attempt(county, username, LATER).status == 429, "the lock")
    wait_until(lambda: attempt(county, username).status == 201, "the lock to end")


def device_of(reply):
    reply.expect(200, 201)
    return reply.headers["Set-Cookie"].split(";")[0]


def test_strangers_keep_nobody_from_a_device_that_has_signed_in(county, policy):
    policy(attempts=3)
    (username, doctor), (other, _) = person(county), person(county)
    own, others = (device_of(attempt(county, name)) for name in (username, other))
    for _ in range(3):
        attempt(county, username, LATER).expect(401)
    borrowed = f"{own.split('=')[0]}={others.split('=')[1]}"
    for cookie in None, others, borrowed, own[:-1]:
        attempt(county, username, cookie=cookie).expect(429)
    attempt(county, other).expect(201)
    attempt(county, username, cookie=f"{others}; {own}").expect(201)
    attempt(county, username).expect(429)

    for n in range(27):
        attempt(county, username, LATER, address=f"198.51.100.{n}").expect(401)
    attempt(county, username, address="198.51.100.99").expect(429)
    attempt(county, username, address="198.51.100.99", cookie=own).expect(201)

    renewed = device_of(doctor.put(PASSWORD, {"current": CHOSEN, "password": LATER}))
    for _ in range(3):
        attempt(county, username, FIRST).expect(401)
    attempt(county, username, LATER, cookie=own).expect(429)
    assert [attempt(county, username, FIRST, cookie=renewed).status for _ in range(4)] \
        == [401, 401, 401, 429]


def begin(client, method, path, headers=()):
    """A request whose headers have been sent, on a connection of its own."""
    connection = http.client.HTTPConnection(urlsplit(client.server.url).netloc, timeout=60)
    connection.request(method, path, None,
                       {"Authorization": f"Bearer {client.token}", **dict(headers)})
    return connection


@pytest.mark.parametrize("path, body", [
    ("/v1/tokens", json.dumps({"role": "admin", "name": "kept"})),
    ("/v1/imports", csv_of([visit(3)]))], ids=["token", "import"])
def test_a_body_that_comes_after_a_right_has_gone_does_nothing(county, path, body):
    admin, body = county.client(), body if isinstance(body, bytes) else body.encode()
    (leaver, leaving), (moved, moving) = person(county, "admin"), person(county, "admin")
    token = admin.post("/v1/tokens", {"role": "admin"}).expect(201)
    held = [begin(client, "POST", path, {"Content-Length": len(body), "Expect": "100-continue"})
            for client in (leaving, moving, county.connect(token["token"]))]
    for connection in held:
        assert connection.sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
    admin.delete(f"/v1/users/{leaver}").expect(200)
    admin.put(f"/v1/users/{moved}", {"role": "analyst"}).expect(200)
    admin.delete(f"/v1/tokens/{token['id']}").expect(200)
    before = admin.get(path).expect(200)
    for connection, status in zip(held, (409, 409, 401)):
        connection.send(body)
        assert connection.getresponse().status == status
        connection.close()
    assert admin.get(path).expect(200) == before


def test_disabling_cuts_a_download_short(start_server):
    server = start_server("--shards", 2)
    username, doctor = person(server)
    server.client().create_all([reading(n, note="记" * 500) for n in range(6000)])
    connection = begin(doctor, "GET", "/v1/export?item=bp_reading")
    reply = connection.getresponse()
    assert reply.status == 200
    server.client().delete(f"/v1/users/{username}").expect(200)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()
    connection.close()


def test_a_flood_of_sign_ins_is_shed_and_others_take_their_turn(county):
    username, doctor = person(county)
    device = device_of(attempt(county, username))
    with ThreadPoolExecutor(48) as flood:
        sent = [flood.submit(attempt, county, "nobody", address="203.0.113.1") for _ in range(48)]
        wait_until(lambda: any(reply.done() for reply in sent), "the flood to begin")
        attempt(county, username, address="203.0.113.1", cookie=device).expect(201)
        assert statuses(doctor) == {200}
        attempt(county, username, address="203.0.113.2").expect(201)
    answers = [reply.result().status for reply in sent]
    assert set(answers) <= {401, 429, 503} and 5 <= answers.count(401) < 10


def test_a_flood_from_many_addresses_leaves_room_for_a_known_device(county):
    username, _ = person(county)
    device = device_of(attempt(county, username))

    def send(address, name, word, **more):
        connection = http.client.HTTPConnection(urlsplit(county.url).netloc, timeout=120)
        connection.request("POST", "/v1/sessions", json.dumps({"username": name, "password": word}),
                           {"Content-Type": "application/json", "X-Forwarded-For": address, **more})
        return connection

    # The device comes in the midst of the flood, when the queue is as full as it gets.
    flood, known = [], []
    for n in range(120):
        flood.append(send(f"127.0.1.{n}", f"nobody{n}", LATER))
        if n in (90, 100, 110):
            known.append(send("127.0.2.1", username, CHOSEN, Cookie=device))
    answers = [[connection.getresponse().status for connection in sent] for sent in (flood, known)]
    for connection in flood + known:
        connection.close()
    assert answers[1] == [201] * 3
    assert set(answers[0]) == {401, 503}


def test_a_first_password_expires(county, policy):
    admin = county.client()
    (settled, _), late = person(county), add(admin)
    policy(first_password_seconds=2)
    wait_until(lambda: attempt(county, late, FIRST).status == 401, "it to expire")
    admin.post(f"/v1/users/{late}/enable").expect(200)
    assert "expired" in attempt(county, late, FIRST).expect(401)["detail"]
    assert "expired" not in attempt(county, late, LATER).expect(401)["detail"]
    attempt(county, settled).expect(201)
    attempt(county, late, admin.post(f"/v1/users/{late}/password").json["password"]).expect(201)


def test_a_session_ends_when_idle_and_in_the_end_anyway(county, policy):
    username, _ = person(county)
    policy(idle_seconds=3, session_seconds=6)
    idle, busy = sign_in(county, username), sign_in(county, username)
    began = time.monotonic()
    while time.monotonic() < began + 3.5:
        assert statuses(busy) == {200}
        time.sleep(0.2)
    assert statuses(idle) == {401}
    wait_until(lambda: statuses(busy) == {401}, "the session to end")


def test_a_second_factor(county, policy):
    (username, auditor), (_, analyst) = person(county, "auditor"), person(county, "analyst")
    policy(second_factor="admins")
    assert "second factor" in auditor.get("/v1/audit").expect(403)["detail"]
    analyst.get("/v1/records").expect(200)
    offer = auditor.post(FACTOR).expect(200)
    assert offer["secret"] in offer["uri"] and offer["qr"].startswith("<svg")
    auditor.put(FACTOR, {"current": CHOSEN, "secret": offer["secret"], "code": "12"}).expect(422)
    earlier = county.connect(auditor.token)
    secret, step = set_factor(auditor)
    auditor.get("/v1/audit").expect(200)
    assert statuses(earlier) == {401}

    for code in None, totp(secret, step), totp(secret, step + 5):
        attempt(county, username, code=code).expect(401)
    with ThreadPoolExecutor(2) as both:
        replies = both.map(lambda _: attempt(county, username, code=totp(secret, step + 1)), "ab")
        assert [reply.status for reply in replies].count(201) == 1
    county.client().delete(f"/v1/users/{username}/second-factor").expect(200)
    assert statuses(auditor) == {401}
    assert attempt(county, username).expect(201)["needs"] == "second_factor"
    policy(second_factor="everyone")
    analyst.get("/v1/records").expect(403)


def test_a_manager_reaches_and_makes_only_what_is_below_it(county):
    admin = county.client()
    own, manager = person(county, manages_users=True)
    manager.put(f"/v1/users/{own}", {"shared_history": True}).expect(403)
    county.client("clinic").get("/v1/users").expect(403)
    path = f"/v1/users/{add(manager)}"
    add(manager, "admin", status=403)

    def is_below(settings):
        return settings == {"role": "clinic", "hospital": HOSPITAL, "manages_users": False,
                            "shared_history": False}

    kinds = [{"role": role} for role in ("admin", "analyst", "auditor")] + [
        {"role": "clinic", "hospital": hospital, "manages_users": manages, "shared_history": shared}
        for hospital in (HOSPITAL, OTHER_HOSPITAL) for manages in (False, True)
        for shared in (False, True)]
    pairs = [pair for pair in itertools.product(kinds, kinds) if any(map(is_below, pair))]
    for now, wanted in pairs:
        number = admin.put(path, now).expect(200)["id"]
        listed = [account["id"] for account in manager.get("/v1/users").expect(200)["users"]]
        assert (number in listed) == is_below(now)
        if not is_below(now):
            for method, rest in (("GET", ""), ("DELETE", ""), ("POST", "/enable"),
                                 ("POST", "/password"), ("DELETE", "/second-factor")):
                manager.request(method, path + rest).expect(404)
        manager.put(path, wanted).expect(404 if not is_below(now) else
                                         200 if is_below(wanted) else 403)
    admin.put(f"/v1/users/{own}", {"manages_users": False}).expect(200)
    manager.get("/v1/users").expect(403)


def test_a_manager_follows_the_tree_as_hospitals_move(county):
    admin, chance = county.client(), random.Random(15)
    parents = {"C": None, "T1": "C", "T2": "C", "V1": "T1", "V2": "T1", "V3": "T2"}
    for code, parent in parents.items():
        admin.post("/v1/hospitals", {"code": code, "parent": parent}).expect(200)
    managers = {code: person(county, hospital=code, manages_users=True)
                for code in ("T1", "T2", "V1")}
    doctors = {code: add(admin, hospital=code) for code in parents}

    def line(code):
        return [code, *line(parents[code])] if code else []

    for _ in range(8):
        for own, (_, manager) in managers.items():
            reached = {name: own in line(code) for code, name in doctors.items()} | \
                {name: own in line(code)[1:] for code, (name, _) in managers.items()}
            assert {user["username"] for user in manager.get("/v1/users").expect(200)["users"]} \
                == {name for name in reached if reached[name]}
            for name in reached.keys() - {managers[own][0]}:
                manager.post(f"/v1/users/{name}/enable").expect(200 if reached[name] else 404)
            for code, manages in itertools.product(parents, (True, False)):
                path = f"/v1/users/{doctors[own]}"
                manager.put(path, {"hospital": code, "manages_users": manages}) \
                    .expect(200 if own in line(code)[manages:] else 403)
                admin.put(path, {"hospital": own, "manages_users": False}).expect(200)
        moved, parent = chance.choice([(code, parent) for code in parents for parent in parents
                                       if code not in line(parent) and parent != parents[code]])
        admin.put(f"/v1/hospitals/{moved}", {"parent": parent}).expect(200)
        parents[moved] = parent


def test_the_ledger_keeps_only_an_accounts_last_settings(start_server):
    server = start_server()
    admin = server.client()
    path = f"/v1/users/{add(admin)}"
    sizes = []
    for _ in range(10):
        admin.post(f"{path}/enable").expect(200)
        [ledger] = server.data.glob("*.ledger")
        sizes.append(ledger.stat().st_size)
    assert max(sizes) - min(sizes) < 100


def test_versions_and_the_trail_name_the_person_and_the_address(county):
    (username, doctor), (_, auditor) = person(county), person(county, "auditor")
    admin, who = county.client(), f"李医生 ({username})"
    attempt(county, username, LATER, address="2001:db8::7").expect(401)
    record = doctor.create(visit(2), headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.44"})
    admin.delete(f"/v1/users/{username}").expect(200)
    versions = f"/v1/records/{record['id']}/versions"
    [version] = admin.get(versions, written_from=True).expect(200)["versions"]
    assert (version["author"], version["written_from"]) == (who, "192.0.2.44")
    analyst = county.client("analyst")
    assert username not in analyst.get(versions).text
    analyst.get(versions, written_from=True).expect(403)

    entries = [(entry["action"], entry["route"], entry["author"] == who, entry["address"])
               for entry in auditor.rows("/v1/audit", "entries")
               if who in (entry["author"], entry.get("account"))]
    assert sorted(entries) == sorted([
        ("admin", "POST /v1/users", False, "127.0.0.1"),
        ("session", "POST /v1/sessions", True, "127.0.0.1"),
        ("session", f"PUT {PASSWORD}", True, "127.0.0.1"),
        ("refused", "POST /v1/sessions", True, "2001:db8::7"),
        ("write", "POST /v1/records", True, "192.0.2.44"),
        ("admin", "DELETE /v1/users/{username}", False, "127.0.0.1")])
    assert len(auditor.rows("/v1/audit", "entries", user=username)) == 4
    assert auditor.rows("/v1/audit", "entries", patient=visit(2)["id_number"])


def test_a_restore_brings_back_no_password_right_or_session(start_server, tmp_path):
    server = start_server(*schedule(tmp_path / "backups"), env=SECRET)
    admin = server.client()
    (changer, changing), (leaver, leaving) = person(server, shared_history=True), person(server)
    backup = back_up(server, tmp_path / "backups/by-hand")
    secret, step = set_factor(changing)
    old_session = server.connect(changing.token)
    change_password(changing, CHOSEN, LATER)
    admin.put(f"/v1/users/{changer}", {"shared_history": False}).expect(200)
    admin.delete(f"/v1/users/{leaver}").expect(200)
    server.kill()
    server.start()
    assert (statuses(changing), statuses(old_session), statuses(leaving)) == ({200}, {401}, {401})
    changing.get(SELF, headers={"X-Forwarded-For": "192.0.2.1"}).expect(200)
    assert {entry.get("address") for entry in admin.rows("/v1/audit", "entries", user=changer)} \
        == {"127.0.0.1"}, "no proxy is trusted"
    server.stop()
    content = server.log.encode() + b"".join(
        path.read_bytes() for path in server.data.rglob("*") if path.is_file())
    for text in FIRST, CHOSEN, LATER, secret, changing.token, changer:
        assert text.encode() not in content

    restore(backup, tmp_path / "current")
    current = start_server(data=tmp_path / "current")
    assert statuses(current.connect(leaving.token)) == {401}
    for proof in (leaver,), (changer, LATER), (changer, CHOSEN, totp(secret, step + 1)):
        attempt(current, *proof).expect(401)
    again = sign_in(current, changer, LATER, totp(secret, int(time.time() // 30)))
    assert "shared_history" not in again.get(SELF).expect(200)

    assert "user list" in restore(backup, tmp_path / "blind", "--no-ledger").stderr
    blind = start_server(data=tmp_path / "blind")
    assert "suspended" in attempt(blind, changer).expect(401)["detail"]
    blind.client().post("/v1/tokens/resume").expect(200)
    attempt(blind, changer).expect(201)
    assert statuses(blind.connect(leaving.token)) == {401}


def test_the_commands(suifang, start_server):
    assert suifang("user", "policy", "password_length=16", "--json").json["password_length"] == 16
    assert "attempts" in suifang("user", "policy", "attempts=1", status=None).stderr
    first = suifang("user", "add", "wang", "--name", "王芳", "--role", "clinic", "--hospital",
                    HOSPITAL, "--manages-users").stdout
    assert len(first.strip()) == 16
    assert "manages_users" not in suifang("user", "edit", "wang", "--no-manages-users").stdout
    url = "--url", start_server(data=suifang.data).url
    token = suifang.run("user", "sign-in", "wang", *url, stdin=first).stdout
    token = suifang.run("user", "password", *url, stdin=first + CHOSEN,
                        env={"SUIFANG_TOKEN": token}).stdout
    with spawn(["user", "second-factor", *url], {"SUIFANG_TOKEN": token}, text=True,
               stdin=PIPE, stdout=PIPE, stderr=PIPE) as run:
        secret = run.stderr.readline().split()[-1]
        token, _ = run.communicate(f"{CHOSEN}\n{totp(secret, int(time.time() // 30))}\n")
    assert suifang("user", "list", "wang", "--json").json["second_factor"]
    for status in 0, 1:
        suifang.run("user", "sign-out", *url, env={"SUIFANG_TOKEN": token}, status=status)
    assert "disabled" in suifang("user", "disable", "wang").stdout
    assert "disabled" not in suifang("user", "enable", "wang").stdout
    assert suifang("user", "reset", "wang").stdout != first
    assert "王芳" in suifang("user", "list").stdout
    assert "127.0.0.1" in suifang("audit", "--user", "wang").stdout
