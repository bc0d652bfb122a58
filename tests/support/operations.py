"""Calling operations in tests."""

import msgspec
import pytest

from wakeline import Executor, Rejection


def executor_of(*functions, **setup):
    return Executor({function.__name__: function for function in functions}, **setup)


async def read(chunks):
    return [chunk async for chunk in chunks]


async def code_of(work):
    with pytest.raises(Rejection) as raised:
        await work
    return raised.value.code


async def echo(chunks: list):
    for chunk in chunks:
        yield chunk


class Total(msgspec.Struct):
    total: int


class Watcher:
    def __init__(self, label="", seen=None):
        self.label, self.seen = label, [] if seen is None else seen

    def before(self, name, inputs, context):
        self.seen.append(f"before{self.label}")

    async def after(self, name, inputs, result, context):
        self.seen.append(f"after{self.label}")
        self.result = result


class Session:
    def __init__(self, owner, other, instance):
        self.owner, self.other, self.instance = owner, other, instance

    def send(self, method, path="", headers=None, **options):
        headers = self.other.bearer("ann") | (headers or {})
        return self.other.http.request(
            method, f"/assistant/sessions/{self.instance}/{path}", headers=headers, **options
        )

    async def say(self, message, path=""):
        response = await self.send("PUT", path, json={"message": message})
        return response.status, await response.json()
