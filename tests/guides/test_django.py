"""docs/guides/django.md, with the real Django and SimpleJWT."""

import asyncio
import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.docs import example
from tests.support.server import WAKELINE, environment, running_server, write_project
from tests.support.wire import multipart

PAGE = "docs/guides/django.md"
SECRET_KEY = "django-insecure-q#4$k!(x=8@w^z&2_e)m+7*u%v-0n1b5r3t6y9c"
SETTINGS = """
    SECRET_KEY = {secret!r}
    INSTALLED_APPS = ["notes", *("django.contrib." + app for app in ("auth", "contenttypes", "sessions"))]
    DATABASES = {{"default": {database!r}}}
    DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
"""
SIGN_IN = """
import json
from django.contrib.auth.models import User
from django.test import Client
from rest_framework_simplejwt.tokens import RefreshToken
from notes.models import Note

signed_in = {}
for name in ("ann", "bob"):
    user = User.objects.create(username=name)
    Note.objects.bulk_create(Note(owner=user, text=f"{name} {n}") for n in (1, 2))
    refresh, browser = RefreshToken.for_user(user), Client()
    browser.force_login(user)
    signed_in[name] = {
        "access": str(refresh.access_token),
        "refresh": str(refresh),
        "cookie": "sessionid=" + browser.cookies["sessionid"].value,
    }
print(json.dumps(signed_in))
"""
RENAME = """
    from django.db import migrations

    class Migration(migrations.Migration):
        dependencies = [("notes", "0002_wakeline")]
        operations = [migrations.RenameField("note", "text", "body")]
"""
OWN_TESTS = """
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import TestCase, TransactionTestCase
    from notes.models import Note

    class Checks:
        def test_a_note_is_saved_in_a_tracked_table(self):
            Note.objects.create(owner=User.objects.create(username="ann"), text="a")
            with connection.cursor() as cursor:
                cursor.execute("select table_name from wakeline.tables")
                self.assertEqual(cursor.fetchall(), [("notes_note",)])

    class RolledBack(Checks, TestCase): ...

    class Flushed(Checks, TransactionTestCase): ...
"""


class Project:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        parts = urlsplit(url)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": parts.path[1:], "USER": parts.username}
        database |= {"PASSWORD": unquote(parts.password or ""), "HOST": parts.hostname, "PORT": parts.port}
        self.write(
            {
                "mysite/settings.py": SETTINGS.format(secret=SECRET_KEY, database=database),
                "notes/__init__.py": "",
                "notes/models.py": example(PAGE, "model"),
            }
        )

    def write(self, files, top=""):
        write_project(self.folder, top + example(PAGE, "manifest"), files)

    async def manage(self, *arguments):
        path = f"{Path(WAKELINE).parent}{os.pathsep}{os.environ['PATH']}"
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "django", *arguments, "--settings=mysite.settings"),
            cwd=self.folder,
            env=environment() | {"PATH": path},
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await process.communicate()
        assert process.returncode == 0, output
        return output.decode()

    async def migrated_with_users(self):
        await self.manage("migrate")
        return json.loads(await self.manage("shell", "--verbosity=0", "--command", SIGN_IN))

    def serving(self):
        command = [WAKELINE, "serve", "wakeline.yaml", "--port", "0"]
        return running_server(self.folder, command, environment(database_url=self.url))


@pytest.fixture
async def project(tmp_path, empty_url):
    project = Project(tmp_path, empty_url)
    await project.manage("makemigrations", "notes")
    project.write({"notes/migrations/0002_wakeline.py": example(PAGE, "migration")})
    return project


async def texts(server, headers):
    """Those of the caller's notes, or the status of the refusal."""
    reply = await server.http.get("/notes/mine/", headers=headers)
    return [part["entry"]["text"] for part in (await multipart(reply))[1:-2]] if reply.ok else reply.status


def bearer(credential):
    return {"authorization": f"Bearer {credential}"}


async def test_simplejwts_users_get_their_own_rows_and_a_rename_downloads_nothing(project, release_0_2):
    project.write({"wakeline.env": example(PAGE, "simplejwt").replace("the value of SECRET_KEY", SECRET_KEY)})
    users = await project.migrated_with_users()
    ann, copy = users["ann"]["access"], project.folder / "ann.db"
    async with project.serving() as server:
        assert await texts(server, bearer(ann)) == ["ann 1", "ann 2"]
        assert await texts(server, bearer(users["bob"]["access"])) == ["bob 1", "bob 2"]
        assert await texts(server, bearer(users["ann"]["refresh"])) == 401

        follower = await asyncio.create_subprocess_exec(
            *(*release_0_2, "pull", f"{server.url}/notes/mine/", copy, "--follow"),
            env=environment(bearer=ann),
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            assert b"holds 2 entries. Downloaded 2 changes" in await follower.stdout.readline()
            project.write({"notes/migrations/0003_rename.py": RENAME})
            await project.manage("migrate")
            created = await server.http.post("/notes/mine/", json={"text": "ann 3"}, headers=bearer(ann))
            assert created.status == 201
            while b"Downloaded 0 changes" in (line := await follower.stdout.readline()):
                pass
            assert b"holds 3 entries. Downloaded 1 change " in line
        finally:
            follower.terminate()
            await follower.wait()

    with closing(sqlite3.connect(copy)) as stored:
        rows = stored.execute("select json_extract(data, '$.text') from entries order by 1").fetchall()
    assert rows == [("ann 1",), ("ann 2",), ("ann 3",)]


async def test_the_session_cookie_identifies_the_caller(project, connect):
    project.write({"login.py": example(PAGE, "login")}, top="authenticate: login.py:identify\n")
    ann, bob = ({"cookie": user["cookie"]} for user in (await project.migrated_with_users()).values())
    async with project.serving() as server:
        for origin, status in ((server.url, 201), ("http://other.example", 403)):
            reply = await server.http.post(
                "/notes/mine/", json={"text": "new"}, headers=ann | {"origin": origin}
            )
            assert reply.status == status

        assert await texts(server, ann) == ["ann 1", "ann 2", "new"]
        assert await texts(server, bob) == ["bob 1", "bob 2"]
        assert await texts(server, {}) == 401
        await (await connect(project.url)).execute("delete from django_session")
        assert await texts(server, ann) == 401


async def test_djangos_own_tests_run_on_a_tracked_database(project):
    project.write({"notes/tests.py": OWN_TESTS})

    assert "Found 2 test(s)" in await project.manage("test", "--noinput")
