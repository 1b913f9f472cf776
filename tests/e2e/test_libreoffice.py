"""Files that LibreOffice has opened and saved again import as they did before."""
import csv
import datetime
import io
import json
import shutil
import subprocess

import openpyxl
import pytest

from support import HOSPITAL, id_number
from support.importing import finished
from support.program import ROOT

# A macro lets one start of the program save every file in every format. The CSV options are a
# comma, a double quote, and the code of UTF-8 or of GB18030.
MACRO = """<?xml version="1.0" encoding="UTF-8"?>
<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1"
  script:language="StarBasic">
Function Options(filter, settings)
  Dim values(2) As New com.sun.star.beans.PropertyValue
  values(0).Name = "Hidden" : values(0).Value = True
  values(1).Name = "FilterOptions" : values(1).Value = settings
  If Len(filter) Then values(2).Name = "FilterName" : values(2).Value = filter
  Options = values
End Function
Sub SaveAgain(url, filter)
  book = StarDesktop.loadComponentFromURL(url, "_blank", 0, Options(filter, "44,34,76"))
  book.storeToURL(url + ".xlsx", Options("Calc MS Excel 2007 XML", ""))
  book.storeToURL(url + ".xls", Options("MS Excel 97", ""))
  book.storeToURL(url + ".csv", Options("{csv}", "44,34,76"))
  book.storeToURL(url + ".gb.csv", Options("{csv}", "44,34,85"))
  book.close(True)
End Sub
Sub Main
{calls}
End Sub
</script:module>
"""
CSV_FILTER = "Text - txt - csv (StarCalc)"
ENDINGS = [".xlsx", ".xls", ".csv", ".gb.csv"]


def save_again(paths, profile):
    calls = "\n".join(
        f'SaveAgain("{path.as_uri()}", "{CSV_FILTER if path.suffix == ".csv" else ""}")'
        for path in paths)
    library = profile / "user/basic/Standard"
    shutil.copytree("/usr/lib/libreoffice/presets/basic", library.parent)
    (library / "Module1.xba").write_text(MACRO.format(csv=CSV_FILTER, calls=calls))
    (profile / "user/registrymodifications.xcu").write_text(
        '<oor:items xmlns:oor="http://openoffice.org/2001/registry">'
        '<item oor:path="/org.openoffice.Setup/Office"><prop oor:name="ooSetupInstCompleted">'
        '<value>true</value></prop></item></oor:items>')
    subprocess.run(["soffice", "--headless", "--norestore",
                    f"-env:UserInstallation={profile.as_uri()}", "macro:///Standard.Module1.Main"],
                   check=True, capture_output=True, timeout=120)


def clerks_workbook(path):
    """A title, a merged header, typed dates and numbers and a total."""
    book = openpyxl.Workbook()
    page = book.active
    page.append(["2024年高血压随访登记表"])
    page.append(["身份证号", "姓名", "随访日期", "血压", None, "体重", "联系电话", "随访方式", "下次随访日期"])
    page.append([None, None, None, "收缩压", "舒张压"])
    for cells in "A1:I1", "D2:E2", *(f"{column}2:{column}3" for column in "ABCFGHI"):
        page.merge_cells(cells)
    for n in range(12):
        day = datetime.date(2024, 1 + n, 2 + 2 * n)
        page.append([id_number(n), "王建国", day, 130 + n, 80 + n, 60 + n / 10, 13900000000 + n,
                     "门诊", day + datetime.timedelta(90)])
        page.cell(page.max_row, 3).number_format = 'yyyy"年"m"月"d"日"'
    page.append(["合计", 12])
    book.save(path)


