"""POST /v1/sql and `suifang sql`: values, plans, writes, scope and limits."""
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from conftest import IN_CLUSTER
from support import HOSPITAL, PATIENT, id_number, reading, visit, visits
from support.records import OTHER_HOSPITAL

VISITS = "hypertension_followup"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
KEY = f"'{PATIENT}', '{HOSPITAL}', '2024-03-05'"


def run(client, sql, params=None, status=200, **more):
    return client.post("/v1/sql", {"sql": sql, "params": params, **more}).expect(status)


def rows(client, sql, params=None):
    return run(client, sql, params)["rows"]


def table_steps(client, sql):
    reply = run(client, f"EXPLAIN {sql}")
    return [step for row in reply["rows"] if (step := dict(zip(reply["columns"], row)))["method"]]


@pytest.fixture(scope="module")
def loaded(start_module_server):
    """One patient known to both hospitals, under different names, and one to the other alone."""
    server = start_module_server(env={"TZ": "America/Denver"})
    server.client().create_all([visit(time="2024-03-31T16:30:00Z", weight=70.1)])
    server.client().create_all([
        visit(hospital=OTHER_HOSPITAL, name="王建", phone="13900000001", systolic=199),
        visit(7, hospital=OTHER_HOSPITAL, name="李娜", systolic=199),
        reading(hospital=OTHER_HOSPITAL)])
    return server


def test_times_are_in_the_stores_zone(loaded):
    [row] = rows(loaded.client("clinic"), f"""
        SELECT time, date(time), datetime(time, 'localtime'), datetime('now'),
               datetime('now', 'localtime') FROM {VISITS}""")
    assert row[:3] == ["2024-04-01 00:30:00", "2024-04-01", "2024-04-01 00:30:00"]
    now = datetime.now(timezone(timedelta(hours=8))).replace(tzinfo=None)
    assert row[3] == row[4] and abs(datetime.fromisoformat(row[3]) - now) < timedelta(minutes=30)


@pytest.mark.parametrize("call, expected", [
    ("unixepoch(time)", 1711902600),
    ("strftime('%s', time)", "1711902600"),
    ("strftime('%H %%s %s', time)", "00 %s 1711902600"),
    ("unixepoch(time, 'start of day', '+1 day')", 1711987200),
    ("unixepoch('2024-03-31T16:30:00Z')", 1711902600),
    ("unixepoch('2024-03-31 11:30 -05:00 ')", 1711902600),
    ("unixepoch(time, 'utc')", 1711902600),
    ("unixepoch(time, 'utc', 'UTC', 'localtime')", 1711902600),
    ("unixepoch(1711902600, 'unixepoch')", 1711902600),
    ("unixepoch(julianday(time))", 1711902600),
    ("unixepoch(julianday(time), 'auto')", 1711902600),
    ("datetime(unixepoch(time), 'unixepoch')", "2024-04-01 00:30:00"),
    ("datetime(strftime('%s', time), 'auto')", "2024-04-01 00:30:00"),
    ("datetime(1711902600, 'unixepoch', 'localtime')", "2024-04-01 00:30:00"),
    ("datetime(1711902600, 'unixepoch', 'utc')", "2024-03-31 16:30:00"),
    ("datetime(time, 'utc')", "2024-03-31 16:30:00"),
    ("date('2024-04-01T00:30:00+08:00')", "2024-04-01"),
    ("time('2024-03-31T16:30:00Z')", "00:30:00"),
    ("julianday('2024-03-31T16:30:00Z') - julianday(time)", 0),
    ("round((julianday(time, 'utc') - 2440587.5) * 86400)", 1711902600),
    ("coalesce(unixepoch('soon'), strftime('%s', NULL), date(time, 'later'), strftime())", None),
])
def test_seconds_since_1970_are_instants(loaded, call, expected):
    assert rows(loaded.client("clinic"), f"SELECT {call} FROM {VISITS}") == [[expected]]


def test_now_is_one_instant(loaded):
    [row] = rows(loaded.client(), """SELECT unixepoch(), unixepoch('now'), 0 + strftime('%s'),
                 unixepoch(current_timestamp), unixepoch(datetime('now', 'utc') || 'Z')""")
    assert len(set(row)) == 1 and abs(row[0] - datetime.now().timestamp()) < 1800


