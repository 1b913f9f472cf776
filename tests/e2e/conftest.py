"""Fixtures for tests of the real binary, which is $SUIFANG or else build/suifang.

With $SUIFANG_CLUSTER set, each server is a cluster of three nodes that take requests in turn, and
only the tests that start a server are run, less those of ONE_PROCESS_ONLY.
"""
import itertools
import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support import Program, Server  # noqa: E402
from support.cluster import Cluster, ClusterAsServer  # noqa: E402
from support.program import ROOT  # noqa: E402

# The program speaks the locale's language.
os.environ["LANG"] = "C.UTF-8"
for variable in "LC_ALL", "LC_MESSAGES", "LANGUAGE":
    os.environ.pop(variable, None)

IN_CLUSTER = bool(os.environ.get("SUIFANG_CLUSTER"))

# Why a file, or a test in it, is about one process or its files, and so says nothing of a cluster.
ONE_PROCESS_ONLY = {
    "damages a stopped store's files": [
        "test_damage.py",
        "test_check.py::test_a_flipped_bit_is_an_error_and_never_an_answer",
        "test_check.py::test_broken_pages_are_damage_and_no_crash",
        "test_check.py::test_damage_under_a_running_server_is_found_and_crashes_nothing",
        "test_crash.py::test_a_torn_journal_tail_is_dropped",
        "test_crash.py::test_damage_in_the_middle_of_the_journal_is_an_error"],
    "injects faults into one process's system calls": [
        "test_faults.py", "test_power_loss.py",
        "test_attachments.py::test_a_power_cut_at_each_sync_of_an_upload",
        "test_monitoring.py::test_failing_writes_raise_an_alert",
        "test_privacy.py::test_an_erasure_that_is_cut_short_is_finished",
        "test_audit.py::test_entries_outlast_a_power_cut_and_wait_out_a_full_disk"],
    "reads or plants files in one folder, which test_cluster_files.py does for nodes": [
        "test_attachments.py::test_a_crash_leaves_no_orphan_and_loses_no_file",
        "test_attachments.py::test_backup_restores_files_and_check_finds_their_damage",
        "test_attachments.py::test_a_backup_during_an_upload_restores_no_orphan",
        "test_backup.py::test_the_schedule_keeps_the_newest",
        "test_jobs.py::test_uploads_that_no_job_needs_are_removed",
        "test_privacy.py::test_erased_bytes_are_in_no_file"],
    "takes one process's metrics, log or alerts for the whole store's": [
        "test_monitoring.py::test_metrics_count_what_happened",
        "test_monitoring.py::test_a_silent_webhook_holds_up_nothing",
        "test_monitoring.py::test_a_log_that_nobody_reads_does_not_stall_the_server",
        "test_monitoring.py::test_an_alert_is_raised_retried_and_cleared"],
    "meets the limits that each process has for itself": ["test_budget.py", "test_sql_limits.py"],
    "pauses one process, on one core": ["test_http.py::test_128_requests_at_the_same_instant"],
    "is about presorting, which only one machine does": [
        "test_indexes.py::test_a_large_shard_is_indexed_whole_beside_corrections"],
    "is about the account that one folder and its key belong to": [
        "test_config.py::test_root_leaves_nothing_of_its_own_in_the_folder"],
}

# These count what each node keeps for itself, so all their requests go to one of the three.
THROUGH_ONE_NODE = {
    "test_a_copy_that_falls_behind_raises_an_alert_and_catches_up",
    "test_a_flood_of_refusals_is_counted_and_hides_no_other",
    "test_nothing_that_waits_is_in_the_clear",
    "test_slow_requests_and_every_request",
}


def pytest_collection_modifyitems(config, items):
    if not IN_CLUSTER:
        return
    reasons = {name: reason for reason, names in ONE_PROCESS_ONLY.items() for name in names}
    same_either_way = [item for item in items if item.path.name.startswith("test_cluster_")
                       or not {"start_server", "start_module_server"} & set(item.fixturenames)]
    config.hook.pytest_deselected(items=same_either_way)
    items[:] = [item for item in items if item not in same_either_way]
    for item in items:
        file = item.path.name
        if reason := reasons.get(file) or reasons.get(f"{file}::{item.originalname}"):
            item.add_marker(pytest.mark.skip(reason=f"not for a cluster: it {reason}"))


def server_starter(tmp_path_factory, takes_turns=True):
    numbers = itertools.count()
    scratch = tmp_path_factory.mktemp("servers")
    with ExitStack() as running:
        def start(*options, data=None, env=None):
            number = next(numbers)
            data = data or scratch / f"data{number}"
            if data in Program.stopped_clusters:
                return Program.stopped_clusters[data].reconfigure(options, env).start()
            if IN_CLUSTER:
                server = ClusterAsServer(data, scratch / f"cluster{number}", options, env,
                                         takes_turns)
            else:
                server = Server(data, scratch / f"{number}.log", options, env)
            running.callback(server.close)
            return server.start()

        yield start


@pytest.fixture
def start_server(tmp_path_factory, request):
    """`start_server(*options, data=, env=)` gives a running Server, on a new folder by default.

    It is stopped after the test, which a sanitizer report or an unclean exit then fails.
    """
    yield from server_starter(tmp_path_factory, request.node.originalname not in THROUGH_ONE_NODE)


@pytest.fixture(scope="module")
def start_module_server(tmp_path_factory):
    """The same, for a module-wide fixture that loads records once for many reading tests."""
    yield from server_starter(tmp_path_factory)


@pytest.fixture
def data(tmp_path):
    """The data folder of `suifang` and `server`. It does not exist until one of them makes it."""
    return tmp_path / "data"


@pytest.fixture
def suifang(data):
    return Program(data)


@pytest.fixture
def server(start_server, data):
    return start_server(data=data)


@pytest.fixture
def make_cluster(tmp_path):
    """`make_cluster(nats=, options=)` gives a Cluster that is yet to be started."""
    numbers = itertools.count()
    with ExitStack() as made:
        def make(**settings):
            cluster = Cluster(tmp_path / f"cluster{next(numbers)}", **settings)
            made.callback(cluster.close)
            return cluster

        yield make


@pytest.fixture
def cluster(make_cluster):
    """Three running nodes with four shards, on one NATS server."""
    return make_cluster(options=["--shards", "4"]).start(3)


@pytest.fixture
def admin(server):
    return server.client("admin")


@pytest.fixture
def clinic(server):
    return server.client("clinic")


@pytest.fixture
def device(server):
    return server.client("device")


@pytest.fixture
def analyst(server):
    return server.client("analyst")


@pytest.fixture
def anonymous(server):
    return server.connect(None)


@pytest.fixture(scope="session")
def samples():
    """Public sample files, which are kept beside the checkout and not in it."""
    folder = ROOT.parent / "shared/samples"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
