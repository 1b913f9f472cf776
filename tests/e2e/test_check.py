"""`suifang check`, and reads, on files that are damaged."""
import random
import shutil

import pytest

from support import Program, id_number, visits

PAGE = 4096
RECORDS = 2000


@pytest.fixture(scope="module")
def sound(start_module_server):
    """A data folder of one patients' shard, and that shard's file within it."""
    server = start_module_server("--shards", 1)
    server.client().create_all(visits(RECORDS, 200))
    server.stop()
    largest = max((server.data / "shards").rglob("*"), key=lambda path: path.stat().st_size)
    return server.data, largest.relative_to(server.data)


def damage(sound, data, change):
    shutil.copytree(sound[0], data)
    content = bytearray((data / sound[1]).read_bytes())
    change(content)
    (data / sound[1]).write_bytes(content)


def test_a_sound_store(sound):
    report = Program(sound[0])("check", "--json").json
    assert (report["ok"], report["patients"], report["records"]) == (True, 200, RECORDS)


def test_a_flipped_bit_is_an_error_and_never_an_answer(sound, data, suifang, start_server):
    def flip(content):
        content[len(content) // PAGE // 3 * PAGE + 1000] ^= 1

    damage(sound, data, flip)
    assert "damaged" in suifang("check", status=1).stdout
    admin = start_server(data=data).client()
    assert admin.get("/v1/records", sort="method").expect(500)["code"] == "damaged"
    replies = [admin.get(f"/v1/patients/{id_number(n)}/records") for n in range(200)]
    assert {reply.status for reply in replies} == {200, 500}
    assert all(len(reply.json["records"]) == 10 for reply in replies if reply.status == 200)
    for kind in ("local", "global"):
        admin.post("/v1/indexes", {"name": kind, "kind": kind, "columns": ["bmi"]}).expect(500)
        index = admin.get(f"/v1/indexes/{kind}").expect(200)
        assert index["state"] == "failed" and "damaged" in index["error"]
        admin.delete(f"/v1/indexes/{kind}").expect(200)
    assert not suifang("check", "--json", status=1).json["ok"]


@pytest.mark.parametrize("seed", range(6))
def test_broken_pages_are_damage_and_no_crash(sound, data, suifang, seed):
    def scramble(content):
        """Keeps each tree page's header, and scrambles the offsets of its nodes or the nodes."""
        noise = random.Random(seed)
        for start in range(2 * PAGE, len(content), PAGE):
            if int.from_bytes(content[start:start + 8], "little") == start // PAGE \
                    and content[start + 10] in (1, 2):
                at = start + (16 if seed % 2 else PAGE - 600)
                content[at:at + 300] = noise.randbytes(300)

    damage(sound, data, scramble)
    for command in "check", "export", "shards":
        assert "damaged" in suifang(command, status=1).stderr


def test_damage_under_a_running_server_is_found_and_crashes_nothing(sound, data, start_server):
    shutil.copytree(sound[0], data)
    server = start_server(data=data)
    admin = server.client()
    assert admin.post("/v1/check").json["ok"]
    with (data / sound[1]).open("r+b") as file:
        file.truncate(2 * PAGE)  # so that touching any mapped page of its tree is fatal
    assert "the page structure is damaged" in admin.post("/v1/check").json["problems"][0]
    assert admin.get(f"/v1/patients/{id_number(1)}/records").expect(500)["code"] == "damaged"
    admin.get("/v1/shards")
    admin.get("/metrics")
    server.stop()
