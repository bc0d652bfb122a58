"""The Alembic history of the `wakeline` schema. A released revision is never edited."""
