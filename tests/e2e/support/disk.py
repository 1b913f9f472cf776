"""A disk that fails, fills and loses power, by way of the library in tests/faults."""
import ctypes
import mmap
import os
import shutil
from pathlib import Path

from .program import BINARY

SECTOR = 512
UNLIMITED = 1 << 60
IO_KINDS = ["write", "sync", "name"]
ALLOCATORS = ["suifang", "libc.", "liblmdb", "libcrypto", "libmicrohttpd", "libjansson", "libzip",
              "libz.", "libexpat", "libxlsxwriter"]
KINDS = IO_KINDS + ALLOCATORS


class Counter(ctypes.Structure):
    _fields_ = [("kind", ctypes.c_char * 32), ("calls", ctypes.c_int64),
                ("failing", ctypes.c_int64)]


class Control(ctypes.Structure):
    """As in tests/faults/shim.h."""
    _fields_ = [("room_bytes", ctypes.c_int64), ("shown_bytes", ctypes.c_int64),
                ("error", ctypes.c_int64), ("stalled", ctypes.c_int64),
                ("traced_bytes", ctypes.c_int64), ("unsynced", ctypes.c_char * 32),
                ("counters", Counter * 24)]


class File:
    def __init__(self, content=b""):
        self.synced, self.unsynced = bytearray(content), []

    def content(self, survives):
        """Each unsynced sector reaches the disk or not on its own, so writes tear."""
        content = bytearray(self.synced)
        for offset, written in self.unsynced:
            if written is None:
                if survives():
                    content[offset:] = bytes(max(offset - len(content), 0))
                continue
            for sector in range(offset - offset % SECTOR, offset + len(written), SECTOR):
                start = max(sector, offset)
                if survives():
                    put(content, start, written[start - offset:sector + SECTOR - offset])
        return content


class Folder:
    def __init__(self):
        self.synced, self.unsynced = {}, []

    def content(self, survives):
        """A change is a name, its new file or None, and the name that a rename took it from."""
        entries = dict(self.synced)
        for name, node, former_name in self.unsynced:
            if survives():
                entries.pop(former_name, None)
                entries[name] = node
        return {name: node for name, node in entries.items() if node}


def put(content, offset, written):
    content.extend(bytes(max(offset - len(content), 0)))
    content[offset:offset + len(written)] = written


def everything():
    return True


def nothing():
    return False


class Model:
    """What is on the platters and what is only in the cache, as far into a trace as it has read."""

    def __init__(self, root):
        self.position = 0
        self.inodes = {}
        self.root = self._load(root)

    def _load(self, path):
        node = self.inodes[path.stat().st_ino] = Folder() if path.is_dir() else \
            File(path.read_bytes())
        if path.is_dir():
            node.synced = {entry.name: self._load(entry) for entry in path.iterdir()}
        return node

    def apply(self, event, inode, number, payload):
        node = self.inodes.get(inode)
        if event in ("write", "resize"):
            node.unsynced.append((number, payload if event == "write" else None))
        elif event == "write-through":
            put(node.synced, number, payload)
        elif event == "sync":
            node.synced, node.unsynced = node.content(everything), []
        elif event == "failed-sync":
            # Linux gives up on those pages: they can still be read, but no later sync writes them.
            if isinstance(node, File):
                node.unsynced = []
        else:
            self._change_folder(event, inode, Path(payload.decode()))

    def _change_folder(self, event, inode, path):
        folder = self.root
        for name in path.parent.parts[1:]:
            folder = folder.content(everything)[name]
        if event in ("create", "mkdir"):
            self.inodes[inode] = File() if event == "create" else Folder()
        node = None if event == "remove" else self.inodes[inode]
        names = [name for name, entry in folder.content(everything).items() if entry is node]
        folder.unsynced.append((path.name, node, names[0] if event == "rename" else None))


def write_out(node, path, survives):
    if isinstance(node, File):
        path.write_bytes(node.content(survives))
        return
    path.mkdir()
    for name, entry in node.content(survives).items():
        write_out(entry, path / name, survives)


class Disk:
    """Programs started with `env` have all that is under `root` on this disk."""

    def __init__(self, folder, copy_of=None):
        folder.mkdir()
        self.root = folder.resolve() / "root"
        self.data = self.root / "data"
        self.root.mkdir()
        if copy_of:
            copy_store(copy_of, self.data)
        self._model = Model(self.root)
        self._trace = folder / "trace"
        self._trace.touch()
        with (folder / "control").open("w+b") as file:
            file.truncate(ctypes.sizeof(Control))
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.control.room_bytes = self.control.shown_bytes = UNLIMITED
        for counter, kind in zip(self.control.counters, KINDS):
            counter.kind = kind.encode()
        # Libraries leak on the paths that only a failed allocation takes.
        self.env = {"LD_PRELOAD": str(BINARY.parent / "libfaults.so"),
                    "FAULT_DISK": str(self.root.parent),
                    "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}

    def calls(self):
        """How many of each kind there have been."""
        return {kind: counter.calls for kind, counter in zip(KINDS, self.control.counters)}

    def fail(self, kind, number, error=0):
        """Fails one call: the `number`th of its kind from now."""
        counter = self.control.counters[KINDS.index(kind)]
        self.control.error = error
        counter.failing = counter.calls + number

    def mend(self):
        """Calls off a failure that has not come. Returns whether one has."""
        failed = any(0 < counter.failing <= counter.calls for counter in self.control.counters)
        for counter in self.control.counters:
            counter.failing = 0
        return failed

    @property
    def now(self):
        """A moment, to compare with others or to cut the power at."""
        return self._trace.stat().st_size

    def events(self, start=0):
        """Yields the moment at which each call ended, and the call."""
        with self._trace.open("rb") as trace:
            trace.seek(start)
            while (line := trace.readline()).endswith(b"\n"):
                event, inode, number, length = line.decode().split()
                payload = trace.read(int(length))
                yield trace.tell(), (event, int(inode), int(number), payload)

    def cut_power(self, into, moment=None, survives=nothing):
        """Makes `into` what `root` would hold after a power cut. `survives()` is asked about each
        piece that was not synced. Moments must not go back."""
        for ended, call in self.events(self._model.position):
            if moment is not None and ended > moment:
                break
            self._model.apply(*call)
            self._model.position = ended
        shutil.rmtree(into, ignore_errors=True)
        write_out(self._model.root, into, survives)
        return into


def lasting_files(folder):
    """The files that a data folder's state is in, by their paths within it."""
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*")
            if path.is_file() and not path.name.endswith("lock")}


def copy_store(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("socket"))
    return target


def sample(chance, cases, usual):
    """A seeded choice of `usual` cases, in their order. FAULT_CASES multiplies it, or is `all`."""
    cases, setting = list(cases), os.environ.get("FAULT_CASES", "1")
    count = len(cases) if setting == "all" else min(len(cases), usual * int(setting))
    return [cases[at] for at in sorted(chance.sample(range(len(cases)), count))]
