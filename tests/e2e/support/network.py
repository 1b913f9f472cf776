"""Hosts in network namespaces, joined by a switch whose ports can be cut. Nothing is added to the
machine's own network: clients reach a node through the socket in its data folder."""
import http.client
import os
import socket
import subprocess

from .client import Client
from .waiting import wait_until


def namespaces_work():
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


class Namespace:
    """It lasts as long as a process that only waits."""

    def __init__(self):
        self.holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        path = f"/proc/{self.holder.pid}/ns/net"
        wait_until(lambda: os.readlink(path) != os.readlink("/proc/self/ns/net"), "a namespace")
        self.launcher = ["nsenter", f"--net={path}"]
        self.ip("link set lo up")

    def ip(self, command):
        subprocess.run([*self.launcher, "ip", *command.split()], check=True,
                       env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})

    def close(self):
        self.holder.communicate()


class Network:
    def __init__(self, count):
        self.switch = Namespace()
        self.hosts = [Namespace() for _ in range(count)]
        self.addresses = [f"192.0.2.{number + 1}" for number in range(count)]
        self.switch.ip("link add switch up type bridge")
        for number, host in enumerate(self.hosts):
            self.switch.ip(f"link add port{number} up type veth peer name wire "
                           f"netns {host.holder.pid}")
            host.ip(f"address add {self.addresses[number]}/24 dev wire")
            host.ip("link set wire up")
            self.mend(number)

    def cut(self, number):
        """Its link stays up, so its packets vanish and nobody is told."""
        self.switch.ip(f"link set port{number} nomaster")

    def mend(self, number):
        self.switch.ip(f"link set port{number} master switch")

    def close(self):
        for namespace in [self.switch, *self.hosts]:
            namespace.close()


class FolderClient(Client):
    def _connect(self):
        self.close()
        connection = self._connections["folder"] = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(self.timeout)
        folder = os.open(self.server.data, os.O_PATH)  # the whole path may be too long for a socket
        try:
            connection.sock.connect(f"/proc/self/fd/{folder}/socket")
        finally:
            os.close(folder)
        return connection
