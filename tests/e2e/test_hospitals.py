"""The hospitals' register, and joining two hospitals."""
import random
import threading
from urllib.parse import quote

import pytest

from support import HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, visit, visits, wait_until
from support.importing import amend, counts, exported, import_rows, undo

NAME = "城关镇卫生院"


def join(admin, hospital=NAME, into=HOSPITAL):
    return admin.post(f"/v1/hospitals/{quote(hospital)}/join", {"into": into})


def unjoin(admin, hospital=NAME):
    return admin.delete(f"/v1/hospitals/{quote(hospital)}/join")


def held(client):
    """Every record, less its version."""
    return sorted(({**record, "version": None} for record in exported(client)),
                  key=lambda record: record["id"])


def test_a_name_in_one_file_and_a_code_in_another_are_one_hospital(suifang):
    suifang("hospital", "add", HOSPITAL, NAME, "城关卫生院")
    for hospital, expected in ((NAME, (2, 0, 0, 0)), (HOSPITAL, (0, 2, 0, 0))):
        rows = [visit(hospital=hospital, id_type="01"),
                visit("0001", hospital=hospital, id_type="99")]
        result = suifang("import", "-", "--json", stdin=csv_of(rows)).json
        assert counts(result) == expected and result["new_hospitals"] == []
    assert [record["hospital"] for record in suifang("export", "--hospital", "城关卫生院").ndjson] \
        == [HOSPITAL] * 2
    assert NAME in suifang("hospital", "list").stdout

    assert suifang("hospital", "unalias", NAME, "城关卫生院", "--json").json == \
        {"hospital": HOSPITAL, "code": HOSPITAL, "name": NAME, "aliases": [NAME], "joined": []}
    suifang("import", "-", stdin=csv_of([visit(hospital="城关卫生院")]))
    assert "join" in suifang("hospital", "alias", HOSPITAL, "城关卫生院", status=1).stderr
    assert "1 found there already" in suifang("hospital", "join", "城关卫生院", NAME).stdout
    suifang("hospital", "unjoin", "城关卫生院")
    assert len(suifang("export").ndjson) == 3


def test_a_new_entry_takes_nothing_of_another_hospitals(server, admin):
    entry = {"code": HOSPITAL, "name": NAME, "aliases": ["城关卫生院"]}
    admin.post("/v1/hospitals", entry).expect(200)
    admin.post("/v1/hospitals", {"name": "南山卫生院"}).expect(200)
    admin.create_all([visit(), visit(hospital="河西卫生院"), visit(hospital="470100042")])
    before = admin.get("/v1/hospitals").json
    for text in (HOSPITAL, NAME, "城关卫生院", "南山卫生院"):
        for taking in ({"code": text, "name": "新卫生院"}, {"code": OTHER_HOSPITAL, "name": text},
                       {"code": OTHER_HOSPITAL, "aliases": [text]},
                       {"hospital": OTHER_HOSPITAL, "name": text}):
            admin.post("/v1/hospitals", taking).expect(409)
    admin.post("/v1/hospitals", {"code": OTHER_HOSPITAL, "aliases": ["470100042"]}).expect(409)
    for repeat in (entry, {"code": HOSPITAL}, {"name": NAME}, {"name": "南山卫生院"}):
        admin.post("/v1/hospitals", repeat).expect(200)
    assert admin.get("/v1/hospitals").json == before
    assert exported(server.client("clinic", hospital=OTHER_HOSPITAL)) == []

    brought = [{"code": "470100034", "name": "河西卫生院"}, {"code": "470100042", "name": "河东卫生院"}]
    for named in brought * 2:
        assert admin.post("/v1/hospitals", named).expect(200).items() >= named.items()
    join(admin, "470100042").expect(200)
    assert admin.post("/v1/hospitals", brought[1]).expect(200)["name"] == NAME


def test_a_hospital_is_edited_and_its_tokens_stay_with_it(server, admin, suifang):
    suifang("hospital", "add", HOSPITAL, NAME)
    suifang("hospital", "add", OTHER_HOSPITAL, "河西卫生院")
    token = admin.post("/v1/tokens", {"role": "clinic", "hospital": NAME}).expect(201)
    server.connect(token["token"]).create(visit())
    edited = suifang("hospital", "edit", NAME, "--name", "城关中心卫生院", "--json").json
    assert (edited["code"], edited["name"]) == (HOSPITAL, "城关中心卫生院")
    assert len(exported(server.connect(token["token"]))) == 1
    for taking in ({"code": OTHER_HOSPITAL}, {"name": "河西卫生院"}, {"aliases": ["河西卫生院"]}):
        admin.put(f"/v1/hospitals/{HOSPITAL}", taking).expect(409)
    admin.put("/v1/hospitals/470100034", {"name": "南山卫生院"}).expect(404)

    assert "Revoke" in suifang("hospital", "unalias", HOSPITAL, NAME, status=1).stderr
    admin.delete(f"/v1/tokens/{token['id']}").expect(200)
    suifang("hospital", "unalias", HOSPITAL, NAME)


