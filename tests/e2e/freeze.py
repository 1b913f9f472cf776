"""Makes tests/frozen/format-1.tar.xz with $SUIFANG, or else build/suifang.

It holds a synthetic store with one of everything, a backup of it, and the answers that it gave.
"""
import argparse
import json
import tarfile
import tempfile
from pathlib import Path

from support import (HOSPITAL, OTHER_HOSPITAL, PATIENT, Program, Server, id_number, reading, visit,
                     visits)
from support.frozen import ARCHIVE, MACHINE, PASSPHRASE, ask, audit_trail
from support.importing import amend, import_rows, undo

(CORRECTED, VOIDED, UNDONE, MERGED, ERASED, RESTRICTED, JOINED, MONITORED, DIABETIC, MOVED,
 JOURNALLED, FHIR) = map(id_number, range(200, 212))

ASTHMA = {"format": 1, "name": "asthma_followup", "number": 100, "zh": "哮喘随访", "en": "Asthma",
          "fields": [{"number": 16, "name": "peak_flow", "zh": "呼气峰流速", "en": "Peak flow",
                      "type": "number", "min": 50, "max": 900}]}
WHOLE_FORM = {
    "phone": "13800000001", "address": "城关镇东街1号", "record_number": "11019900100100001",
    "symptoms": ["2", "6"], "symptoms_other": "失眠", "heart_rate": 72, "height": 170.5,
    "weight": 70.5, "target_weight": 65, "cigarettes": 0, "adherence": "1", "classification": "2",
    "adverse_reaction": True, "adverse_reaction_text": "干咳", "next_visit": "2024-03-19",
    "medications": [{"name": "氨氯地平", "times_per_day": 1, "dose": "5mg"}, {"name": "依那普利"}],
    "doctor": "李明", "extra": {"村组": "东街一组"}}
TOKENS = {"clinic": {"role": "clinic", "hospital": OTHER_HOSPITAL, "shared_history": True},
          "device": {"role": "device", "hospital": HOSPITAL, "users": {"1": PATIENT}},
          "analyst": {"role": "analyst", "expires": "2999-12-31", "rate_limit": 500},
          "monitor": {"role": "monitor"},
          "revoked": {"role": "admin"}}


def describe_store(suifang, admin):
    """Returns the tokens' secrets, by name."""
    suifang("hospital", "add", HOSPITAL, "城关镇卫生院", "城关卫生院")
    admin.put("/v1/datasets/asthma_followup", ASTHMA).expect(200, 201)
    admin.put("/v1/rules", {"target_systolic": 135}).expect(200)
    suifang("shards", "compression", "bp_reading", "zstd")
    suifang("shards", "compression", "diabetes_followup", "lz4")
    suifang("index", "create", "by_weight", "weight DESC", "--include", "name,systolic")
    suifang("index", "create", "by_doctor", "doctor", "--global")
    suifang("index", "create", "by_pulse", "systolic - diastolic AS pulse_pressure")
    made = {name: admin.post("/v1/tokens", {"name": name, **grant}).expect(201)
            for name, grant in TOKENS.items()}
    admin.delete(f"/v1/tokens/{made['revoked']['id']}").expect(200)
    return {"admin": admin.token, **{name: token["token"] for name, token in made.items()}}


def store_each_item(admin):
    admin.create(visit(**WHOLE_FORM))
    admin.create_all([
        visit(time="2024-06-18T09:30:00+08:00", hospital=OTHER_HOSPITAL, name="王建國"),
        visit("0001", id_type="99", name="阿依古丽·买买提", sex="2", birth_date="1961-07-01"),
        reading(flags=["movement"], heart_rate=66, note="晨起"), reading(systolic=141),
        reading(item="care_event", systolic=None, diastolic=None, event="called", result="无人接听"),
        reading(item="asthma_followup", systolic=None, diastolic=None, peak_flow=420)])
    import_rows(admin, visits(300, patients=60))
    admin.post("/fhir/Patient", {
        "resourceType": "Patient", "id": "theirs-1", "name": [{"text": "张秀英"}],
        "identifier": [{"system": "urn:oid:2.16.156.10011.1.3", "value": FHIR}]},
        hospital=HOSPITAL).expect(201)
    # Enough of one patient's to fill blocks under each codec, and to train a dictionary.
    admin.create_all([reading(MONITORED, row["time"], systolic=row["systolic"], device="A-17" * 25)
                      for row in visits(3000)])
    admin.create_all([{**row, "id_number": DIABETIC}
                      for row in visits(400, item="diabetes_followup", fasting_glucose=6.4)])
    # Two chunks of a sealed file.
    return admin.post("/v1/attachments", body=bytes(range(256)) * 257, patient=PATIENT,
                      hospital=HOSPITAL, title="心电图", time="2024-03-05",
                      content_type="application/octet-stream").expect(201)


