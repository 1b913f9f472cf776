"""The same five visits, saved in every ordinary way, give the same records or name the cause."""
import csv
import io
import json
import os
import random
import re
import resource
import struct
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from support import PATIENT, Program, csv_of, visits
from support.importing import finished
from support.program import BINARY

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
TEXT = (FIXTURES / "visits.csv").read_text()
HEADER, *ROWS = csv.reader(io.StringIO(TEXT))
OBJECTS = json.loads((FIXTURES / "visits.json").read_text())
SHEET = "xl/worksheets/sheet1.xml"


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def row_with(**cells):
    return [cells.get(heading, "") for heading in HEADER]


def changed(row, **cells):
    return [cells.get(heading, cell) for heading, cell in zip(HEADER, row)]


def workbook(*sheets, merges=(), from_1904=False):
    book = openpyxl.Workbook()
    book.remove(book.active)
    if from_1904:
        book.epoch = CALENDAR_MAC_1904
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"{number}月")
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
        for merge in merges:
            sheet.merge_cells(merge)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def with_sheet(content, change):
    """The workbook with its first sheet's XML changed."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == SHEET else old.read(name))
    return out.getvalue()


def record(kind, layout, *values, tail=b""):
    body = struct.pack("<" + layout, *values) + tail
    return struct.pack("<HH", kind, len(body)) + body


def shared_texts(texts, rng):
    """The table of texts, cut into records at random, even within a character. Some texts have
    fonts and phonetics, and each run of characters is as narrow as it can be."""
    pieces = [struct.pack("<II", len(texts), len(texts))]
    for text in texts:
        units = [unit for unit, in struct.iter_unpack("<H", text.encode("utf-16-le"))]
        cut = rng.randrange(len(units)) if units and rng.random() < 0.5 else len(units)
        rich = rng.random() < 0.3
        wide = any(unit > 255 for unit in units[:cut])
        pieces[-1] += struct.pack("<HB", len(units), wide | 12 * rich)
        pieces[-1] += struct.pack("<HI", 1, 3) * rich
        pieces[-1] += struct.pack(f"<{cut}{'BH'[wide]}", *units[:cut])
        if rest := units[cut:]:
            wide = max(rest) > 255
            pieces.append(struct.pack(f"<B{len(rest)}{'BH'[wide]}", wide, *rest))
        for byte in b"fontpin" * rich:
            pieces += [b""] * (rng.random() < 0.2)
            pieces[-1] += bytes([byte])
    return b"".join(record(0x3C if n else 0xFC, "", tail=piece) for n, piece in enumerate(pieces))


def old_workbook(rows, code_page=None, rng=None):
    """An .xls file. A cell is a text, a (number, format), or a list of those saved as one run.
    With a code page it is Excel 95's, and with `rng` its texts are in a shared table."""
    def text(value, length="H"):
        if code_page:
            stored = value.encode(f"cp{code_page}")
            return struct.pack(f"<{length}", len(stored)) + stored
        return struct.pack(f"<{length}B", len(value), 1) + value.encode("utf-16-le")

    def style(code):
        stored = text(code, "B" if code_page else "H")
        styles.append(record(0x41E, "H", 164 + len(styles), tail=stored))
        return len(styles) - 1

    styles, texts, cells = [], [], b""
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            if isinstance(cell, str) and rng:
                cells += record(0xFD, "HHHI", y, x, 0, len(texts))
                texts.append(cell)
            elif isinstance(cell, str):
                cells += record(0x204, "HHH", y, x, 0, tail=text(cell))
            elif isinstance(cell, tuple):
                cells += record(0x203, "HHHd", y, x, style(cell[1]), cell[0])
            else:
                run = b"".join(struct.pack("<HI", style(code), round(number * 100) << 2 | 3)
                               for number, code in cell)
                cells += record(0xBD, "HH", y, x, tail=run + struct.pack("<H", x + len(cell) - 1))
    version = 0x500 if code_page else 0x600
    head = record(0x809, "HH12x", version, 5) + record(0x42, "H", code_page or 1200)
    head += b"".join(styles) + (shared_texts(texts, rng) if rng else b"")
    head += b"".join(record(0xE0, "HH16x", 0, 164 + n) for n in range(len(styles)))
    name = text("表", "B")
    stream = (head + record(0x85, "IH", len(head) + 14 + len(name), 0, tail=name) + record(0xA, "")
              + record(0x809, "HH12x", version, 16)
              + record(0x200, "HHHH2x" if code_page else "IIHH2x", 0, len(rows), 0, 16)
              + cells + record(0xA, "")).ljust(4096, b"\0")
    assert len(stream) == 4096, "the container below holds no more"

    def entry(name, kind, child, start, size):
        return struct.pack("<64sHBBiii36xiQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1,
                           -1, -1, child, start, size)

    header = struct.pack("<8s16x5H10x9i", bytes.fromhex("D0CF11E0A1B11AE1"), 62, 3, 0xFFFE, 9, 6,
                         1, 1, 0, 4096, -2, 0, -2, 0, 0)
    chain = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    folder = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff") + chain.ljust(512, b"\xff") + folder.ljust(512, b"\0")
    return sectors + stream


