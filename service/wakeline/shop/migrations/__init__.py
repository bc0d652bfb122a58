"""The Alembic history of the shop's tables."""
