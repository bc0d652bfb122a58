"""Static files.

Litestar's router for them serves hidden files and links out of the folder, and never answers 304. So a
file is chosen here, and Litestar only sends it.
"""

import mimetypes
from collections.abc import Sequence
from pathlib import Path

from litestar.response import File

from wakeline.http.handlers import other_method_reply
from wakeline.http.replies import WholeReply
from wakeline.http.requests import Request
from wakeline.http.routing import NOTHING_HERE, segments_of
from wakeline.http.sending import ReplyOrFile
from wakeline.protocol import OCTETS, NotFound

READ_ONLY = "GET, HEAD, OPTIONS"


async def client_file(request: Request) -> ReplyOrFile:
    return file_in(Path(__file__).parents[1] / "browser", request)


def file_in(folder: Path, request: Request) -> ReplyOrFile:
    return _reply(find_file(folder, list(request.variables.values())), request)


def page_in(folder: Path | None, request: Request) -> ReplyOrFile:
    segments = segments_of(request.raw_path)
    file = find_file(folder, segments) if folder else None
    if folder and file:
        if request.method not in ("GET", "HEAD"):
            return other_method_reply(request, READ_ONLY)
        # A page's relative links resolve against its URL, so a folder's page has only one.
        if file != folder.joinpath(*segments) and not request.path.endswith("/"):
            return WholeReply(307, headers={"location": f"./{request.path.rpartition('/')[2]}/"})
    return _reply(file, request)


def find_file(folder: Path, segments: Sequence[str]) -> Path | None:
    if any(not part or part.startswith(".") or "/" in part or "\\" in part for part in segments):
        return None
    try:
        path = folder.joinpath(*segments)
        file = path / "index.html" if path.is_dir() else path
        return file if file.is_file() and file.resolve().is_relative_to(folder.resolve()) else None
    except OSError:
        return None


def _reply(file: Path | None, request: Request) -> ReplyOrFile:
    if file is None:
        raise NotFound(NOTHING_HERE)
    status = file.stat()
    etag = f'"{status.st_mtime_ns:x}-{status.st_size:x}"'
    headers = {"etag": etag, "cache-control": "no-cache"}
    if etag in (request.header("if-none-match") or ""):
        return WholeReply(304, headers=headers)
    media_type = mimetypes.guess_type(file)[0] or OCTETS
    return File(
        file, filename=file.name, content_disposition_type="inline", media_type=media_type, headers=headers
    )
