"""Driver errors as rejections, by SQLSTATE."""

import asyncpg
from sqlalchemy.exc import DBAPIError

from wakeline.database.asyncpg_internals import is_connection_lost
from wakeline.protocol import Rejection, SetupError, TimedOut, Unavailable

# Class WK is raised by the functions of the wakeline schema, with a message for the operator.
_OWN_MISTAKE = "WK001"
_NOT_MIGRATED = ("3F000", "42P01", "42883")
_AWAY = ("08", "28", "3D", "53", "57P", "58", "25006", "25P03")
_BUSY = ("40001", "40P01", "55P03")
_CANCELLED = "57014"
_PAST_A_SETTING = "53400"

AWAY = "The database cannot be reached, or takes no writes. Try again shortly."
NOT_MIGRATED = "The wakeline schema is not installed or not up to date. Run: wakeline migrate"


def driver_error(error: BaseException) -> BaseException:
    """The error that asyncpg raised, where SQLAlchemy wrapped one."""
    while isinstance(error, DBAPIError) and error.orig is not None:
        error = error.orig.__cause__ or error.orig
    return error


def is_raised(error: asyncpg.PostgresError) -> bool:
    """Whether a function of the user's refused with `raise` or `assert`, and did not ask for a retry."""
    by_statement = error.as_dict().get("server_source_function") in ("exec_stmt_raise", "exec_stmt_assert")
    return by_statement and error.sqlstate not in (_OWN_MISTAKE, *_BUSY)


def translate(error: BaseException) -> Rejection | None:
    """The rejection for trouble that is no fault of the statement; `None` for any other error."""
    error = driver_error(error)
    if isinstance(error, asyncpg.PostgresError):
        state = error.sqlstate or ""
        if is_raised(error):
            return None
        if state == _PAST_A_SETTING:
            return Unavailable(f"The request passed a limit of the database's: {error.args[0]}.")
        if state.startswith(_AWAY):
            return Unavailable(AWAY)
        if state in _BUSY:
            return Unavailable(
                "The table is locked by a migration or another transaction. Try again shortly."
            )
        if state == _CANCELLED:
            return TimedOut("The query ran past its time limit, WAKELINE_MAX_QUERY_SECONDS.")
    elif is_connection_lost(error):
        return Unavailable(AWAY)
    return None


def setup_error(error: BaseException) -> SetupError | None:
    """The mistake of the operator's that an error stands for, if any."""
    error = driver_error(error)
    if not isinstance(error, asyncpg.PostgresError):
        return None
    if error.sqlstate == _OWN_MISTAKE:
        return SetupError(error.args[0])
    if error.sqlstate in _NOT_MIGRATED and ('"wakeline"' in str(error) or "wakeline." in str(error)):
        return SetupError(NOT_MIGRATED)
    if error.sqlstate == "42501":
        return SetupError(
            f"Postgres says: {error.args[0]}. Connect as the role that owns the tracked tables."
        )
    return None
