"""Accounts from a sheet of staff."""
import csv
import resource
import signal

import pytest

from test_file_formats import workbook
from test_staff import attempt, person

TREE = "乡镇,村,机构代码\n城关镇,,T1\n,东村,V11\n,西村,V12\n河东乡,,T2\n,东村,V21\n"


@pytest.fixture(scope="module")
def county(start_module_server):
    server = start_module_server("--shards", 2)
    server.client().post("/v1/hospitals/import", body=TREE.encode()).expect(200)
    return server


@pytest.fixture
def load(county, suifang, tmp_path):
    def run(sheet, *more, output="out.csv", token=None, env=(), **options):
        (tmp_path / "sheet").write_bytes(sheet.encode() if isinstance(sheet, str) else sheet)
        return suifang.run("user", "import", tmp_path / "sheet", "--url", county.url, "--output",
                           tmp_path / output, *more, **options,
                           env={"SUIFANG_TOKEN": token or county.admin_token, **dict(env)})
    return run


def accounts(county):
    return {user["username"]: user for user in county.client().get("/v1/users").json["users"]}


def handed_out(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_clerks_sheet_is_loaded_once(county, load, tmp_path):
    sheet = ("村医名单\n序号,乡镇,村,姓名,联系电话,用户名,角色,账号管理人\n1,,,赵敏,,Zhao,审计员,\n"
             "2,城关镇,,王芳,139 0000 0001,,,是\n3,,东村,陈静,１３９０００００００２,,村医,否\n"
             "4,河东乡,东村,=周平,无,zhou,,\n填表人：李明\n").encode("gb18030")
    assert load(sheet, "--dry-run", "--json").json == \
        {"dry_run": True, "created": 4, "existing": [], "passed_over": 2}
    assert "zhao" not in accounts(county) and not (tmp_path / "out.csv").exists()
    done = load(sheet)
    lines, made = handed_out(tmp_path / "out.csv"), accounts(county)
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600
    keys = "username", "role", "hospital", "manages_users"
    assert [[made[line["username"]].get(key) for key in keys] for line in lines] == [
        ["zhao", "auditor", None, None], ["13900000001", "clinic", "城关镇", True],
        ["13900000002", "clinic", "V11", None], ["zhou", "clinic", "V21", None]]
    assert not lines[3]["name"].startswith("=")
    assert load(sheet).stdout.count("left as it is") == 4
    longer = sheet + "5,城关镇,西村,孙立,13900000003\n".encode("gb18030")
    assert "could not create" in load(longer, status=1).stderr
    assert (accounts(county), handed_out(tmp_path / "out.csv")) == (made, lines)
    assert load(longer, "--json", output="more.csv").json["created"] == 1
    for line in lines + handed_out(tmp_path / "more.csv"):
        assert line["password"] not in done.stdout + done.stderr
        assert attempt(county, line["username"], line["password"]).json["needs"] == "password"


def test_a_workbook_with_english_headings(county, load):
    load(workbook([["Mobile", "Name", "Hospital", "Manager"], [13700000001, "甲", "V12", True],
                   [13700000002, "乙", "河东乡/东村"], [13700000003, "丙", "西村"]]))
    made = accounts(county)
    assert [made[f"1370000000{n}"]["hospital"] for n in (1, 2, 3)] == ["V12", "V21", "V12"]
    assert made["13700000001"]["manages_users"]


def test_every_wrong_row_is_named_and_nothing_is_made(county, load, tmp_path):
    taken, _ = person(county)
    before = accounts(county)
    wrong = {"a1,,甲,东村": "河东乡/东村", "a2,,甲,南村": "no such hospital", "a3,,,V11": "name must",
             "GOOD,,甲,V11": "row 2 has the same", ",1.39E+10,甲,V11": "mobile number",
             "张三,,甲,V11": "a username is", f"{taken},,甲,V11": "taken", "a4,,甲,": "needs a hospital",
             "a5,,甲,V11,院长": "role must", "a6,,甲,T1,管理员": "takes no hospital",
             "a7,,甲,V11,,也许": "yes or no", "a8,,甲,,,,城关镇,南村": "none of that name",
             "a9,,甲,,,,城关镇,": "village is blank"}
    sheet = "\n".join(["username,mobile,name,hospital,role,manager,township,village",
                       "good,,甲,V11", *wrong])
    said = dict(line.partition(": ")[::2] for line in load(sheet, status=1).stderr.splitlines())
    for row, reason in enumerate(wrong.values(), 3):
        assert reason in said[f"row {row}"]
    chinese = load(sheet, status=1, env={"LC_ALL": "zh_CN.UTF-8"}).stderr
    assert "row" not in chinese and chinese.count("\n") > len(wrong)
    assert "no table of staff" in load("name,hospital\n甲,V11\n", status=1).stderr
    assert accounts(county) == before and not (tmp_path / "out.csv").exists()


def test_a_manager_loads_only_its_own_reach(county, load):
    (own, manager), (beside, doctor) = (person(county, hospital="T1", manages_users=True),
                                        person(county, hospital="V21"))
    sheet = f"username,name,code,manager\n{own},李医生,T1,yes\nm1,甲,东村\n"
    for row in "m2,乙,V21", "m2,乙,T1,yes", f"{beside},李医生,V11":
        assert "row 4" in load(sheet + row, token=manager.token, status=1).stderr
    assert "row" not in load(sheet, token=doctor.token, status=1).stderr
    assert load(sheet, "--json", token=manager.token).json["existing"] == [own]
    assert accounts(county)["m1"]["hospital"] == "V11"


def test_no_password_is_lost_when_the_output_fills_up(county, load, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    sheet = "username,name,code\n" + "".join(f"half{n},甲,V11\n" for n in range(4))
    assert "another --output" in load(sheet, status=1, preexec_fn=limit_files).stderr
    assert 0 < load(sheet, "--json", output="rest.csv").json["created"] < 4
    passwords = {line["username"]: line["password"] for name in ("out.csv", "rest.csv")
                 for line in handed_out(tmp_path / name)}
    for n in range(4):
        attempt(county, f"half{n}", passwords[f"half{n}"]).expect(201)


def test_a_long_tree_is_summed_up(suifang, tmp_path):
    (file := tmp_path / "tree.csv").write_text("name\n" + "".join(f"村{n}\n" for n in range(21)))
    lines = suifang("hospital", "import", file).stdout.splitlines()
    assert len(lines) == 2 and "21 added" in lines[1]
