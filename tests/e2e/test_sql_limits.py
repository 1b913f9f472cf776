"""The largest, deepest and most repetitive statements end promptly, and the server goes on."""
import sqlite3
import time

import pytest

from support import HOSPITAL, id_number, visit

VISITS = "hypertension_followup"
LARGE = {"digits": "1" * 250_000, "nested": "[" * 100_000, "path": "$" + ".a" * 100_000,
         "wide": "[" + "1," * 70_000 + "{}]"}


def listed(text, count, between=", "):
    return between.join(text.format(n=n, next=n + 1) for n in range(count))


def chain(link, count, first="SELECT 1 x"):
    """WITH tables, each made by `link` from the one before, which it calls c{n}."""
    return f"WITH c0 AS ({first}), {listed(f'c{{next}} AS ({link})', count)} SELECT * FROM c{count}"


def sums(term, columns, terms=150):
    return listed(listed(term, terms, "+"), columns)


def nested(opening, count, middle="1", closing=")"):
    return opening * count + middle + closing * count


TOO_LARGE = {
    "chain": chain("SELECT x FROM c{n}", 26_000),
    "chain behind a quotation": "SELECT '--' FROM (" + chain("SELECT x FROM c{n}", 26_000) + ")",
    "doubling tables": chain("SELECT a.x FROM c{n} a, c{n} b", 100),
    "doubling unions": chain("SELECT x FROM c{n} UNION ALL SELECT x FROM c{n}", 100),
    "doubling expressions": chain("SELECT x + x x FROM c{n}", 100, f"SELECT age x FROM {VISITS}"),
    "chain of compounds": chain("SELECT x FROM c{n}" + " UNION SELECT 1" * 98, 199),
    "chain of subqueries": chain(nested("SELECT x FROM (", 12, "SELECT x FROM c{n} LIMIT 1",
                                        ") LIMIT 1"), 199),
    "chain of sums": chain("SELECT x" + "+1" * 190 + " x FROM c{n}", 199,
                           f"SELECT age x FROM {VISITS}"),
    "chain of scalars": chain("SELECT (SELECT x FROM c{n})" + "+1" * 190 + " x", 199),
    "subqueries": "SELECT " + nested("(SELECT ", 100_000),
    "brackets": "SELECT " + nested("(", 500_000),
    "signs": "SELECT " + "~" * 1_000_000 + "1",
    "sum": "SELECT 1" + "+1" * 500_000,
    "collations": "SELECT 1" + " COLLATE binary" * 60_000 + " ORDER BY 1",
    "collations behind a parameter": "SELECT $a(') WHERE 1"
                                     + ("+1" * 190 + " ISNULL COLLATE binary") * 2500,
    "compound": listed("SELECT 1", 50_000, " UNION "),
    "join": "SELECT 1 FROM " + listed(f"{VISITS} t{{n}}", 20_000),
    "calls over one window": "SELECT " + listed(
        "coalesce(" + listed("coalesce(" + listed("rank()over w", 100) + ")", 100) + ")", 4)
    + " FROM (SELECT 1 x) WINDOW w AS (ORDER BY x)",
    "named windows": "SELECT 1 WINDOW " + listed("w{next} AS (w{n})", 40_000),
    "windows": "SELECT " + ", ".join(
        listed(f"sum(1) OVER (ORDER BY {column}+{{n}})", 60, "+") for column in range(400)),
    "aggregates": "SELECT " + ", ".join(
        listed(f"sum(age+{column}*{{n}})", 100, "+") for column in range(490)) + f" FROM {VISITS}",
    "join terms": "SELECT 1 FROM (SELECT 1 x) JOIN (SELECT 1 x) USING (" + "x," * 300_000 + "x)",
    "natural joins": f"WITH t AS (SELECT {listed('1 a{n}', 490)}) SELECT 1 FROM t"
                     + " NATURAL JOIN t" * 190,
    "parameters": "SELECT 1 IN (" + "?," * 400_000 + "?)",
    "JSON path": "SELECT json_set('{}', :path, 1)",
    "JSON path in a wide array": "SELECT json_insert(:wide, '$[70000]' || substr(:path, 2), 1)",
    "repeated character": "SELECT printf('%.*c', 2000000000, 'x')",
    "repeated characters": "SELECT format('%d%%" + "%-5.200000lc" * 15_000 + "', 1)",
    "many steps on a large value": f"WITH t(x) AS (VALUES (:digits), (1)) SELECT {sums('x', 490)} "
                                   "FROM t",
}

