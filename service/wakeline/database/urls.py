"""A database URL, from how hosts hand it out to how asyncpg takes it."""

from urllib.parse import urlsplit

from wakeline.protocol import SetupError

# libpq keeps these to itself, whereas asyncpg would send them to Postgres as settings.
_PROTECTIONS = ("channel_binding", "gssencmode")
_TUNING = (
    "connect_timeout", "tcp_user_timeout", "fallback_application_name", "load_balance_hosts",
    "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "sslcompression", "sslsni",
)  # fmt: skip


def driver_url(url: str) -> str:
    """No error repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if not parts or parts.scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise SetupError("The database must be a URL such as postgres://user:password@host:5432/name.")
    parameters = [each.partition("=") for each in parts.query.split("&") if each]
    # Part of the password would otherwise be taken for the host, and be sent to it.
    if parts.netloc.count("@") > 1 or any(
        "@" in each for each in (parts.path, parts.fragment, *(name for name, _, _ in parameters))
    ):
        raise SetupError(
            "The database URL has an @ after its host. In a user or password, "
            "percent-encode @ as %40, / as %2F, ? as %3F and # as %23."
        )
    for name, _, value in parameters:
        if name in _PROTECTIONS and value == "require":
            raise SetupError(
                f"The database URL has {name}=require, which the driver cannot honour. "
                "Remove it, and use sslmode=verify-full to authenticate the server."
            )
    query = "&".join("".join(each) for each in parameters if each[0] not in _PROTECTIONS + _TUNING)
    return f"postgresql://{parts.netloc}{parts.path}?{query}".removesuffix("?")
