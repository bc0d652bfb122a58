"""Stateful operations: a conversation lives in the memory of the process that started it."""

import re
from collections import deque
from typing import Annotated

from msgspec import Meta, Struct
from sqlalchemy import select

from wakeline import Context, NotFound, operation
from wakeline.shop.models import Order

_MAX_CONVERSATIONS = 1000
_MAX_TURNS = 50
_ORDER_NUMBER = re.compile(r"\b[0-9a-f]{8,32}\b")


class Session(Struct):
    instance: str


class Turn(Struct):
    message: str
    reply: str


class Transcript(Struct):
    turns: list[Turn]


_conversations: dict[str, deque[Turn]] = {}


@operation
async def start(context: Context) -> Session:
    """Starts the caller's conversation anew, and names the process that holds it."""
    _conversations.pop(_caller(context), None)
    if len(_conversations) >= _MAX_CONVERSATIONS:
        del _conversations[next(iter(_conversations))]
    _conversations[_caller(context)] = deque(maxlen=_MAX_TURNS)
    return Session(context.instance)


@operation(stateful=True)
async def say(message: Annotated[str, Meta(max_length=2000)], context: Context) -> None:
    """Adds a message, and the assistant's reply, to the caller's conversation."""
    turns = _conversation(context)
    numbers = _ORDER_NUMBER.findall(" ".join([*(turn.message for turn in turns), message]))
    reply = await _about(numbers[-1], context) if numbers else "Which order do you mean? Tell me its number."
    turns.append(Turn(message, reply))


@operation(stateful=True)
async def transcript(context: Context) -> Transcript:
    """The caller's conversation so far."""
    return Transcript(list(_conversation(context)))


async def _about(number: str, context: Context) -> str:
    async with context.database.connect() as connection:
        status = await connection.scalar(select(Order.status).where(Order.id.startswith(number)).limit(1))
    return f"Order {number} is {status}." if status else f"There is no order {number}."


def _conversation(context: Context) -> deque[Turn]:
    """An instance's name is no secret, so a conversation is found by who is calling."""
    if (turns := _conversations.get(_caller(context))) is None:
        raise NotFound("You have no conversation here. Start one with POST /assistant/sessions/.")
    return turns


def _caller(context: Context) -> str:
    assert context.identity, "The manifest admits only those who are signed in."
    return context.identity.sub
