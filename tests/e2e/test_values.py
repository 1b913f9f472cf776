"""Values as clinics type them, and columns whose values belie their headings."""
import csv
import io
import json
import random
from datetime import date, datetime
from urllib.parse import urlencode

import openpyxl
import pytest

from support import HOSPITAL, id_number
from support.importing import counts, exported, finished

PEOPLE = (id_number(n) for n in range(100000))


@pytest.fixture(scope="module")
def admin(start_module_server):
    return start_module_server().client("admin")


def sheet(columns, **more):
    """A table of new patients, one to a row, with those columns' cells."""
    size = len(next(iter(columns.values())))
    fixed = {"身份证号": [next(PEOPLE) for _ in range(size)], "随访日期": ["2024-03-05"] * size}
    columns = {name: cells for name, cells in {**fixed, **columns, **more}.items() if cells}
    return [list(columns), *map(list, zip(*columns.values()))]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_workbook(rows, title="一月"):
    book = openpyxl.Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def batch(admin, body, status=200, **options):
    return admin.post("/v1/records/batch", body=body, headers={"Content-Type": "text/plain"},
                      **{"hospital": HOSPITAL, **options}).expect(status)


def stored(admin, body, **options):
    """Each row's record, or the code of its first error."""
    return [admin.get(f"/v1/records/{result['id']}").expect(200) if "id" in result
            else result["errors"][0]["code"] for result in batch(admin, body, **options)["results"]]


STOPPING = [
    ({"Compliance": ["规律", "3"]}, '"Compliance" do not fit compliance, as at line 2', "=adherence"),
    ({"sfysqm": ["1024", "1025"]}, '"sfysqm" do not fit doctor', "--map sfysqm="),
    ({"联系方式": ["微信", "上门"]}, '"联系方式" do not fit phone', "--map 联系方式="),
    ({"medicine": ["硝苯地平"] * 6}, '"medicine" do not fit adherence', "--map medicine="),
    ({"tz": ["心肺正常"] * 5 + ["70"]}, '"tz" do not fit weight', "--map tz="),
    ({"has_been": ["", "", "VOIDED"]}, "may mark line 4", "--map has_been=extra"),
    ({"was_removed": ["0", "1"]}, "may mark line 3", "--map was_removed=extra"),
    ({"数据有效标志": ["1", "0"]}, "may mark line 3", "=extra"),
    ({"村医记事": ["好", "已于2024年2月去世，家属告知"]}, "may mark line 3", "=extra"),
    ({"": ["", "（作废）"], "血压": ["130/80"] * 2}, "may mark line 3", "=extra"),
]


@pytest.mark.parametrize("columns, message, hint", STOPPING, ids=range(len(STOPPING)))
def test_a_column_in_doubt_stops_the_table(admin, columns, message, hint):
    before = len(exported(admin))
    body = as_csv(sheet(columns))
    problem = json.dumps(batch(admin, body, 400), ensure_ascii=False).replace('\\"', '"')
    assert message in problem and hint in problem
    job = finished(admin, admin.post("/v1/imports", body=body, hospital=HOSPITAL))
    assert job["state"] == "failed" and len(exported(admin)) == before
    noted = [entry["heading"] for entry in job["tables"][0]["columns"] if "note" in entry]
    assert noted == list(columns)[:1]


def test_the_command_names_the_sheet_and_its_hint_settles_it(suifang, tmp_path):
    path = tmp_path / "visits.xlsx"
    path.write_bytes(as_workbook(sheet({"Compliance": ["规律", "3"], "was_removed": [0, 1]})))
    command = "import", path, "--hospital", HOSPITAL
    assert 'sheet "一月": the values of column "Compliance"' in suifang(*command, status=1).stderr
    chinese = suifang(*command, status=1, env={"LANG": "zh_CN.UTF-8"}).stderr
    assert "不像是遵医行为" in chinese and "服药依从性" in chinese
    command += "--map", "Compliance=adherence"
    assert "--map was_removed=extra" in suifang(*command, status=1).stderr
    assert suifang(*command, "--map", "was_removed=extra", "--json").json["created"] == 2
    assert sorted(row["adherence"] for row in suifang("export", "--format", "ndjson").ndjson) == [
        "1", "3"]


def test_remarks_and_a_few_bad_cells_stop_nothing(admin):
    remarks = ["老伴去世，情绪低落", "父亲死亡原因：脑出血", "上次失访", "删除了一种药", "lost weight",
               "avoid salt", "deadline", "已告知", "日常锻炼", "未失访"]
    body = as_csv(sheet({
        "村医记事": remarks, "父亲死亡原因": ["脑出血"] * 10, "was_removed": ["0", "否", "", "/", "正常"] * 2,
        "遵医行为": ["规律"] + ["1", "2", "3"] * 3, "体重": ["", "胖", "瘦"] + [""] * 7,
        "sfysqm": ["1024"] * 10, "sfysxm": ["李医"] * 10}))
    rows = stored(admin, body)
    assert rows[:3] == ["unknown_code", "not_a_number", "not_a_number"]
    assert [(row["doctor"], row["extra"]["村医记事"]) for row in rows[3:]] == [
        ("李医", remark) for remark in remarks[3:]]