def test_parameters_and_values(loaded):
    admin = loaded.client()
    assert rows(admin, "SELECT ?, ?, ?, ?, ?, 70.1 + 70.2", [1, 2.5, "'；", None, True]) \
        == [[1, 2.5, "'；", None, 1, 140.3]]
    assert run(admin, "SELECT :a + @b AS n, :a; -- done", {"a": 1, "@b": 2}) \
        == {"columns": ["n", ":a"], "rows": [[3, 1]]}
    assert rows(admin, "SELECT value FROM json_each(?)", [["x", "y"]]) == [["x"], ["y"]]
    for params in [None, [1, 2], {"a": 1}, "1"]:
        run(admin, "SELECT ?", params, 400)


def test_a_patients_row_does_not_depend_on_the_question(loaded):
    admin = loaded.client()
    everyone = rows(admin, "SELECT * FROM patients")
    for name in ["王建国", "王建", "李娜"]:
        assert rows(admin, "SELECT * FROM patients WHERE name = ?", [name]) \
            == [row for row in everyone if name in row]


def test_explain_says_what_was_read(admin):
    admin.create_all(visits(300, patients=30))
    high = f"SELECT systolic, heart_rate FROM {VISITS} WHERE systolic > 168"
    assert not table_steps(admin, high)[0]["covered"]
    run(admin, f"CREATE INDEX high ON {VISITS}(systolic) INCLUDE (heart_rate)")
    [step] = table_steps(admin, high)
    assert (step["pushed_down"], step["indexes"]) == ("systolic > ?", "high")
    assert (step["covered"], step["records_read"]) == (True, 0)
    [step] = table_steps(admin, f"SELECT weight FROM {VISITS} ORDER BY time DESC LIMIT 3")
    assert step["pushed_down"] == "sort=-time"
    assert step["records_read"] in ((3, 6, 9) if IN_CLUSTER else (3,))  # each node reads its first
    for column in ["patient", "id_number"]:
        _, inner = table_steps(
            admin, f"SELECT weight FROM patients CROSS JOIN {VISITS} USING ({column})")
        assert (inner["pushed_down"], inner["records_read"]) == (f"{column} = ?", 300)
    run(admin, "DROP INDEX high")
    assert table_steps(admin, high)[0]["indexes"] != "high"


def test_a_functional_index_adds_a_column(admin, clinic):
    admin.create(visit())
    statement = f"CREATE INDEX pulse ON {VISITS}(systolic - diastolic AS pulse_pressure)"
    run(clinic, statement, status=403)
    run(admin, statement)
    assert rows(clinic, f"SELECT pulse_pressure FROM {VISITS} WHERE pulse_pressure > 54") == [[55]]
    assert admin.get("/v1/stats", measures="max(pulse_pressure)").expect(200)["rows"] \
        == [{"max(pulse_pressure)": 55}]


def test_insert_goes_through_the_normaliser(admin):
    sql = f"""INSERT INTO {VISITS} (id_number, hospital, time, method, systolic, diastolic, weight,
                                   adverse_reaction, symptoms, medications)
              VALUES ({PATIENT}, {HOSPITAL}, '2024年3月5日', '家庭', 150.4, '９５', 70.1, TRUE,
                      '2、6', ?)"""
    drugs = [{"name": "氨氯地平", "times_per_day": 1, "dose": "5mg"}]
    assert rows(admin, sql, [drugs]) == [[1, 0, 0]]
    assert rows(admin, sql, [drugs]) == [[0, 1, 0]]
    assert visit(name=None, method="2", weight=70.1, adverse_reaction=True, symptoms=["2", "6"],
                 medications=drugs).items() <= admin.history(PATIENT)[0].items()
    assert rows(admin, f"""INSERT INTO bp_reading (id_number, hospital, time, systolic, diastolic)
                           SELECT id_number, hospital, time, systolic, diastolic FROM {VISITS}""") \
        == [[1, 0, 0]]


def test_upsert_changes_only_the_columns_that_it_lists(admin, clinic):
    admin.create_all([visit(weight=70, heart_rate=66, other_signs="水肿", symptoms=["2"]),
                      visit(time="2024-03-05T09:00:00+08:00")])
    later, before = admin.history(PATIENT)
    reply = run(clinic, f"""upsert into {VISITS} (id_number, "Time", systolic, `weight`)
                            values (?, '2024-03-05', 160, NULL), (?, '2024-01-01', 130, 60)""",
                [PATIENT, PATIENT], reason="misread")
    assert reply["rows"] == [[1, 0, 1]]
    del before["weight"]
    assert admin.history(PATIENT)[:2] == [later, {**before, "systolic": 160, "version": 2}]
    assert "misread" in admin.get(f"/v1/records/{before['id']}/versions").text


