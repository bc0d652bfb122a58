"""What a caller is told of a database error that its operation did not handle."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from wakeline.database import driver_error
from wakeline.protocol import DuplicateKey, InvalidInput, Refusal, Unavailable

_UNFIT_VALUES = ("22000", "22001", "22003", "22007", "22008", "22021", "22P02", "22P05")


@contextmanager
def as_rejections() -> Iterator[None]:
    """What Postgres says of the values is left out, since the operation may have read them from any row."""
    try:
        yield
    except exc.TimeoutError as error:
        raise Unavailable(
            "Operations hold every connection of WAKELINE_POOL_SIZE. Try again shortly."
        ) from error
    except exc.DBAPIError as error:
        state = getattr(driver_error(error), "sqlstate", None) or ""
        if state == "23505":
            raise DuplicateKey("Another row already has this key or unique value.") from error
        if state.startswith("23"):
            raise Refusal("CONSTRAINT_VIOLATION", "The write would break a rule of the table.") from error
        if state in _UNFIT_VALUES:
            raise InvalidInput("A value is too long, out of range or malformed for its column.") from error
        raise
