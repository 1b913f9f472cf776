"""A real `suifang serve` on a data folder, listening on a free loopback port."""
import re
import signal
import subprocess
from pathlib import Path

from .client import Client
from .program import assert_no_sanitizer_report, spawn
from .records import HOSPITAL, PATIENT
from .waiting import PATIENCE_SECONDS, pause_process, wait_until

READY = re.compile(r"listening on (https?://\S+)\n")
ROLE_BINDINGS = {"clinic": {"hospital": HOSPITAL},
                 "device": {"hospital": HOSPITAL, "patient": PATIENT}}


class Server:
    launcher = ()  # goes before the command
    client_class = Client

    def __init__(self, data, log_path, options=(), env=None):
        self.data = Path(data)
        self.options = options
        self.env = env or {}
        self.process = None
        self.url = None
        self._log_path = log_path
        self._earlier_log = 0
        self._clients = []
        log_path.touch()

    @property
    def log(self):
        """Standard output and error of every start so far."""
        return self._log_path.read_text(errors="replace")

    @property
    def admin_token(self):
        return (self.data / "admin.token").read_text().strip()

    def option(self, name):
        """The value that it is started with, or None."""
        return dict(zip(self.options, self.options[1:])).get(name)

    def next_url(self):
        return self.url

    def launch(self, **spawn_options):
        """Starts it without waiting."""
        assert self.process is None, "the server is already running"
        self._earlier_log = len(self.log)
        listen = () if "--listen" in self.options else ("--listen", "127.0.0.1:0")
        with self._log_path.open("ab") as log:
            self.process = spawn(
                ["serve", "--data", self.data, *listen, *self.options], self.env,
                self.launcher, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **spawn_options)
        return self

    def await_listening(self):
        def ready():
            if self.process.poll() is not None:
                self.process = None
                raise AssertionError(f"the server did not start: {self.log[self._earlier_log:]}")
            return READY.search(self.log, self._earlier_log)

        self.url = wait_until(ready, "the server to listen")[1]
        return self

    def start(self, **launch_options):
        return self.launch(**launch_options).await_listening()

    def stop(self):
        """Asks the server to stop, which it must do cleanly."""
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def pause(self):
        pause_process(self.process)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def restart(self):
        self.stop()
        return self.start()

    def _end(self, signal_number):
        self.process.send_signal(signal_number)
        self.await_end(signal_number)

    def await_end(self, signal_number):
        process, self.process = self.process, None
        try:
            status = process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
        assert_no_sanitizer_report(self.log)
        assert status == (-signal.SIGKILL if signal_number == signal.SIGKILL else 0), \
            f"the server ended with {status}: {self.log[-4000:]}"

    def close(self):
        for client in self._clients:
            client.close()
        if self.process:
            self.stop()

    def connect(self, token):
        """A new client that sends `token`, or no token if that is None."""
        self._clients.append(self.client_class(self, token))
        return self._clients[-1]

    def client(self, role="admin", **binding):
        """A new client. Clinics and devices are bound to HOSPITAL and PATIENT by default."""
        admin = self.connect(self.admin_token)
        if role == "admin" and not binding:
            return admin
        wanted = {"role": role, **ROLE_BINDINGS.get(role, {}), **binding}
        token = admin.post("/v1/tokens", wanted).expect(200, 201)["token"]
        admin.close()
        return self.connect(token)