@pytest.mark.threads
def test_upserts_at_once_lose_no_column(server, admin):
    admin.create(visit())

    def upsert(column):
        client = server.client()
        sql = f"UPSERT INTO {VISITS} (id_number, hospital, time, {column}) VALUES ({KEY}, 60)"
        while (reply := client.post("/v1/sql", {"sql": sql})).status != 200:
            reply.expect(409)

    columns = ["weight", "target_weight", "heart_rate", "cigarettes", "exercise_minutes"]
    with ThreadPoolExecutor(len(columns)) as pool:
        list(pool.map(upsert, columns))
    assert rows(admin, f"SELECT {', '.join(columns)}, version FROM {VISITS}") == [[60] * 5 + [6]]


def test_a_statement_writes_all_or_nothing(admin, clinic, analyst, device):
    admin.create(visit())
    into = f"INTO {VISITS} (id_number, hospital, time, systolic)"
    good = f"('{id_number(1)}', '{HOSPITAL}', '2024-03-05', 140)"
    for client, sql, status, said in [
            (admin, f"INSERT {into} VALUES {good}, ({KEY}, 'abc')", 422, "row 2: systolic"),
            (admin, f"INSERT {into} VALUES {good}, ({KEY}, 151)", 409, "systolic"),
            (admin, f"UPSERT {into} VALUES {good}, ({KEY}, 90)", 422, "row 2"),
            (admin, f"UPSERT {into} VALUES ({KEY}, 151), ({KEY}, 152)", 409, "row 2"),
            (admin, f"REPLACE {into} VALUES {good}", 400, "OR clause"),
            (admin, f"INSERT {into} VALUES {good} RETURNING id", 400, ""),
            (admin, f"EXPLAIN INSERT {into} VALUES {good}", 400, "only a query"),
            (admin, f"INSERT INTO {VISITS} SELECT * FROM {VISITS}", 400, "derived"),
            (admin, f"INSERT INTO patients (id_number) VALUES ('{PATIENT}')", 400, "patients"),
            (admin, f"{ENDLESS} INSERT {into} SELECT {KEY}, 150 FROM n", 413, "10000 rows"),
            (clinic, f"UPSERT {into} VALUES {good}, {good.replace(HOSPITAL, OTHER_HOSPITAL)}",
             403, "row 2"),
            (analyst, f"INSERT {into} VALUES {good}", 403, ""),
            (device, f"INSERT {into} VALUES {good}", 403, "")]:
        assert said in run(client, sql, status=status)["detail"]
    assert rows(admin, f"SELECT systolic, version FROM {VISITS}") == [[150, 1]]


@pytest.mark.parametrize("shared_history", [False, True])
def test_a_clinic_is_answered_as_if_others_had_stored_nothing(loaded, admin, server,
                                                              shared_history):
    admin.create(visit(time="2024-03-31T16:30:00Z", weight=70.1))
    among_others = loaded.client("clinic", shared_history=shared_history)
    alone = server.client("clinic", shared_history=shared_history)
    for sql in [
            f"SELECT count(*), max(systolic), group_concat(name) FROM {VISITS}",
            "SELECT name, phone FROM patients", "SELECT count(*) FROM bp_reading",
            "SELECT count(*) FROM patients WHERE name = '王建' OR phone = '13900000001'",
            f"SELECT name FROM patients WHERE id_number = '{id_number(7)}'",
            f"SELECT systolic FROM {VISITS} WHERE hospital = '{OTHER_HOSPITAL}'",
            f"SELECT systolic FROM {VISITS} ORDER BY systolic DESC LIMIT 1",
            f"SELECT v.hospital FROM patients CROSS JOIN {VISITS} v USING (patient)",
            f"SELECT abs(-9223372036854775807 - (systolic = 199)) FROM {VISITS}",
            f"UPSERT INTO {VISITS} (id_number, hospital, time, diastolic) "
            f"VALUES ('{PATIENT}', '{OTHER_HOSPITAL}', '2024-03-05', 199)"]:
        answers = [{**client.post("/v1/sql", {"sql": sql}).json, "request_id": None}
                   for client in (among_others, alone)]
        assert answers[0] == answers[1], sql
    ids = rows(loaded.client(), f"SELECT id FROM {VISITS} WHERE systolic = 199")
    assert rows(among_others, f"SELECT 1 FROM {VISITS} WHERE id IN (?, ?)", sum(ids, [])) == []
    [step] = table_steps(among_others, f"SELECT weight FROM {VISITS} WHERE systolic > 100")
    assert step["entries_read"] <= 1 and step["records_read"] == 1