def test_a_rejects_file_is_not_stopped_for_holding_only_bad_rows(admin):
    body = as_csv(sheet({"体重": ["胖"] * 6, "rejected_reason": ["not a number"] * 6}))
    assert stored(admin, body) == ["not_a_number"] * 6


def test_the_answer_is_the_same_wherever_the_rows_stand(admin):
    rng = random.Random(4)
    for sound, state in (255, "failed"), (256, "previewed"):
        cells = ["70"] * sound + ["心肺正常"] * 800 + [""] * 5000
        rng.shuffle(cells)
        body = as_csv(sheet({"tz": cells, "村医记事": ["一切如常" * 5] * len(cells)}))
        job = finished(admin, admin.post("/v1/imports", body=body, hospital=HOSPITAL, dry_run=True))
        assert job["state"] == state


def test_dates_that_a_spreadsheet_swapped(admin):
    def dated(*dates):
        return as_workbook(sheet({"随访日期": dates}))

    for text in "25/03/2024", "03/25/2024":
        problem = batch(admin, dated(text, datetime(2024, 5, 3)), 400, date_order="dmy")
        assert "swapped days and months" in str(problem) and "row 3" in str(problem)
    for dates in (("25/03/2024", date(2024, 5, 3), date(2024, 5, 13)),
                  ("25/03/2024", date(2024, 3, 3)), ("2024.3.25", date(2024, 5, 3))):
        assert batch(admin, dated(*dates))["created"] == len(dates)
    assert stored(admin, dated(24305, date(1966, 7, 17))) == ["not_a_date"] * 2


def drug(name, **usage):
    return {"name": name, "times_per_day": 1, "dose": "5mg", **usage}


PRESSURE = {"systolic": 135, "diastolic": 85}
DAY = {"time": "2024-03-05"}
TYPED = {
    "血压": {"135/85↑": PRESSURE, "135/85(左)": {**PRESSURE, "extra": {"收缩压": "135/85(左)"}},
           "135/85/72": {**PRESSURE, "heart_rate": 72}, "右臂：135／85mmHg（复测）": PRESSURE,
           "135/85/72↑": {"heart_rate": 72}, "未量": {"systolic": None},
           "135/85(目标)": "not_a_number", "左140/90 右138/88": "not_a_number",
           "135/85/7": "not_a_number"},
    "随访日期": {"24305": "not_a_date", "45356": DAY, "2024.3.5.": DAY, "2024、3、5": DAY,
             "2024年3月5日（周二）": DAY, "2024\\3\\5": DAY, "2024年3月5日上午": DAY,
             "2024-03-05 星期二 下午3点半": {"time": "2024-03-05T15:30:00+08:00"}},
    "随访方式": {"√门诊": {"method": "1"}, "入户访视": {"method": "2"}, "√": "unknown_code"},
    "心率": {"72/分": {"heart_rate": 72}, "72 律齐": {"heart_rate": 72}},
    "用药情况": {"未服药": {"medications": None}, "无。": {"medications": None},
             "未服药（自行停药）": {"medications": None, "extra": {"用药情况": "未服药（自行停药）"}},
             "甲 5mg qd。": {"medications": [drug("甲")]},
             "甲 10mg 每日1次，每次1片": {"medications": [drug("甲 10mg", dose="1片")]},
             "甲 5mg qd po": {"medications": [drug("甲", route="1")]},
             "甲 5mg 口服 日一次；乙 口服 1日1次 5mg": {
                 "medications": [drug("甲", route="1"), drug("乙", route="1")]},
             "甲 5mg qd, potassium": {"medications": [drug("甲"), {"name": "potassium"}]}},
    "不良反应": {"干咳": {"adverse_reaction": True, "adverse_reaction_text": "干咳"},
             "无明显不适": {"adverse_reaction": False}, "未见咳嗽": "not_yes_or_no",
             "良好": "not_yes_or_no", "咳嗽已消失": "not_yes_or_no"},
    "身高": {"1米65": {"height": 165}, "1米7": {"height": 170}, "1米65高": "not_a_number"},
    "体重": {"约65公斤": {"weight": 65}, "130斤左右": {"weight": 65}, "65以上": "not_a_number"},
    "日饮酒量": {"偶尔": {"alcohol": None, "extra": {"日饮酒量": "偶尔"}}, "从不": {"alcohol": 0},
             "偶尔2两": "not_a_number"},
    "症状": {"头昏、心慌": {"symptoms": ["2", "6"]}, "无不适": {"symptoms": ["1"]}},
    "服药依从性": {"不规律": {"adherence": "2"}, "按时服药": {"adherence": "1"}},
    "下次随访日期": {"待定": {"next_visit": None}, "2024.6.5 周三": {"next_visit": "2024-06-05"}},
}


