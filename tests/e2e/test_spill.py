"""Sorts, temporary tables and workbooks that outgrow memory go to disk, sealed."""
import json
import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from conftest import IN_CLUSTER
from support import visit
from support.disk import UNLIMITED, Disk
from support.waiting import wait_until

VISITS = "hypertension_followup"
COUNT = 8000
MARK = "随访记录"


def numbers(count):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count})"


def padded(number, width):
    return f"printf('%05d{MARK}%{width}s', {number}, '')"


def remark(n):
    """3,000 bytes, so that a few thousand rows outgrow memory. The first thousand come twice."""
    return f"{n * 7919 % 7000:04}" + MARK * 249


def rows(client, sql):
    return client.post("/v1/sql", {"sql": sql}).expect(200)["rows"]


def fill(server):
    admin = server.client()
    form = admin.get(f"/v1/datasets/{VISITS}/file").json
    form["fields"].append({"number": 127, "name": "story", "zh": "经过", "en": "Story",
                           "type": "text"})
    admin.put(f"/v1/datasets/{VISITS}", form).expect(200)
    for start in range(0, COUNT, 2000):
        admin.create_all([visit(n, story=remark(n), systolic=100 + n % 97)
                          for n in range(start, start + 2000)])
    return server


@pytest.fixture(scope="module")
def filled(start_module_server):
    return fill(start_module_server())


def test_a_long_sort_gives_every_row_in_order(filled):
    admin = filled.client()
    expected = sorted(((remark(n), 100 + n % 97) for n in range(COUNT)), reverse=True)
    query = {"item": VISITS, "sort": "-story,-systolic", "fields": "story,systolic"}
    exported = map(json.loads, admin.get("/v1/export", **query).body.splitlines())
    assert [(row["story"], row["systolic"]) for row in exported] == expected
    for offset in 4000, COUNT - 2:
        page = admin.get("/v1/records", offset=offset, limit=5, **query).expect(200)["records"]
        assert [(row["story"], row["systolic"]) for row in page] == expected[offset:offset + 5]


def test_groups_that_outgrow_memory_are_whole(filled):
    sums = {}
    for n in range(COUNT):
        sums[remark(n)[:4]] = sums.get(remark(n)[:4], 0) + 100 + n % 97
    assert rows(filled.client(), f"SELECT substr(story, 1, 4), sum(systolic) FROM {VISITS} "
                                 "GROUP BY story") == sorted(map(list, sums.items()))


def test_sql_sorts_more_than_its_share_of_memory(start_server):
    admin = start_server("--memory-mib", "64").client()
    text = padded("i * 7919 % 2000", 20_000)
    assert rows(admin, f"""{numbers(2000)} SELECT 0 + t
        FROM (SELECT {text} AS t FROM n ORDER BY 1 LIMIT -1)""") == [[n] for n in range(2000)]
    assert rows(admin, f"""{numbers(2000)}, t AS MATERIALIZED (SELECT {text} AS v FROM n)
        SELECT sum(0 + v), sum(length(v)) FROM t""") == [[1999 * 1000, 2000 * 20_009]]
    assert rows(admin, f"{numbers(210)} SELECT count(DISTINCT {padded('i % 200', 20_000)}) "
                       "FROM n") == [[200]]
    assert rows(admin, f"""{numbers(2100)} SELECT sum(c), count(*)
        FROM (SELECT count(*) AS c FROM n GROUP BY {text})""") == [[2100, 2000]]
    hoard = f"{numbers(2)} SELECT " + ", ".join(
        f"max(printf('%200000d', i + {n}))" for n in range(400)) + " FROM n"
    assert "MiB" in admin.post("/v1/sql", {"sql": hoard}).expect(413)["detail"]


@pytest.mark.skipif(IN_CLUSTER, reason="it looks into one process")
def test_a_statement_spills_to_one_sealed_file(filled):
    def spills():
        found = []
        for link in Path(f"/proc/{filled.process.pid}/fd").iterdir():
            try:
                if "scratch-" in os.readlink(link):
                    found.append(link.open("rb"))
            except FileNotFoundError:
                pass
        return found

    sql = f"""{numbers(5000)}, t AS MATERIALIZED (SELECT {padded('i', 10_000)} AS v FROM n)
              SELECT count(*) FROM (SELECT v FROM t GROUP BY v) a, n b, n c"""
    with ThreadPoolExecutor() as pool:
        wait_until(lambda: not spills(), "earlier spills to be closed")
        reply = pool.submit(filled.connect(filled.admin_token).post, "/v1/sql",
                            {"sql": sql, "timeout_ms": 2000})
        [file] = wait_until(spills, "the statement to spill")
        while not reply.done():
            assert len(spills()) <= 1
            wait([reply], 0.1)
    with file:
        content = file.read()
    assert len(content) > 4096 and MARK.encode() not in content and b" " * 16 not in content
    assert not spills()


@pytest.mark.skipif(IN_CLUSTER, reason="it injects faults into one process's system calls")
def test_a_spill_leaves_room_on_the_disk(start_server, tmp_path):
    disk = Disk(tmp_path / "disk")
    admin = start_server(data=disk.data, env=disk.env).client()
    admin.create_all([visit(n) for n in range(500)])
    disk.control.shown_bytes = 1 << 20
    sort = f"{numbers(-1)} SELECT {padded('i', 200_000)} FROM n ORDER BY -i"
    assert "free disk" in admin.post("/v1/sql", {"sql": sort}).expect(507)["detail"]
    admin.get("/v1/export", format="xlsx").expect(507)
    disk.control.shown_bytes = UNLIMITED
    assert admin.get("/v1/export", format="xlsx").status == 200
