"""What the server does for the console. The pages themselves are tested in tests/browser/."""
import re

from support import PATIENT, visit

LINKS = "/v1/tokens/links"
SEARCH = "/v1/patients/search"


def test_files_need_no_token_and_come_under_a_strict_policy(anonymous, admin):
    page = anonymous.get("/")
    paths = re.findall(r'(?:src|href)="(.+?)"', page.body.decode())
    assert "/web/chart.js/chart.min.js" in paths
    for path in ["/", *paths]:
        reply = anonymous.get(path)
        policy = reply.headers["Content-Security-Policy"]
        assert reply.status == 200 and reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "default-src 'none'" in policy and "unsafe" not in policy
        again = anonymous.request("GET", path, headers={"If-None-Match": reply.headers["ETag"]})
        assert (again.status, again.body) == (304, b"")
    assert anonymous.get("/web/core/missing.js").status == 404
    assert admin.get("/v1/hospitals").headers["Cache-Control"] == "no-store"


def test_a_link_signs_in_once(server, suifang, anonymous):
    address, code = suifang("console").stdout.strip().split("/#code=")
    assert address == server.url
    assert server.connect(code).get("/v1/tokens/self").status == 401
    token = anonymous.post("/sign-in", {"code": code}).expect(200)["token"]
    granted = server.connect(token).get("/v1/tokens/self").expect(200)
    assert granted["role"] == "admin" and granted["expires"] > granted["created"]
    for body in ({"code": code}, {"code": ""}, {"code": "0" * 32}, {"code": token}, {}):
        assert anonymous.post("/sign-in", body).status == 401
    assert code not in server.log


def test_a_link_ends_with_its_server_or_under_newer_ones(server, admin, anonymous):
    codes = [admin.request("POST", LINKS).expect(201)["code"] for _ in range(17)]
    assert [anonymous.post("/sign-in", {"code": code}).status for code in codes[:2]] == [401, 200]
    server.restart()
    assert anonymous.post("/sign-in", {"code": codes[2]}).status == 401


def test_a_link_needs_a_server(suifang):
    assert "no server is running" in suifang("console", status=1).stderr


def test_a_search_by_body_is_the_search_by_url(server, admin):
    admin.create(visit(name="王建国"))
    elsewhere = server.client("clinic", hospital="another")
    for wanted in ({"id_number": PATIENT}, {"name.contains": "建国", "total": "true"}):
        found = admin.post(SEARCH, wanted).expect(200)
        assert found == admin.get("/v1/patients", **wanted).expect(200)
        assert [patient["id_number"] for patient in found["patients"]] == [PATIENT]
        assert elsewhere.post(SEARCH, wanted).expect(200)["patients"] == []
    assert admin.post(SEARCH, {"nmae": "王"}).status == 400
    assert admin.post(SEARCH, {"name": 1}).status == 422
    assert admin.post(SEARCH, {f"a{n}": "" for n in range(65)}).status == 400