def with_dates(write):
    return [changed(row, 随访日期=write(date.fromisoformat(row[3]))) for row in ROWS]


def serial(epoch):
    return lambda day: (day - epoch).days


CLEAN_BOOK = workbook([HEADER, *ROWS])
UPPER = changed(HEADER, 收缩压="血压（mmHg）", 舒张压="")
LOWER = row_with(收缩压="收缩压", 舒张压="舒张压")
TOTAL = row_with(姓名="合 计", 收缩压="692", 药物不良反应="0")

# Each is the file, and the rows that it should pass over.
SAME = {
    **{name: ((FIXTURES / name).read_bytes(), {}) for name in ("visits.json", "visits.xlsx")},
    "visits.xls": ((FIXTURES / "visits.xls").read_bytes(), {"title": 2}),
    "mark and quotes": (table([HEADER, *ROWS], quoting=csv.QUOTE_ALL).encode("utf-8-sig"), {}),
    "GB18030": (TEXT.encode("gb18030"), {}),
    "GB18030 with bars": (table([HEADER, *ROWS], delimiter="|").encode("gb18030"), {}),
    "UTF-16 with tabs": (table([HEADER, *ROWS], delimiter="\t").encode("utf-16"), {}),
    "decimal commas": (table([HEADER, *ROWS], delimiter=";").replace(".", ","), {}),
    "a line for Excel": ("sep=;\n" + table([HEADER, *ROWS], delimiter=";"), {"title": 1}),
    "CR": (TEXT.replace("\n", "\r"), {}),
    "CR CR LF": (TEXT.replace("\n", "\r\r\n"), {"empty": 6}),
    "spaces": (TEXT.replace(",", ", "), {}),
    "a spare separator": (table([HEADER, *[[*row, ""] for row in ROWS]]), {}),
    "empty columns": (table([["", *row[:3], "", *row[3:], ""] for row in [HEADER, *ROWS]]), {}),
    "columns reversed": (table([row[::-1] for row in [HEADER, *ROWS, TOTAL]]), {"total": 1}),
    "averages": (table([HEADER, *ROWS, row_with(姓名="平均", 收缩压="138"),
                        row_with(姓名="全村一季度平均", 收缩压="138")]), {"total": 2}),
    "units in names": (TEXT.replace("收缩压", "收缩压（mmHg）"), {}),
    "titles": (table([["2024年高血压随访表"], ["随访机构：", "城关镇", "随访医生：", "李明"], [],
                      HEADER, *ROWS]), {"title": 2, "empty": 1}),
    "two-row header": (table([UPPER, LOWER, *ROWS]), {}),
    "groups above": (table([row_with(姓名="基本信息", 收缩压="体征"), HEADER, *ROWS]), {"title": 1}),
    "units below": (table([HEADER, row_with(收缩压="mmHg", 体重="斤"),
                           *[changed(row, 体重=row[8] and float(row[8]) * 2) for row in ROWS]]), {}),
    "instructions": (table([HEADER, row_with(姓名="必填", 身份证号="必填", 体重="选填"),
                            row_with(身份证号="18位号码", 随访日期="格式：2024-01-01"), *ROWS]),
                     {"note": 2}),
    "printed pages": (table([["随访表"], HEADER, *ROWS[:2], ["随访表"], HEADER, *ROWS[2:]]),
                      {"title": 1, "repeated_header": 2}),
    "total and signatures": (table([HEADER, *ROWS, TOTAL, row_with(), ["注：本表每季度上报一次"],
                                    row_with(姓名="填表人：张三", 随访日期="2024年7月1日")]),
                             {"total": 1, "empty": 1, "note": 2}),
    "Chinese dates": (table([HEADER, *with_dates(lambda d: f"{d.year}年{d.month}月{d.day}日")]), {}),
    "dotted dates": (table([HEADER, *with_dates(lambda d: f"{d.year}.{d.month}.{d.day}")]), {}),
    "day first": (table([HEADER, *with_dates(lambda d: f"{d:%d/%m/%Y}")]), {}),
    "serials": (table([HEADER, *with_dates(serial(date(1899, 12, 30)))]), {}),
    "1904 dates": (workbook([HEADER, *with_dates(lambda d: d)], from_1904=True), {}),
    "1904 serials": (workbook([HEADER, *with_dates(serial(date(1904, 1, 1)))], from_1904=True), {}),
    "1904 digits": (workbook([HEADER, *with_dates(lambda d: int(f"{d:%Y%m%d}"))], from_1904=True),
                    {}),
    "sheets": (workbook([["填表说明"]], [HEADER, *ROWS[:2]], [],
                        [row[::-1] for row in [HEADER, *ROWS[2:]]]), {"title": 1}),
    "merged cells": (workbook([UPPER, LOWER, *ROWS],
                              merges=["A1:A2", "G1:H1", "A3:A4", "B3:B4", "M6:M7"]), {}),
    "no references": (with_sheet(CLEAN_BOOK, lambda xml: re.sub(rb'<row r="\d+"', b"<row", xml)),
                      {}),
    "NDJSON": ("\r\n".join(map(json.dumps, OBJECTS)), {}),
    "indented objects": ("\n".join(json.dumps(record, indent=2) for record in OBJECTS), {}),
    "a page in UTF-16": (json.dumps({"records": OBJECTS, "next": None},
                                    ensure_ascii=False).encode("utf-16"), {}),
}

