"""Invented patients are repeatable, and import whole in every form."""
import csv
import hashlib
import io
import os
import re
import subprocess
from collections import Counter

import pytest
from conftest import IN_CLUSTER
from support.program import BINARY, ROOT

OPTIONS = ("--patients", "30", "--records", "200", "--hospitals", "4", "--until", "2024-12-31")


def generate(suifang, *options):
    return suifang.run("generate", *OPTIONS, *options).stdout


def test_visits_are_counted_ordered_and_repeatable(suifang):
    text = generate(suifang)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows[0]) == 26
    assert len({(row["id_number"], row["time"]) for row in rows}) == len(rows) == 200
    assert len({(row["id_number"], row["name"], row["hospital"]) for row in rows}) == 30
    assert len({row["hospital"] for row in rows}) == 4
    times = [row["time"] for row in rows]
    assert times == sorted(times) and times[-1] <= "2024-12-31"
    assert text == generate(suifang) != generate(suifang, "--seed", "2")


def test_every_form_holds_the_same_records(suifang, tmp_path):
    forms = {"plain.csv": (), "chinese.csv": ("--chinese",), "lines.ndjson": ("--format", "ndjson")}
    counts = []
    for name, options in forms.items():
        (tmp_path / name).write_text(generate(suifang, "--other-items", *options), "utf-8")
        counts.append(suifang("import", tmp_path / name, "--json").json)
    total = counts[0]["created"]
    assert total > 200
    assert [(c["created"], c["duplicate"]) for c in counts] == [(total, 0), (0, total), (0, total)]


def test_the_benchmarks_rows_stay_as_they_were_measured(suifang):
    text = generate(suifang, "--other-items")
    assert hashlib.sha256(text.encode()).hexdigest().startswith("a4b0f73161780da0")


def county(suifang, *options):
    return suifang.run("generate", "--townships", "3", "--villages", "10", "--patients", "500",
                       "--records", "2000", "--until", "2024-12-31", *options).stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_county_is_stored_as_its_rows_say(suifang, tmp_path):
    tree = {row["code"]: row for row in rows_of(county(suifang, "--tree"))}
    rows = rows_of(county(suifang))
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    villages, places, events = {}, Counter(), Counter()
    for row in rows:
        hospital = tree[row["hospital"]]
        if row["event"] in ("enrolled", "transferred"):
            assert hospital["parent"] and row["doctor"] == hospital["doctor"]
            assert hospital is not villages.get(row["id_number"])
            assert bool(row["diagnosed"] and row["grade"]) == (row["event"] == "enrolled")
            villages[row["id_number"]] = hospital
        if row["event"]:
            events[row["standing"] or row["event"]] += 1
        else:
            village = villages[row["id_number"]]
            near = {village["code"]: "village", village["parent"]: "township"}
            places[near.get(row["hospital"], hospital["name"])] += 1
    assert [place for place, _ in places.most_common()] == ["village", "township", "县人民医院"]
    assert sum(places.values()) == 2000 and events["enrolled"] == 500
    assert all(0 < events[kind] < 25 for kind in ("died", "moved_away", "transferred", "pending"))

    for form, stored in [((), "created"), (("--chinese",), "duplicate")]:
        (tmp_path / "tree.csv").write_text(county(suifang, "--tree", *form), "utf-8")
        (tmp_path / "rows.csv").write_text(county(suifang, *form), "utf-8")
        loaded = suifang("hospital", "import", tmp_path / "tree.csv", "--json").json
        assert loaded["unchanged" if form else "added"] == len(tree) == 14
        assert suifang("import", tmp_path / "rows.csv", "--json").json[stored] == len(rows)
    waiting = suifang("transfers", "--limit", "100", "--json").json["transfers"]
    assert len(waiting) == events["pending"]
    report = suifang("report", "national", "--year", "2024", "--json").json
    assert all(tree[row["hospital"]]["parent"] for row in report["rows"] if row["managed"])


@pytest.mark.skipif(IN_CLUSTER, reason="a node has too few shards for so many runs of keys")
def test_a_page_of_a_whole_county_reads_only_its_records(suifang, start_server, data):
    text = suifang.run("generate", "--townships", 30, "--patients", 7000, "--records", 140_000,
                       "--until", "2024-12-31").stdout
    suifang("import", "-", stdin=text)
    admin = start_server(data=data).client()
    page = admin.get("/v1/records", explain=True).expect(200)
    assert page["plan"]["entries_read"] > 8192 and page["plan"]["records_read"] <= 21
    last_day = [row["id_number"] for row in rows_of(text) if row["time"] == "2024-12-31"]
    assert len(last_day) > 20
    assert Counter(last_day) >= Counter(record["id_number"] for record in page["records"])
    assert [record["time"] for record in page["records"]] == ["2024-12-31"] * 20


def test_the_largest_county_has_no_two_siblings_of_one_name(suifang):
    for townships in (50, 200):
        tree = rows_of(suifang.run("generate", "--townships", townships, "--villages", 10000,
                                   "--tree").stdout)
        assert len({(row["parent"], row["name"]) for row in tree}) == 10001 + townships
        assert len({row["code"] for row in tree}) == len(tree)


def test_the_demo_prints_a_way_in_for_each_role(start_server, tmp_path):
    def make_demo():
        return subprocess.run([ROOT / "scripts/make-demo", tmp_path / "demo", "450"], text=True,
                              env={**os.environ, "SUIFANG": str(BINARY)}, capture_output=True)

    made = make_demo()
    assert made.returncode == 0, made.stderr
    assert "exists already" in make_demo().stderr
    assert [path.name for path in tmp_path.glob("demo*")] == ["demo"]
    passwords = dict(re.findall(r"^  (\w+) +(\S+)", made.stdout, re.M))
    assert len(set(passwords.values())) == 5
    server = start_server(data=tmp_path / "demo")
    users = server.client().get("/v1/users").expect(200)["users"]
    assert {user["username"]: user["role"] for user in users} == {
        "bureau": "admin", "township": "clinic", "village": "clinic", "analyst": "analyst",
        "auditor": "auditor"}
    for username, password in passwords.items():
        session = server.connect(None).post("/v1/sessions", {"username": username,
                                                             "password": password})
        assert session.expect(201)["needs"] == "password"


@pytest.mark.parametrize("options", [
    "--patients 1 --records 5000", "--villages 5", "--tree", "--townships 2 --hospitals 4",
    "--townships 3 --villages 2", "--townships 1 --villages 201",
    "--townships 1 --tree --format ndjson"])
def test_impossible_counts_are_wrong_usage(suifang, options):
    suifang.run("generate", *options.split(), status=2)
