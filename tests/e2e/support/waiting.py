"""Waiting for something that another process does."""
import os
import signal
import time

# Only a hang takes this long, even under a sanitizer on a busy machine.
PATIENCE_SECONDS = 120


def wait_until(condition, what="the condition"):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


def pause_process(process):
    """Returns once every thread has stopped, which on a busy machine is well after the signal."""
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