# Each is the file, and the row that is refused with its cause. The five visits are still read.
ONE_REFUSED = {
    "a cell too many": (TEXT + table([[*ROWS[2], ""]]), 7, "more cells"),
    "a cell too few": (TEXT + table([ROWS[0][:6] + ROWS[0][7:]]), 7, "fewer cells"),
    "another separator": (TEXT + table([ROWS[0]], delimiter=";"), 7, "fewer cells"),
    "text after a quote": (TEXT + '"王"建国' + table([ROWS[0]])[3:], 7, "closing quote"),
    "above the header": (table([ROWS[0], HEADER, *ROWS]), 1, "above the header"),
    "only a name": (TEXT + table([row_with(姓名="王建国")]), 7, "required"),
    "only a drug": (TEXT + table([row_with(用药情况="硝苯地平缓释片 每日两次")]), 7, "required"),
    "a remark with an ID": (TEXT + table([row_with(姓名="备注：已迁出", 身份证号=PATIENT)]), 7,
                            "misplaced_note"),
    "a name like a total": (TEXT + table([row_with(姓名="王平均", 收缩压="150")]), 7, "required"),
    **{f"an example as {name}": (table([HEADER, changed(ROWS[0], 姓名=name, 随访日期="2020-01-01"),
                                        *ROWS]), 2, "marked as an example")
       for name in ("张三（示例）", "例：张三", "示例", "Example", "如：张三", "范例",
                    "填写样例")},
    "a sheet with no header": (workbook([HEADER, *ROWS], [[], ROWS[0]]), 2, "no header"),
    "a formula not worked out": (workbook([HEADER, *ROWS, changed(ROWS[0], 体重="=141/2")]), 7,
                                 "error"),
    "a broken line": ("\n".join(map(json.dumps, OBJECTS)) + '\n{"name": ', 6, "ends too soon"),
}

