"""Importing files: the command wherever the data is, the job's routes, dry runs and rejects."""
import csv
import io
import json
import os
import pty
import subprocess

import openpyxl
import pytest

from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, csv_of, id_number, reading, visit, visits
from support import wait_until
from support.importing import counts, exported, finished, import_rows


@pytest.fixture
def save(tmp_path):
    def write(content, name="visits.csv"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else csv_of(content))
        return path

    return write


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"), newline="")))


def lines_of(problem):
    return [row["row"] for row in problem["rows"]]


@pytest.mark.parametrize("way", ["in process", "socket", "url"])
def test_good_rows_are_stored_and_bad_ones_named(way, suifang, start_server, save, tmp_path):
    rows = visits(6, patients=3)
    rows[1]["systolic"] = rows[4]["systolic"] = "abc"
    server = None if way == "in process" else start_server(data=suifang.data)

    def run(*arguments, **options):
        if way != "url":
            return suifang(*arguments, **options)
        return suifang.run(*arguments, "--url", server.url,
                           env={"SUIFANG_TOKEN": server.admin_token}, **options)

    rejects = tmp_path / "rejects.csv"
    text = run("import", save(rows), "--rejects", rejects, status=3).stdout
    assert "4 created, 0 duplicate, 0 corrected, 2 rejected" in text
    assert "line 3, line 6" in text and "abc" not in text
    assert [row["rejected_row"].strip() for row in rows_of(rejects)] == ["line 3", "line 6"]

    mended = rejects.read_bytes().replace(b"abc", b"140")
    assert counts(run("import", "-", "--json", stdin=mended).json) == (2, 0, 0, 0)
    stored = run("export").ndjson
    assert len(stored) == 6 and not any("extra" in record for record in stored)
    listed = run("imports", "--json").json["imports"]
    assert [(each["files"], each["state"]) for each in listed] == \
        [(["standard input"], "done"), (["visits.csv"], "done")]


def test_two_rows_at_one_time(suifang, save):
    pair = [visit(systolic=162, diastolic=98), visit(systolic=138, diastolic=86)]
    result = suifang("import", save(pair), "--json", status=3).json
    assert counts(result) == (1, 0, 0, 1)
    [problem] = result["problems"]
    assert problem["rows"] == [{"row": 3, "place": "line 3", "conflicts_with": "line 2"}]
    assert "systolic, diastolic" in problem["message"]

    for options in (["--on-conflict", "keep"], ["--item", "bp_reading"]):
        for rows in (pair, pair[::-1], pair):
            suifang("import", save([{**row, "method": ""} for row in rows]
                                   if "--item" in options else rows), *options)
    items = sorted(record["item"] for record in suifang("export").ndjson)
    assert items == ["bp_reading"] * 2 + ["hypertension_followup"] * 2


def test_a_dry_run_gives_the_real_counts_and_stores_nothing(suifang, save):
    suifang("import", save(visits(4), "earlier.csv"))
    rows = visits(8) + [visit(time="never"), visit(hospital="城关镇卫生院")]
    rows[0]["systolic"] = 199
    path = save([{**row, "村组": "三组"} for row in rows])
    before = suifang("export").ndjson

    dry = suifang("import", path, "--dry-run", "--json", status=3).json
    assert dry["new_hospitals"] == ["城关镇卫生院"] and dry["unknown_columns"] == ["村组"]
    assert dry["preview"][0]["record"]["systolic"] == 199
    assert {"heading": "systolic", "use": "field", "field": "systolic"} \
        in dry["tables"][0]["columns"]
    assert "nothing was stored" in suifang("import", path, "--dry-run", status=3).stdout
    assert suifang("export").ndjson == before
    assert len(suifang("imports", "--json").json["imports"]) == 1
    assert len(suifang("hospital", "list", "--json").json["hospitals"]) == 1
    assert counts(suifang("import", path, "--json", status=3).json) == counts(dry) == (5, 3, 0, 2)


