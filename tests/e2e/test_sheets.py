"""Sheets as counties keep them: headings under headings, ledgers, rosters and lists of deaths."""
import csv
import io
import json
import random
import shutil
import subprocess

import openpyxl
import pytest

from support import id_number
from support.importing import counts, exported, finished

A, B, C = id_number(1), id_number(2), id_number(3)


def workbook(text, name="Sheet1"):
    book = openpyxl.Workbook()
    book.active.title = name
    for line in text.splitlines():
        book.active.append([json.loads(cell[1:]) if cell.startswith("#") else cell or None
                            for cell in line.split(",")])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def brief(record):
    """A record's day, and its event or its pressures."""
    kind = record.get("event") or f"{record.get('systolic', '')}/{record.get('diastolic', '')}"
    return f"{record['time'][:10]} {kind}"


def send(client, sheet, **options):
    options.setdefault("hospital", "东乡卫生院")
    body = sheet if isinstance(sheet, bytes) else sheet.encode()
    return finished(client, client.post("/v1/imports", body=body, **options))


def rejects_of(client, result, **options):
    return client.get(f"/v1/imports/{result['import']}/rejects", **options).body.decode("utf-8-sig")


@pytest.fixture(scope="module")
def bureau(start_module_server):
    return start_module_server().client()


@pytest.fixture(scope="module")
def preview(bureau):
    return lambda sheet, **options: send(bureau, sheet, dry_run=True, **options)


LEDGER = f"""2024年高血压患者随访台账,,,,,,,,
姓名,身份证号,第一季度,,第二季度,,第三季度,,备注
,,随访日期,血压,随访日期,血压,随访日期,血压,
王甲,{A},2.1,168/100,5月1日,150/92,2024-08-01,130/80,
王乙,{B},2月3日,140/88,,,,132/80,
王丙,{C},3/5,135/85,失访,,失访,,
"""
ROSTER = f"""序号,姓名,身份证号,行政村,责任医生,确诊日期,建档日期,高血压分级,死亡日期
1,王甲,{A},河湾村,李医,2019-07-24,2020-05-19,2级,
2,王乙,{B},山前村,赵医,2021-08-04,2022-05-31,1级,2024-03-01
"""
LONG = f"""DATE,PATIENT,CODE,DESCRIPTION,VALUE,UNITS
2024-03-05,{A},8462-4,Diastolic,80.0,mm[Hg]
2024-03-05,{A},72514-3,Pain,2,score
2024-03-05,{A},8480-6,Systolic,130.0,mm[Hg]
2024-03-06,{A},8480-6,Systolic,18.7,kPa
2024-03-06,{A},8462-4,Diastolic,12,kPa
2024-03-07,{A},8480-6,Systolic,150,mm[Hg]
"""

