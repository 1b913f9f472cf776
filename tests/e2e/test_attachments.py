"""Attachments: their bytes, their records, and keeping the two in step."""
import hashlib
import io
import json
import random
import socket
import struct
import wave
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from support import HOSPITAL, PATIENT, Program, id_number, visit
from support.cluster import ClusterAsServer
from support.disk import Disk, lasting_files
from support.records import OTHER_HOSPITAL
from support.waiting import wait_until

CONTENT = random.Random(1).randbytes(700_000)


def send(client, body=CONTENT, content_type=None, **fields):
    fields = {"patient": PATIENT, "hospital": HOSPITAL, **fields}
    return client.post("/v1/attachments", body=body, content_type=content_type,
                       headers={"Attachment-Metadata": json.dumps(fields)})


def fetch(client, record, **headers):
    return client.get(f"/v1/attachments/{record['id']}", headers=headers)


def files(server, folder="attachments"):
    return sorted(path for path in (server.data / folder).glob("*") if path.is_file())


def assert_files(server, count):
    """A cluster keeps them in its shards, and none in a folder."""
    assert server.client().post("/v1/check").expect(200)["attachments"] == count
    assert len(files(server)) == (0 if isinstance(server, ClusterAsServer) else count)
    assert not files(server, "attachments/.pending")


def change(client, method, record, body=None):
    return client.request(method, f"/v1/records/{record['id']}", body, reason="mistaken",
                          headers={"If-Match": f'"{record["version"]}"'})


def test_a_file_comes_back_whole_or_in_ranges_and_never_as_a_page(server, clinic):
    stored = send(clinic, content_type="text/HTML; charset=x", title='心电"图\'/.html').expect(201)
    [record] = clinic.rows("/v1/attachments", params={"title.contains": "心电"})
    assert (record["media_type"], record["bytes"]) == ("text/html", len(CONTENT))
    assert record["sha256"] == hashlib.sha256(CONTENT).hexdigest()
    assert clinic.rows("/v1/attachments", uploader=record["uploader"]) == [record]
    assert not any(CONTENT[:32] in content for content in lasting_files(server.data).values())

    reply = fetch(clinic, stored)
    assert reply.body == CONTENT and reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["Content-Disposition"] == \
        "attachment; filename*=UTF-8''%E5%BF%83%E7%94%B5%22%E5%9B%BE%27_.html"
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    for asked, first, last in [("0-0", 0, 0), ("65535-400000", 65535, 400000),
                               ("699990-", 699990, 699999), ("-5", 699995, 699999),
                               ("-800000", 0, 699999), ("3-" + "9" * 30, 3, 699999)]:
        part = fetch(clinic, stored, Range=f"bytes={asked}")
        assert (part.status, part.body) == (206, CONTENT[first:last + 1])
        assert part.headers["Content-Range"] == f"bytes {first}-{last}/700000"
    for asked in "700000-", "-0":
        past = fetch(clinic, stored, Range=f"bytes={asked}")
        assert (past.status, past.headers["Content-Range"]) == (416, "bytes */700000")
    for headers in [{"Range": "bytes=5-2"}, {"Range": "bytes=0-1,4-5"},
                    {"Range": "bytes=0-1", "If-Range": '"another"'}]:
        assert fetch(clinic, stored, **headers).body == CONTENT


def test_scope_and_bad_uploads(server, admin, clinic, analyst):
    theirs = send(admin, b"theirs", hospital=OTHER_HOSPITAL, title="secret").expect(201)
    fetch(clinic, theirs).expect(404)
    fetch(analyst, theirs).expect(403)
    fetch(admin, admin.create(visit(1))).expect(404)
    assert clinic.rows("/v1/attachments") == []
    assert not {"title", "sha256", "file"} & set(analyst.rows("/v1/attachments")[0])
    send(clinic, b"x", hospital=OTHER_HOSPITAL).expect(403)
    send(clinic, b"x", patient=theirs["patient"]).expect(422)
    send(clinic, b"x", "multipart/form-data; boundary=x").expect(415)
    send(clinic, b"").expect(422)
    for fields in {"uploader": "local"}, {"file": "0" * 32}, {"titel": "x"}, {"patient": "12"}:
        send(clinic, b"x", **fields).expect(422)
    clinic.post("/v1/attachments", body=b"x", patient=PATIENT,
                headers={"Content-Length": str(2 ** 31 + 1)}).expect(413)
    assert_files(server, 1)

    local = clinic.create(visit("0001", id_type="99"))
    assert clinic.post("/v1/attachments", body=b"x", patient=local["patient"]).expect(201)[
        "patient"] == local["patient"]


