"""Remembered mappings, files that were imported before, and undoing an import that has a twin."""
import io
import itertools
import json
import random

import openpyxl
import pytest

from support import HOSPITAL, OTHER_HOSPITAL, csv_of, id_number, visit, visits, wait_until
from support.importing import counts, exported, finished, import_rows, undo

SERIALS = itertools.count(1)


@pytest.fixture(scope="module")
def shared(start_module_server):
    return start_module_server()


@pytest.fixture
def hospital():
    """One of its own for each test, so that none meets another's mappings."""
    return f"4702{next(SERIALS):05}"


@pytest.fixture
def clinic(shared, hospital):
    return clinic_of(shared, hospital)


def clinic_of(server, hospital):
    made = server.client("admin").post("/v1/tokens", {"role": "clinic", "hospital": hospital})
    return server.connect(made.expect(201)["token"])


def run(client, content, mapping=None, **options):
    mapping = mapping and json.dumps(mapping)
    return finished(client, client.post("/v1/imports", body=content, mapping=mapping, **options))


def listed(client):
    return client.get("/v1/mappings").expect(200)["mappings"]


def sheet(*rows, header="身份证号,日期,甲,乙,丙"):
    return "\n".join([header, *(f"{id_number(n)},{row}" for n, row in enumerate(rows))]) + "\n"


COLUMNS = {"columns": {"甲": "systolic", "乙": "diastolic"}}
READINGS = sheet("05/03/2024 07:30,150,95,70", "06/03/2024 07:30,900,95,71")


def test_a_file_its_rejects_and_a_batch_are_read_as_the_first_time(clinic, hospital):
    options = {"item": "bp_reading", "date_order": "dmy"}
    preview = run(clinic, READINGS, COLUMNS, dry_run=True, **options)
    assert preview["settings"] == {"mapping": COLUMNS, "hospital": hospital, "remember": True,
                                   **options}
    assert listed(clinic) == []
    first = run(clinic, READINGS, COLUMNS, name="三月.csv", **options)
    assert (counts(first), first["remembered"], first["imported_before"]) == ((1, 0, 0, 1), [], [])
    [mapping] = listed(clinic)
    assert (mapping["hospital"], mapping["import"], mapping["date_order"]) == \
        (hospital, first["import"], "dmy")
    assert mapping["mapping"] == {**COLUMNS, "codes": {}, "constants": {"item": "bp_reading"}}

    for dry_run in True, False:
        again = run(clinic, READINGS, name="副本.csv", dry_run=dry_run)
        assert (counts(again), again["remembered"]) == ((0, 1, 0, 1), [mapping])
        assert again["imported_before"] == [
            {"file": "副本.csv", "import": first["import"], "started": first["started"]}]

    for language in "en", "zh":
        rejects = clinic.get(f"/v1/imports/{first['import']}/rejects",
                             headers={"Accept-Language": language}).text
        mended = run(clinic, rejects.replace(",900,", ",160,"))
        assert (mended["rejected"], mended["remembered"], mended["imported_before"]) == \
            (0, [mapping], [])

    batch = clinic.post("/v1/records/batch", body=sheet("07/03/2024 07:30,140,90,72"),
                        content_type="text/csv").expect(200)
    assert (batch["created"], batch["remembered"]) == (1, [mapping])
    assert sorted((each["item"], each["time"][:10], each["systolic"])
                  for each in exported(clinic)) == [
        ("bp_reading", "2024-03-05", 150), ("bp_reading", "2024-03-06", 160),
        ("bp_reading", "2024-03-07", 140)]
    assert listed(clinic) == [mapping]


def test_only_the_same_set_of_headings_matches(clinic):
    cells = {"身份证号": id_number(1), "随访日期": "2024-03-05", "甲": 150, "乙": 95, "丙": 70}
    run(clinic, csv_of([cells]), COLUMNS)
    chance = random.Random(16)
    for _ in range(8):
        names = chance.sample(list(cells), len(cells))
        change = chance.choice([None, None, "丁", "甲"])
        row = {f" {name}": cells[name] for name in names if name != change}
        preview = run(clinic, csv_of([{**row, **({"丁": 1} if change == "丁" else {})}]),
                      dry_run=True)
        assert len(preview["remembered"]) == preview["duplicate"] == (change is None), change


