"""Capture that a writer cannot notice."""

from wakeline.migrations.functions import lock_changelog

revision = "0005"
down_revision = "0004"
functions_digest = "be668d6ca86cf592"


def upgrade() -> None:
    lock_changelog()


def downgrade() -> None:
    lock_changelog()
