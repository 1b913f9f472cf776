"""Real nats-server processes with JetStream, each on a loopback address of its own."""
import json
import random
import shutil
import socket
import subprocess
import time
from http.client import HTTPConnection
from urllib.request import urlopen

from .program import ROOT, Program
from .waiting import wait_until

CLIENT_PORT, MONITOR_PORT = 4222, 8222
JOINING_SECONDS, LEADERLESS_SECONDS = 5, 20
UNPACKED = ROOT / "build-tools/nats-server-trixie/usr/sbin"  # by scripts/test


def loopback_hosts(count):
    """Nothing else listens on these, so a server can come back on the port that it had."""
    chance = random.SystemRandom()
    return [f"127.{chance.randint(1, 254)}.{chance.randint(0, 254)}.{number + 1}"
            for number in range(count)]


class NatsServer:
    """`launcher` goes before the command. `options` are those of `suifang nats-config`, and
    `settings` are more lines for what that prints."""

    def __init__(self, folder, host, peers=(), launcher=(), settings="", options=()):
        self.folder = folder
        self.host = host
        self.url = f"nats://{host}:{CLIENT_PORT}"
        self.monitor_url = f"http://{host}:{MONITOR_PORT}"
        self.storage = folder / "storage"
        self.launcher = launcher
        self.process = None
        folder.mkdir(parents=True)
        self.config = folder / "nats.conf"
        printed = Program(None).run("nats-config", host, *(peer for peer in peers if peer != host),
                                    "--store-dir", self.storage, *options).stdout
        self.config.write_text(f"{printed}{settings}\n")

    def start(self):
        program = shutil.which("nats-server", path=UNPACKED) or "nats-server"
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.launcher, program, "--config", self.config],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def await_listening(self):
        def listens():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex((self.host, CLIENT_PORT)) == 0

        wait_until(listens, "NATS to listen")
        return self

    def members(self):
        """The names of JetStream's servers if this one leads them, or else none."""
        page = subprocess.run([*self.launcher, "curl", "--silent", "--noproxy", "*", "--fail",
                               f"{self.monitor_url}/jsz"], capture_output=True).stdout
        group = json.loads(page or "{}").get("meta_cluster", {})
        return group.get("replicas") and \
            {group.get("leader"), *(peer["name"] for peer in group["replicas"])}

    def await_routed(self, count):
        """Waits until it is in touch with that many other servers."""
        def is_routed():
            with urlopen(f"{self.monitor_url}/routez") as reply:
                return len({route["remote_id"] for route in json.load(reply)["routes"]}) == count

        self.await_listening()
        wait_until(is_routed, "NATS to find its peers")
        return self

    def await_current(self):
        """Waits until it has caught up with every stream, so that another server may be lost."""
        def is_current():
            time.sleep(0.1)
            connection = HTTPConnection(self.host, MONITOR_PORT)
            try:
                connection.request("GET", "/healthz")
                return json.load(connection.getresponse())["status"] == "ok"
            except OSError:
                return False
            finally:
                connection.close()

        wait_until(is_current, "NATS to catch up")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


def restart(servers):
    """A whole cluster that holds no stream yet starts from nothing."""
    for server in servers:
        server.kill()
    if len(servers) > 1 and not any(any(server.storage.glob("*/*/streams")) for server in servers):
        for server in servers:
            shutil.rmtree(server.storage, ignore_errors=True)
    for server in servers:
        server.start()


def await_formed(servers):
    """NATS 2.10.27 may leave out a server that arrives during a new cluster's first election, until
    that is restarted. More rarely that election never ends, and all must begin again."""
    started = time.monotonic()

    def is_formed():
        nonlocal started
        time.sleep(0.2)
        members = next(filter(None, map(NatsServer.members, servers)), set())
        missing = [server for server in servers if f"{server.host}:{CLIENT_PORT}" not in members]
        if missing and time.monotonic() > started + (JOINING_SECONDS if members
                                                     else LEADERLESS_SECONDS):
            restart(missing[:1] if members else servers)
            started = time.monotonic()
        return not missing

    wait_until(is_formed, "the NATS servers to form a cluster")


def nats_servers(folder, count):
    """Not yet started. With three, each stream has three replicas."""
    hosts = loopback_hosts(count)
    return [NatsServer(folder / f"nats{number}", host, hosts) for number, host in enumerate(hosts)]
