"""HTTP by hand, for requests that a client library would not send."""
import http.client
import socket
from urllib.parse import urlsplit

from .waiting import PATIENCE_SECONDS


def dial(server):
    url = urlsplit(server.url)
    return socket.create_connection((url.hostname, url.port), PATIENCE_SECONDS)


def head(server, line, *headers, token=None):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: test",
                        f"Authorization: Bearer {token or server.admin_token}", *headers, "",
                        ""]).encode()


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    reply.body = reply.read()
    return reply
