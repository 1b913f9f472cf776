"""Invariant 7: no file or log holds an identity in the clear, and only the owner reads files."""
import hashlib
import os
import stat

import pytest

from support import PATIENT, csv_of, id_number, visit

IMPORTED, REFUSED = id_number(4321), id_number(8765)
IDENTITY = {"name": "欧阳明珠", "phone": "19900001234", "address": "槐树沟村七组十九号",
            "record_number": "47010001800777777"}
NOTE, FILE_NAME = "孙女代为取药", "欧阳家的随访.csv"
SECRETS = [PATIENT, IMPORTED, REFUSED, *IDENTITY.values(), NOTE, FILE_NAME]


def forms_of(text):
    """The text, and the simple disguises of it that anyone could search for."""
    forms = [text.encode(encoding) for encoding in ("utf-8", "utf-16-le", "gb18030")]
    forms += [text.encode().hex().encode(), text.encode("unicode_escape"),
              "".join(f"%{byte:02X}" for byte in text.encode()).encode(),
              hashlib.sha256(text.encode()).digest()[:16]]
    if text.isdigit():
        forms += [int(text).to_bytes(8, order) for order in ("big", "little")]
    return forms


def leaks(content):
    return [text for text in SECRETS if any(form in content for form in forms_of(text))]


def assert_folder_is_private(data):
    paths = [data, *data.rglob("*")]
    assert any(path.parent.name == "shards" for path in paths)
    for path in paths:
        try:
            mode = path.stat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else b""
        except FileNotFoundError:  # a running server trims its journal
            continue
        assert stat.S_IMODE(mode) == (0o700 if stat.S_ISDIR(mode) else 0o600), path
        assert not leaks(str(path).encode() + content), path


@pytest.fixture(autouse=True)
def permissive_umask():
    before = os.umask(0)
    yield
    os.umask(before)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / FILE_NAME
    path.write_text(csv_of([visit(IMPORTED, **IDENTITY, 家属留言=NOTE),
                            visit(REFUSED, **IDENTITY, systolic="abc")]))
    return path


def test_a_server_leaves_no_identity_behind(server, admin, anonymous, analyst, suifang, file):
    record = admin.create(visit(**IDENTITY, symptoms_other=NOTE))
    admin.post("/v1/records", visit(**IDENTITY, systolic=170)).expect(409)
    admin.post("/v1/records", visit(REFUSED, **IDENTITY, systolic="abc")).expect(422)
    admin.post("/v1/records", body=f'{{"id_number": "{REFUSED}", 欧阳明珠',
               content_type="application/json").expect(400)
    path = f"/v1/records/{record['id']}"
    admin.put(path, visit(**IDENTITY, systolic=160), reason=NOTE,
              headers={"If-Match": admin.get(path).headers["ETag"]}).expect(200)
    suifang("import", file, status=3)
    assert admin.get("/v1/patients", name=IDENTITY["name"]).expect(200)["patients"]
    anonymous.get(f"/v1/patients/{PATIENT}/records").expect(401)
    analyst.get(f"/v1/patients/{PATIENT}/records").expect(403)
    admin.get(f"/v1/nothing/{PATIENT}", phone=IDENTITY["phone"]).expect(404)
    assert leaks(admin.get("/v1/records").body) == SECRETS[:2] + SECRETS[3:-1]

    assert_folder_is_private(server.data)
    server.kill()
    assert_folder_is_private(server.data)
    server.start().stop()
    assert_folder_is_private(server.data)
    assert not leaks(server.log.encode())


def test_a_command_leaves_no_identity_behind(suifang, file):
    suifang("import", file, status=3)
    assert IDENTITY["name"] in suifang("history", IMPORTED, "--json").stdout
    assert_folder_is_private(suifang.data)