# Each is the sheet, its records, and the codes of what is refused.
SHEETS = {
    "targets": (f"身份证号,随访日期,控制目标,,实测,\n,,收缩压,舒张压,收缩压,舒张压\n"
                f"{A},2024-02-01,139,89,,\n{B},2024-02-01,139,89,162,98",
                "2024-02-01 /, 2024-02-01 162/98", ""),
    "the last visit": (f"身份证号,随访日期,上次随访,,本次血压\n,,收缩压,舒张压,\n"
                       f"{A},2024-02-01,170,105,130/80", "2024-02-01 130/80", ""),
    "an upper heading alone": (f",,上次随访,\n身份证号,随访日期,收缩压,舒张压\n{A},2024-02-01,170,105",
                               "2024-02-01 /", ""),
    "three rows": (f"身份证号,随访日期,上次,,本次,\n,,血压,,血压,\n,,收缩压,舒张压,收缩压,舒张压\n"
                   f"{A},2024-02-01,170,105,130,80", "2024-02-01 130/80", ""),
    "a guardian": (f"患者,,随访日期,血压,监护人,\n姓名,身份证号,,,姓名,身份证号\n"
                   f"王甲,{A},2024-05-01,130/80,王子,{C}\n王乙,,2024-05-01,140/80,王丑,{B}",
                   "2024-05-01 130/80", "required"),
    "quarters": (LEDGER, "2024-02-01 168/100, 2024-05-01 150/92, 2024-08-01 130/80, "
                 "2024-02-03 140/88, 2024-03-05 135/85, 2024-06-30 lost", "required"),
    "numbered": (f"身份证号,随访日期,血压,随访日期2,血压2\n{A},2024-02-01,168/100,2024-05-01,130/80",
                 "2024-02-01 168/100, 2024-05-01 130/80", ""),
    "ordinals": (f"身份证号,第一次随访日期,第一次血压,第二次随访日期,第二次血压\n"
                 f"{A},2024-02-01,168/100,2024-05-01,130/80\n{B},未访,/,,",
                 "2024-02-01 168/100, 2024-05-01 130/80", ""),
    "headings that only repeat": (f"身份证号,血压,随访日期,血压,随访日期\n"
                                  f"{A},168/100,2024-02-01,130/80,2024-05-01",
                                  "2024-02-01 168/100, 2024-05-01 130/80", ""),
    "years above": (f"身份证号,2023年,,2024年,\n,日期,血压,日期,血压\n{A},12.5,168/100,1.15,130/80",
                    "2023-12-05 168/100, 2024-01-15 130/80", ""),
    "a pressure outside the quarters": (f"身份证号,血压,Q1日期,Q2日期\n{A},180/110,2024-02-01,",
                                        "2024-02-01 /", ""),
    "the first visit's date on every row": (
        f"身份证号,随访日期,血压,首次随访日期\n{A},2024-03-01,150/90,2019-01-01", "2024-03-01 150/90", ""),
    "a caption": (f"东乡镇河湾村,,二〇二四年三月\n身份证号,随访日期,血压\n{A},2024-03-01,150/90",
                  "2024-03-01 150/90", ""),
    "a word for a pressure": (f"2024年,,,,\n,一季度,,二季度,\n身份证号,日期,血压,日期,血压\n"
                              f"{A},2.15,150/90,5.20,死亡", "2024-02-15 150/90, 2024-05-20 died", ""),
    "a referral refused": (f"身份证号,随访日期,血压,是否转诊,原因\n{A},2024-02-01,180/110,否,拒绝",
                           "2024-02-01 180/110", ""),
    "a second measurement": (f"身份证号,随访日期,血压,血压2\n{A},2024-02-01,168/100,130/80",
                             "2024-02-01 168/100", ""),
    "a date outside its quarter": (f"2024年台账\n身份证号,四季度日期,四季度血压\n{A},1.5,130/80",
                                   "", "not_a_date"),
    "a year that is only the day of writing": (
        f"填表日期：2025年1月3日\n身份证号,随访日期,血压\n{A},12.5,130/80", "", "not_a_date"),
    "a number that may have lost a zero": (
        workbook(f"身份证号,随访日期,血压\n{A},#2.1,130/80\n{A},#2.15,140/80", "2024年"),
        "2024-02-15 140/80", "not_a_date"),
    "a roster": (ROSTER, "2020-05-19 enrolled, 2022-05-31 enrolled, 2024-03-01 died", ""),
    "a roster by its title": (f"高血压患者花名册\n姓名,身份证号,日期\n王甲,{A},2020-05-19",
                              "2020-05-19 enrolled", ""),
    "a roster's remarks": (f"身份证号,建档日期,备注\n{A},2020-05-19,已于2024年3月去世\n"
                           f"{B},2020-05-19,2024.3.5迁出至外省\n{C},2020-05-19,死亡",
                           "2020-05-19 enrolled, 2024-03-31 died, 2020-05-19 enrolled, "
                           "2024-03-05 moved_away, 2020-05-19 enrolled", "undated_event"),
    "remarks on others": (f"身份证号,随访日期,血压,备注\n{A},2024-02-01,130/80,配偶死亡\n"
                          f"{B},2024-02-01,130/80,父亲中风，已去世\n{C},2024-02-01,130/80,拒绝服药",
                          ", ".join(["2024-02-01 130/80"] * 3), ""),
    "a remark in a ledger": (f"身份证号,随访日期1,血压1,随访日期2,血压2,备注\n"
                             f"{A},2024-02-01,168/100,2024-05-01,130/80,迁出",
                             "2024-02-01 168/100, 2024-05-01 130/80, 2024-05-01 moved_away", ""),
    "outcomes": (f"身份证号,随访日期,随访方式,转归,原因,血压\n{A},2024-02-01,门诊,继续随访,,130/80\n"
                 f"{A},2024-05-01,家庭,终止管理,死亡,\n{B},2024-05-01,家庭,暂时失访,失访,\n"
                 f"{C},2024-05-01,家庭,终止管理,,",
                 "2024-02-01 130/80, 2024-05-01 died, 2024-05-01 lost", "unclear_status"),
    "today's status beside old visits": (f"身份证号,随访日期,血压,管理状态\n{A},2020-02-01,130/80,死亡",
                                         "2020-02-01 130/80", "undated_event"),
    "a closing date": (f"身份证号,终止日期,终止原因\n{A},2024-02-01,迁出", "2024-02-01 moved_away", ""),
    "a death beside a visit": (f"身份证号,随访日期,血压,是否死亡,死亡日期\n{A},2024-02-01,130/80,是,2024-03-01\n"
                               f"{B},2024-02-01,130/80,否,1900-01-01",
                               "2024-02-01 130/80, 2024-03-01 died, 2024-02-01 130/80", ""),
    "a sheet of deaths": (workbook(f"姓名,身份证号,日期\n王甲,{A},2024-03-01", "死亡"),
                          "2024-03-01 died", ""),
    "a word for a date": (f"身份证号,随访日期,血压\n{A},2024-03-05失访,\n{B},失访,",
                          "2024-03-05 lost", "undated_event"),
    "deleted rows": (f"身份证号,随访日期,血压,是否删除\n{A},2024-02-01,130/80,0\n{A},2024-02-02,190/120,1\n"
                     f"{A},2024-02-03,190/120,也许", "2024-02-01 130/80", "unclear_status"),
    "1 and 2 for no and yes": (f"身份证号,随访日期,血压,是否删除\n{A},2024-02-01,130/80,1\n"
                               f"{A},2024-02-02,190/120,2", "", "unclear_status"),
    "a line list": (f"Registration Date,Patient ID,Systolic,Diastolic,Visit Time\n"
                    f"20-01-2024,{A},120,80,\n"
                    f"20-01-2023,{B},130,80,25-05-2024",
                    "2024-01-20 120/80, 2024-01-20 enrolled, 2024-05-25 130/80, "
                    "2023-01-20 enrolled", ""),
    "a visit that lacks its date": (f"身份证号,建档日期,随访日期,血压\n{A},2020-05-19,,130/80",
                                    "2020-05-19 enrolled", "required"),
    "one value to a row": (LONG, "2024-03-05 130/80, 2024-03-06 140/90", "half_pressure"),
    "a note in a name": (f"姓名,身份证号,建档日期\n王甲（已故）,{A},2020-03-01\n王乙（大）,{B},2020-03-02",
                         "2020-03-02 enrolled", "misplaced_note"),
    "a note in a visit's name": (f"姓名,身份证号,随访日期,血压\n王甲 迁出,{A},2024-03-01,150/90",
                                 "", "misplaced_note"),
    "visits across New Year": (f"2024年台账\n身份证号,日期1,血压1,日期2,血压2\n{A},11.15,150/90,2.15,130/80",
                               "2024-11-15 150/90", "not_a_date"),
    "January on the fourth quarter's sheet": (
        workbook(f"2024年随访表\n身份证号,随访日期,血压\n{A},1.15,140/90\n{B},9.28,140/90", "四季度"),
        "2024-09-28 140/90", "not_a_date"),
    "a title's range": (f"2024年1-4季度随访表\n身份证号,随访日期,血压\n{A},1.15,140/90",
                        "2024-01-15 140/90", ""),
    "the newest visit first": (
        f"身份证号,备注,日期2,血压2,日期1,血压1\n{A},迁出,2024-05-01,130/80,2024-02-01,150/90",
        "2024-05-01 moved_away, 2024-05-01 130/80, 2024-02-01 150/90", ""),
    "a note for an address": (f"身份证号,电话,住址,建档日期\n{A},死亡,,2020-03-01\n{B},,已迁出,2020-03-02\n"
                              f"{C},13900000001,搬迁小区,2020-03-03",
                              "2020-03-03 enrolled", "misplaced_note misplaced_note"),
    "halves of a year": (f"2024年台账\n身份证号,上半年,,下半年,\n,日期,血压,日期,血压\n"
                         f"{A},2.15,150/90,8.15,140/85\n{B},外出务工,,住院,住院",
                         "2024-02-15 150/90, 2024-08-15 140/85", ""),
    "an added visit": (f"身份证号,随访日期,血压,追加随访,\n,,,随访日期,血压\n"
                       f"{A},2024-02-01,170/100,2024-02-14,140/85",
                       "2024-02-01 170/100, 2024-02-14 140/85", ""),
    "causes of death": (f"身份证号,建档日期,死亡日期,死亡原因\n{A},2020-03-01,2024-03-05,脑出血\n"
                        f"{B},2020-03-02,,心梗\n{C},2020-03-03,,无",
                        "2020-03-01 enrolled, 2024-03-05 died, 2020-03-02 enrolled, "
                        "2020-03-03 enrolled", "unclear_status"),
    "ticks for events": (f"身份证号,随访日期,血压,死亡,迁出\n{A},2024-03-01,,√,\n{B},2024-03-02,150/90,,",
                         "2024-03-01 died, 2024-03-02 150/90", ""),
    "a second year with whole dates": (
        f"2023年随访表,,\n身份证号,随访日期,血压\n{A},3月1日,150/90\n2024年随访表,,\n"
        f"{A},2024-03-02,140/90\n本表不含死亡人员,,", "2023-03-01 150/90, 2024-03-02 140/90", ""),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_sheet_gives_its_records(name, preview):
    sheet, records, codes = SHEETS[name]
    result = preview(sheet)
    assert result["state"] == "previewed", result
    assert ", ".join(brief(row["record"]) for row in result["preview"]) == records
    assert " ".join(problem["code"] for problem in result["problems"]) == codes


def test_others_details_are_not_the_patients(preview):
    result = preview(f"身份证号,随访日期,责任医生,,血压,电话(家属)\n,,姓名,联系电话,,\n"
                     f"{A},2024-02-01,李医,13800000002,130/80,13800000003")
    assert not {"name", "phone"} & set(result["preview"][0]["record"])


def test_a_roster_reads_the_same_when_its_item_is_stated(preview):
    sheet = SHEETS["a roster's remarks"][0]
    assert preview(sheet, item="care_event")["preview"] == preview(sheet)["preview"]


def test_rows_with_no_record_are_counted(preview):
    for name, kind in (("deleted rows", "deleted"), ("ordinals", "no_visit"),
                       ("one value to a row", "measure_not_kept")):
        assert preview(SHEETS[name][0])["passed_over"] == {kind: 1}
    assert preview(SHEETS["remarks on others"][0])["warnings"][0]["count"] == 2


def test_a_title_names_the_item(preview):
    def first(sheet):
        return preview(sheet)["preview"][0]["record"]

    assert first(f"家庭血压记录\n身份证号,日期,血压\n{A},2024-02-01,130/80")["item"] == "bp_reading"
    assert first(f"糖尿病患者花名册\n身份证号,建档日期\n{A},2024-02-01")["programme"] == "diabetes"


@pytest.mark.parametrize("sheet, question, answer", [
    (f"身份证号,随访日期,甲组,\n,,收缩压,舒张压\n{A},2024-02-01,130,80", "column 3 (甲组 收缩压)",
     {"mapping": json.dumps({"columns": {"甲组 收缩压": "systolic", "甲组 舒张压": "diastolic"}})}),
    (f"身份证号,随访日期,血压,\n,,左侧,右侧\n{A},2024-02-01,130/80,140/90", "column 3 (血压 左侧)",
     {"mapping": json.dumps({"columns": {"血压 右侧": "systolic"}})}),
    (f"身份证号,建档日期,某日,血压\n{A},2020-05-19,2024-02-01,130/80", "no column for time",
     {"item": "care_event"}),
    (f"死亡名单\n身份证号,随访日期,血压\n{A},2024-02-01,130/80", "title says",
     {"item": "hypertension_followup"}),
    (f"身份证号,测量时间,指标,数值\n{A},2024-02-01 08:00,血压,130/80", "bp_reading", {"item": "bp_reading"}),
    (f"糖尿病随访表\n身份证号,随访日期,血压\n{A},2024-02-01,130/80", "diabetes_followup",
     {"item": "diabetes_followup"}),
])
def test_what_is_unclear_is_asked(sheet, question, answer, preview):
    assert question in preview(sheet)["error"]["detail"]
    assert counts(preview(sheet, **answer)) == (1, 0, 0, 0)


@pytest.mark.parametrize("sheet, reason", [
    (f"2023年随访表\n身份证号,随访日期,血压\n{A},3月1日,150/90\n\n2024年随访表\n身份证号,随访日期,血压\n"
     f"{A},3月2日,140/90", "line 5 is a title"),
    (f"花名册\n身份证号,日期\n{A},2020-03-01\n死亡名单\n身份证号,日期\n{B},2024-03-02", "line 4 is a title"),
    (f"身份证号,建档日期\n{A},2020-03-01\n以下为死亡人员,\n{B},2020-03-02", "line 3 is a title"),
    (workbook(f"身份证号,建档日期\n{A},2020-03-01", "死亡"), "no column says when"),
    (f"身份证号,建档日期,高血压,糖尿病\n{A},2020-03-01,√,\n{B},2020-03-01,,√", "each disease"),
], ids=range(5))
def test_a_table_that_would_be_misread_stops(sheet, reason, preview):
    assert reason in preview(sheet)["error"]["detail"]


def test_an_appointment_takes_its_year_from_its_visit(preview):
    rows = [f"{A},12月{day}日,3月15日" for day in range(1, 6)] + [f"{B},7.15,10.15", f"{C},3.15,3.5"]
    result = preview("\n".join(["2024年随访表", "身份证号,随访日期,下次随访日期", *rows]))
    days = {row["record"]["next_visit"] for row in result["preview"]}
    assert days == {"2025-03-15", "2024-10-15"}
    assert counts(result) == (6, 0, 0, 1)


def test_numbered_drugs_go_by_their_place(preview):
    def drugs(header, row):
        return [[drug["name"] for drug in each["record"].get("medications", [])]
                for each in preview(f"身份证号,{header}\n{A},{row}")["preview"]]

    assert drugs("日期1,药物名称1,日期2,药物名称2", "2024-02-01,甲,2024-05-01,乙") == [["甲"], ["乙"]]
    assert drugs("日期1,药物名称1,药物名称2,日期2,药物名称1,药物名称2",
                 "2024-02-01,甲,乙,2024-05-01,丙,丁") == [["甲", "乙"], ["丙", "丁"]]
    assert drugs("日期1,日期2,药物名称1,药物名称2", "2024-02-01,2024-05-01,甲,乙") == [[], []]


def test_a_refusal_names_its_column(bureau, preview):
    assert preview(LEDGER)["problems"][0]["rows"][0]["place"] == 'line 5, column "第三季度 随访日期"'
    reply = bureau.post("/v1/records/batch", body=LEDGER.encode(), content_type="text/csv",
                        hospital="批量").expect(200)
    assert [(row["row"], row["column"]) for row in reply["results"] if "errors" in row] == \
        [(5, "第三季度 随访日期")]
    assert reply["created"] == 6


def test_mended_rejects_complete_a_ledger(bureau):
    """Whichever cells were wrong, the file and its rejects store what the right file would."""
    chance = random.Random(16)
    right = ["2024年台账", "身份证号,建档日期,行政村," + "".join(f"第{n}季度,,," for n in "一二三") + "备注",
             ",,," + "随访日期,血压,随访方式," * 3]
    for patient in range(100, 140):
        groups = [chance.choice([f"{3 * n + 2}.15,{130 + n}/80,门诊"] * 4 + [",,", "失访,,"])
                  for n in range(3)]
        right.append(",".join([id_number(patient), "2020-05-19", "河湾村", *groups,
                               chance.choice(["", "", "迁出", "11月死亡", "耳背"])]))
    wrong = right[:3] + [",".join(
        "错" + cell if chance.random() < 0.2 and cell[:1].isdigit() and "死" not in cell else cell
        for cell in line.split(",")) for line in right[3:]]
    whole = send(bureau, "\n".join(right), hospital="甲", dry_run=True)
    first = send(bureau, "\n".join(wrong), hospital="甲")
    assert first["rejected"] > 20
    mended = rejects_of(bureau, first, headers={"Accept-Language": "zh"}).replace("错", "")
    assert "第二季度 随访日期”列" in mended
    second = send(bureau, mended, hospital="甲")
    assert second["duplicate"] == 0
    assert first["created"] + second["created"] == whole["created"]
    assert send(bureau, "\n".join(right), hospital="甲")["created"] == 0


def test_rejects_keep_every_row_of_a_record(bureau):
    first = send(bureau, LONG.replace("80.0", "8x"), hospital="乙")
    rejects = rejects_of(bureau, first)
    assert [row["CODE"].strip() for row in csv.DictReader(io.StringIO(rejects))] == \
        ["8462-4", "8480-6", "8480-6"]
    assert counts(send(bureau, rejects.replace("8x", "80"), hospital="乙")) == (1, 0, 0, 1)


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_sheets_that_libreoffice_has_saved_read_the_same(bureau, preview, tmp_path):
    first = send(bureau, LEDGER.replace("150/92", "150/920"), hospital="丙")
    path = f"/v1/imports/{first['import']}/rejects"
    sheets = {"ledger": workbook(LEDGER), "roster": workbook(ROSTER),
              "rejects": bureau.get(path, format="xlsx").body}
    for name, content in sheets.items():
        (tmp_path / f"{name}.xlsx").write_bytes(content)
    subprocess.run(["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
                    "--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved",
                    *tmp_path.glob("*.xlsx")], check=True, capture_output=True)
    for name, content in sheets.items():
        before = preview(content)
        after = preview((tmp_path / "saved" / f"{name}.xlsx").read_bytes())
        assert sum(counts(before)) > 1
        assert (after["preview"], after["problems"]) == (before["preview"], before["problems"])


def test_a_rosters_villages_enter_the_tree(server, admin):
    def tree():
        return {each["hospital"]: each.get("parent")
                for each in admin.get("/v1/hospitals").expect(200)["hospitals"]}

    def hospital_additions():
        return sum("/v1/hospitals" in entry["route"] and "POST" in json.dumps(entry)
                   for entry in admin.rows("/v1/audit", "entries", action="admin"))

    for entry in ({"code": "E", "name": "东乡卫生院"}, {"code": "W", "name": "西乡卫生院"},
                  {"code": "E1", "name": "河湾村卫生室", "parent": "E"}):
        admin.post("/v1/hospitals", entry).expect(200, 201)
    admin.post("/v1/records", {"id_number": C, "hospital": "山前村", "time": "2024-01-01"}).expect(201)
    before, township = tree(), server.client("clinic", hospital="E")

    dry = send(township, ROSTER, dry_run=True)
    assert dry["new_hospitals"] == ["E/山前村"] and tree() == before
    assert [row["record"]["hospital"] for row in dry["preview"]] == ["E1", "E/山前村", "E/山前村"]
    assert send(township, ROSTER, hospital="W")["rejected"] == 3 and tree() == before
    village = server.client("clinic", hospital="E1")
    assert send(village, ROSTER.replace("山前村", "东乡/山前村"), hospital="E1",
                dry_run=True)["rejected"] == 2

    for other in ("西乡", "南镇卫生院"):
        asked = send(township, f"身份证号,管理机构,建档日期\n{A},{other},2020-01-01")
        assert "villages of its own" in asked["error"]["detail"] and tree() == before

    for title, name, hospital, warnings in (
            ("花名册", "河湾村", "E1", []), ("2024年东乡镇河湾村花名册", "Sheet1", "E1", []),
            ("东乡镇各村花名册", "Sheet1", "E", []), ("花名册", "万年村", "E", ["unknown_village"])):
        dry = send(township, workbook(f"{title}\n身份证号,建档日期\n{A},2020-01-01", name), dry_run=True)
        assert dry["preview"][0]["record"]["hospital"] in (hospital, {"E": "东乡卫生院"}.get(hospital))
        assert ([each["code"] for each in dry["warnings"]], dry["new_hospitals"]) == (warnings, [])
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name in ("万年村", "河湾村"):
        sheet = book.create_sheet(name)
        sheet.append(["身份证号", "建档日期"])
        sheet.append([A, "错2020-01-01"])
    book.save(content)
    refused = send(township, content.getvalue())
    rejects = rejects_of(township, refused, part=refused["rejects"][1]["part"])
    mended = send(township, rejects.replace("错", ""), dry_run=True)
    assert [row["record"]["hospital"] for row in mended["preview"]] == ["E1"]

    additions = hospital_additions()
    assert counts(send(township, ROSTER)) == (3, 0, 0, 0)
    assert hospital_additions() == additions + 1
    assert tree() == {**before, "E/山前村": "E"}
    assert sorted((each["hospital"], each["doctor"], each["diagnosed"], each["grade"])
                  for each in exported(township, item="care_event") if "doctor" in each) == \
        [("E/山前村", "赵医", "2021-08-04", "1"), ("E1", "李医", "2019-07-24", "2")]
    assert counts(send(township, ROSTER)) == (0, 3, 0, 0)
    assert counts(send(village, ROSTER, hospital="E1")) == (0, 1, 0, 2)

    paths = f"身份证号,乡镇,村,建档日期\n{id_number(4)},南乡,东村,2020-01-01\n" \
            f"{id_number(5)},北乡,东村,2020-01-01"
    reply = admin.post("/v1/records/batch", body=paths.encode(), content_type="text/csv",
                       hospital="县").expect(200)
    assert reply["created"] == 2
    assert {"县/南乡/东村": "县/南乡", "县/北乡/东村": "县/北乡", "县/北乡": "县"}.items() <= tree().items()
    assert len(exported(admin, hospital="县/北乡/东村")) == 1


def test_a_diagnosis_with_no_day_is_kept_as_written(preview):
    cells = ["2015年", "2015.6", "#2015.6", "#2015", "1985年6月", "2015年13月"]
    rows = [f"{id_number(n)},2020-05-19,{cell}" for n, cell in enumerate(cells, 1)]
    result = preview(workbook("\n".join(["身份证号,建档日期,确诊日期", *rows])))
    assert counts(result) == (5, 0, 0, 1)
    assert [(row["record"].get("diagnosed"), row["record"]["extra"]) for row in result["preview"]] \
        == [(None, {"确诊日期": cell.lstrip("#")}) for cell in cells[:5]]


def test_a_refusal_names_the_heading_of_its_field(bureau, preview):
    def headings(sheet):
        return {each["field"]: each["rows"][0].get("column") for each in preview(sheet)["problems"]}

    sheet = f"身份证号,随访日期,血压,脉搏\n{A},2024-02-01,130/800,7000"
    expected = {"diastolic": "血压", "heart_rate": "脉搏"}
    assert headings(sheet) == expected
    assert headings(LEDGER.replace("150/92", "1500/92"))["systolic"] == "第二季度 血压"
    reply = bureau.post("/v1/records/batch", body=sheet.encode(), content_type="text/csv",
                        hospital="批量").expect(200)
    assert {each["field"]: each["column"] for each in reply["results"][0]["errors"]} == expected


@pytest.mark.parametrize("heading, cells, refused", [
    ("状态", ("正常", "0"), 1), ("有效标志", ("1", "0"), 0), ("有效标志", ("有效", "无效"), 0)])
def test_a_row_that_may_be_deleted_stores_no_visit(heading, cells, refused, preview):
    result = preview(f"身份证号,随访日期,血压,{heading}\n{A},2024-02-01,130/80,{cells[0]}\n"
                     f"{B},2024-02-01,190/120,{cells[1]}",
                     mapping=json.dumps({"columns": {heading: "care_status"}}))
    assert [brief(row["record"]) for row in result["preview"]] == ["2024-02-01 130/80"]
    assert (result["rejected"], result["passed_over"].get("deleted", 0)) == (refused, 1 - refused)


def test_a_mark_under_anothers_heading_stops_nothing(preview):
    sheet = f"身份证号,随访日期,血压,配偶 状态\n{A},2024-02-01,130/80,死亡"
    assert [brief(row["record"]) for row in preview(sheet)["preview"]] == ["2024-02-01 130/80"]
    error = preview(sheet.replace("配偶", "甲组"))["error"]
    assert '--map "甲组 状态"=extra' in " ".join(map(str, error.values()))
