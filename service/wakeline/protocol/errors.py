"""What a caller can be told: one class for each distinct reaction, with a stable code and a status."""

from collections.abc import Mapping
from typing import Any


class SetupError(Exception):
    """A mistake that only the operator can mend. The message names the remedy."""


class Rejection(Exception):
    """A request that was not carried out. Its message is safe to show to the caller."""

    code = "INTERNAL"

    def __init__(self, message: str, *, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = dict(details or {})


class InternalError(Rejection):
    """A bug. It is logged whole and reported without internals."""

    def __init__(self, message: str = "The server failed. The cause is in its log.", **rest: Any) -> None:
        super().__init__(message, **rest)


class InvalidInput(Rejection):
    """The request is malformed. Correct it before sending it again."""

    code = "GENERAL_INVALID_INPUT"


class SchemaViolation(InvalidInput):
    """The input does not have the declared properties and types."""

    code = "SCHEMA_VALIDATION_ERROR"


class StreamingAction(InvalidInput):
    """The operation streams, and was called for a single value."""

    code = "STREAMING_ACTION"


class TokenMismatch(InvalidInput):
    """The token was issued under another path, criteria or order."""

    code = "TOKEN_MISMATCH"


class TokenExpired(Rejection):
    """The changelog cannot continue from this token. Read again without one."""

    code = "TOKEN_EXPIRED"


class Unauthenticated(Rejection):
    """The credential is missing, malformed or expired. Get a new one."""

    code = "UNAUTHENTICATED"


class Forbidden(Rejection):
    """The credential is good, and does not admit this call."""

    code = "FORBIDDEN"


class NotFound(Rejection):
    """No such route, operation, entity or instance, as far as this caller may know."""

    code = "NOT_FOUND"


class MethodNotAllowed(Rejection):
    """The path exists, with other methods."""

    code = "METHOD_NOT_ALLOWED"


class NotAcceptable(Rejection):
    """The route answers in none of the types that `accept` names."""

    code = "NOT_ACCEPTABLE"


class DuplicateKey(Rejection):
    """Another row has this key or unique value."""

    code = "DUPLICATE_KEY"


class RowReplaced(Rejection):
    """The write mentions a row that a restore has taken away. Its id may be another row's now."""

    code = "ROW_REPLACED"


class WriteLost(Rejection):
    """An earlier write that this one builds on is not in the database. Send that one again first."""

    code = "WRITE_LOST"


class StaleVersion(Rejection):
    """Someone else wrote first. Read the entity again before writing."""

    code = "STALE_VERSION"


class StaleValue(Rejection):
    """Someone else changed a property that the write expected to find as it was."""

    code = "STALE_VALUE"


class IdempotencyMismatch(Rejection):
    """The idempotency key was used for another request. Give each write a key of its own."""

    code = "IDEMPOTENCY_MISMATCH"


class TooLarge(Rejection):
    """The request, or the work it asks for, is past the limit that the message names."""

    code = "TOO_LARGE"


class UnsupportedMediaType(Rejection):
    """The route does not take a body of this type."""

    code = "UNSUPPORTED_MEDIA_TYPE"


class Refusal(Rejection):
    """A well-formed request that a constraint or an operation turns down, under a code of its own."""

    def __init__(self, code: str, message: str = "", *, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message or code, details=details)
        self.code = code


class ExecutionCancelled(Rejection):
    """The call was cancelled before it ended."""

    code = "EXECUTION_CANCELLED"

    def __init__(self, message: str = "The call was cancelled before it ended.", **rest: Any) -> None:
        super().__init__(message, **rest)


class Unavailable(Rejection):
    """The service cannot answer just now. Send the same request again later."""

    code = "UNAVAILABLE"


class TimedOut(Rejection):
    """No answer came within the limit that the message names."""

    code = "TIMED_OUT"


_STATUSES: dict[type[Rejection], int] = {
    InvalidInput: 400,
    SchemaViolation: 400,
    StreamingAction: 400,
    TokenMismatch: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    MethodNotAllowed: 405,
    NotAcceptable: 406,
    DuplicateKey: 409,
    RowReplaced: 409,
    WriteLost: 409,
    TokenExpired: 410,
    StaleVersion: 412,
    StaleValue: 412,
    TooLarge: 413,
    UnsupportedMediaType: 415,
    Refusal: 422,
    IdempotencyMismatch: 422,
    InternalError: 500,
    Unavailable: 503,
    ExecutionCancelled: 503,
    TimedOut: 504,
}

REJECTIONS: Mapping[str, type[Rejection]] = {kind.code: kind for kind in _STATUSES if kind is not Refusal}


def status_of(rejection: Rejection) -> int:
    return next((_STATUSES[kind] for kind in type(rejection).__mro__ if kind in _STATUSES), 500)


def error_body(rejection: Rejection) -> dict[str, Any]:
    body: dict[str, Any] = {"code": rejection.code, "message": rejection.message}
    if rejection.details:
        body["details"] = rejection.details
    return body


def rejection_from(code: str, message: str, details: Mapping[str, Any] | None = None) -> Rejection:
    """The exception that was raised on the other side. A code of an operation's own is a `Refusal`."""
    kind = REJECTIONS.get(code)
    return kind(message, details=details) if kind else Refusal(code, message, details=details)
