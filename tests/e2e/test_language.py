"""Messages in Chinese, for a request or a command that asks for it."""
import csv
import io
import json
import re
import runpy
import shutil
import subprocess
import sys

import openpyxl
import pytest

from support.importing import counts, finished, import_rows
from support.program import ROOT
from support.records import HOSPITAL, PATIENT, csv_of, visit

ZH = {"Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"}
LOCALE = {"LANG": "zh_CN.UTF-8"}
ROWS = [visit(1), visit(2, systolic=900), visit(1, systolic=151), visit(3, time="昨天")]
REASONS = ["收缩压：应在 40 至 300 mmHg 之间",
           "另一行的患者、机构和时间与此相同，但收缩压不同；见第 2 行",
           "时间：不是有效的日期，请写成 2024-03-05"]


def is_chinese(text):
    return re.search("[\u4e00-\u9fff]", text) and not re.search(r"\b(the|is|not|must|of)\b", text)


def test_a_problem_changes_only_in_its_words(server, admin, anonymous, analyst):
    admin.create(visit())
    for client, method, path, body in [
            (anonymous, "GET", "/v1/records", None), (admin, "GET", "/nowhere", None),
            (analyst, "POST", "/v1/records", visit()), (admin, "GET", "/v1/records?limit=x", None),
            (admin, "GET", "/v1/records?systolic=x", None), (admin, "GET", "/v1/imports/9", None),
            (admin, "POST", "/v1/records", visit(systolic=151)),
            (admin, "POST", "/v1/records", visit(PATIENT[:-1] + "7", method="x", systolc=1)),
            (admin, "POST", "/v1/sql", {"sql": "SELECT x FROM patients"}),
            (admin, "POST", "/v1/tokens", {"role": "clinic"}),
            (admin, "POST", "/v1/hospitals", {"code": 5})]:
        english = client.request(method, path, body).json
        reply = client.request(method, path, body, headers=ZH)
        chinese = reply.json
        assert list(chinese) == list(english) and PATIENT[:-1] not in reply.text
        for ours, theirs in zip([chinese, *chinese["errors"]], [english, *english["errors"]]):
            for name in set(ours) - {"request_id", "errors"}:
                if name in ("title", "detail", "hint", "message"):
                    assert is_chinese(ours[name]) and not is_chinese(theirs[name]), ours
                else:
                    assert ours[name] == theirs[name]
    assert "没有" not in server.log


def test_warnings_and_outcomes_but_never_a_stored_value(admin):
    sent = visit(systolic=190, diastolic=None, doctor="is required",
                 extra={"message": "is required"})
    stored = admin.post("/v1/records", sent, headers=ZH).expect(201)
    assert stored["warnings"][0]["message"] == "这次随访只有收缩压或舒张压中的一项"
    assert stored["alert"]["message"] == "血压危急，患者需要紧急处理"
    assert admin.history(PATIENT, headers=ZH) == admin.history(PATIENT)

    batch = admin.post("/v1/records/batch", body=csv_of([visit(1, 爱好="棋"), visit(1, systolic=151)]),
                       content_type="text/csv", headers=ZH)
    messages = re.findall('"message":"(.*?)"', batch.text)
    assert len(messages) == 2 and all(map(is_chinese, messages)), messages
    for reply in (admin.get("/fhir/Patient", colour="red", headers=ZH),
                  admin.post("/fhir/Patient", {"resourceType": "Patient"}, headers=ZH)):
        assert is_chinese(reply.json["issue"][0]["diagnostics"]), reply.text


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_an_import_is_read_in_the_readers_language_and_its_rejects_import_back(admin, kind):
    english = import_rows(admin, ROWS, headers=ZH)
    path = f"/v1/imports/{english['import']}"
    assert english["problems"][0]["message"] == "must be from 40 to 300 mmHg"
    problems = admin.get(path, headers=ZH).expect(200)["problems"]
    assert all(is_chinese(problem["message"]) for problem in problems)
    assert [problem["rows"][0]["place"] for problem in problems] == ["第 3 行", "第 4 行", "第 5 行"]

    file = admin.get(f"{path}/rejects", format=kind, headers=ZH).body
    rows = list(openpyxl.load_workbook(io.BytesIO(file)).active.values if kind == "xlsx"
                else csv.reader(io.StringIO(file.decode("utf-8-sig"))))
    assert [row[1] for row in rows] == ["退回原因", *REASONS]
    again = finished(admin, admin.post("/v1/imports", body=file))
    assert counts(again) == (0, 0, 0, 3) and not again["unknown_columns"]
    second = admin.get(f"/v1/imports/{again['import']}/rejects", headers=ZH).text
    assert second.count("退回原因") == 1
    mended = finished(admin, admin.post("/v1/imports", body=second.replace("900", "160")))
    assert counts(mended) == (1, 0, 0, 2)


def test_a_failed_import_says_why(admin):
    failed = finished(admin, admin.post("/v1/imports", body=csv_of([visit()]).replace("time", "x")))
    report = admin.get(f"/v1/imports/{failed['import']}", headers=ZH).expect(200)
    assert report["error"]["detail"] == "表里没有“随访日期”这一列（time）"
    assert is_chinese(report["error"]["hint"]) and is_chinese(report["tables"][0]["skipped"])


