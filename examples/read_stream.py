#!/usr/bin/env python3
"""Prints the changes of a Rowcast stream, acknowledges them, and reconnects when it must.

usage: ROWCAST_USER=sales ROWCAST_PASSWORD=... read_stream.py http://127.0.0.1:7480 STREAM
"""

import base64
import json
import os
import sys
import time
from http.client import HTTPException, HTTPResponse
from typing import Optional
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

SILENCE_SECONDS = 20  # Heartbeats come within 5, so a connection that is silent this long is dead.


def apply(line: bytes) -> None:
    """Your work goes here. What it has done must be safe by the time it returns from a commit."""
    sys.stdout.buffer.write(line)
    sys.stdout.flush()


class Stream:
    def __init__(self, server: str, name: str, user: str, password: str) -> None:
        self.url = f"{server.rstrip('/')}/v1/streams/{quote(name, safe='')}"
        self.headers = {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}
        self.position = ""  # Of the last event applied. With none, the server starts after the last ack.

    def request(self, route: str, body: Optional[bytes] = None) -> HTTPResponse:
        request = Request(f"{self.url}/{route}", body, self.headers)
        response: HTTPResponse = urlopen(request, timeout=SILENCE_SECONDS)
        return response

    def read(self) -> None:
        """Reads one connection to its end."""
        with self.request(f"events?after={quote(self.position)}" if self.position else "events") as lines:
            for line in lines:
                if not line.endswith(b"\n"):
                    return  # The connection broke. The line will come again, whole.
                event = json.loads(line)
                if event["op"] == "end":
                    if event["reason"] not in ("shutdown", "unavailable"):
                        sys.exit(f"the stream ended: {event['message']}")
                    return
                if event["op"] != "heartbeat":
                    try:
                        apply(line)
                    except OSError as error:  # Or it would pass for a broken connection.
                        sys.exit(f"cannot apply an event: {error}")
                if event["op"] != "schema":
                    self.position = event["position"]
                if event["op"] in ("commit", "heartbeat"):
                    with self.request("ack", json.dumps({"position": self.position}).encode()) as answer:
                        answer.read()

    def follow(self) -> None:
        while True:
            try:
                self.read()
            except HTTPError as error:
                # A 409 has Retry-After while the server still counts an earlier connection as the reader.
                if error.code not in (502, 503, 504) and "Retry-After" not in error.headers:
                    sys.exit(f"{error}: {error.read().decode()}")
                print(f"{error}; trying again", file=sys.stderr)
            except (OSError, HTTPException) as error:
                print(f"{error}; trying again", file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    if len(sys.argv) != 3 or "ROWCAST_PASSWORD" not in os.environ:
        sys.exit(__doc__)
    user = os.environ.get("ROWCAST_USER", "admin")
    Stream(sys.argv[1], sys.argv[2], user, os.environ["ROWCAST_PASSWORD"]).follow()