@pytest.mark.threads
def test_the_same_bytes_are_stored_once(server, admin):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda client: send(client).expect(200, 201),
                                [server.client("admin") for _ in range(4)]))
    assert sorted(reply["status"] for reply in replies) == ["created"] + ["duplicate"] * 3
    assert len({reply["id"] for reply in replies}) == 1
    assert_files(server, 1)
    change(admin, "DELETE", replies[0]).expect(200)
    fetch(admin, replies[0]).expect(404)
    assert send(admin).expect(200)["status"] == "duplicate"
    assert_files(server, 1)
    assert fetch(admin, send(admin, title="after all").expect(201)).body == CONTENT


def test_a_record_cannot_be_forged(admin, suifang):
    send(admin, b"mine", title="mine").expect(201)
    other = send(admin, b"other", patient=id_number(1)).expect(201)
    [mine] = admin.history(PATIENT)
    for forged in {**mine, "id_number": id_number(2), "sex": None, "birth_date": None}, \
            {**mine, "file": None}:
        assert "/v1/attachments" in admin.post("/v1/records", forged, on_conflict="correct").text
        assert suifang("import", "-", "--json", stdin=json.dumps(forged), status=3).json[
            "rejected"] == 1
    admin.post("/v1/sql", {"sql": "INSERT INTO attachment (id_number, hospital, time) "
                                  f"VALUES ('{PATIENT}', '{HOSPITAL}', '2024-01-01')"}).expect(422)
    stolen = admin.get(f"/v1/records/{other['id']}").json["file"]
    change(admin, "PUT", mine, {**mine, "file": stolen}).expect(422)
    change(admin, "PUT", mine, visit(item="hypertension_followup")).expect(422)
    change(admin, "PUT", admin.create(visit()), mine).expect(422)
    assert admin.post("/v1/records", mine).expect(200)["status"] == "duplicate"
    assert len(admin.rows("/v1/attachments")) == 2


def test_the_bytes_follow_the_record(server, admin, suifang):
    def held_by(patient):
        [record] = admin.history(patient, item="attachment")
        assert fetch(admin, record).body == b"scan"
        assert_files(server, 1)
        return record

    first = send(admin, b"scan").expect(201)
    change(admin, "PUT", first, {"id_number": id_number(1), "hospital": HOSPITAL,
                                 "time": "2024-01-01", "title": "right"}).expect(200)
    assert held_by(id_number(1))["title"] == "right"
    admin.create(visit(2, hospital=OTHER_HOSPITAL))
    suifang("hospital", "join", HOSPITAL, OTHER_HOSPITAL)
    assert held_by(id_number(1))["hospital"] == OTHER_HOSPITAL
    suifang("merge", id_number(1), id_number(2), "--reason", "one person")
    held_by(id_number(2))
    assert send(admin, b"scan", patient=id_number(1)).expect(200)["status"] == "duplicate"
    suifang("merge", "undo", id_number(1), "--reason", "two after all")
    held_by(id_number(1))


def test_a_crash_leaves_no_orphan_and_loses_no_file(server, admin):
    stored = send(admin).expect(201)
    [kept] = files(server)
    pending = server.data / "attachments/.pending"
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port)) as upload:
        upload.sendall(f"POST /v1/attachments?patient={PATIENT}&hospital={HOSPITAL} HTTP/1.1\r\n"
                       f"Host: x\r\nAuthorization: Bearer {admin.token}\r\n"
                       "Content-Length: 9000000\r\n\r\n".encode() + CONTENT)
        wait_until(lambda: list(pending.iterdir()))
        server.kill()
    # What a crash leaves just before a record commits, and just after.
    (kept.parent / ("a" * 32)).write_bytes(b"never committed")
    for name in "a" * 32, kept.name:
        (pending / f"{name}-{stored['patient']}").touch()
    server.start()
    assert files(server) == [kept] and not list(pending.iterdir())
    assert fetch(admin, stored).body == CONTENT