def test_a_mapped_column_that_the_file_lacks(suifang, save):
    path = save(f"id_number,hospital,time,甲\n{PATIENT},{HOSPITAL},2024-03-05,150\n")
    refusal = suifang("import", path, "--map", "申=systolic", status=1)
    assert "no table has the mapped column 申" in refusal.stderr
    assert suifang("export").ndjson == []
    done = suifang("import", path, "--map", "甲=systolic", "--map", "乙=diastolic")
    assert "Mapped columns that no table has: 乙\n" in done.stdout


def test_options_and_a_mapping_file(suifang, save):
    path = save("编号,日期,甲,乙,方式\n0001,05/03/2024,150,95,9\n")
    mapping = save(json.dumps({"columns": {"编号": "id_number", "日期": "time", "甲": "heart_rate",
                                           "方式": "method"},
                               "codes": {"method": {"9": "2"}},
                               "constants": {"doctor": "李医生"}}), "vendor.json")
    suifang("import", path, "--mapping", mapping, "--map", "甲=systolic", "--map", "乙=diastolic",
            "--hospital", HOSPITAL, "--id-type", "99", "--date-order", "mdy")
    [record] = suifang("export").ndjson
    assert record.items() >= {"id_number": "0001", "time": "2024-05-03", "systolic": 150,
                              "diastolic": 95, "method": "2", "doctor": "李医生"}.items()


def test_a_file_that_cannot_be_read_stops_them_all(suifang, save):
    good = save(visits(3))
    result = suifang("import", good, save("甲,乙\n1,2\n", "other.csv"), status=1)
    assert "other.csv" in result.stderr
    assert "absent.csv" in suifang("import", good, "absent.csv", status=1).stderr
    assert suifang("export").ndjson == []


def test_a_later_file_is_read_in_the_light_of_its_own_column(suifang, save):
    day_first = save([visit(1, "05/03/2024"), visit(2, "25/03/2024")], "a.csv")
    month_first = save([visit(3, "05/03/2024"), visit(4, "03/25/2024")], "b.csv")
    result = suifang("import", save([visit(0)]), day_first, month_first, "--json").json
    assert counts(result) == (5, 0, 0, 0)
    times = {record["id_number"]: record["time"] for record in suifang("export").ndjson}
    assert (times[id_number(1)], times[id_number(3)]) == ("2024-03-05", "2024-05-03")


def test_a_date_in_no_known_order_names_the_option(suifang, save):
    assert "--date-order" in suifang("import", save([visit(time="05/03/2024")]), status=3).stdout


def test_a_gbk_name_that_is_also_utf8_is_never_stored_wrong(suifang, tmp_path):
    path = tmp_path / "gbk.csv"
    path.write_bytes(csv_of([visit(name="郑伟")]).encode("gbk"))
    result = suifang("import", path, status=None)
    names = [record["name"] for record in suifang("export").ndjson]
    assert names == ["郑伟"] or (names == [] and "--encoding" in result.stdout + result.stderr)
    suifang("import", path, "--encoding", "GBK")
    assert [record["name"] for record in suifang("export").ndjson] == ["郑伟"]


@pytest.mark.parametrize("name", ["rejects.csv", "rejects.xlsx"])
def test_rejects_mean_what_they_meant_in_the_whole_file(name, suifang, save, tmp_path):
    rounded = "110199195603180000"  # of ...174, and yet it passes the check digit
    rows = [visit(1, "25/03/2024", adverse_reaction=0),
            visit(2, "05/03/2024", adverse_reaction=1, systolic="abc", doctor="=1+1"),
            visit(rounded, "06/03/2024", adverse_reaction=0),
            visit("110199195603190000", "06/03/2024", adverse_reaction=0)]
    rejects = tmp_path / name
    assert counts(suifang("import", save(rows), "--rejects", rejects, "--json", status=3).json) \
        == (1, 0, 0, 3)
    again = tmp_path / "again.csv"
    result = suifang("import", rejects, "--rejects", again, "--json", status=3).json
    assert counts(result) == (0, 0, 0, 3)

    listed = rows_of(again)
    assert list(listed[0]) == ["rejected_row", "rejected_reason", *rows[1]]
    assert listed[0]["doctor"] == "'=1+1" and "systolic" in listed[0]["rejected_reason"]
    assert listed[1]["id_number"].strip() == "110199195603180***"
    mended = save(again.read_text().replace("abc", "140"), "mended.csv")
    assert counts(suifang("import", mended, "--json", status=3).json) == (1, 0, 0, 2)
    [record] = suifang("history", id_number(2), "--json").json["records"]
    assert (record["time"], record["adverse_reaction"], record["doctor"]) == \
        ("2024-03-05", True, "=1+1")