def test_an_analyst_cannot_reach_what_identifies(loaded):
    analyst = loaded.client("analyst")
    for table in [VISITS, "patients"]:
        reply = run(analyst, f"SELECT * FROM {table}")
        assert reply["rows"] and not {"name", "id_number", "birth_date"} & set(reply["columns"])
        assert PATIENT not in str(reply) and "1956" not in str(reply["rows"][0][2:])
    assert rows(analyst, f"SELECT max(age) FROM {VISITS} WHERE weight > 0") == [[68]]
    for sql in ["SELECT name FROM patients", "SELECT count(*) FROM patients WHERE phone LIKE '1%'",
                f"SELECT id FROM {VISITS} ORDER BY birth_date", f"SELECT extra FROM {VISITS}",
                f"SELECT count(other_signs) FROM {VISITS}",
                f"SELECT 1 FROM patients JOIN (SELECT '{PATIENT}' id_number) USING (id_number)",
                "SELECT 1 FROM patients JOIN (SELECT '没有人' name) USING (name)",
                "EXPLAIN SELECT 1 FROM patients WHERE name = '王建国'"]:
        run(analyst, sql, status=403)


@pytest.mark.parametrize("sql", [
    "ATTACH '{file}' AS other", "VACUUM INTO '{file}'", "VACUUM", "REINDEX", "ANALYZE", "BEGIN",
    "PRAGMA temp_store = FILE", "PRAGMA table_list", "SELECT * FROM pragma_database_list",
    "SELECT count(*) FROM pragma_compile_options", "SELECT * FROM sqlite_master",
    "SELECT * FROM sqlite_stmt", "SELECT * FROM dbstat", "SELECT load_extension('{file}')",
    "SELECT fts3_tokenizer('simple')", "SELECT zeroblob(1)", "CREATE TABLE t (a)",
    "CREATE TEMP VIEW v AS SELECT 1", f"DROP TABLE {VISITS}", "DROP TABLE IF EXISTS t",
    "SELECT 1; SELECT 2", "", " -- nothing", "EXPLAIN", "EXPLAIN EXPLAIN SELECT 1",
    f'SELECT "sistolic" FROM {VISITS}', "SELECT x'ff'", "SELECT CAST(x'ff' AS TEXT)",
    "SELECT 1e999",
], ids=lambda sql: sql[:40])
def test_anything_else_is_refused(loaded, tmp_path, sql):
    run(loaded.client(), sql.format(file=tmp_path / "made"), status=400)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sql", [f"UPDATE {VISITS} SET systolic = 1", f"DELETE FROM {VISITS}"])
def test_update_and_delete_point_to_the_routes(loaded, sql):
    assert "/v1/records/{id}" in run(loaded.client(), sql, status=400)["hint"]


def test_no_literal_reaches_an_error_or_the_log(loaded):
    for sql in [f"SELECT 1 '{PATIENT}' '{PATIENT}'", f"SELECT '{PATIENT}", f"SELECT {PATIENT}X",
                'SELECT "王建国"', f'SELECT * FROM "{PATIENT}"',
                "SELECT json_extract('{}', name) FROM patients"]:
        problem = str(run(loaded.client(), sql, status=400))
        assert not any(text in problem + loaded.log for text in [PATIENT[:10], "王", "李"])
    assert run(loaded.client(), "SELECT '王',\n '王', FORM x y", status=400)["detail"] \
        == "line 2, column 14: syntax error"


@pytest.mark.parametrize("sql, said", [
    (f"{ENDLESS} SELECT i FROM n", "100000 rows"),
    (f"{ENDLESS} SELECT i || printf('%200000d', 1) FROM n", "64 MiB"),
    ("SELECT printf('%200000d', 1) || printf('%200000d', 2)", "256 KiB"),
    ("SELECT 1" + " " * 2**20, "1 MiB"),
    ("SELECT " + ", ".join(f"(SELECT {n} FROM patients)" for n in range(65)), "64 tables"),
], ids=["rows", "bytes", "value", "text", "tables"])
def test_sizes_are_capped(loaded, sql, said):
    assert said in run(loaded.client(), sql, status=413)["detail"]
    assert rows(loaded.client(), "SELECT count(*) FROM patients") == [[2]]


def test_time_is_capped(loaded):
    for sql in [f"{ENDLESS} SELECT count(*) FROM n",
                f"SELECT count(*) FROM {', '.join(f'{VISITS} v{n}' for n in range(30))}"]:
        run(loaded.client(), sql, status=504, timeout_ms=100)


