"""An HTTP client on kept-alive connections. Use one client for each thread."""
import http.client
import json as json_module
import select
import ssl
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from .waiting import PATIENCE_SECONDS


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json_module.loads(self.body)

    def expect(self, *statuses):
        """Asserts the status, and returns the JSON body if there is one."""
        assert self.status in statuses, f"{self.status}, not {statuses}: {self.body[:2000]!r}"
        return self.json if self.body else None


class Client:
    """Follows `server` across restarts: it asks `server.next_url()` for each request."""

    def __init__(self, server, token):
        self.server = server
        self.token = token
        self.timeout = PATIENCE_SECONDS
        self._connections = {}

    def close(self):
        while self._connections:
            self._connections.popitem()[1].close()

    def _connect(self):
        scheme, address, *_ = urlsplit(self.server.next_url())
        connection = self._connections.get(address)
        if connection and connection.sock:
            # An idle connection that is readable has been closed by the server.
            poller = select.poll()
            poller.register(connection.sock, select.POLLIN)
            if not poller.poll(0):
                return connection
            connection.close()
        if scheme == "https":
            trust = ssl.create_default_context(cafile=self.server.option("--tls-cert"))
            connection = http.client.HTTPSConnection(address, timeout=self.timeout, context=trust)
        else:
            connection = http.client.HTTPConnection(address, timeout=self.timeout)
        self._connections[address] = connection
        return connection

    def request(self, method, path, json=None, *, body=None, content_type=None, headers=None,
                params=None, **more_params):
        """Keywords are query parameters; those that Python cannot spell go in `params`."""
        query = {name: str(value).lower() if isinstance(value, bool) else value
                 for name, value in {**(params or {}), **more_params}.items() if value is not None}
        if query:
            path += ("&" if "?" in path else "?") + urlencode(query)
        if json is not None:
            body = json_module.dumps(json, ensure_ascii=False)
            content_type = content_type or "application/json"
        sent = {"Host": urlsplit(self.server.url).netloc,
                "Authorization": self.token and f"Bearer {self.token}",
                "Content-Type": content_type, **(headers or {})}
        connection = self._connect()
        try:
            connection.request(method, path, body.encode() if isinstance(body, str) else body,
                               {name: value for name, value in sent.items() if value})
            reply = connection.getresponse()
            return Response(reply.status, reply.headers, reply.read())
        except (OSError, http.client.HTTPException):
            self.close()
            raise

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json, **options)

    def put(self, path, json=None, **options):
        return self.request("PUT", path, json, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def pages(self, path, key="records", cursor=None, **options):
        """Yields the rows of each page, following the cursor."""
        while True:
            page = self.get(path, cursor=cursor, **options).expect(200)
            yield page[key]
            if (cursor := page["next"]) is None:
                return

    def rows(self, path, key="records", limit=1000, **options):
        """The rows of every page."""
        return [row for page in self.pages(path, key, limit=limit, **options) for row in page]

    def history(self, patient, **options):
        return self.rows(f"/v1/patients/{patient}/records", **options)

    def create(self, record, **options):
        """Stores one record that must be new, and returns the reply."""
        return self.post("/v1/records", record, **options).expect(201)

    def create_all(self, records, **options):
        """Stores a batch of records that must all be new, and returns their results."""
        reply = self.post("/v1/records/batch", records, **options).expect(200)
        assert reply["created"] == len(records), \
            [result for result in reply["results"] if result["status"] != "created"][:5]
        return reply["results"]
