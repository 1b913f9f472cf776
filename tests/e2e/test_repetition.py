"""However repetitive a write is, it meets a stated limit and leaves room for others."""
from support import OTHER_HOSPITAL, PATIENT, reading, visit
from support.importing import amend, counts

BATCH = "/v1/records/batch"


def test_corrections_of_one_visit_stop_at_a_limit(clinic):
    rows = [visit(other_signs=f"sign {n}") for n in range(10000)]
    reply = clinic.post(BATCH, rows, on_conflict="correct").expect(200)
    assert counts(reply) == (1, 0, 999, 9000)
    assert "1000 versions" in reply["results"][-1]["errors"][0]["message"]
    again = clinic.post(BATCH, rows[:1000]).expect(200)
    assert (again["duplicate"], again["superseded"]) == (1000, 999)
    mended = amend(clinic, clinic.history(PATIENT)[0], visit()).expect(200)
    assert amend(clinic, mended).expect(200)["version"] == 1002


def test_large_versions_stop_sooner(clinic):
    extra = {f"column {n}": "x" * 990 for n in range(60)}
    rows = [visit(other_signs=f"sign {n}", extra=extra) for n in range(80)]
    assert counts(clinic.post(BATCH, rows, on_conflict="correct").expect(200)) == (1, 0, 69, 10)


def test_identifiers_are_found_among_many_readings_of_one_time(clinic):
    clinic.create_all([reading(identifier=f"r{n}") for n in range(256)])
    rows = [reading(identifier=f"r{n}", systolic=150) for n in range(300)]
    assert counts(clinic.post(BATCH, rows, on_conflict="correct").expect(200)) == (0, 0, 256, 44)


def test_a_clinic_cannot_use_up_a_patients_spellings(server, admin, clinic, suifang):
    rows = [visit(phone=str(13900000000 + n)) for n in range(4200)]
    assert counts(clinic.post(BATCH, rows).expect(200)) == (1, 1023, 0, 3176)
    assert counts(clinic.post(BATCH, rows[:1024]).expect(200)) == (0, 1024, 0, 0)
    other = server.client("clinic", hospital=OTHER_HOSPITAL)
    reply = other.post(BATCH, [{**row, "hospital": OTHER_HOSPITAL} for row in rows[:20]])
    assert counts(reply.expect(200)) == (1, 15, 0, 4)
    admin.create(visit(hospital="470100034"))
    suifang("check")
