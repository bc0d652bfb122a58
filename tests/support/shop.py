"""`wakeline demo`, run as a user runs it."""

import re
import signal
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.server import SECRET, WAKELINE, environment


def customer(name):
    """SQL for a customer's id."""
    return f"(select id from customers where name = $${name}$$)"


def new_orders(name, count=1, **values):
    """SQL that adds orders, and their customer if the name is new. The values are SQL too."""
    values = {"customer_id": customer(name), **values}
    return f"""
        insert into customers (name) values ($${name}$$) on conflict do nothing;
        insert into orders ({", ".join(values)})
        select {", ".join(map(str, values.values()))} from generate_series(1, {count}) returning id;
    """


ORDERS = """(
    select orders.*, name as customer, rep_id,
        (charges + coalesce(goods, 0) * 100)::bigint as total
    from orders join customers on customers.id = customer_id,
        lateral (select sum(quantity * price) as goods from lines where order_id = orders.id) own
) orders"""
"""To select from, with what the manifest computes."""


@dataclass
class Demo:
    url: str
    database_url: str
    credential: str
    process: subprocess.Popen
    log: Path


@contextmanager
def running_demo(folder, database=None, *, port=0, program=(WAKELINE,), **settings):
    """`settings` become its environment's only ones of Wakeline's."""
    command = [*program, "demo", "--port", str(port), "--data", Path(folder, "data")]
    log = Path(folder, "demo.log")
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command + (["--database", database] if database else []),
            cwd=folder,
            env=environment(**settings),
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            printed = {}
            while "Staff credential" not in printed:
                line = process.stdout.readline()
                assert line, log.read_text()
                printed.update(re.findall(r"^([\w ]+): +(\S+)$", line))
            url = printed["Back office"].partition("/#")[0]
            urllib.request.urlopen(f"{url}/ready").close()
            yield Demo(url, printed["Database"], printed["Staff credential"], process, log)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


@pytest.fixture(scope="session")
def demo():
    """Shared, so a test adds rows of its own and leaves the rest alone. It accepts `bearer`'s credentials."""
    with tempfile.TemporaryDirectory() as folder, running_demo(folder, jwt_secret=SECRET) as running:
        yield running