def test_json_rejects_keep_their_keys(admin):
    sent = {"doctor": "is required", **ROWS[1]}
    done = finished(admin, admin.post("/v1/imports", body=json.dumps(sent, separators=(",", " :"))))
    line = admin.get(f"/v1/imports/{done['import']}/rejects", headers=ZH).json
    assert line.pop("rejected_reason") == REASONS[0] and is_chinese(line.pop("rejected_row"))
    assert line == sent


@pytest.mark.parametrize("through", ["folder", "socket", "url"])
def test_a_command_follows_the_locale(through, suifang, start_server, data):
    server = start_server(data=data) if through != "folder" else None
    where = ["--url", server.url] if through == "url" else ["--data", data]
    env = {**LOCALE, "SUIFANG_TOKEN": server.admin_token if server else ""}
    text = suifang.run("import", "-", *where, stdin=csv_of(ROWS), env=env, status=3).stdout
    assert "新增 1 条，重复 0 条，更正 0 条，退回 3 条" in text and REASONS[0] in text
    assert all(map(is_chinese, text.splitlines())), text
    assert "已完成" in suifang.run("imports", *where, env=env).stdout
    failed = suifang.run("imports", "show", 9, *where, env=env, status=1)
    assert failed.stderr == "suifang: 没有这次导入\n"


def test_a_commands_own_words(suifang):
    def said(*arguments, **env):
        done = suifang(*arguments, env={**LOCALE, **env}, status=None)
        return done.stdout + done.stderr

    assert said("import", "absent.csv") == "suifang: 不能读取 absent.csv：文件或目录不存在\n"
    assert said("history", "--colour") == \
        "suifang: 不认识选项 --colour\n用法见 suifang history --help。\n"
    assert "只预览，不保存" in said("import", "--help")
    suifang("import", "-", stdin=csv_of([visit()]))
    assert "从未备份" in said("alerts")
    for env in {"LC_ALL": "C"}, {"LC_MESSAGES": "en_GB.UTF-8"}, {"LANGUAGE": "en:zh"}:
        assert "store nothing" in said("import", "--help", **env)


def test_tables_are_in_chinese(suifang, tmp_path):
    def said(*arguments, **options):
        done = suifang(*arguments, env=LOCALE, status=None, **options)
        return done.stdout + done.stderr

    assert "新建数据库" in said("import", "-", stdin=csv_of([visit(), visit(hospital="乙")]))
    said("hospital", "join", "乙", HOSPITAL)
    assert said("hospital", "unjoin", "乙") == "已还给原机构 1 条\n"
    said("index", "add", "by_pressure", "systolic")
    for command, words in [("jobs", "创建时间 合并机构 本机"), ("audit", "管理操作 不限患者"),
                           (f"patient {PATIENT}", "姓名"), (f"history {PATIENT}", "姓名"),
                           ("index list", "类型"), ("shards", "本机"), ("--help", "手册页 补全")]:
        text = said(*command.split())
        assert all(word in text for word in words.split()), text
        assert not re.search(r"\b(true|false|local)\b", text), text
    (tmp_path / "weight").write_text("%PDF-1")
    (tmp_path / "good").write_text(csv_of([visit()]))
    assert "文件“weight”：" in said("import", "good", "weight", cwd=tmp_path)


def test_no_heading_of_any_command_lacks_its_chinese():
    """The headings are read from the sources, so that a new table is checked too."""
    script = runpy.run_path(str(ROOT / "scripts/messages.py"))
    known = {english for (context, english), entry
             in script["read_catalogue"](ROOT / "messages/zh.po").items()
             if context and is_chinese(entry.chinese)}
    for path in (ROOT / "schema/datasets").glob("*.json"):
        known |= set(re.findall(r'"name": "(\w+)"', path.read_text("utf-8")))
    shared = script["macros_of"]((ROOT / "api/staff/policy.h").read_text("utf-8"))
    headings = set()
    for path in (ROOT / "cli").rglob("*.c"):
        source = re.sub(r'TABLE_OF\("\w+"', "TABLE_OF(NULL", path.read_text("utf-8"))
        for text, call in script["strings_of"](source, shared | script["macros_of"](source)):
            if re.fullmatch(r"output_\w*rows?|TABLE_OF|show_as|show_patients", call):
                headings.update(text.split())
    assert len(headings) > 100 and headings - known == set()


def test_the_catalogue_is_whole_and_its_check_can_fail(tmp_path):
    def check(root, *options):
        return subprocess.run([sys.executable, root / "scripts/messages.py", *options],
                              capture_output=True, text=True)

    done = check(ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    for folder in "scripts", "messages", "base":
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "scripts/messages.py", tmp_path / "scripts")
    (tmp_path / "base/a.c").write_text('f() { error_hint(e, "New."); error_hint(e, "Row %d."); }')
    (tmp_path / "messages/zh.po").write_text(
        'msgid "Old."\nmsgstr "旧"\n\nmsgid "Row %d."\nmsgstr "第 {2} 行"\n')
    done = check(tmp_path)
    assert done.returncode == 1
    assert sorted(re.findall('"(.*)"', done.stderr)) == ["New.", "Old.", "Row %d."]
    assert "Old." not in check(tmp_path, "--update").stderr + check(tmp_path).stderr
