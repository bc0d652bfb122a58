import email
import email.policy
import json
import shutil
import subprocess
from dataclasses import dataclass

import pytest
import yaml

from tests.support.postgres import run_tool


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def value(self):
        return yaml.safe_load(self.body) if "yaml" in self.headers["content-type"] else json.loads(self.body)

    @property
    def parts(self):
        """Those between ACK and FIN, as the standard library's MIME parser finds them."""
        head = f"content-type: {self.headers['content-type']}\r\n\r\n".encode()
        message = email.message_from_bytes(head + self.body, policy=email.policy.HTTP)
        first, *parts, last = [yaml.safe_load(part.get_payload(decode=True)) for part in message.iter_parts()]
        assert (first, last, message.defects) == ("ACK", "FIN", [])
        return parts


@pytest.fixture
def curl(demo):
    """Keywords are headers. It signs in as staff unless `authorization` is given."""
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")

    def request(path, body=None, method=None, **headers):
        command = ["curl", "--silent", "--show-error", "--no-buffer", "--noproxy", "*", demo.url + path]
        command += ["--write-out", "%{stderr}%{http_code} %{header_json}"]
        for name, text in {"authorization": f"Bearer {demo.credential}", **headers}.items():
            command += ["-H", f"{name.replace('_', '-')}: {text}"]
        command += ["--data-binary", "@-"] * (body is not None) + ["-X", method] * bool(method)
        data = body.encode() if isinstance(body, str) else body
        done = subprocess.run(command, input=data, capture_output=True)
        assert done.returncode == 0, done.stderr
        status, _, received = done.stderr.partition(b" ")
        return Answer(
            int(status), {name: texts[0] for name, texts in json.loads(received).items()}, done.stdout
        )

    return request


@pytest.fixture
def psql(demo):
    return lambda statement: run_tool("psql", demo.database_url, "-XAtqc", statement).splitlines()
