"""Waiting for something that another process does."""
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