def test_what_is_given_overrides_and_is_remembered_in_turn(clinic):
    content = sheet("2024-03-05,150,95,170")
    run(clinic, content, COLUMNS)

    def read(mapping=None, **options):
        record = run(clinic, content, mapping, dry_run=True, **options)["preview"][0]["record"]
        return record.get("systolic"), record.get("diastolic")

    assert read() == (150, 95)
    assert read({"columns": {"丙": "systolic"}}) == (170, 95)
    assert read({"columns": {"乙": "extra"}}) == (150, None)
    assert read(remember=False) == (None, None)
    run(clinic, content, {"columns": {"丙": "systolic"}}, on_conflict="keep", remember=False)
    assert read() == (150, 95)
    run(clinic, content, {"columns": {"丙": "systolic"}}, on_conflict="keep")
    assert read() == (170, 95) and len(listed(clinic)) == 1


def test_an_import_that_reads_nothing_or_is_undone_leaves_no_mapping(clinic):
    content = sheet("2024-03-05,150,95,70")
    swapped = run(clinic, content, {"columns": {"乙": "systolic", "甲": "diastolic"}})
    assert (counts(swapped), listed(clinic)) == ((0, 0, 0, 1), [])
    imported = run(clinic, content, COLUMNS)
    assert undo(clinic, imported)["forgotten_mappings"] == 1 and listed(clinic) == []
    assert [each["import"] for each in run(clinic, content, dry_run=True)["imported_before"]] == \
        [swapped["import"]]


def test_each_sheet_of_a_workbook_has_its_own_mapping(clinic):
    visits_, readings = sheet("2024-03-05,150,95,70"), \
        sheet("2024-03-06 07:30,85,130", header="身份证号,时刻,甲,乙")
    run(clinic, visits_, COLUMNS)
    run(clinic, readings, {"columns": {"时刻": "time", "乙": "systolic", "甲": "diastolic"}},
        item="bp_reading")
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for text in visits_, readings:
        page = book.create_sheet()
        for line in text.splitlines():
            page.append(line.split(","))
    book.save(saved)
    both = run(clinic, saved.getvalue())
    assert (counts(both), len(both["remembered"])) == ((0, 2, 0, 0), 2)


def test_a_header_of_two_rows_that_only_its_mapping_explains(clinic):
    content = sheet("2024-03-05,150,95", "2024-03-05,900,95",
                    header="身份证号,随访日期,左,\n,,甲,乙")
    first = run(clinic, content, {"columns": {"左 甲": "systolic", "左 乙": "diastolic"}})
    assert counts(first) == (1, 0, 0, 1)
    assert counts(run(clinic, content)) == (0, 1, 0, 1)
    rejects = clinic.get(f"/v1/imports/{first['import']}/rejects").text
    assert counts(run(clinic, rejects.replace(",900,", ",160,"))) == (1, 0, 0, 0)
    assert sorted(each["systolic"] for each in exported(clinic)) == [150, 160]
    assert len(listed(clinic)) == 1


def test_a_title_that_says_what_the_rows_are_keeps_mappings_apart(clinic):
    content = sheet("2024-03-05,王建国", "2024-13-45,李秀英", header="身份证号,哪天,姓名")
    first = run(clinic, "2024年死亡登记表\n" + content, {"columns": {"哪天": "died_date"}})
    rejects = clinic.get(f"/v1/imports/{first['import']}/rejects").text
    for text, is_used in [("2025年死亡登记表\n" + content, True), (rejects, True),
                          ("2024年随访登记表\n" + content, False)]:
        assert bool(run(clinic, text, dry_run=True)["remembered"]) == is_used


def test_nothing_of_a_patients_is_remembered(clinic):
    own = {"constants": {"item": "bp_reading", "id_number": id_number(7), "name": "王建国"},
           "codes": {"phone": {"甲": "13900000001"}}}
    export = "测量时间,收缩压,舒张压\n2024-03-05 07:30,150,95\n"
    assert counts(run(clinic, export, own)) == (1, 0, 0, 0)
    another = run(clinic, export.replace("150", "140"))
    assert another["state"] == "failed" and "id_number" in another["error"]["detail"]
    assert sorted(another["remembered"][0]["omitted"]) == ["id_number", "name", "phone"]

    no_header = "李秀英,甲A\n张桂兰,甲B\n"
    first_row = {"columns": {"李秀英": "name", "甲A": "id_number"},
                 "constants": {"id_type": "99", "time": "2024-03-05"}}
    assert counts(run(clinic, no_header, first_row)) == (1, 0, 0, 0)
    again = run(clinic, no_header, {"constants": {"time": "2024-03-05"}})
    assert counts(again) == (0, 1, 0, 0)
    assert again["remembered"][0]["unnamed_columns"] == ["name", "id_number"]
    shown = json.dumps(listed(clinic), ensure_ascii=False)
    assert len(listed(clinic)) == 2
    assert not [value for value in (id_number(7), "王建国", "139000", "李秀英", "甲A") if value in shown]


