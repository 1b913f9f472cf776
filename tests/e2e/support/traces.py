"""A patient who can be recognised in a data folder's bytes, and the search for those."""
from .disk import lasting_files
from .records import PATIENT, visit

NAME = "欧阳明珠"
DRUG = "Qzxjvwkplmfbgythdrncs"  # stored in the clear, and nobody else's
RECORDS, VERSIONS, FILES, CATALOGUE = 0x10, 0x11, 0x16, 0x20


def own_visits(count, patient=PATIENT):
    return [visit(patient, f"{2000 + n // 12}-{n % 12 + 1:02}-01", name=NAME,
                  phone="19900001234", symptoms_other=f"note {n}", medications=[{"name": DRUG}])
            for n in range(count)]


def journalled(data):
    """Yields each key and value in the journal."""
    for segment in (data / "journal").iterdir():
        content, at = segment.read_bytes(), 32
        while length := int.from_bytes(content[at + 16:at + 20], "big"):
            at, end = at + 20, at + 20 + length
            while at < end:
                key = content[at + 2:at + 2 + content[at + 1]]
                at, size, shift = at + 2 + len(key), 0, 0
                while not shift or content[at - 1] & 0x80:
                    size, shift, at = size | (content[at] & 0x7f) << shift, shift + 7, at + 1
                yield key, content[at:at + size]
                at += size


def traces_of(data, handle, files=False):
    """The end of each sealed value of the patient's, which is its tag, and a field in the clear.

    With `files`, also the end of each piece of anybody's attachments in a cluster.
    """
    key = bytes.fromhex(handle)
    return {DRUG.encode()} | {
        value[-12:] for stored, value in journalled(data) if len(value) > 28 and
        (stored[0] in (RECORDS, VERSIONS) and stored[1:17] == key or files and stored[0] == FILES)}


def holders(data, traces):
    return {path for path, content in lasting_files(data).items()
            if any(trace in content for trace in traces)}
