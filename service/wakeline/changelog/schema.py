"""The changelog's tables as queries see them. A test holds the migrations to this."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Identity,
    Index,
    Integer,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
)
from sqlalchemy.dialects.postgresql import ARRAY, BYTEA, INTERVAL, JSONB, OID

metadata = MetaData(schema="wakeline")

_TIME = DateTime(timezone=True)
_BYTEWISE = Text(collation="C")


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, type_, nullable=False) for name, type_ in types.items()]


def _optional(**types: Any) -> list[Column[Any]]:
    return [Column(name, type_) for name, type_ in types.items()]


tables = Table(
    "tables",
    metadata,
    Column("id", Integer, Identity(always=True), primary_key=True),
    # What the operator chose. With no retention, nothing is pruned.
    *_required(schema_name=Text, table_name=Text, tracked_at=_TIME, bypass_rls=Boolean),
    *_required(excluded=ARRAY(Text), excluded_numbers=ARRAY(SmallInteger)),
    *_optional(retention=INTERVAL),
    # What the images hold. `revision` is new whenever that changes. The slots are by earlier names.
    *_required(key=ARRAY(Text), columns=JSONB, lookups=JSONB, copied=Boolean, oversized=Boolean),
    *_required(former_slots=JSONB, previous_slots=JSONB),
    *_optional(revision=Uuid),
    # What the catalog said when the last migration was noted.
    *_required(origin=Text, relations=ARRAY(OID), types=ARRAY(OID), files=JSONB),
    *_optional(
        layout=BYTEA, storage=BYTEA, definitions=BYTEA, column_count=SmallInteger, type_parts=ARRAY(Text)
    ),
    # The work that it left: writes to check, a comparison, and slots to stamp anew or to erase.
    *_required(doubtful_xid=BigInteger, doubtful_key_xid=BigInteger),
    *_optional(comparison=Uuid),
    *_required(rewritten=ARRAY(Text), suspects=ARRAY(Text), retired=ARRAY(Text)),
    # Whether that comparison concerns only the rewritten and suspect slots, so that sealing goes on.
    *_required(settling=Boolean),
    # How far back tokens reach.
    *_required(horizon=BigInteger, forgotten=BigInteger),
    *_optional(horizon_at=_TIME),
    UniqueConstraint("schema_name", "table_name", name="tables_name"),
)

inbox = Table(
    "inbox",
    metadata,
    *_required(seq=BigInteger, xid=BigInteger, at=_TIME, table_id=Integer, relation=OID),
    *_optional(actor=Text, before=JSONB, after=JSONB, short_id=_BYTEWISE),
    Index("inbox_transaction", "table_id", "xid", "short_id", "seq"),
)

# How far the work in steps has got. A table's row here is also its seal lock.
progress = Table(
    "progress",
    metadata,
    Column("table_id", Integer, primary_key=True, autoincrement=False),
    *_required(staged=Boolean, superseded=BigInteger),
    *_optional(listed_xid=BigInteger, listed_seq=BigInteger, listed_boot=Text),
    *_optional(comparison=Uuid, cursor=JSONB),
    *_optional(erased_slots=ARRAY(Text), erased_position=BigInteger),
)

# The unsealed transactions in their order, where they are too much for one step.
backlog = Table(
    "backlog",
    metadata,
    *_required(turn=BigInteger, xid=BigInteger, at=_TIME, writes=BigInteger, table_id=Integer),
    *_required(identified_seq=BigInteger, next_id=_BYTEWISE),
    PrimaryKeyConstraint("table_id", "turn", "xid"),
)

problems = Table(
    "problems",
    metadata,
    *_required(table_id=Integer, subject=Text, problem=Text, expires_at=_TIME),
    PrimaryKeyConstraint("table_id", "subject"),
)

route_use = Table(
    "route_use",
    metadata,
    *_required(route=Text, day=Date),
    *_optional(used_at=_TIME, behind=INTERVAL),
    PrimaryKeyConstraint("route", "day"),
)

changes = Table(
    "changes",
    metadata,
    *_required(position=BigInteger, version=BigInteger, at=_TIME, table_id=Integer),
    *_required(id=_BYTEWISE, entity=_BYTEWISE),
    *_optional(actor=Text, image=JSONB),
    PrimaryKeyConstraint("table_id", "position"),
    Index("changes_entity", "entity", "version", unique=True, postgresql_include=["position"]),
)

seals = Table(
    "seals",
    metadata,
    *_required(position=BigInteger, stamp=BigInteger, at=_TIME, table_id=Integer, boot=Text),
    *_optional(snapshot=Text),
    # As of this seal, every change after that position is its entity's last, which spares a look-up.
    *_required(superseded=BigInteger),
    PrimaryKeyConstraint("table_id", "position"),
)

lookups = Table(
    "lookups",
    metadata,
    *_required(position=BigInteger, lookup=BigInteger, table_id=Integer),
    PrimaryKeyConstraint("table_id", "position", "lookup"),
    Index("lookups_value", "lookup", "position"),
)

keys = Table(
    "keys", metadata, Column("id", Uuid, primary_key=True), *_required(secret=BYTEA, created_at=_TIME)
)