def test_a_power_cut_at_each_sync_of_an_upload(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    server = start_server("--shards", 1, data=disk.data, env=disk.env)
    client = server.client("admin")
    start = disk.now
    send(client, b"scan").expect(201)
    acknowledged = disk.now
    server.stop()
    syncs = [moment for moment, call in disk.events(start)
             if call[0] == "sync" and moment <= acknowledged]
    found = []
    for moment in *syncs, acknowledged:
        image = Program(disk.cut_power(tmp_path / "image", moment) / "data")
        found.append(image("check", "--json").json["attachments"])
        assert len(files(image)) == found[-1] and not files(image, "attachments/.pending")
    assert found[0] == 0 and found[-1] == 1


def test_backup_restores_files_and_check_finds_their_damage(server, admin, suifang, tmp_path):
    stored = send(admin).expect(201)
    secret = {"SUIFANG_PASSPHRASE": "correct horse battery staple"}
    suifang("backup", tmp_path / "backup", env=secret)
    restored = Program(tmp_path / "restored")
    restored("restore", tmp_path / "backup", env=secret)
    assert restored("attachment", "get", stored["id"], "-").output == CONTENT

    [path] = files(server)
    sealed = bytearray(path.read_bytes())
    sealed[400_000] ^= 1
    path.write_bytes(sealed)
    assert stored["id"] in suifang("check", status=1).stdout
    fetch(admin, stored, Range="bytes=399000-401000").expect(500)
    path.unlink()
    assert "missing" in suifang("check", status=1).stdout
    assert suifang("backup", tmp_path / "later", "--json", env=secret).json["attachments"] == 0
    assert "was damaged" in Program(tmp_path / "lesser")("restore", tmp_path / "later", env=secret,
                                                         status=1).stderr


def test_a_backup_during_an_upload_restores_no_orphan(server, suifang, tmp_path, start_server):
    admin = server.client()
    stored = send(admin).expect(201)
    [kept] = files(server)
    unstored = "ab" * 16
    (server.data / "attachments" / unstored).write_bytes(b"named, and not yet committed")
    for name in kept.name, unstored:
        (server.data / "attachments/.pending" / f"{name}-{stored['patient']}").touch()
    secret = {"SUIFANG_PASSPHRASE": "a long enough passphrase"}
    suifang("backup", tmp_path / "backup", env=secret)
    Program(tmp_path / "copy")("restore", tmp_path / "backup", env=secret)
    assert [path.name for path in files(start_server(data=tmp_path / "copy"))] == [kept.name]


def pdf(*counts):
    """A PDF saved once for each count of pages, each time by appending to it."""
    text, previous = b"%PDF-1.4\n", b""
    for count in counts:
        objects = {2: b"<</Type/Pages/Kids[]/Count %d>>" % count}
        if not previous:
            objects[1] = b"<</Type/Catalog/Pages 2 0 R>>"
        table = b"xref\n0 1\n0000000000 65535 f \n"
        for number, body in objects.items():
            table += b"%d 1\n%010d 00000 n \n" % (number, len(text))
            text += b"%d 0 obj\n%s\nendobj\n" % (number, body)
        start = len(text)
        text += table + b"trailer\n<</Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n" % (previous, start)
        previous = b"/Prev %d" % start
    return text


def wav(seconds):
    out = io.BytesIO()
    with wave.open(out, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(int(16000 * seconds)))
    return out.getvalue()


def box(tag, content):
    return struct.pack(">I4s", 8 + len(content), tag) + content


def test_what_a_file_shows_of_itself(admin):
    movie = box(b"ftyp", b"isom" + bytes(12)) + box(b"mdat", bytes(99)) + box(
        b"moov", box(b"mvhd", struct.pack(">12xII80x", 600, 7500))
        + box(b"trak", box(b"tkhd", struct.pack(">76xII", 1280 << 16, 720 << 16))))
    for body, shown in [
        (pdf(3), {"media_type": "application/pdf", "pages": 3}),
        (pdf(3, 5, 4), {"media_type": "application/pdf", "pages": 4}),
        (pdf(3)[:-30], {"media_type": "application/pdf"}),
        (b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII9x", 13, b"IHDR", 640, 480),
         {"media_type": "image/png", "width": 640, "height": 480}),
        (b"\xff\xd8\xff\xe1\x00\x06Exif\xff\xc2" + struct.pack(">HBHH12x", 17, 8, 300, 400),
         {"media_type": "image/jpeg", "width": 400, "height": 300}),
        (b"GIF89a" + struct.pack("<HH20x", 7, 9),
         {"media_type": "image/gif", "width": 7, "height": 9}),
        (wav(1.5), {"media_type": "audio/wav", "duration": 1.5}),
        (movie, {"media_type": "video/mp4", "width": 1280, "height": 720, "duration": 12.5}),
        (CONTENT[:99], {"media_type": "application/octet-stream"}),
    ]:
        record = admin.get(f"/v1/records/{send(admin, body).expect(201)['id']}").json
        assert {name: record[name] for name in ("media_type", "pages", "width", "height",
                                                "duration") if name in record} == shown
    stated = send(admin, b"sound", media_type="audio/amr", duration=3.25).expect(201)
    assert admin.get(f"/v1/records/{stated['id']}").json["duration"] == 3.25
