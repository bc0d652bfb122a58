"""A database URL, from how hosts hand it out to how asyncpg takes it.

asyncpg reads only some of libpq's parameters and variables. Each of the others that asks for safety is
honoured or refused here, wherever it is given: in the URL, in a service file or in the environment.

No error repeats the URL, which may hold a password.
"""

import configparser
import os
import ssl
from pathlib import Path
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from wakeline.protocol import SetupError

# Other drivers keep these to themselves, whereas asyncpg would send them to Postgres as settings.
_OTHER_DRIVERS = (
    "connect_timeout", "tcp_user_timeout", "fallback_application_name", "load_balance_hosts",
    "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "sslcompression", "sslsni",
    "pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size",
    "prepared_statement_cache_size", "uselibpqcompat", "supa",
    "schema", "ssl", "sslaccept", "channel_binding", "gssencmode", "gssdelegation", "requiressl",
    "sslcertmode", "min_protocol_version", "max_protocol_version", "service",
)  # fmt: skip
_VARIABLES = {
    name: "PG" + name.replace("_", "").upper()
    for name in (
        "sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir", "sslcertmode", "requiressl",
        "channel_binding", "gssencmode", "require_auth", "requirepeer", "min_protocol_version", "hostaddr",
        "options", "service",
    )
}  # fmt: skip
_VERIFY = "Replace it with sslmode=verify-full, which encrypts and authenticates the server by TLS."
_UNSUPPORTED = {
    "gssencmode": (("disable", "prefer"), _VERIFY),
    "require_auth": ((), _VERIFY),
    "requirepeer": ((), "Remove it, and keep the socket in a folder that only Postgres can write to."),
    "sslcrldir": ((), "Join the revocation lists in one file, and name that as sslcrl=FILE."),
    "sslcertmode": (("allow",), "Remove it. A certificate is sent if there is one and the server asks."),
    "min_protocol_version": (("3.0",), "Remove it. The driver speaks version 3.0."),
    "hostaddr": ((), "Give the address as the host."),
}
"""For each parameter that the driver lacks: the values that ask for nothing, and the remedy for the rest."""
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
"""From the weakest up."""
_MODE_SPELLINGS = {
    "true": "require",
    "1": "require",
    "no-verify": "require",
    "false": "disable",
    "0": "disable",
}


def driver_urls(url: str) -> list[str]:
    """One for each of its hosts, which names that host first and the others after it."""
    parts, parameters = _split(url)
    environment = {name: value for name, each in _VARIABLES.items() if (value := os.environ.get(each))}
    if "ssl" in parameters:  # It stands for sslmode, and so overrides that variable too.
        environment.pop("sslmode", None)
    parameters = environment | _service((environment | parameters).get("service")) | parameters
    parameters |= _encryption(parameters)
    _refuse_what_cannot_be_honoured(parameters)
    passed = {name: value for name, value in parameters.items() if name not in _OTHER_DRIVERS}
    user, at, hosts = parts.netloc.rpartition("@")
    urls = []
    for first in range((hosts or passed.get("host", "")).count(",") + 1):
        lists = {name: _rotated(passed[name], first) for name in ("host", "port") if name in passed}
        query = urlencode(passed | lists, quote_via=quote)
        urls.append(f"postgresql://{user}{at}{_rotated(hosts, first)}{parts.path}?{query}".removesuffix("?"))
    return urls