@pytest.mark.parametrize("heading", TYPED, ids=range(len(TYPED)))
def test_cells_as_they_are_typed(admin, heading):
    cells = TYPED[heading]
    body = as_csv(sheet({heading: list(cells)}))
    rows = stored(admin, body)
    assert {cell: row if isinstance(row, str) or isinstance(wanted, str)
            else {name: row.get(name) for name in wanted}
            for (cell, wanted), row in zip(cells.items(), rows)} == cells
    assert batch(admin, body)["created"] == 0


def test_a_reaction_and_its_text_in_two_columns(admin):
    rows = stored(admin, as_csv(sheet({"药物不良反应": ["有", "有", "无"],
                                       "不良反应": ["干咳", "牙龈出血", "干咳"]})))
    assert [(row["adverse_reaction"], row["adverse_reaction_text"]) for row in rows[:2]] == [
        (True, "干咳"), (True, "牙龈出血")]
    assert rows[2] == "not_yes_or_no"


def test_the_times_of_home_readings(admin):
    def times(columns, **dialect):
        rows = stored(admin, as_csv(sheet(columns, 随访日期=None), **dialect), item="bp_reading")
        return [row if isinstance(row, str) else row["time"].removesuffix("+08:00") for row in rows]

    assert times({"timestampUnixMs": [1709595000000, 1709595000], "SYS": [138] * 2}) == [
        "2024-03-05T07:30:00"] * 2
    assert times({"Date-Time": ["25.06.2024 - 19:14"], "Systole": ["124 mmHg"],
                  "Diastole": ["78 mmHg"], "Puls": ["70 bpm"]}, delimiter=";") == [
        "2024-06-25T19:14:00"]
    clocks = {"晚上8:30": "T20:30:00", "早上7:00": "T07:00:00", "中午12:10": "T12:10:00",
              "中午1点": "T13:00:00", "凌晨5:30": "T05:30:00", "凌晨12:20": "T00:20:00", "早": ""}
    assert times({"日期": ["2024-02-21"] * 7, "时间": list(clocks), "高压": [140] * 7}) == [
        "2024-02-21" + clock for clock in clocks.values()]
    twice = sheet({"时间": ["早", "晚"], "日期": ["2024-02-21"] * 2, "高压": [140] * 2},
                  随访日期=None, 身份证号=[next(PEOPLE)] * 2)
    assert batch(admin, as_csv(twice), item="bp_reading")["created"] == 2


def test_an_example_with_no_mark_is_refused_and_a_real_namesake_is_not(admin):
    def outcomes(body):
        return [result["status"] for result in batch(admin, body)["results"]]

    def named(**more):
        return sheet({"姓名": ["张三", "赵兰"], **more})

    assert outcomes(as_csv(named())) == ["created"] * 2
    instructed = named()
    instructed.insert(1, ["必填，18位", "格式 2024-01-01", "必填"])
    for body in (as_csv(named(联系电话=["13800138000", "13900000002"])), as_csv(instructed),
                 as_csv(named(住址=["XX县XX村", "东村"])), as_workbook(named(), "填写示例"),
                 as_csv(named(退回原因=["这一行像是模板里的示例", "体重有误"]))):
        assert outcomes(body) == ["rejected", "created"]


def test_every_label_that_is_printed_is_read_back(admin):
    datasets = admin.get("/v1/datasets").expect(200)["datasets"]
    for item in datasets:
        own = [{field["name"]: field[key] for field in item["fields"]}
               for key in ("name", "zh", "en")]
        # A list that mixes items prints the common fields by their general labels.
        for labels in *own, {**own[1], "hospital": "机构", "time": "日期"}:
            job = finished(admin, admin.post("/v1/imports", body=as_csv([labels.values()]),
                                             item=item["name"], dry_run=True))
            assert [entry.get("field") for entry in job["tables"][0]["columns"]] == list(labels)
        for field in item["fields"]:
            for code in field.get("codes", ()):
                for label in {field["name"]: code["zh"]}, {field["name"]: code["en"]}:
                    admin.get(f"/v1/records?item={item['name']}&{urlencode(label)}").expect(200)


def test_a_column_of_hospitals_outranks_the_default(admin):
    body = as_csv(sheet({"机构": ["东乡卫生院", "西乡卫生院"]}))
    assert [row["hospital"] for row in stored(admin, body)] == ["东乡卫生院", "西乡卫生院"]


def test_a_vendors_padded_headings(admin):
    headings = {"sfzh00": next(PEOPLE), "sfrq00": "20240305", "ssy000": 135, "szy000": 85,
                "dqmzydcs": 3, "mbmzydcs": 5}
    job = finished(admin, admin.post("/v1/imports", body=as_csv([headings, headings.values()]),
                                     hospital=HOSPITAL))
    assert counts(job) == (1, 0, 0, 0)
    assert [entry["field"] for entry in job["tables"][0]["columns"]] == [
        "id_number", "time", "systolic", "diastolic", "exercise_times", "target_exercise_times"]