def test_alone_a_number_that_ends_in_000_and_a_1_are_taken_as_written(suifang, save):
    result = suifang("import", save([visit("110199195603180000", adverse_reaction=1)]))
    assert "adverse_reaction" in result.stdout
    assert suifang("export").ndjson[0]["adverse_reaction"] is False


def test_rejects_include_conflicts_and_keep_each_layout_apart(suifang, save, tmp_path):
    first = save([visit(), visit(systolic=170)], "a.csv")
    second = save(f"身份证号,医院,随访日期,收缩压\n{PATIENT},{HOSPITAL},昨天,150\n", "b.csv")
    third = save(json.dumps([visit(systolic="abc")], indent=1), "c.json")
    suifang("import", first, second, third, "--rejects", tmp_path / "bad.csv", status=3)
    [conflict] = rows_of(tmp_path / "bad.csv")
    assert conflict["systolic"] == "170" and "a.csv line 2" in conflict["rejected_reason"]
    assert rows_of(tmp_path / "bad-2.csv")[0]["随访日期"] == "昨天"
    line = (tmp_path / "bad-3.ndjson").read_text()
    assert "systolic" in json.loads(line)["rejected_reason"]
    mended = suifang("import", "-", "--json", stdin=line.replace('"abc"', "150")).json
    assert counts(mended) == (0, 1, 0, 0)


def test_rejects_never_take_the_place_of_an_input(suifang, save, tmp_path):
    path = save([visit(time="never")])
    content = path.read_bytes()
    (tmp_path / "link.csv").symlink_to(path)
    for name in (path, tmp_path / "link.csv"):
        suifang("import", path, "--rejects", name, status=2)
    assert path.read_bytes() == content
    suifang("import", save(visits(1)), "--rejects", tmp_path / "absent/bad.csv", status=1)
    assert suifang("export").ndjson == []


