"""Cuffs' packets, and whose readings they are."""
import base64
import random
import struct
from datetime import datetime, timedelta, timezone

from support import HOSPITAL, PATIENT, id_number, reading

ROUTE = "/v1/devices/readings"
FLAGS = {1: "movement", 2: "loose_cuff", 4: "irregular_pulse", 32: "bad_position"}


def packet(systolic=138, diastolic=88, time=None, pulse=None, user=None, status=None):
    parts = [(2, time and struct.pack("<H5B", *time)), (4, pulse and struct.pack("<H", pulse)),
             (8, user is not None and bytes([user])), (16, status and struct.pack("<H", status))]
    return struct.pack("<B3H", sum(bit for bit, part in parts if part), systolic, diastolic,
                       0x07FF) + b"".join(part for _, part in parts if part)


def send(client, content):
    return client.post(ROUTE, body=content, content_type="application/octet-stream")


def code(reply):
    return reply.expect(422)["errors"][0]["code"]


def test_packets_without_a_time_in_either_unit_or_failed(admin, device):
    first = send(device, bytes.fromhex("00 8A 00 58 00 69 00")).expect(201)
    assert [warning["code"] for warning in first["warnings"]] == ["time_of_arrival"]
    device.post(ROUTE, {"hex": "01 BB F0 78 F0 8E F0"}).expect(201)
    assert device.post(ROUTE, {"hex": "00:FF:07:FF:07:FF:07"}).expect(200) == {
        "status": "no_reading"}
    assert device.post(ROUTE, {"base64": "AIoAWABpAA=="}).expect(200)["id"] == first["id"]
    assert sorted((row["systolic"], row["diastolic"]) for row in admin.history(PATIENT)) == [
        (138, 88), (140, 90)]

    for minutes, systolic, status in (5, 150, 200), (15, 151, 201):
        earlier = datetime.now(timezone.utc) - timedelta(minutes=minutes)
        admin.create(reading(time=earlier.isoformat(timespec="seconds"), systolic=systolic))
        send(device, packet(systolic)).expect(status)


def test_a_backlog_of_random_packets_is_read_exactly_and_only_once(admin, device):
    chance = random.Random(21)
    sent, wanted = [], []
    for day in range(28, 0, -1):
        systolic, pulse = chance.randrange(100, 170), chance.choice([None, 55, 120])
        status = chance.randrange(64)
        content = packet(chance.choice([systolic, 0xF000 + 10 * systolic]), 80,
                         (2024, 2, day, 0, 0, day % 2), pulse, status=status)
        sent.append(chance.choice([{"hex": content.hex(), "time": "2020-01-01"},
                                   {"base64": base64.b64encode(content).decode()}]))
        flags = {name for bit, name in FLAGS.items() if status & bit}
        flags |= {8: {"pulse_high"}, 16: {"pulse_low"}}.get(status & 24, set())
        wanted.append((f"2024-02-{day:02}T00:00:0{day % 2}+08:00", systolic, pulse, flags))
    assert device.post(ROUTE, sent).expect(200)["created"] == 28
    assert device.post(ROUTE, sent).expect(200)["duplicate"] == 28
    assert [(row["time"], row["systolic"], row.get("heart_rate"), set(row.get("flags", [])))
            for row in admin.history(PATIENT)] == wanted


def test_faults_and_alerts(admin, device):
    for bad in b"", packet()[:6], packet() + b"\0", b"\x02" + packet()[1:]:
        assert code(send(device, bad)) == "bad_packet"
    assert code(send(device, packet(18, 12))) == "out_of_range"
    assert code(send(device, packet(time=(2999, 1, 1, 0, 0, 0)))) == "in_the_future"
    device.post(ROUTE, {"hex": packet().hex(), "systolic": 120}).expect(422)
    device.post(ROUTE, reading(1)).expect(403)
    device.post(ROUTE, [{}] * 2001).expect(413)
    assert admin.rows("/v1/records") == []

    swapped = send(device, packet(time=(2024, 1, 1, 8, 0, 0), pulse=0x4800)).expect(201)
    assert swapped["warnings"][0]["code"] == "impossible_pulse"
    assert send(device, packet(190, 115)).expect(201)["alert"]["rule"] == "critical"
    reply = device.post(ROUTE, [
        {"hex": "zz"}, {"hex": packet(0x07FF).hex()}, 7,
        {"hex": packet(time=(0, 0, 0, 0, 0, 0)).hex(), "time": "2024-01-02T08:00:00Z"},
        {"systolic": 200, "diastolic": 120, "time": "2024-01-03T08:00:00Z"}]).expect(200)
    assert [result["status"] for result in reply["results"]] == [
        "rejected", "no_reading", "rejected", "created", "created"]
    assert reply["critical"] == [4] and "alert" in reply["results"][4]


def test_each_user_of_a_shared_cuff_is_its_own_patient(server, admin, device):
    grant = {"role": "device", "hospital": HOSPITAL}
    for users in {}, {"256": PATIENT}, {"1": "12"}, {"01": PATIENT}, {"1": 5}, [PATIENT]:
        admin.post("/v1/tokens", {**grant, "users": users}).expect(422)
    admin.post("/v1/tokens", {**grant, "role": "clinic", "users": {"1": PATIENT}}).expect(422)
    token = admin.post("/v1/tokens", {**grant, "users": {"0": PATIENT, "2": id_number(1)}}).json
    assert PATIENT not in admin.get("/v1/tokens").text
    server.restart()
    cuff = server.connect(token["token"])

    reply = cuff.post(ROUTE, [{"hex": packet(130, user=0).hex()}, {"hex": packet(user=2).hex()},
                              {"systolic": 120, "diastolic": 70, "user": 2}]).expect(200)
    assert [result["patient"] for result in reply["results"]] == [
        token["users"][user] for user in "022"]
    for user, refusal in (None, "no_user"), (1, "unbound_user"), (255, "unknown_user"):
        assert code(send(cuff, packet(user=user))) == refusal
    refused = send(device, packet(user=2))
    assert code(refused) == "unbound_user" and "--user 2=PATIENT" in refused.text
    assert code(cuff.post(ROUTE, {"hex": packet(user=0).hex(), "user": 2})) == "user_differs"
    cuff.post(ROUTE, {**reading(PATIENT), "user": 2}).expect(403)
    cuff.post("/v1/records", reading(PATIENT)).expect(403)
    assert [len(admin.history(patient)) for patient in (PATIENT, id_number(1))] == [1, 2]
