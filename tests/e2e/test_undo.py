"""Correcting, voiding and undoing, by example and against a model."""
import random

import pytest

from support import OTHER_HOSPITAL, PATIENT, csv_of, id_number, visit, visits, wait_until
from support.importing import amend, counts, exported, import_rows, undo


def versions(client, record):
    return client.get(f"/v1/records/{record['id']}/versions").expect(200)["versions"]


def pressures(client):
    return sorted(record["systolic"] for record in exported(client))


def test_a_correction_is_a_new_version(server, admin, clinic, analyst):
    made = clinic.create(visit(other_signs="下肢水肿"))
    path = f"/v1/records/{made['id']}"
    read = clinic.get(path)
    changed = {**read.expect(200), "systolic": 155}
    tag = {"If-Match": read.headers["ETag"]}
    clinic.put(path, changed, reason="typo").expect(428)
    clinic.put(path, changed, headers=tag).expect(400)
    clinic.put(path, {**changed, "systolic": "abc"}, headers=tag, reason="typo").expect(422)
    reply = clinic.put(path, changed, headers=tag, reason="抄错了")
    assert reply.expect(200)["status"] == "corrected" and reply.headers["ETag"] == '"2"'
    clinic.put(path, changed, headers=tag, reason="again").expect(412)
    assert clinic.post("/v1/records", visit(other_signs="下肢水肿")).expect(200)["version"] == 2

    assert amend(admin, reply.json, reason="wrong patient").expect(200)["status"] == "voided"
    clinic.get(path).expect(404)
    history = versions(clinic, made)
    assert [(each.get("systolic"), each.get("reason"), each["voided"]) for each in history] == \
        [(150, None, False), (155, "抄错了", False), (None, "wrong patient", True)]
    assert history[0]["author"] == history[1]["author"] != history[2]["author"]
    assert history[0]["sources"] == ["direct"] and history[0]["other_signs"] == "下肢水肿"

    hidden = {"id_number", "name", "birth_date", "other_signs", "reason"}
    assert not any(hidden & set(each) for each in versions(analyst, made))
    other = server.connect(admin.post("/v1/tokens", {"role": "clinic", "hospital": OTHER_HOSPITAL})
                           .expect(201)["token"])
    other.get(f"{path}/versions").expect(404)
    amend(other, admin.create(visit(1))).expect(404)


def test_a_corrected_date_links_two_records(admin):
    old = admin.create(visit())
    admin.create(visit(time="2024-03-07", systolic=170))
    amend(admin, old, visit(time="2024-03-07")).expect(409)
    new = amend(admin, old, visit(time="2024-03-06")).expect(200)
    assert versions(admin, old)[-1]["moved_to"] == new["id"] != old["id"]
    assert versions(admin, new)[0]["moved_from"] == old["id"]


def test_a_page_goes_on_past_a_void(admin):
    admin.create_all(visits(30))
    path = f"/v1/patients/{id_number(0)}/records"
    first = admin.get(path, limit=10).expect(200)
    admin.create(visit(0))
    amend(admin, first["records"][-1]).expect(200)
    rest = admin.get(path, limit=100, cursor=first["next"]).expect(200)["records"]
    assert [record["time"] for record in rest] == [row["time"] for row in visits(20)][::-1]


def test_undo_leaves_what_a_later_file_also_sent(suifang, tmp_path):
    january, february = tmp_path / "january.csv", tmp_path / "february.csv"
    january.write_text(csv_of(visits(5)))
    february.write_text(csv_of(visits(8)[3:]))
    number = suifang("import", january, "--json").json["import"]
    suifang("import", february)
    text = suifang("imports", "undo", number).stdout
    assert "3 voided" in text and "some other way: 2" in text
    assert sorted(record["time"] for record in suifang("export").ndjson) == \
        [row["time"] for row in visits(8)[3:]]
    assert suifang("imports", "undo", number, "--json").json["undo"]["voided"] == 3
    assert counts(suifang("import", january, "--json").json) == (3, 2, 0, 0)
    suifang("imports", "undo", 99, status=1)
    suifang("check")