def rejected_rows():
    """Each has a pressure of 900, and cells that a spreadsheet is apt to change."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [["身份证号", "姓名", "随访日期", "收缩压", "舒张压", "联系电话", "体重", "档案号", "村组", "药物不良反应"],
         *([id_number(n), "李秀英", day, 900, 95, phone, "70.5", "00123", group, reaction]
           for n, (day, phone, group, reaction) in enumerate([
               ("25/03/2024", "01012345678", "3-4", "1"),
               ("05/03/2024", "+8613900000001", "=1+1", "0"),
               ("2024-03-05 07:30:15", "13900000002", "1/2", "无"),
               ("2024年3月6日", "", '甲,"乙"\n丙', "有"),
               ("20240307", "", "1E5", ""),
               ("2024-03-08", "", "1.50", "")]))])
    return text.getvalue()


def mend(content, kind):
    """Puts the pressure right, and changes nothing else."""
    if kind == "csv":
        return content.replace(b",900,", b",160,")
    book, saved = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    for row in book.active:
        for cell in row:
            if str(cell.value) == "900":
                cell.value = 160
    book.save(saved)
    return saved.getvalue()


def filled_template(admin, path):
    book = openpyxl.load_workbook(
        io.BytesIO(admin.get("/v1/datasets/hypertension_followup/template").body))
    page = book.worksheets[0]
    for cell in page[1]:
        for start, value in [("身份证", id_number(1)), ("证件号", id_number(1)), ("收缩压", 150),
                             ("随访日期", datetime.date(2024, 3, 5)), ("舒张压", 95)]:
            if cell.value.startswith(start):
                page.cell(2, cell.column, value)
    book.save(path)


def run(admin, content, **options):
    return finished(admin, admin.post("/v1/imports", body=content, hospital=HOSPITAL, **options))


def records_of(admin, path):
    """What the file stores in an empty store."""
    result = run(admin, path.read_bytes())
    stored = admin.get("/v1/export").body.splitlines()
    finished(admin, admin.post(f"/v1/imports/{result['import']}/undo"))
    records = [{name: value for name, value in json.loads(line).items()
                if name not in ("id", "version", "written")} for line in stored]
    return result.get("error"), result["problems"], sorted(records, key=json.dumps)


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_workbooks_and_rejects_import_the_same_once_saved_again(admin, tmp_path):
    files = tmp_path / "files"
    files.mkdir()
    clerks_workbook(files / "clerk.xlsx")
    filled_template(admin, files / "template.xlsx")
    shutil.copy(ROOT / "fixtures/visits.xlsx", files)
    with_formulas = tmp_path / "visits.xls"
    shutil.copy(ROOT / "fixtures/visits.xls", with_formulas)
    refused = run(admin, rejected_rows(), dry_run=True)
    assert refused["rejected"] == 6
    for kind, language in ("csv", "en"), ("xlsx", "zh"):
        rejects = admin.get(f"/v1/imports/{refused['import']}/rejects", format=kind,
                            headers={"Accept-Language": language})
        (files / f"rejects.{kind}").write_bytes(mend(rejects.body, kind))
    stored = run(admin, (files / "visits.xlsx").read_bytes())
    (files / "export.xlsx").write_bytes(admin.get("/v1/export", format="xlsx", labels="zh").body)
    finished(admin, admin.post(f"/v1/imports/{stored['import']}/undo"))

    originals = sorted(files.iterdir())
    save_again([*originals, with_formulas], tmp_path / "profile")
    changes = {}
    for original in originals:
        expected = records_of(admin, original)
        assert expected[:2] == (None, []) and expected[2], original.name
        for ending in ENDINGS:
            saved = original.with_name(original.name + ending)
            if (found := records_of(admin, saved)) != expected:
                changes[saved.name] = found[:2], [
                    (name, before.get(name), after.get(name))
                    for before, after in zip(expected[2], found[2])
                    for name in {*before, *after} if before.get(name) != after.get(name)]
    assert not changes, "\n".join(map(str, changes.items()))

    # In an .xls it saves 0 for a formula that gives a text, which must not become the doctor.
    expected = records_of(admin, with_formulas)
    assert records_of(admin, tmp_path / "visits.xls.xlsx") == expected
    _, problems, records = records_of(admin, tmp_path / "visits.xls.xls")
    assert all(record in expected[2] for record in records)
    assert [problem["field"] for problem in problems] == ["doctor"] * (5 - len(records))