UNREADABLE = {
    "empty": ("", "empty"),
    "no header": (table(ROWS), "no header"),
    "no date column": (table([row[:3] + row[4:11] for row in [HEADER, *ROWS]]), "time"),
    "an open quote": (TEXT.replace("刘䶮", '"刘䶮'), "line 5 opens a quote"),
    "another table": (TEXT + table([HEADER[::-1], ROWS[0][::-1]]), "line 7 is a header"),
    "two encodings": (TEXT.encode() * 400 + TEXT.encode("gb18030"), "line 2401 holds bytes"),
    "Latin-1": (csv_of(visits(1, name="Müller")).encode("latin-1"), "--encoding"),
    "JSON cut short": (json.dumps(OBJECTS, indent=1)[:-40], "never ends"),
    "a workbook cut short": (CLEAN_BOOK[:-100], "cut short"),
    "XML cut short": (with_sheet(CLEAN_BOOK, lambda xml: xml[:-300]), "row 6: the workbook is dam"),
    "an old workbook cut short": (SAME["visits.xls"][0][:3000], "damaged"),
    "a document type": (with_sheet(CLEAN_BOOK, lambda xml: b"<!DOCTYPE a []>" + xml), "type"),
    "a web page": ("<html><body><table></table></body></html>", "web page"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """A store that holds the five visits."""
    program = Program(tmp_path_factory.mktemp("formats") / "data")
    assert program("import", FIXTURES / "visits.csv", "--json").json["created"] == 5
    return program


@pytest.fixture(scope="module")
def clean(loaded):
    preview = loaded("import", FIXTURES / "visits.csv", "--dry-run", "--json").json["preview"]
    assert [row["record"]["name"] for row in preview] == [row[0] for row in ROWS]
    return [row["record"] for row in preview]


@pytest.fixture
def dry_run_file(loaded, tmp_path):
    def run(content, *options, **expectations):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return loaded("import", path, "--dry-run", "--json", *options, **expectations)
    return run


@pytest.mark.parametrize("name", SAME)
def test_gives_the_same_records(dry_run_file, clean, name):
    content, passed_over = SAME[name]
    summary = dry_run_file(content).json
    assert [row["record"] for row in summary["preview"]] == clean
    assert (summary["created"], summary["duplicate"]) == (0, 5)
    assert {kind: n for kind, n in summary["passed_over"].items() if n} == passed_over


@pytest.mark.parametrize("name", ONE_REFUSED)
def test_refuses_only_the_doubtful_row(dry_run_file, name):
    content, row, cause = ONE_REFUSED[name]
    summary = dry_run_file(content, status=3).json
    assert (summary["created"], summary["duplicate"], summary["rejected"]) == (0, 5, 1)
    assert {place["row"] for problem in summary["problems"] for place in problem["rows"]} == {row}
    assert cause in json.dumps(summary["problems"])


@pytest.mark.parametrize("name", UNREADABLE)
def test_names_why_a_file_cannot_be_read(dry_run_file, name):
    content, cause = UNREADABLE[name]
    result = dry_run_file(content, status=1)
    assert cause in result.stderr + result.stdout


def test_rows_may_all_leave_out_their_last_empty_cells(dry_run_file):
    rows = [row[:length] for row, length in zip(ROWS, (13, 9, 10, 8, 9))]
    later = [changed(row, 随访日期=f"2023-01-1{n}") for n, row in enumerate(rows)]
    assert dry_run_file(table([HEADER, *later])).json["created"] == 5


def test_a_group_heading_changes_what_is_below_it(dry_run_file):
    rows = [row_with(体重="目标"), HEADER, changed(ROWS[0], 随访日期="2023-01-01")]
    record = dry_run_file(table(rows)).json["preview"][0]["record"]
    assert (record.get("weight"), record["target_weight"]) == (None, 70.5)


def test_numbers_in_an_old_workbook_are_read_by_their_formats(dry_run_file):
    content = old_workbook([
        ["身份证号", "随访机构", "随访日期", "收缩压", "舒张压", "体重"],
        [PATIENT, (17, "0000"), (45356.5, 'yyyy"年"m"月"d"日"'), (150, '0 "mmHg"'),
         [(95, r"0\ \m\m\H\g"), (70.5, '0.0"公斤"')]]])
    assert dry_run_file(content).json["preview"][0]["record"].items() >= {
        "hospital": "0017", "time": "2024-03-05T12:00:00+08:00", "systolic": 150, "diastolic": 95,
        "weight": 70.5}.items()


def test_an_old_workbooks_texts_are_whole_however_they_are_stored(dry_run_file):
    rows = [["身份证号", "随访机构", "随访日期", "收缩压", "舒张压", "姓名", "自填"],
            [PATIENT, "1", (45356, 'yyyy"年"m"月"d"日"'), "150", "95", "王芳", "é 说明 end"]]
    rare = [rows[0], [*rows[1][:5], "𠮷芳", "a𠮷é𠮷"]]
    cases = [(rows, old_workbook(rows, code_page=936))]
    cases += [(rare, old_workbook(rare, rng=random.Random(seed))) for seed in range(12)]
    for (_, row), content in cases:
        assert dry_run_file(content).json["preview"][0]["record"].items() >= {
            "id_number": PATIENT, "systolic": 150, "name": row[5], "extra": {"自填": row[6]},
        }.items()


def test_a_column_with_values_and_no_heading_is_named(dry_run_file):
    rows = [["身份证号", "随访机构", "随访日期", "血压", "", ""], [PATIENT, "1", "2024-03-05", 140, 90, ""]]
    assert dry_run_file(table(rows)).json["unknown_columns"] == ["column 5"]


def test_a_header_that_will_not_do_lists_its_columns(admin):
    for header, fields in [(["身份证号", "随访机构", "哪天"], ["id_number", "hospital", None]),
                           (["甲", "乙", "丙"], [None] * 3)]:
        content = table([["随访表"], header, [PATIENT, "1", "2024-03-05"]], delimiter=";")
        failed = finished(admin, admin.post("/v1/imports", body=content.encode(), dry_run="true"))
        [described] = failed["tables"]
        assert (failed["state"], described["header_row"]) == ("failed", 2)
        assert [(column["heading"], column.get("field")) for column in described["columns"]] == \
            list(zip(header, fields))
        mapping = {"columns": dict(zip(header, ["id_number", "hospital", "time"]))}
        mapped = admin.post(f"/v1/imports/{failed['import']}/run", mapping, dry_run="true")
        assert finished(admin, mapped)["created"] == 1
    headless = table([[PATIENT, "1", "2024-03-05"], ["王建国", "李明"]]).encode()
    assert finished(admin, admin.post("/v1/imports", body=headless))["tables"][0]["columns"] == []


@pytest.mark.parametrize("name", ["郑伟", "叶伟", "魏伟", "王强", "李娜", "张敏"])
def test_one_name_in_gbk_is_read_or_asks_for_the_encoding(dry_run_file, name):
    content = csv_of(visits(1, name=name)).encode("gbk")
    guessed = dry_run_file(content, status=None)
    if guessed.status == 0:
        assert name != "郑伟" and guessed.json["preview"][0]["record"]["name"] == name
    else:
        assert "--encoding" in guessed.stderr + guessed.stdout
    assert dry_run_file(content, "--encoding", "gbk").json["preview"][0]["record"]["name"] == name


def test_rare_names_are_stored_unchanged_and_found(admin):
    admin.post("/v1/records/batch", body=TEXT.encode("gb18030"),
               content_type="text/csv").expect(200)
    assert [admin.history(row[1])[0]["name"] for row in ROWS] == [row[0] for row in ROWS]
    found = admin.rows("/v1/patients", "patients", name="阿依古丽•买买提")
    assert [patient["name"] for patient in found] == ["阿依古丽·买买提"]


def large_file(kind, records):
    if kind == "xlsx":
        cells = [b"".join(b'<c t="str"><v>%s</v></c>' % str(cell).encode() for cell in row)
                 for row in [records[0], *[record.values() for record in records]]]
        rows = b"<row>" + b"</row><row>".join(cells) + b"</row>"
        return with_sheet(CLEAN_BOOK, lambda xml: re.sub(rb"<row.*</row>", rows, xml)), 2
    if kind == "json":
        return json.dumps(records), 1
    return csv_of([{**record, "tests": '一,\n"二"'} for record in records]).encode("gbk"), 2


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["csv", "json", "xlsx"])
def test_places_are_exact_when_lanes_share_a_file(dry_run_file, kind):
    records = visits(8000, patients=100)
    bad = [0, 3456, 7999]
    for index in bad:
        records[index]["systolic"] = "abc"
    content, first = large_file(kind, records)
    summary = dry_run_file(content, status=3).json
    assert summary["created"] == len(records) - len(bad)
    lines_each = 2 if kind == "csv" else 1
    assert [place["row"] for place in summary["problems"][0]["rows"]] == [
        first + lines_each * index for index in bad]


@pytest.fixture(scope="module")
def capped():
    """Options that leave a command 160 MiB of heap and stacks, about half of which it needs to
    start, beside the 512 MiB that an import reserves for good rows. A sanitizer needs far more for
    itself, so under one only the answers are checked.
    """
    def cap():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
        resource.setrlimit(resource.RLIMIT_DATA, (672 << 20, 672 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return {} if re.search(rb"__[at]san_init", BINARY.read_bytes()) else {"preexec_fn": cap}


def with_rows(xml):
    return with_sheet(CLEAN_BOOK, lambda old: old.replace(b"</sheetData>", xml + b"</sheetData>"))


LARGER_THAN_THE_CAP = 100 << 20
OVERSIZED = {
    "a cell in a CSV": (lambda: TEXT.encode() + b"a" * LARGER_THAN_THE_CAP, "more than|longer"),
    "a JSON record": (lambda: b'[{"name": "' + b"a" * LARGER_THAN_THE_CAP, "more than|longer"),
    "a cell in a sheet": (lambda: with_rows(b'<row><c t="str"><v>%s</v></c></row>'
                                            % (b" " * 200_000)), "a cell holds more than"),
    "a row in a sheet": (lambda: with_rows(b"<row>%s</row>" % (
        b'<c t="str"><v>%s</v></c>' % (b"a" * 100_000) * 600)), "more than"),
    "a zip entry": (lambda: with_rows(b" " * LARGER_THAN_THE_CAP), "unpacks to more than"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_is_refused_under_a_memory_cap(dry_run_file, capped, tmp_path, name):
    make, cause = OVERSIZED[name]
    result = dry_run_file(make(), status=1, **capped)
    (tmp_path / "input").unlink()
    assert re.search(cause, result.stderr), result.stderr


def test_bad_rows_are_not_held_in_memory(dry_run_file, capped, tmp_path):
    count = 26_000
    row = table([changed(ROWS[0], 收缩压="abc", 随访医生="a" * 4000)]).encode()
    assert count * len(row) > LARGER_THAN_THE_CAP
    rejects = tmp_path / "rejects.csv"
    summary = dry_run_file(table([HEADER]).encode() + row * count, "--rejects", rejects,
                           "--map", "收缩压=systolic", status=3, **capped).json
    assert rejects.read_bytes().count(b"\n") == 1 + count
    for path in tmp_path.iterdir():
        path.unlink()
    assert summary["rejected"] == count and len(summary["problems"][0]["rows"]) == 20


def test_a_part_larger_than_it_declares_is_refused(dry_run_file):
    content = bytearray(with_sheet(CLEAN_BOOK, lambda xml: xml + b" " * 100_000))
    entry = content.rindex(b"PK\1\2", 0, content.rindex(SHEET.encode()))
    content[entry + 24:entry + 28] = (100).to_bytes(4, "little")
    result = dry_run_file(bytes(content), status=1)
    assert "larger than it declares" in result.stderr + result.stdout
