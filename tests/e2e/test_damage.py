"""Invariants 8 to 10: a file that is damaged, missing, misplaced or newer is an error."""
import ctypes
import json
import random
import re
import shutil
import struct

import pytest

from support import HOSPITAL, Program, csv_of
from support.disk import copy_store, lasting_files, sample
from support.workload import records

PAGE, MARK_BYTES = 4096, 40
FIRST, SECOND = "shards/0001.mdb", "shards/0002.mdb"


def make_store(folder, start_server):
    """Two shards, written three times. Gives the store, and a copy from before the last."""
    suifang = Program(folder / "data")
    start_server("--shards", 2, data=suifang.data).stop()
    for first in (0, 100, 200):
        copy_store(suifang.data, folder / "earlier")
        suifang("import", "-", stdin=csv_of(records(first, 100)))
    return suifang.data, folder / "earlier"


@pytest.fixture(scope="module")
def stores(start_module_server, tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("sound"), start_module_server)


@pytest.fixture(scope="module")
def truth(stores, tmp_path_factory):
    exported = Program(copy_store(stores[0], tmp_path_factory.mktemp("truth")))("export")
    assert len(exported.ndjson) == 300
    return exported.output


@pytest.fixture
def data(stores, tmp_path):
    return copy_store(stores[0], tmp_path / "data")


def flip(path, bit):
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)


def assert_refused(suifang, complaint):
    """And the refusal has changed nothing, so that the fault can still be put right."""
    before = lasting_files(suifang.data)
    refusal = suifang("export", status=1)
    assert complaint in refusal.stderr and not refusal.output
    assert lasting_files(suifang.data) == before


def assert_right_or_an_error(suifang, truth):
    """Nothing crashes. `check` finds whatever stops a read, and a store that it passes can be
    written."""
    untouched = Program(copy_store(suifang.data, suifang.data.with_name("untouched")))
    export = suifang("export", status=None)
    checked = untouched("check", status=None)
    if export.output != truth:
        assert export.status and truth.startswith(export.output) and checked.status
    if checked.status:
        assert re.search("damaged|cut short|missing or empty|another", checked.stderr)
    else:
        untouched("import", "-", stdin=csv_of(records(300, 100)))
        untouched("check")


def bits_of_pages(content, is_wanted):
    return [8 * at + bit for at in range(len(content)) for bit in range(8)
            if is_wanted(content[at - at % PAGE + 10], at % PAGE)]


BRANCH, LEAF, OVERFLOW, META = 1, 2, 4, 8
PLACES = {
    "blocks": lambda kind, at: kind not in (BRANCH, LEAF, META),
    "tree": lambda kind, at: kind in (BRANCH, LEAF) and (at < 32 or at >= PAGE - 200),
    "headers": lambda kind, at: kind == OVERFLOW and at < 16,
    "roots": lambda kind, at: kind == META and at < 152,
}


@pytest.mark.parametrize("place", PLACES)
def test_a_flipped_bit_in_a_shard(stores, truth, suifang, data, place):
    bits = bits_of_pages((data / FIRST).read_bytes(), PLACES[place])
    for bit in sample(random.Random(1), bits, 8):
        print(f"bit {bit % 8} of byte {bit // 8 % PAGE} of page {bit // 8 // PAGE}")
        flip(copy_store(stores[0], data) / FIRST, bit)
        assert_right_or_an_error(suifang, truth)


FREE_LIST_ROOT, BLOCKS_ROOT, VERSION = 80, 128, 144  # in a meta page


def root_of(content, tree):
    """Where its page starts."""
    _, root = max([struct.unpack_from("=Q", content, meta + at)[0] for at in (VERSION, tree)]
                  for meta in (0, PAGE))
    return root * PAGE


def pointers(content, page=None):
    """Where each block's size, key and page number are kept, by its key."""
    page, found = page or root_of(content, BLOCKS_ROOT), {}
    for slot in range(16, struct.unpack_from("=H", content, page + 12)[0], 2):
        node = page + struct.unpack_from("=H", content, page + slot)[0]
        child, overflows, key_bytes = struct.unpack_from("=IHH", content, node)
        end = node + 8 + key_bytes
        if content[page + 10] == BRANCH:
            found |= pointers(content, child * PAGE)
        elif overflows:
            found[content[node + 8:end]] = slice(node, end + 8)
    return found


def test_a_pointer_to_an_old_copy_of_a_block_is_not_followed(suifang, data):
    """The copy's checksum holds, and most often it joins the blocks on both sides too."""
    suifang("import", "-", stdin=csv_of(records(300, 1500)))
    before = (data / FIRST).read_bytes()
    suifang("import", "-", "--on-conflict", "correct", stdin=csv_of(
        [{**record, "systolic": record["systolic"] + 1} for record in records(880, 30)]))
    after = (data / FIRST).read_bytes()
    old, new = pointers(before), pointers(after)
    *_, moved = (key for key in old if key in new and before[old[key]][-8:] != after[new[key]][-8:])
    content = bytearray(after)
    content[new[moved]] = before[old[moved]]
    (data / FIRST).write_bytes(content)
    refusal = suifang("sql", "SELECT sum(systolic) FROM hypertension_followup "
                      f"WHERE hospital = '{HOSPITAL}' AND time LIKE '1990-01-23%'", status=1)
    assert "the page structure is damaged in " + FIRST in refusal.stderr and not refusal.output


