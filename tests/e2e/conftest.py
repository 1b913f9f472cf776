"""Fixtures for tests of the real binary, which is $SUIFANG or else build/suifang.

With $SUIFANG_CLUSTER set, each server is a cluster of three nodes that take requests in turn.
"""
import itertools
import os
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support import Program, Server  # noqa: E402
from support.cluster import Cluster, ClusterAsServer  # noqa: E402
from support.program import ROOT  # noqa: E402


def server_starter(tmp_path_factory):
    numbers = itertools.count()
    scratch = tmp_path_factory.mktemp("servers")
    with ExitStack() as running:
        def start(*options, data=None, env=None):
            number = next(numbers)
            data = data or scratch / f"data{number}"
            if os.environ.get("SUIFANG_CLUSTER"):
                server = ClusterAsServer(data, scratch / f"cluster{number}", options, env)
            else:
                server = Server(data, scratch / f"{number}.log", options, env)
            running.callback(server.close)
            return server.start()

        yield start


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server(*options, data=, env=)` gives a running Server, on a new folder by default.

    It is stopped after the test, which a sanitizer report or an unclean exit then fails.
    """
    yield from server_starter(tmp_path_factory)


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
