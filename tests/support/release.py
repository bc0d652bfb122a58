"""Earlier releases themselves, taken from the repository's history."""

import io
import subprocess
import sys
import tarfile

import pytest

from tests.support.docs import ROOT

COMMITS = {"0.1": "e989272", "0.2": "841f548"}


@pytest.fixture(scope="session")
def release_0_1(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release-0.1"), "0.1")


@pytest.fixture(scope="session")
def release_0_2(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release-0.2"))


def unpack_release(folder, release="0.2", also=()):
    """Returns the words that stand for its `wakeline` on a command line."""
    archive = subprocess.run(
        ["git", "archive", COMMITS[release], "service", "migrations", *also], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This checkout lacks the commit {COMMITS[release]}. Run: git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    (folder / "migrations").rename(folder / "service/wakeline/migrations")
    start = (
        f"import sys; sys.path.insert(0, {str(folder / 'service')!r}); from wakeline.cli import main; main()"
    )
    return sys.executable, "-c", start
