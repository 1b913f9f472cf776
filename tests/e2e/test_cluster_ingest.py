"""Batches, imports and undoing them, with the nodes asked one by one."""
from concurrent.futures import ThreadPoolExecutor

from support import csv_of, id_number, visit, visits, wait_until
from support.importing import counts, exported, finished, undo


def many(count):
    return [visit(number) for number in range(count)]


def state_at(client, number):
    """As the import's own page and the list give it, or None while the node cannot say."""
    page, listed = client.get(f"/v1/imports/{number}"), client.get("/v1/imports")
    if page.status == listed.status == 200:
        return page.json["state"], listed.json["imports"][0]["state"]
    return None


def test_a_batch_has_the_same_outcomes_through_any_node(cluster):
    clients = [node.client() for node in cluster.nodes]
    clients[0].create_all([visit(1), visit(2)])
    clients[0].put(f"/v1/patients/{id_number(2)}/restriction", reason="asked").expect(200)
    for day, client in enumerate(clients, 10):
        fresh = [visit(number, f"2024-03-{day}", hospital=f"乡卫生院{day}") for number in range(3, 43)]
        odd = [visit(1), visit(1, systolic=171), visit(2), {**fresh[0], "systolic": 172}]
        reply = client.post("/v1/records/batch", fresh + odd).expect(200)
        assert counts(reply) == (40, 1, 0, 3)
        duplicate, conflict, refused, repeated = reply["results"][40:]
        assert (duplicate["status"], conflict["status"]) == ("duplicate", "conflict")
        assert "restricted" in refused["errors"][0]["message"]
        assert repeated["other_index"] == 0
    assert len(exported(clients[1])) == 121


def test_an_import_is_followed_run_and_undone_from_other_nodes(cluster):
    first, second, third = (node.client() for node in cluster.nodes)
    number = second.post("/v1/imports", body=csv_of(many(5000)), hold=True).expect(201)["import"]
    path = f"/v1/imports/{number}"
    third.post(f"{path}/undo").expect(409)
    first.post(f"{path}/files", body=csv_of([visit(0, "never")])).expect(200)
    done = finished(first, third.post(f"{path}/run"))
    assert counts(done) == (5000, 0, 0, 1)
    assert "never" in third.get(f"{path}/rejects").text

    with ThreadPoolExecutor() as pool:  # other writes do not hold an undo up
        beside = pool.submit(lambda: [second.create(row) for row in visits(60, systolic=181)
                                      if row["time"] != visit()["time"]])
        assert undo(third, done)["voided"] == 5000
    assert len(exported(first)) == len(beside.result())
    assert {state_at(client, number) for client in (first, second, third)} == {("undone",) * 2}
    assert first.post("/v1/check").expect(200)["problems"] == []


def test_an_import_whose_node_is_silent_can_be_undone_and_stays_so(cluster):
    importer, bystander, other = cluster.nodes
    client = other.client()
    number = importer.client().post("/v1/imports", body=csv_of(many(60000))).expect(202)["import"]
    path = f"/v1/imports/{number}"
    assert state_at(bystander.client(), number) == ("running",) * 2
    client.post(f"{path}/undo").expect(409)
    wait_until(lambda: client.get("/v1/records", limit=1).expect(200)["records"], "some rows")
    importer.pause()
    wait_until(lambda: state_at(client, number) == ("interrupted",) * 2, "the others to notice")

    def undone():
        reply = client.post(f"{path}/undo")  # it fails while a shard has no owner
        return reply.status == 202 and finished(client, reply)["state"] == "undone"

    wait_until(undone, "the undo")
    importer.resume()
    wait_until(lambda: "could not record the end" in importer.log, "the import to give up")
    cluster.settle()
    assert state_at(importer.client(), number) == ("undone",) * 2
    assert exported(client) == []
