"""The JavaScript client on a SQLite file, as a process of its own."""

import asyncio
import json
import os
import subprocess
from pathlib import Path


async def run_on(file, service, credential, feeds, writes, act="", *, shared=(), statements=0):
    """What the replica shows after the code in `act`. `None` if it was killed."""
    given = {"FILE": file, "SERVICE": service, "CREDENTIAL": credential, "ACT": act, "STATEMENTS": statements}
    given |= {"FEEDS": json.dumps(feeds), "OPTIONS": json.dumps({"writes": writes, "shared": shared})}
    env = os.environ | {name: str(value) for name, value in given.items()}
    command = ["node", Path(__file__).with_name("in-a-file.js")]
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    assert done.returncode in (0, -9), done.stderr
    return None if done.returncode else by_id(json.loads(done.stdout))


def shown_by(replica, feeds):
    """The same of a replica in Python."""
    entries = {feed: replica.feed(feed).entries() for feed in feeds}
    writes = [[write.key, write.state, write.error and write.error.code] for write in replica.writes()]
    return by_id({"entries": entries, "writes": writes, "complete": replica.complete})


def by_id(shown):
    """Python gives a queued entity all its properties, and JavaScript only those that it knows."""
    entries = {
        feed: {entry["id"]: {k: v for k, v in entry.items() if v is not None} for entry in entries}
        for feed, entries in shown["entries"].items()
    }
    return shown | {"entries": entries}