def test_mappings_and_earlier_imports_stay_within_the_callers_scope(shared, clinic, hospital):
    admin, village = shared.client("admin"), f"{hospital}1"
    admin.post("/v1/hospitals", {"code": hospital, "name": f"乡{hospital}"}).expect(200)
    admin.post("/v1/hospitals", {"code": village, "name": "东村", "parent": hospital}).expect(200)
    below, other = clinic_of(shared, village), clinic_of(shared, OTHER_HOSPITAL)
    content = sheet(f"2024-03-05,150,95,{hospital}")
    run(clinic, content, COLUMNS, hospital="东村")
    [mapping] = listed(below)
    assert listed(clinic) == [mapping] and mapping in listed(admin) and listed(other) == []
    assert run(below, content, dry_run=True)["remembered"] == [mapping]
    assert run(clinic, content, dry_run=True)["remembered"] == []
    stranger = run(other, content, dry_run=True, hospital=village)
    assert (stranger["remembered"], stranger["imported_before"]) == ([], [])
    run(other, content, {"columns": {"丙": "extra"}}, hospital=village)

    path = f"/v1/mappings/{mapping['id']}"
    other.delete(path).expect(404)
    shared.client("analyst").get("/v1/mappings").expect(403)
    admin.delete("/v1/mappings/" + "f" * 300).expect(404)
    assert listed(below) == [mapping]
    assert below.delete(path).expect(200) == {"forgotten": mapping["id"]}
    below.delete(path).expect(404)
    assert run(below, content, dry_run=True)["remembered"] == []


def test_an_undo_names_the_imports_that_keep_its_records(shared, clinic, hospital):
    rows = visits(60, patients=60, hospital=hospital)
    first, twin, part = (import_rows(clinic, each) for each in (rows, rows, rows[:1]))
    unseen = import_rows(shared.client("admin"), rows[1:2])
    clinic.post("/v1/records", rows[2]).expect(200)
    undone = undo(clinic, first)
    assert (undone["shared"], undone["shared_with"]) == (60, [twin["import"], part["import"]])
    assert undo(shared.client("admin"), twin)["shared_with"] == [part["import"], unseen["import"]]
    assert undo(clinic, part)["shared_with"] == [] and len(exported(clinic)) == 2


def test_a_resumed_import_keeps_a_mapping_that_was_forgotten_meanwhile(server, admin):
    def renamed(rows):
        return csv_of(rows).replace("systolic", "甲", 1)

    run(admin, renamed([visit(9000)]), {"columns": {"甲": "systolic"}})
    running = admin.post("/v1/imports", body=renamed(visits(12000, patients=600)))
    path = f"/v1/imports/{running.expect(202)['import']}"
    wait_until(lambda: admin.get(path).json.get("progress", {}).get("phase") in (None, "storing"))
    admin.delete(f"/v1/mappings/{listed(admin)[0]['id']}").expect(200)
    server.kill()
    server.start()
    done = finished(admin, running)
    assert (counts(done), len(done["remembered"])) == ((12000, 0, 0, 0), 1)
    assert all("systolic" in record for record in exported(admin)) and listed(admin) == []


def test_the_commands(suifang, tmp_path):
    path = tmp_path / "三月.csv"
    path.write_text(sheet("2024-03-05,150,95,70"))
    command = ["import", path, "--hospital", HOSPITAL]
    suifang(*command, "--map", "甲=systolic", "--map", "乙=diastolic")
    again = suifang(*command).stdout
    [mapping] = suifang("mappings", "--json").json["mappings"]
    assert "三月.csv was imported before, as import 1 on 20" in again
    assert f"{mapping['id']}, remembered from import 1:\n  Its settings: 甲=systolic" in again
    chinese = suifang(*command, "--dry-run", env={"LANG": "zh_CN.UTF-8"}).stdout
    assert "以前导入过" in chinese and "设置: 甲=systolic" in chinese.replace("：", ": ")
    assert "remembered" not in suifang(*command, "--no-remember", "--dry-run", status=3).stdout
    assert "Its headings: 身份证号, 日期, 甲" in suifang("mappings").stdout
    suifang("mappings", "forget", mapping["id"])
    assert suifang("mappings").stdout == "No mapping is remembered.\n"
    assert "To undo that too: suifang imports undo 2" in suifang("imports", "undo", "1").stdout
    assert "Import 2 is undone: 1 voided" in suifang("imports", "undo", "1", "2").stdout