def test_many_bad_rows_are_counted_and_the_first_are_named(suifang, save, tmp_path):
    rows = [visit(n % 50, systolic=100 + n // 50, diastolic=60) for n in range(5000)]
    rejects = tmp_path / "rejects.csv"
    result = suifang("import", save(rows), "--rejects", rejects, "--json", status=3).json
    [problem] = result["problems"]
    assert problem["count"] == 4950 and lines_of(problem) == list(range(52, 72))
    assert [row["rejected_row"].strip() for row in rows_of(rejects)] == \
        [f"line {n}" for n in range(52, 5002)]


def test_a_terminal_gets_a_bar_with_rate_and_time_left(suifang, save):
    screen, terminal = pty.openpty()
    path = save(visits(20000, patients=500))
    with suifang.start("import", *[path] * 20, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        try:
            while b" s left" not in shown:
                shown += os.read(screen, 4096)
        except OSError:
            pytest.skip("the import ended before a bar was due")
        finally:
            process.kill()
            os.close(screen)
    assert b"rows/s" in shown and b"%" in shown


def test_upload_preview_change_a_column_and_run(admin, data):
    text = f"身份证号,随访日期,甲,备注甲\n{PATIENT},2024-03-05,150,密语\n{PATIENT},昨天,150,密语\n"
    held = admin.post("/v1/imports", body=text, hold=True, name="一月.csv").expect(201)
    path = f"/v1/imports/{held['import']}"
    failed = finished(admin, admin.post(f"{path}/run", dry_run=True))
    assert failed["state"] == "failed" and "hospital" in failed["error"]["detail"]

    mapping = {"columns": {"甲": "systolic"}}
    seen = finished(admin, admin.post(f"{path}/run", mapping, dry_run=True, hospital=HOSPITAL))
    assert seen["state"] == "previewed" and seen["preview"][0]["record"]["systolic"] == 150
    assert admin.get("/v1/imports").expect(200)["imports"] == []
    admin.post(f"{path}/undo").expect(409)

    done = finished(admin, admin.post(f"{path}/run", mapping, hospital=HOSPITAL))
    assert counts(done) == (1, 0, 0, 1) and done["files"] == ["一月.csv"]
    admin.post(f"{path}/run").expect(409)
    assert "昨天" in admin.get(f"{path}/rejects").text
    book = openpyxl.load_workbook(io.BytesIO(admin.get(f"{path}/rejects", format="xlsx").body))
    assert book.active["C2"].value == PATIENT
    admin.delete(f"{path}/files").expect(204)
    admin.get(f"{path}/rejects").expect(404)
    assert admin.get(path).expect(200)["problems"] == done["problems"]


def test_nothing_that_waits_is_in_the_clear(server, admin):
    admin.post("/v1/imports", body=csv_of(visits(3000)), hold=True, name="王建国.csv").expect(201)
    import_rows(admin, [visit(0, "never")], name="王建国.csv")
    descriptors = f"/proc/{server.process.pid}/fd"
    held = [f"{descriptors}/{fd}" for fd in os.listdir(descriptors)
            if os.path.isfile(f"{descriptors}/{fd}")]
    for mark in ("/uploads/", "(deleted)"):  # the upload and the rejects
        assert any(mark in os.readlink(path) for path in held)
    for path in held + [path for path in server.data.rglob("*") if path.is_file()]:
        with open(path, "rb") as file:
            content = file.read()
        assert id_number(0).encode() not in content and "王建国".encode() not in content


def test_a_clinic_has_only_its_own_imports(server, admin, clinic):
    other = server.connect(admin.post("/v1/tokens", {"role": "clinic", "hospital": OTHER_HOSPITAL})
                           .expect(201)["token"])
    mine = import_rows(clinic, [visit(1, hospital=None), visit(2, hospital=OTHER_HOSPITAL)])
    assert counts(mine) == (1, 0, 0, 1) and mine["problems"][0]["code"] == "forbidden"
    assert "own hospital" in clinic.get(f"/v1/imports/{mine['import']}/rejects").text
    theirs = import_rows(admin, [reading()])
    for client, number in ((other, mine["import"]), (clinic, theirs["import"])):
        for method, rest in (("GET", ""), ("GET", "/rejects"), ("POST", "/undo"), ("POST", "/run"),
                             ("POST", "/stop"), ("POST", "/files"), ("DELETE", "/files")):
            client.request(method, f"/v1/imports/{number}{rest}").expect(404)
    assert [len(client.get("/v1/imports").expect(200)["imports"])
            for client in (other, clinic, admin)] == [0, 1, 2]


@pytest.mark.threads
def test_an_import_that_is_stopped_is_marked_and_can_be_run_again(admin, suifang):
    text = csv_of(visits(4000, patients=200))
    path = f"/v1/imports/{admin.post('/v1/imports', body=text, hold=True).expect(201)['import']}"
    for _ in range(40):
        admin.post(f"{path}/files", body=text).expect(200)
    admin.post(f"{path}/run").expect(202)
    admin.post(f"{path}/stop").expect(202)
    wait_until(lambda: "progress" not in admin.get(path).expect(200))
    state = admin.get("/v1/imports").expect(200)["imports"][0]["state"]
    if state == "done":
        pytest.skip("the import ended before it could be cut off")
    assert state == "interrupted"
    created, duplicate, _, _ = counts(finished(admin, admin.post("/v1/imports", body=text)))
    assert created + duplicate == len(exported(admin)) == 4000
    suifang("check")