SLOW = {
    "named parameters": "SELECT 1 IN (" + listed(":p{n}", 100_000) + ")",
    "constants": f"SELECT CASE age {listed('WHEN {n}+1 THEN {n}+2', 40_000, ' ')} END a "
                 f"FROM {VISITS}",
    "alternatives": f"SELECT 1 FROM {VISITS} WHERE " + " AND ".join(
        f"({listed(f'age = {{n}} AND systolic = {group}', 90, ' OR ')})" for group in range(90)),
    "ordered join": f"SELECT 1 FROM {VISITS} t0 " + listed(
        f"JOIN {VISITS} t{{next}} ON t{{next}}.age = t{{n}}.age", 62, " "),
    "list of large values": "SELECT 1 IN (" + listed(":digits", 100_000) + ") a",
    "aliases": f"SELECT {sums('age', 1)} a FROM {VISITS} WHERE 1 IN ({listed('a', 300_000)})",
    "deep JSON": "SELECT json_valid(:nested), count(t.fullkey) FROM json_each(:wide), "
                 f"json_tree('{nested('[', 1999, '1', ']')}') t",
    "uses of windows": "SELECT " + listed(listed("sum(1) OVER w{n}", 100, "+"), 400)
                       + " WINDOW " + listed("w{n} AS (ORDER BY 1+{n})", 100),
    "collated tests": f"SELECT 1 FROM {VISITS} WHERE age"
                      + ("+1" * 190 + " ISNULL COLLATE binary") * 32,
    "terms to push down": f"SELECT 1 FROM (SELECT DISTINCT age x FROM {VISITS}) WHERE " + listed(
        "(" + listed("(" + listed("x", 50, " AND ") + ")", 50, " AND ") + ")", 50, " AND "),
    "glob": f"SELECT :digits GLOB '{'*[1]' * 49}2', :digits LIKE '{'%1_' * 66}2'",
    "wide numbers": "SELECT " + listed("printf('%.99999999f%2000000000d', {n}, 1)", 490),
}


@pytest.fixture(scope="module")
def loaded(start_module_server):
    server = start_module_server()
    server.client().create_all([visit(n) for n in range(3)])
    return server


def send(client, sql, **more):
    started = time.monotonic()
    reply = client.post("/v1/sql", {"sql": sql, "params": LARGE, **more})
    assert time.monotonic() - started < 10
    return reply


@pytest.mark.parametrize("name", TOO_LARGE)
def test_what_is_too_deep_or_too_large_is_refused(loaded, name):
    send(loaded.client("analyst"), TOO_LARGE[name]).expect(413)


@pytest.mark.parametrize("name", SLOW)
def test_what_is_slow_keeps_to_its_deadline(loaded, name):
    for opening in "", "EXPLAIN ":
        send(loaded.client("analyst"), opening + SLOW[name], timeout_ms=50).expect(200, 413, 504)


def test_preparing_stops_at_the_deadline(loaded):
    send(loaded.client("analyst"), SLOW["named parameters"], timeout_ms=50).expect(504)


def test_large_plain_statements_are_run(loaded, admin):
    analyst = loaded.client("analyst")
    assert send(analyst, chain("SELECT x + 1 x FROM c{n} LIMIT 1", 199)).expect(200)["rows"] \
        == [[200]]
    assert send(analyst, f"SELECT length(:digits), 7 IN ({listed('{n}', 140_000, ',')}) a, "
                         f"length('{'as (' * 300}')").expect(200)["rows"] == [[250_000, 1, 1200]]
    values = ",".join(f"('{id_number(n)}','{HOSPITAL}',date('2024-03-05'),150,95,70.5,'1')"
                      for n in range(10_000))
    reply = admin.post("/v1/sql", {
        "sql": f"INSERT INTO {VISITS} (id_number, hospital, time, systolic, diastolic, weight, "
               f"method) VALUES {values}"})
    assert reply.expect(200)["rows"] == [[10_000, 0, 0]]


def test_guarded_functions_answer_as_sqlite_does(loaded):
    sql = """SELECT json_set('{"a":1}', '$.b.c', json('[1]'), '$.d', '[1]', '$.a', 2.5),
                    json_array(json_insert('[]', '$[#]', json_object('a', NULL))),
                    json_set(NULL, '$', 1), printf('%.*c %,d%% %5.2f', 3, '#', 2000000000, 2.5),
                    format('%s|%q', NULL, ''''), printf(NULL), printf('%')"""
    assert send(loaded.client(), sql).expect(200)["rows"] \
        == [list(sqlite3.connect(":memory:").execute(sql).fetchone())]
    assert "malformed JSON" in send(loaded.client(), "SELECT json_set('{', '$', 1)") \
        .expect(400)["detail"]


@pytest.mark.parametrize("columns", [
    nested("(", 400_000, "weight") + " AS a", "(" + "- " * 400_000 + "weight) AS a",
    "(weight" + "*1" * 400_000 + ") AS a", listed("weight", 100_000)],
    ids=["brackets", "signs", "product", "columns"])
def test_an_index_of_any_shape_is_refused_in_time(loaded, columns):
    send(loaded.client(), f"CREATE INDEX i ON {VISITS} ({columns})").expect(400, 413)
