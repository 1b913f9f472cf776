"""A go-between for nodes and one NATS server, which can hold messages back or speak for it."""
import socket
import threading
from contextlib import suppress

from .nats import CLIENT_PORT


class NatsProxy:
    def __init__(self, server):
        self.server = server
        self.held = []  # messages for `silent_subject`, each with the socket that it is for
        self.silent_subject = None
        self._lock = threading.Lock()
        self._clients = []
        self._listener = socket.create_server((server.host, 0))
        self.url = f"nats://{server.host}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                upstream = socket.create_connection((self.server.host, CLIENT_PORT))
                self._clients.append(client)
                for ends in (client, upstream), (upstream, client):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError), source.makefile("rb") as incoming:
            for message in incoming:
                words = message.decode().split()
                if words[0] in ("PUB", "HPUB", "MSG", "HMSG"):
                    message += incoming.read(int(words[-1]) + 2)
                with self._lock:
                    if words[:2] == ["HPUB", self.silent_subject]:
                        self.held.append((target, message))
                    else:
                        target.sendall(message)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()

    def release(self, loses=False):
        with self._lock:
            for target, message in [] if loses else self.held:
                target.sendall(message)
            self.held, self.silent_subject = [], None

    def tell_clients(self, line):
        with self._lock:
            for client in self._clients:
                with suppress(OSError):
                    client.sendall(line)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