def test_undo_reverts_corrections_and_reports_later_edits(admin):
    first = import_rows(admin, [visit(1, systolic=141), visit(2, systolic=142)])
    second = import_rows(admin, [visit(1, systolic=151), visit(2, systolic=152)],
                         on_conflict="correct", reason="second reading")
    [edited] = admin.history(id_number(2))
    amend(admin, edited, visit(2, systolic=162)).expect(200)
    assert undo(admin, second).items() >= {"reverted": 1, "voided": 0, "edited_since": 1,
                                           "edited_records": [edited["id"]]}.items()
    assert pressures(admin) == [141, 162]
    history = versions(admin, admin.history(id_number(1))[0])
    assert [(each["sources"], each.get("withdrawn", False)) for each in history] == \
        [([f"import {first['import']}"], False), ([], True), ([f"import {first['import']}"], False)]
    assert undo(admin, first)["voided"] == 1
    assert pressures(admin) == [162]


def names(client, **search):
    return sorted(patient["name"] for patient in client.rows("/v1/patients", "patients", **search))


@pytest.mark.parametrize("joined", [False, True])
def test_undo_takes_back_the_spellings_that_only_it_sent(admin, suifang, joined):
    wrong = {"name": "错名", "phone": "13800000000"}
    suifang("sql", "CREATE INDEX by_name ON hypertension_followup (name)")
    admin.create(visit(1, name="甲"))
    admin.create(visit(9, name="壬", hospital=OTHER_HOSPITAL))
    mistaken = import_rows(admin, [
        visit(1, **wrong),  # a duplicate, which brings only its spelling
        visit(2, **wrong),  # a patient whom nobody else sends
        visit(3, **wrong),  # a visit that is sent again under the right name
        visit(4, name="丁", phone="")])
    if joined:
        suifang("hospital", "join", visit()["hospital"], OTHER_HOSPITAL)
    import_rows(admin, [visit(3, name="丙"), visit(4, name="丁", time="2024-03-06")])
    assert names(admin, name="错名") == sorted(["甲", "错名", "错名"])
    [voided] = admin.history(id_number(2))

    undo(admin, mistaken)
    assert names(admin) == sorted("甲丙丁壬")
    assert sorted(record["name"] for record in exported(admin)) == sorted("甲丙丁壬")
    assert names(admin, name="错名") == names(admin, phone=wrong["phone"]) == []
    assert exported(admin, name="错名") == [] and len(exported(admin, name="丙")) == 1
    assert "phone" not in admin.get(f"/v1/patients/{id_number(1)}").expect(200)
    admin.get(f"/v1/patients/{id_number(2)}").expect(404)
    assert versions(admin, voided)[0]["name"] == "错名"
    assert admin.create(visit(2, name="乙"))["warnings"] == []
    assert import_rows(admin, [visit(1, **wrong)])["warnings"][0]["code"] == "name_differs"
    suifang("check")


def test_a_reference_to_the_patient_does_not_bring_back_a_withdrawn_name(admin):
    patient = admin.create(visit(name="甲"))["patient"]
    undo(admin, import_rows(admin, [visit(name="错名")]))

    def coded(code):
        return {"coding": [{"system": "http://loinc.org", "code": code}]}

    admin.post("/fhir/Observation", {
        "resourceType": "Observation", "status": "final", "code": coded("85354-9"),
        "subject": {"reference": f"Patient/{patient}"}, "effectiveDateTime": "2024-03-06",
        "performer": [{"identifier": {"value": visit()["hospital"]}}],
        "component": [{"code": coded(code), "valueQuantity": {"value": value, "code": "mm[Hg]"}}
                      for code, value in [("8480-6", 140), ("8462-4", 90)]]}).expect(201)
    assert [record["name"] for record in exported(admin)] == ["甲", "甲"]