def test_a_join_moves_and_deduplicates_and_can_be_undone(server, admin, clinic, suifang):
    named = server.connect(admin.post("/v1/tokens", {"role": "clinic", "hospital": NAME})
                           .expect(201)["token"])
    file = [visit(n, hospital=NAME, other_signs="水肿") for n in range(5)]
    import_rows(named, file)
    import_rows(clinic, [visit(0, other_signs="水肿"), visit(1, systolic=170), visit(9)])
    amend(named, named.history(id_number(2))[0], visit(2, hospital=NAME, systolic=162)).expect(200)
    amend(named, named.history(id_number(3))[0]).expect(200)
    before = held(admin)
    assert [each["hospital"] for each in clinic.get("/v1/hospitals").json["hospitals"]] == \
        [HOSPITAL]

    report = join(admin).expect(200)
    assert (report["moved"], report["duplicate"], report["conflicts"]) == (3, 1, 1)
    assert len(report["conflicting_records"]) == 2
    assert held(named) == held(clinic) == held(admin) and len(held(admin)) == 6
    assert {record["hospital"] for record in held(admin)} == {HOSPITAL}
    assert named.history(id_number(4))[0]["other_signs"] == "水肿"
    assert counts(import_rows(named, file)) == (0, 5, 0, 0)
    assert join(admin).expect(200)["moved"] == 0
    join(admin, HOSPITAL, NAME).expect(409)
    suifang("check")

    assert unjoin(admin).expect(200)["moved"] == 4
    assert held(admin) == before and len(held(clinic)) == 3
    assert counts(import_rows(named, file)) == (0, 5, 0, 0)
    assert counts(import_rows(clinic, [visit(4, other_signs="水肿")])) == (1, 0, 0, 0)
    unjoin(admin).expect(409)
    suifang("check")


def test_edits_and_undos_carry_through_a_join(admin):
    named = import_rows(admin, [visit(n, hospital=NAME) for n in range(3)])
    coded = import_rows(admin, [visit(0)])
    join(admin).expect(200)
    undo(admin, coded)
    assert len(exported(admin)) == 3, "the other file sent it too"
    amend(admin, admin.history(id_number(1))[0], visit(1, systolic=161)).expect(200)
    unjoin(admin).expect(200)
    undo(admin, named)
    assert [(record["hospital"], record["systolic"]) for record in exported(admin)] == [(NAME, 161)]


@pytest.mark.parametrize("seed", range(2))
def test_any_joins_undone_in_reverse_restore_every_record(seed, admin, suifang):
    draw = random.Random(seed)
    hospitals = [HOSPITAL, OTHER_HOSPITAL, NAME, "东关卫生室"]
    for mode in ("keep", "correct", "keep", "correct"):
        import_rows(admin, [visit(draw.randrange(8), hospital=hospital,
                                  systolic=draw.randrange(140, 144))
                            for hospital in hospitals * 5], on_conflict=mode)
    for record in draw.sample(exported(admin), 5):
        amend(admin, record).expect(200)
    for _ in range(4):
        apart, steps = draw.sample(hospitals, 4), []
        while len(apart) > 1:
            steps.append((apart.pop(), held(admin)))
            join(admin, steps[-1][0], draw.choice(apart)).expect(200)
        values = [(record["id_number"], record["systolic"]) for record in exported(admin)]
        assert len(values) == len(set(values))
        for hospital, before in reversed(steps):
            unjoin(admin, hospital).expect(200)
            assert held(admin) == before
    suifang("check")


@pytest.mark.threads
def test_no_record_written_during_a_join_is_left_behind(server, admin):
    writer, statuses, joined = server.client("admin"), [], threading.Event()

    def write():
        while not joined.is_set():
            statuses.append(writer.post("/v1/records", visit(len(statuses), hospital=NAME)).status)

    admin.create(visit())
    thread = threading.Thread(target=write)
    thread.start()
    try:
        wait_until(lambda: len(statuses) > 20)
        join(admin).expect(200)
    finally:
        joined.set()
        thread.join()
    assert set(statuses) <= {201, 503}
    assert [record["hospital"] for record in exported(admin)] == \
        [HOSPITAL] * (statuses.count(201) + 1)


def test_a_join_cut_off_can_be_resumed(server, admin, suifang):
    import_rows(admin, visits(24000, patients=600, hospital=NAME) + visits(600, patients=600))
    with suifang.start("hospital", "join", NAME, HOSPITAL):
        wait_until(lambda: admin.get(f"/v1/hospitals/{HOSPITAL}").expect(200)["joined"])
        server.kill()
    server.start()
    join(admin).expect(200)
    assert [record["hospital"] for record in exported(admin, fields="hospital")] == \
        [HOSPITAL] * 24000
    suifang("check")