def _split(url: str) -> tuple[SplitResult, dict[str, str]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = None
    if not parts or parts.scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise SetupError("The database must be a URL such as postgres://user:password@host:5432/name.")
    pairs = [each for each in parts.query.split("&") if each]
    # Part of the password would otherwise be taken for the host, and be sent to it.
    if parts.netloc.count("@") > 1 or any(
        "@" in each for each in (parts.path, parts.fragment, *(pair.partition("=")[0] for pair in pairs))
    ):
        raise SetupError(
            "The database URL has an @ after its host. In a user or password, "
            "percent-encode @ as %40, / as %2F, ? as %3F and # as %23."
        )
    if not all("=" in pair for pair in pairs):
        raise SetupError("The database URL has a parameter with no value. Write each as name=value.")
    return parts, dict(parse_qsl(parts.query))


def _service(name: str | None) -> dict[str, str]:
    """The parameters under this name in libpq's service file: the user's, or else the system's."""
    if not name:
        return {}
    files = [os.environ.get("PGSERVICEFILE") or _in_home(".pg_service.conf")]
    if folder := os.environ.get("PGSYSCONFDIR"):
        files.append(Path(folder, "pg_service.conf"))
    for file in files:
        services = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
        try:
            services.read(file)
        except (configparser.Error, UnicodeError):
            raise SetupError(f"{file} is malformed. Write [NAME], and below it name=value.") from None
        if services.has_section(name):
            return {key: value for key, value in services[name].items() if value}
    raise SetupError(f"{_has('service', name)}, which {' or '.join(map(str, files))} does not define.")


def _has(name: str, value: str) -> str:
    """The beginning of a message, which says where the setting is."""
    if name in _VARIABLES and os.environ.get(_VARIABLES[name]) == value:
        return f"The environment has {_VARIABLES[name]}={value}"
    return f"The database URL has {name}={value}"


def _refuse_what_cannot_be_honoured(parameters: dict[str, str]) -> None:
    for name, (harmless, remedy) in _UNSUPPORTED.items():
        if name in parameters and parameters[name] not in harmless:
            raise SetupError(f"{_has(name, parameters[name])}, which the driver cannot honour. {remedy}")
    if (binding := parameters.get("channel_binding", "prefer")) not in ("disable", "prefer", "require"):
        raise SetupError(f"{_has('channel_binding', binding)}. Choose from: disable, prefer, require.")
    if (schema := parameters.get("schema", "public")) != "public":
        raise SetupError(
            f"The database URL has schema={schema}, which Postgres does not know. "
            f"Remove it, and name each table with its schema, as in {schema}.orders."
        )
    if parameters.get("sslmode") in _MODES[_MODES.index("require") :]:  # Weaker modes read no files.
        for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
            if name in parameters and not Path(parameters[name]).is_file():
                raise SetupError(f"{_has(name, parameters[name])}, which is no file.")


def _encryption(parameters: dict[str, str]) -> dict[str, str]:
    """`sslmode` and `sslrootcert`, for the strongest protection that any parameter asks for."""
    modes = [_mode(name, parameters[name]) for name in ("sslmode", "ssl") if name in parameters]
    if parameters.get("requiressl", "").startswith("1"):
        modes.append("require")
    roots = parameters.get("sslrootcert")
    # asyncpg has no channel binding. A verified certificate also keeps out whoever stands in between.
    if (
        roots == "system"
        or parameters.get("channel_binding") == "require"
        or parameters.get("sslaccept") == "strict"
    ):
        modes.append("verify-full")
    if not modes:
        return {}
    mode = max(modes, key=_MODES.index)
    has_roots = roots or _in_home(".postgresql/root.crt").is_file()
    if roots == "system" or (mode == "verify-full" and not has_roots):
        return {"sslmode": mode, "sslrootcert": _system_roots()}
    return {"sslmode": mode}


def _mode(name: str, value: str) -> str:
    if (mode := _MODE_SPELLINGS.get(value.lower(), value.replace("_", "-"))) not in _MODES:
        raise SetupError(f"{_has(name, value)}. Choose from: {', '.join(_MODES)}.")
    return mode


def _in_home(name: str) -> Path:
    """`Path.expanduser` raises for a user with no home."""
    return Path(os.path.expanduser("~"), name)  # noqa: PTH111


def _system_roots() -> str:
    if not (file := ssl.get_default_verify_paths().cafile):
        raise SetupError(
            "This system has no file of certificate authorities to verify the database with. "
            "Name one in the URL, as sslrootcert=FILE."
        )
    return file


def _rotated(items: str, first: int) -> str:
    each = items.split(",")
    return ",".join(each[first:] + each[:first])
