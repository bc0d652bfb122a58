"""An ordinary Alembic environment. Its one addition keeps Wakeline's schema out of autogenerate."""

import asyncio
import os

import asyncpg
from alembic import context
from sqlalchemy import Connection, NullPool
from sqlalchemy.ext.asyncio import create_async_engine

from wakeline import skip_wakeline_schema
from wakeline.shop.models import Model


def run(connection: Connection) -> None:
    context.configure(
        connection,
        target_metadata=Model.metadata,
        version_table="shop_version",
        include_schemas=True,
        include_name=skip_wakeline_schema,
    )
    with context.begin_transaction():
        context.run_migrations()


async def connect_and_run(url: str) -> None:
    engine = create_async_engine(
        "postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(url), poolclass=NullPool
    )
    async with engine.connect() as connection:
        await connection.run_sync(run)


asyncio.run(connect_and_run(context.config.attributes.get("url") or os.environ["WAKELINE_DATABASE_URL"]))