def test_a_damaged_list_of_free_pages_stops_only_writes_to_the_file(suifang, data, truth):
    flip(data / FIRST, 8 * (root_of((data / FIRST).read_bytes(), FREE_LIST_ROOT) + 17) + 7)
    damaged = (data / FIRST).read_bytes()
    assert "the list of free pages is damaged in " + FIRST in suifang("check", status=1).stdout
    assert suifang("export").output == truth
    assert (data / FIRST).read_bytes() == damaged


@pytest.mark.parametrize("byte, bit", [
    pytest.param(41, 4, id="a page size of 0"),
    pytest.param(92, 3, id="keys compared as integers"),
])
def test_a_flipped_setting_in_lmdbs_header(suifang, data, byte, bit):
    for page in (0, 1):
        flip(data / FIRST, 8 * (page * PAGE + byte) + bit)
    for command in "check", "export":
        assert "damaged" in suifang(command, status=1).stderr


@pytest.mark.parametrize("name", ["store.json", "store.key", "journal/*.log"])
def test_a_flipped_bit_in_a_small_file(stores, truth, suifang, data, name):
    path, = data.glob(name)
    for bit in sample(random.Random(1), range(8 * path.stat().st_size), 4):
        copy_store(stores[0], data)
        flip(path, bit)
        result = suifang("export", status=None)
        assert (result.status, result.output) in ((0, truth), (1, b"")), bit


@pytest.mark.parametrize("pages", [0, 1, 2.5, 12])
def test_a_shard_cut_short(truth, suifang, data, pages):
    (data / FIRST).write_bytes((data / FIRST).read_bytes()[:int(pages * PAGE)])
    assert_right_or_an_error(suifang, truth)


@pytest.mark.parametrize("name, complaint", [
    (FIRST, "0001.mdb is missing"),
    ("catalogue.mdb", "catalogue.mdb is missing"),
    ("store.json", "has shards but no store.json"),
    ("store.key", "store.key is missing"),
    ("journal", "the journal is damaged"),
])
def test_a_missing_file(suifang, data, tmp_path, truth, name, complaint):
    (data / name).rename(tmp_path / "away")
    assert_refused(suifang, complaint)
    (tmp_path / "away").rename(data / name)
    assert suifang("export").output == truth


def test_a_shard_in_anothers_place(suifang, data):
    shutil.copy(data / SECOND, data / FIRST)
    assert_refused(suifang, "0001.mdb holds another shard")


@pytest.mark.parametrize("name", [FIRST, "catalogue.mdb", "journal"])
def test_a_file_from_an_earlier_day(stores, suifang, data, tmp_path, name):
    (data / name).rename(tmp_path / "away")
    (copy_store(stores[1], tmp_path / "earlier") / name).rename(data / name)
    assert_refused(suifang, "from different times")


def test_a_manifest_from_before_a_split(suifang, data):
    manifest = (data / "store.json").read_bytes()
    suifang("shards", "split", 1)
    (data / "store.json").write_bytes(manifest)
    assert_refused(suifang, "0001.mdb is missing")


def test_files_of_another_store_with_the_same_history(suifang, data, start_server, tmp_path):
    other, _ = make_store(tmp_path / "other", start_server)
    shutil.copy(other / FIRST, data / FIRST)
    assert_refused(suifang, "0001.mdb belongs to another store")
    shutil.copy(other / "store.key", data / "store.key")
    assert_refused(suifang, "the key file is not this store's")


def test_a_users_own_files_are_not_taken_for_leftovers(suifang, data):
    """Access databases end in .mdb too."""
    names = ["2023.mdb", "2023年随访1.mdb", "shards/2023年随访1.mdb", FIRST + ".copy"]
    for name in names:
        (data / name).write_text("someone's")
    suifang("check")
    assert [name for name in names if (data / name).exists()] == names


def test_a_newer_manifest(suifang, data):
    (data / "store.json").write_text(json.dumps({"format": 2, "laid out": "otherwise"}))
    assert_refused(suifang, "store.json: it is in format 2, newer than 1")


def test_a_newer_key_file(suifang, data):
    (data / "store.key").write_text("suifang-key-2 laid out otherwise\n")
    assert_refused(suifang, "store.key: its format is newer than 1")


def xxh3(content, seed=0):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    return function(bytes(content), ctypes.c_size_t(len(content)), ctypes.c_uint64(seed))


def test_a_newer_journal(suifang, data):
    segment, = data.glob("journal/*.log")
    header = bytearray(segment.read_bytes())
    header[15] = 2
    header[:8] = xxh3(header[8:]).to_bytes(8, "big")
    segment.write_bytes(header)
    assert_refused(suifang, ".log: it is in format 2, newer than 1")


def test_a_newer_shard(suifang, data):
    content = bytearray((data / FIRST).read_bytes())
    # Format, id, first home and last home begin each copy of the mark, after its checksum.
    for found in re.finditer(re.escape(struct.pack(">4I", 1, 1, 0, 32767)), bytes(content)):
        at = found.start()
        content[at + 3] = 2
        content[at - 8:at] = xxh3(content[at:at + MARK_BYTES], xxh3(b"\0")).to_bytes(8, "big")
    (data / FIRST).write_bytes(content)
    assert_refused(suifang, "0001.mdb: it is in format 2, newer than 1")
