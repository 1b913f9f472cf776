"""Real nats-server processes with JetStream, each on a loopback address of its own."""
import json
import random
import shutil
import socket
import subprocess
import time
from datetime import datetime
from http.client import HTTPConnection

from .waiting import wait_until

CLIENT_PORT, ROUTE_PORT, MONITOR_PORT = 4222, 6222, 8222
LOG_TIME = "%Y/%m/%d %H:%M:%S.%f"


def loopback_hosts(count):
    """Nothing else listens on these, so a server can come back on the port that it had."""
    chance = random.SystemRandom()
    return [f"127.{chance.randint(1, 254)}.{chance.randint(0, 254)}.{number + 1}"
            for number in range(count)]


class NatsServer:
    """`launcher` goes before the command; `settings` are more lines of its configuration."""

    def __init__(self, folder, host, peers=(), launcher=(), settings=""):
        self.folder = folder
        self.host = host
        self.url = f"nats://{host}:{CLIENT_PORT}"
        self.monitor_url = f"http://{host}:{MONITOR_PORT}"
        self.storage = folder / "storage"
        self.launcher = launcher
        self.process = None
        folder.mkdir(parents=True)
        routes = ", ".join(f'"nats://{peer}:{ROUTE_PORT}"' for peer in peers if peer != host)
        clustering = f'cluster {{name: test, listen: "{host}:{ROUTE_PORT}", routes: [{routes}]}}'
        (folder / "nats.conf").write_text(
            f'server_name: "{folder.name}"\nlisten: "{host}:{CLIENT_PORT}"\n'
            f'http: "{host}:{MONITOR_PORT}"\njetstream {{store_dir: "{self.storage}"}}\n'
            'ping_interval: 2s\nwrite_deadline: 2s\n'
            f'{clustering if routes else ""}\n{settings}\n')

    def start(self):
        program = shutil.which("nats-server") or "/usr/sbin/nats-server"
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.launcher, program, "--config", self.folder / "nats.conf"],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self

    def await_listening(self):
        def listens():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex((self.host, CLIENT_PORT)) == 0

        wait_until(listens, "NATS to listen")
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

    def elections(self):
        """When it has logged winning the lead of a stream, or of JetStream itself, without which
        no stream answers a question. In seconds since 1970."""
        return [datetime.strptime(line.split(maxsplit=1)[1][:26], LOG_TIME).timestamp()
                for line in (self.folder / "log").read_text(errors="replace").splitlines()
                if "new stream leader" in line or "Self is new JetStream" in line]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


def nats_servers(folder, count):
    """Not yet started. With three, each stream has three replicas."""
    hosts = loopback_hosts(count)
    return [NatsServer(folder / f"nats{number}", host, hosts) for number, host in enumerate(hosts)]
