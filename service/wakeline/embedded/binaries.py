"""Where Postgres's programs come from: a setting, the machine, or conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from wakeline.protocol import SetupError

_SUPPORTED = range(14, 19)
_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_binaries(major: int | None = None, *, or_newer: bool = False) -> Path:
    """The folder of `postgres` and its tools. Existing data needs the `major` version that wrote it."""
    wanted = [each for each in _SUPPORTED if not major or each == major or (or_newer and each > major)]
    if setting := os.environ.get("WAKELINE_POSTGRES_BIN"):
        chosen = Path(setting).expanduser().resolve()
        if _major_of(chosen) not in wanted:
            raise SetupError(
                f"WAKELINE_POSTGRES_BIN is {setting}, which holds no server of PostgreSQL "
                f"{major or '14 to 18'}{' or newer' * or_newer}. "
                "Name the folder with postgres and initdb, or unset it."
            )
        return chosen
    for majors in (wanted[:1], wanted) if or_newer else (wanted,):
        for folder in _on_this_machine():
            if _major_of(folder) in majors:
                return folder
    return _from_conda_forge(major or max(wanted))


def _on_this_machine() -> Iterator[Path]:
    if initdb := shutil.which("initdb"):
        yield Path(initdb).resolve().parent
    for pattern in _USUAL_PLACES:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _major_of(folder: Path) -> int | None:
    try:
        banner = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True).stdout
    except OSError:
        return None
    number = re.search(r"\d+", banner)
    return int(number[0]) if number else None


def _from_conda_forge(major: int) -> Path:
    # Root runs Postgres as another user, who cannot read root's home.
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = (Path("/var/cache") if os.geteuid() == 0 else own) / "wakeline"
    prefix = cache / f"postgresql-{major}"
    umask = os.umask(0o022)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / "complete").exists():
                asyncio.run(_install(major, prefix, cache))
                (prefix / "complete").touch()
    except Exception as error:  # The errors of py-rattler have no base class of their own.
        raise SetupError(
            f"PostgreSQL {major} is not on this machine, and could not be fetched from conda-forge: {error}\n"
            "Install PostgreSQL, or Wakeline's embedded extra (pip install '.[embedded]' in its source "
            "folder), or name a running server with --database."
        ) from None
    finally:
        os.umask(umask)
    return prefix / "bin"


async def _install(major: int, prefix: Path, cache: Path) -> None:
    import rattler

    print(f"Fetching PostgreSQL {major} from conda-forge into {prefix} (once).", file=sys.stderr)
    packages = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*"],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())
