"""Runs `keras-a3c serve` on a free port of loopback, and talks to it."""

import contextlib
import http.client
import json
import subprocess
import urllib.parse
from pathlib import Path

from tests.processes import COMMAND, ENVIRONMENT


class Server:
    """A `serve` process, which is ready when the constructor returns and is killed on exit."""

    def __init__(self, path, log, *flags):
        self.log = Path(log)
        with self.log.open("w") as file:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", str(path), "--port=0", *flags],
                env=ENVIRONMENT,
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
            )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.log.read_text()
        self.path = urllib.parse.urlsplit(self.url).path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def connect(self):
        address = urllib.parse.urlsplit(self.url).netloc
        return contextlib.closing(http.client.HTTPConnection(address, timeout=60))

    def ask(self, path="", body=None, connection=None, headers=None):
        """Sends a GET, or a POST if there is a `body`, and returns the status and the JSON.

        `path` is appended to the model's path, unless it starts with `/v1`.
        """
        with contextlib.nullcontext(connection) if connection else self.connect() as connection:
            connection.request(
                "GET" if body is None else "POST",
                path if path.lower().startswith("/v1") else self.path + path,
                json.dumps(body) if isinstance(body, dict) else body,
                headers or {},
            )
            response = connection.getresponse()
            assert response.getheader("content-type") == "application/json"
            return response.status, json.load(response)