def test_a_spelling_goes_with_the_last_import_that_sent_it(admin):
    first = import_rows(admin, [visit(name="错名")])
    import_rows(admin, [visit(name="甲")])
    last = import_rows(admin, [visit(name="错名", time="2024-03-06")])
    undo(admin, first)
    assert names(admin, name="错名") == ["错名"]
    undo(admin, last)
    assert [record["name"] for record in exported(admin)] == ["甲"]


@pytest.mark.threads
def test_an_undo_cut_off_resumes(server, admin, suifang):
    imported = import_rows(admin, visits(24000, patients=600))
    admin.create(visit())
    path = f"/v1/imports/{imported['import']}"
    admin.post(f"{path}/undo").expect(202)
    wait_until(lambda: admin.get(path).expect(200).get("progress", {"rows": 1})["rows"])
    server.kill()
    server.start()
    wait_until(lambda: admin.get(path).expect(200)["state"] == "undone")
    assert [record["id_number"] for record in exported(admin)] == [PATIENT]
    suifang("check")


class Model:
    """A record is a list of claims, each [systolic or None for a void, those who made it].

    It shows its last claim that someone still makes. An undo only forgets who made one.
    """

    def __init__(self):
        self.records = {}

    @staticmethod
    def shown(record):
        return next((value for value, makers in reversed(record) if makers), None)

    def send(self, patient, value, source, mode):
        records = self.records.setdefault(patient, [])
        same = [makers for record in records for held, makers in record if held == value and makers]
        live = [record for record in records if self.shown(record)]
        if same and mode == "correct" and value not in map(self.shown, live):
            return "rejected"
        for makers in same:
            makers.add(source)
        if same:
            return "duplicate"
        if not live or mode == "keep":
            records.append([[value, {source}]])
            return "created"
        if mode == "correct" and len(live) == 1:
            live[0].append([value, {source}])
            return "corrected"
        return "rejected"

    def undo(self, source):
        for records in self.records.values():
            for record in records:
                for _, makers in record:
                    makers.discard(source)

    def live(self):
        """(ID number, position among that patient's records, systolic)."""
        return sorted((id_number(patient), position, self.shown(record))
                      for patient, records in self.records.items()
                      for position, record in enumerate(records) if self.shown(record))


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_imports_corrections_and_undos_matches_a_model(seed, server, admin, suifang):
    draw, model, imports = random.Random(seed), Model(), []
    patients = {id_number(patient): patient for patient in range(6)}
    stored = []
    for step in range(50):
        action = draw.choice(["import"] * 4 + ["undo"] * 3 + ["amend", "amend", "post"])
        mode = draw.choice(["reject", "correct", "correct", "keep"])
        sent = [(draw.randrange(6), draw.randrange(140, 145)) for _ in range(draw.randint(1, 7))]
        if action == "import":
            imports.append(import_rows(admin, [visit(patient, systolic=value)
                                               for patient, value in sent], on_conflict=mode))
            outcomes = [model.send(*row, imports[-1]["import"], mode) for row in sent]
            assert counts(imports[-1]) == tuple(
                map(outcomes.count, ("created", "duplicate", "corrected", "rejected"))), step
        elif action == "undo" and imports:
            chosen = draw.choice(imports[-6:])
            undo(admin, chosen)
            model.undo(chosen["import"])
        elif action == "amend" and stored:
            record, value = draw.choice(stored), draw.choice([None, sent[0][1], sent[0][1]])
            patient = patients[record["id_number"]]
            amend(admin, record, value and visit(patient, systolic=value)).expect(200)
            if value != record["systolic"]:
                model.records[patient][int(record["id"][-2:], 16)].append([value, {"direct"}])
        elif action == "post":
            admin.post("/v1/records", visit(sent[0][0], systolic=sent[0][1]), on_conflict=mode)
            model.send(*sent[0], "direct", mode)
        if step == 25:
            server.restart()
        stored = exported(admin)
        assert sorted((record["id_number"], int(record["id"][-2:], 16), record["systolic"])
                      for record in stored) == model.live(), (step, action)
    suifang("check")
