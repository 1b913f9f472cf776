"""Nodes of a real cluster, and a cluster that stands in for a Server."""
import itertools
import shutil
import signal
from contextlib import contextmanager

from .nats import await_formed, nats_servers
from .program import Program
from .server import Server
from .waiting import pause_process, wait_until


class Node(Server):
    def __init__(self, cluster, name, data, options, env, urls):
        self.membership = ["--nats", urls, "--node", name, "--key-file", cluster.key_file]
        super().__init__(data, cluster.folder / f"{name}.log", [*self.membership, *options], env)
        self.cluster = cluster
        self.name = name

    @property
    def admin_token(self):
        return self.cluster.admin_token


class Cluster:
    """`Cluster(folder).start(3)` gives three `nodes`, each a Server, on one NATS server."""

    def __init__(self, folder, nats=1, options=(), env=None, key_file=None):
        self.folder = folder
        self.options = options
        self.env = env
        self.nodes = []
        folder.mkdir(parents=True, exist_ok=True)
        self.nats = nats_servers(folder, nats) if isinstance(nats, int) else nats
        self.key_file = key_file or folder / "cluster.key"
        if not self.key_file.exists():
            Program(None).run("key", "new", self.key_file)

    @property
    def admin_token(self):
        paths = [node.data / "admin.token" for node in self.nodes]
        return next(path for path in paths if path.exists()).read_text().strip()

    @property
    def running(self):
        return [node for node in self.nodes if node.process]

    def node(self, name):
        return next(node for node in self.nodes if node.name == name)

    def add_node(self, *options, data=None, urls=None):
        """Not yet started."""
        name = f"n{len(self.nodes) + 1}"
        self.nodes.append(Node(self, name, data or self.folder / name, [*self.options, *options],
                               self.env, urls or ",".join(server.url for server in self.nats)))
        return self.nodes[-1]

    def start(self, count=0):
        """Adds that many nodes, starts whatever is not running all at once, and lets it settle."""
        stopped = [server.start() for server in self.nats if not server.process]
        if len(stopped) > 1:
            await_formed(self.nats)
        for _ in range(count):
            self.add_node()
        for node in [node.launch() for node in self.nodes if not node.process]:
            node.await_listening()
        return self.settle()

    def shards(self):
        client = self.running[0].client()
        try:
            return client.get("/v1/shards")
        finally:
            client.close()

    def settle(self):
        """Waits until every running node serves, and the shards are where they should be."""
        for node in self.running:
            client = node.connect(None)
            wait_until(lambda: client.get("/healthz").status == 200, f"{node.name} to be healthy")
            client.close()

        def is_settled():
            reply = self.shards()
            return reply.status == 200 and reply.json.get("settled", True)

        wait_until(is_settled, "the shards to settle")
        return self

    def end_nodes(self, signal_number):
        running = self.running
        for node in running:
            node.resume()
            node.process.send_signal(signal_number)
        try:
            for node in running:
                node.await_end(signal_number)
        finally:
            for node in self.running:
                node.process.kill()

    def close(self):
        try:
            self.end_nodes(signal.SIGTERM)
            for node in self.nodes:
                node.close()
        finally:
            for server in self.nats:
                server.kill()


def cut_power(cluster):
    cluster.end_nodes(signal.SIGKILL)
    for server in cluster.nats:
        server.kill()


def save_streams(cluster):
    """Keeps what the NATS servers hold now, for `roll_streams_back`."""
    for server in cluster.nats:
        pause_process(server.process)
    for server in cluster.nats:
        shutil.copytree(server.storage, server.folder / "saved")
    for server in cluster.nats:
        server.process.send_signal(signal.SIGCONT)


def roll_streams_back(cluster):
    """As disks that lie about syncing would, in a power cut."""
    for server in cluster.nats:
        shutil.rmtree(server.storage)
        (server.folder / "saved").rename(server.storage)


class ClusterAsServer(Server):
    """Three nodes, which take a client's requests in turn, as behind a proxy.

    `data`, `url` and `process` are the founder's. While it is stopped, a command on `data` starts
    it for as long as the command takes.
    """

    def __init__(self, data, folder, options=(), env=None, takes_turns=True):
        self.data = data
        self.options = options
        self._clients = []
        self._turns = itertools.count() if takes_turns else itertools.repeat(0)
        if not ((data / "store.json").exists() or {"--shards", "--config"} & set(options)):
            self._make_store()
        own_key = data / "store.key"
        self.cluster = Cluster(folder, options=options, env=env,
                               key_file=own_key if own_key.exists() else None)
        self.cluster.add_node(data=data)

    def _make_store(self):
        """A store that is there founds without a pause."""
        offset = self.option("--utc-offset")
        Program(self.data)("shards", *(["--utc-offset", offset] if offset else []))

    @property
    def url(self):
        return self.cluster.nodes[0].url

    def next_url(self):
        nodes = self.cluster.nodes
        return nodes[next(self._turns) % len(nodes)].url

    @property
    def process(self):
        return self.cluster.nodes[0].process

    @property
    def log(self):
        return "".join(node.log for node in self.cluster.nodes)

    def start(self):
        if len(self.cluster.nodes) == 1:
            self.cluster.nats[0].start().await_listening()
            self.cluster.nodes[0].start()
        self.cluster.start(3 - len(self.cluster.nodes))
        Program.stopped_clusters.pop(self.data, None)
        return self

    def reconfigure(self, options, env):
        self.options = options
        for node in self.cluster.nodes:
            node.options = [*node.membership, *options]
            node.env = env or {}
        return self

    @contextmanager
    def awake(self):
        self.start()
        try:
            yield
        finally:
            self.stop()

    def _end(self, signal_number):
        Program.stopped_clusters[self.data] = self
        self.cluster.end_nodes(signal_number)

    def close(self):
        for client in self._clients:
            client.close()
        Program.stopped_clusters.pop(self.data, None)
        self.cluster.close()
