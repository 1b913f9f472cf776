"""Importing over HTTP, and reading back what is stored."""
import json

from .records import csv_of
from .waiting import wait_until


def finished(client, reply):
    """Follows the import that `reply` queued, and returns how it ended."""
    path = f"/v1/imports/{reply.expect(202)['import']}"

    def ended():
        described = client.get(path).expect(200)
        return "progress" not in described and described

    return wait_until(ended, "the import to end")


def import_rows(client, rows, **options):
    """Imports flat records as one CSV file, which must be read."""
    result = finished(client, client.post("/v1/imports", body=csv_of(rows), **options))
    assert result["state"] in ("done", "previewed"), result
    return result


def undo(client, imported):
    result = finished(client, client.post(f"/v1/imports/{imported['import']}/undo"))
    assert result["state"] == "undone", result
    return result["undo"]


def counts(result):
    return tuple(result[name] for name in ("created", "duplicate", "corrected", "rejected"))


def exported(client, **filters):
    reply = client.get("/v1/export", **filters)
    assert reply.status == 200, reply.text
    return [json.loads(line) for line in reply.body.splitlines()]


def amend(client, stored, replacement=None, reason="checked against the paper form"):
    """Corrects a stored record, or with no replacement voids it. Returns the response."""
    return client.request("PUT" if replacement else "DELETE", f"/v1/records/{stored['id']}",
                          replacement, reason=reason,
                          headers={"If-Match": f'"{stored["version"]}"'})
