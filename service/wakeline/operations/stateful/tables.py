"""Which processes are alive, and the messages that are on their way to them."""

from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy import bindparam, func
from sqlalchemy.dialects.postgresql import BYTEA, INTERVAL, insert

from wakeline.database import Statement

FORGOTTEN_AFTER = timedelta(seconds=60)

metadata = sa.MetaData(schema="wakeline")

instances = sa.Table(
    "instances",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
)
messages = sa.Table(
    "messages",
    metadata,
    sa.Column("recipient", sa.Text, primary_key=True),
    sa.Column("seq", sa.BigInteger, sa.Identity(always=True), primary_key=True),
    sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("body", BYTEA, nullable=False),
    prefixes=["UNLOGGED"],
)

_name = bindparam("instance", None, sa.Text)
_expiry = func.now() + sa.cast(bindparam("lifetime", FORGOTTEN_AFTER, INTERVAL), INTERVAL)
_alive = sa.exists().where(instances.c.name == _name, instances.c.expires_at > func.now())
_message = sa.select(_name, _expiry, bindparam("message", None, BYTEA)).where(_alive)

ANNOUNCE = Statement(
    insert(instances)
    .values(name=_name, expires_at=_expiry)
    .on_conflict_do_update(index_elements=["name"], set_={"expires_at": _expiry})
    .returning(instances.c.name)
)
WITHDRAW = Statement(instances.delete().where(instances.c.name == _name))
SWEEPS = [Statement(table.delete().where(table.c.expires_at < func.now())) for table in (instances, messages)]
SEND = Statement(
    messages.insert().from_select(["recipient", "expires_at", "body"], _message).returning(messages.c.seq)
)
RECEIVE = Statement(
    messages.delete()
    .where(messages.c.recipient == _name, messages.c.expires_at > func.now())
    .returning(messages.c.seq, messages.c.body)
)
