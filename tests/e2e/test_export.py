"""Exports, which import back to the same records, and the blank template."""
import csv
import http.client
import io
import resource
import signal

import openpyxl
import pytest

from support import HOSPITAL, OTHER_HOSPITAL, PATIENT, Program, csv_of, reading, visit, visits
from support.importing import counts, exported, import_rows

AWKWARD_TEXTS = ["=1+1", "-头晕", "@a", "+86", "'=1", "'quoted'", 'a,"b"\nc', "0012", "1e5", "3-5",
                 "_x0041_", "<r>&</r>", "a;=1"]
RECORDS = [
    *(visit(n, other_signs=text, doctor=text.replace("\n", " "))
      for n, text in enumerate(AWKWARD_TEXTS)),
    visit(symptoms=["2", "6"], weight=70.5, target_weight=65, adverse_reaction=True, salt="2",
          phone="01012345678", next_visit="2024-03-19", extra={"村组": "三组", "序": "007"},
          medications=[{"name": "氨氯地平", "times_per_day": 1, "dose": "5mg"}, {"name": "中药"}]),
    visit("0001", "2024-03-05T08:30:00.250+08:00", id_type="99", adverse_reaction=False),
    reading(heart_rate=70),
    {"item": "care_event", "id_number": PATIENT, "hospital": HOSPITAL, "time": "2024-01-01",
     "event": "enrolled"},
]


@pytest.fixture(scope="module")
def loaded(start_module_server):
    server = start_module_server()
    server.client("admin").create_all(RECORDS)
    return server


def values_of(records):
    return sorted((sorted((name, repr(value)) for name, value in record.items()
                          if name not in ("id", "patient")) for record in records))


@pytest.mark.parametrize("labels", [[], ["--labels", "zh"], ["--labels", "en"]])
@pytest.mark.parametrize("name", ["all.ndjson", "all.csv", "all.xlsx"])
def test_an_export_imports_back_to_the_same_records(name, labels, loaded, suifang, tmp_path):
    source, path = Program(loaded.data), tmp_path / name
    source("export", "--output", path, *labels)
    assert path.stat().st_mode & 0o777 == 0o600
    assert counts(source("import", path, "--json").json) == (0, len(RECORDS), 0, 0)
    assert suifang("import", path, "--json").json["unknown_columns"] == []
    assert values_of(suifang("export").ndjson) == values_of(exported(loaded.client("admin")))


def test_every_item_imports_back_under_chinese_headings(loaded, suifang):
    for item in {record.get("item", "hypertension_followup") for record in RECORDS}:
        text = Program(loaded.data)("export", "--format", "csv", "--labels", "zh", "--item", item)
        assert "姓名" in text.stdout.splitlines()[0]
        suifang("import", "-", stdin=text.output)
    assert values_of(suifang("export").ndjson) == values_of(exported(loaded.client("admin")))


def test_a_spreadsheet_sees_text_and_whole_numbers(loaded):
    admin = loaded.client("admin")
    body = admin.get("/v1/export", format="csv").body
    assert body.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert not any(row["id_number"].isdigit() for row in rows)

    book = openpyxl.load_workbook(io.BytesIO(admin.get("/v1/export", format="xlsx").body))
    assert sorted(book.sheetnames) == ["bp_reading", "care_event", "hypertension_followup"]
    cells = [cell for row in book["hypertension_followup"] for cell in row]
    assert not any(cell.data_type == "f" for cell in cells)
    assert {"=1+1", "-头晕", PATIENT, "0001", 70.5} <= {cell.value for cell in cells}


def test_filters_and_scope_apply(server, admin, clinic, analyst, suifang):
    import_rows(admin, visits(10) + visits(3, hospital=OTHER_HOSPITAL))
    assert len(exported(clinic)) == 10
    chosen = suifang("export", "--where", "systolic.gte=117", "--to", "2015-01-09", "--sort",
                     "-systolic", "--fields", "systolic,time", "--format", "csv").stdout
    assert [line.split(",")[:2] for line in chosen.splitlines()[1:]] == \
        [["118", "2015-01-09"], ["117", "2015-01-08"]]
    admin.get("/v1/export", systolc=1).expect(400)
    text = analyst.get("/v1/export", format="csv").text
    assert len(text.splitlines()) == 14
    assert not any(word in text for word in ("王建国", "110199", "id_number", "1940-01-01"))
    for format in ("csv", "xlsx"):
        assert admin.get("/v1/export", format=format, hospital="nowhere").body


def test_an_export_cut_short_leaves_no_file(suifang, tmp_path):
    suifang("import", "-", stdin=csv_of(visits(4000, patients=100)))
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "all.ndjson").write_text("an earlier export")

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    for name in ("all.ndjson", "all.xlsx"):
        result = suifang("export", "--output", folder / name, status=1, preexec_fn=limit_files)
        assert "storage full" in result.stderr
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == \
        [("all.ndjson", "an earlier export")]


def test_a_stream_cut_short_is_an_error_to_the_client(server, admin):
    import_rows(admin, visits(20000, patients=500, other_signs="水肿" * 150))
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    connection.request("GET", "/v1/export", headers={"Authorization": f"Bearer {admin.token}"})
    reply = connection.getresponse()
    assert reply.read(100)
    server.kill()
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()
    connection.close()


@pytest.mark.parametrize("labels", ["zh", "en"])
def test_every_column_of_a_template_is_understood(labels, loaded, tmp_path):
    program, path = Program(loaded.data), tmp_path / "blank.xlsx"
    for dataset in loaded.client("admin").get("/v1/datasets").expect(200)["datasets"]:
        program("template", "--item", dataset["name"], "--labels", labels, "--output", path)
        [table] = program("import", path, "--item", dataset["name"], "--dry-run",
                          "--json").json["tables"]
        assert [column["field"] for column in table["columns"]] == \
            [field["name"] for field in dataset["fields"] if field["name"] not in ("item", "extra")]


def test_a_filled_template_imports(suifang, tmp_path):
    path = tmp_path / "blank.xlsx"
    suifang("template", "--output", path)
    [table] = suifang("import", path, "--dry-run", "--json").json["tables"]
    fields = [column["field"] for column in table["columns"]]
    book = openpyxl.load_workbook(path)
    sheet = book.active
    assert sheet.column_dimensions[sheet.cell(1, fields.index("id_number") + 1).column_letter] \
        .number_format == "@"
    for name, value in visit(method="门诊", adverse_reaction="无").items():
        sheet.cell(2, fields.index(name) + 1, value)
    book.save(path)
    suifang("import", path)
    assert suifang("export").ndjson[0].items() >= visit(adverse_reaction=False).items()