def change_records(suifang, admin):
    """Returns the records that have earlier versions."""
    corrected, voided, moved, *_ = admin.create_all(
        [visit(number, name="刘长福") for number in (CORRECTED, VOIDED, MOVED, MERGED)]
        + [visit(JOINED, hospital="城关医院")])
    amend(admin, corrected, visit(CORRECTED, systolic=160)).expect(200)
    amend(admin, voided).expect(200)
    amend(admin, moved, visit(MOVED, "2024-03-06")).expect(200)
    undo(admin, import_rows(admin, [visit(UNDONE), visit(CORRECTED, systolic=170)],
                            on_conflict="correct", reason="a later sheet"))
    admin.create_all([visit(ERASED), visit(RESTRICTED)])
    suifang("merge", MERGED, PATIENT, "--reason", "mistyped at the desk")
    suifang("hospital", "join", "城关医院", HOSPITAL)
    suifang("restrict", RESTRICTED, "--reason", "request 17")
    suifang("erase", ERASED, "--reason", "request 18")
    return [corrected, voided, moved, *admin.history(MOVED), *admin.history(JOINED),
            *admin.history(MERGED, item="hypertension_followup")]


def store_in_journal(admin):
    first, _ = admin.create_all([visit(JOURNALLED, name="赵桂兰", weight=81.4, doctor="赵芳"),
                                 visit(JOURNALLED, "2024-06-05", name="赵桂兰")])
    amend(admin, first, visit(JOURNALLED, name="赵桂兰", weight=84.1, doctor="赵芳")).expect(200)
    return first


def questions(changed, attachment):
    """Each is a token's name, a path, a body or None, and the status that it must get."""
    paths = [
        "/v1/export", "/v1/hospitals", "/v1/tokens", "/v1/merges", "/v1/withheld", "/v1/rules",
        "/v1/indexes", "/v1/compression", "/v1/imports", "/v1/imports/1", "/v1/imports/2",
        "/v1/datasets/asthma_followup/file", f"/v1/attachments/{attachment['id']}",
        f"/v1/patients/{PATIENT}?as_of=2024-12-31", f"/v1/patients/{MERGED}/records",
        "/v1/patients?name.contains=%E6%A1%82%E5%85%B0", "/v1/patients?phone=13800000001",
        "/v1/patients?record_number=11019900100100001", "/v1/patients?id_number=0001",
        "/v1/records?weight.gte=70&sort=-weight&fields=name,weight,systolic",
        "/v1/records?doctor=%E8%B5%B5%E8%8A%B3", "/v1/records?pulse_pressure.gte=65&limit=999",
        f"/v1/records?item=hypertension_followup&hospital={HOSPITAL}&from=2024",
        "/v1/stats?group_by=item,hospital,year&measures=count,patients",
        *(f"/v1/records/{record['id']}/versions" for record in changed)]
    return [("admin", path, None, 200) for path in paths] + [
        ("admin", "/v1/sql", {"sql": "SELECT * FROM patients ORDER BY patient"}, 200),
        ("clinic", f"/v1/patients/{PATIENT}/records", None, 200),
        ("analyst", "/v1/records?from=2024", None, 200),
        ("device", "/v1/tokens/self", None, 200),
        ("monitor", "/v1/tokens/self", None, 200),
        ("revoked", "/v1/tokens/self", None, 401)]


def shard_files(data):
    return {path: path.read_bytes() for path in data.rglob("*.mdb")}


def make(folder, server):
    suifang, admin = Program(server.data), server.client()
    tokens = describe_store(suifang, admin)
    attachment = store_each_item(admin)
    changed = change_records(suifang, admin)
    suifang("shards", "compact")
    audit_head = suifang("check", "--json").json["audit_head"]

    server.restart()
    before = shard_files(server.data)
    changed.append(store_in_journal(admin))
    answers = []
    for token, path, body, status in questions(changed, attachment):
        answer = ask(server.connect(tokens[token]), path, body)
        assert answer["status"] == status, (path, answer)
        answers.append({"token": token, "path": path, "body": body, "answer": answer})
    expected = {"machine": MACHINE, "tokens": tokens, "answers": answers,
                "audit": audit_trail(admin), "audit_head": audit_head}
    (folder / "expected.json").write_text(json.dumps(expected, ensure_ascii=False, indent=1))
    suifang("backup", folder / "backup", env=PASSPHRASE)
    server.kill()
    assert shard_files(server.data) == before, "the last writes are not in the journal alone"


def lasting(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(("lock", "socket")) else member


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="replace the archive")
    if not parser.parse_args().overwrite and ARCHIVE.exists():
        parser.exit(1, f"{ARCHIVE} exists. If its format is yet to be released, add --overwrite.\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        server = Server(folder / "store", folder / "log", ["--shards", "2", "--no-balancer"])
        try:
            make(folder, server.start())
        finally:
            server.close()
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in ("store", "backup", "expected.json"):
                archive.add(folder / name, name, filter=lasting)
    print(f"Wrote {ARCHIVE}: {ARCHIVE.stat().st_size} bytes")


if __name__ == "__main__":
    main()