@pytest.mark.threads
def test_slow_statements_hold_up_neither_writes_nor_histories(server, admin):
    """They end only when the server does, so whatever is answered before then did not wait."""
    ended = []

    def keep_busy(client):
        body = {"sql": f"{ENDLESS} SELECT count(*) FROM n"}
        try:
            ended.append(client.post("/v1/sql", body).status)
        except OSError:
            ended.append(None)

    threads = [threading.Thread(target=keep_busy, args=[server.client()]) for _ in range(40)]
    for thread in threads:
        thread.start()
    for record in visits(10):
        admin.create(record)
    admin.create_all(visits(10, id_number=PATIENT))
    assert len(admin.history(PATIENT)) == 10
    assert ended == []
    server.stop()
    for thread in threads:
        thread.join()
    assert set(ended) <= {503, None}


@pytest.mark.threads
def test_a_statement_reads_one_moment(server, admin):
    def write():
        client = server.client()
        for record in visits(150, patients=50):
            client.create(record)

    counts = f"""{ENDLESS} SELECT count(DISTINCT (SELECT count(*) FROM {VISITS} WHERE age > -i))
                 FROM (SELECT i FROM n LIMIT 40)"""
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            assert rows(admin, counts) == [[1]]
        writing.result()


def test_the_command_runs_a_statement_or_a_script(suifang):
    script = f"""-- two statements on a line, and a last one with no semicolon
        UPSERT INTO {VISITS} (id_number, hospital, time, name, doctor)
        VALUES ({KEY}, '王建国', 'a;b'); SELECT doctor FROM {VISITS};\n.tables\n.columns patients
        SELECT 6 * 7 AS answer"""
    words = suifang("sql", stdin=script).stdout.split()
    assert {"created", "a;b", "bp_reading", "patients", "birth_date", "42"} <= set(words)
    query = ["sql", f"SELECT name, age FROM {VISITS} WHERE name = ?", "--param", "王建国"]
    assert suifang(*query).stdout == "name    age\n王建国   67\n"
    assert suifang(*query, "--json").json == {"columns": ["name", "age"], "rows": [["王建国", 67]]}
    stopped = suifang("sql", stdin="SELECT nothing FROM patients;\nSELECT 42;", status=1)
    assert "line 1" in stopped.stderr and stopped.stdout == ""


def test_a_join_on_an_id_number_finds_other_documents_that_bear_it(admin):
    join = f"""SELECT v.systolic FROM (SELECT ? AS number) wanted
        CROSS JOIN {VISITS} v ON v.id_number = wanted.number ORDER BY 1"""
    admin.create_all([visit(systolic=151), visit(7, systolic=152)])
    assert rows(admin, join, [PATIENT]) == [[151]]
    admin.create(visit(id_type="99", systolic=153))
    assert rows(admin, join, [PATIENT]) == [[151], [153]]


def test_text_searches_answer_as_sqlite_does(loaded):
    texts = ["", "a", "aAab", "王建国王", "国王", "%a_", "!%a%", "*[a-b]", 121, 1, None]
    calls = ("instr(a, b), replace(a, b, '建x'), trim(a, b), ltrim(a, b), rtrim(a, b), "
             "a LIKE b, a LIKE b ESCAPE '!', a GLOB b")
    sql = (f"WITH t(v) AS (VALUES {', '.join('(?)' for _ in texts)}) SELECT {calls} "
           "FROM (SELECT x.v AS a, y.v AS b FROM t x, t y)")
    expected = sqlite3.connect(":memory:").execute(sql, texts)
    for row, other in zip(rows(loaded.client("admin"), sql, texts), expected, strict=True):
        assert list(map(str, row)) == list(map(str, other))


def test_work_on_large_values_keeps_to_the_deadline(loaded):
    admin = loaded.client("admin")
    large = {"text": "a" * 250_000, "part": "a" * 125_000 + "b"}
    assert rows(admin, "SELECT instr(:text, :part), length(replace(:text, :part, ''))",
                large) == [[0, 250_000]]
    run(admin, "SELECT trim(:text, :part)", large, 413)
    run(admin, "SELECT replace(:text, 'a', :part)", large, 413)
    for call in f"?1 LIKE '%{'a' * 190}b'", f"?1 GLOB '*{'a' * 190}b'", "lower(upper(?1)) = ''":
        run(admin, "SELECT " + ", ".join([" + ".join([f"({call})"] * 20)] * 25),
            [large["text"]], 504, timeout_ms=10)
