"""`wakeline types`, judged by TypeScript."""

import subprocess

from tests.support.docs import ROOT
from tests.support.server import WAKELINE, environment, write_project

TABLES = """
    create type mood as enum ('calm', 'say "*/"');
    create table makers (id integer primary key, name text not null);
    create table things (
        id serial primary key, maker integer references makers, "odd ""name""\" text, mood mood not null,
        big bigint, tags text[], data jsonb
    );
"""
MANIFEST = """
    components:
      makers:
        entity: { table: makers, relations: { things: { many: things, by: { id: maker } } } }
        exposition:
          /: { anonymous: true, GET: { endpoint: stream, io:output: [id, things.mood] } }
      things:
        entity: { table: things, relations: { made_by: { one: makers, by: { maker: id } } } }
        exposition:
          /:
            anonymous: true
            GET: { endpoint: stream, io:output: true }
            POST: { endpoint: create, io:input: [mood, big], io:output: [id, made_by.name] }
            /:id: { DELETE: { endpoint: delete } }
      trees:
        operations: trees.py
        exposition:
          /: { anonymous: true, POST: { endpoint: prune, io:output: true } }
"""
OPERATIONS = """
    from __future__ import annotations
    from collections.abc import AsyncIterator
    from dataclasses import dataclass

    from wakeline import operation

    @dataclass
    class Tree:
        branches: list[Tree]
        at: tuple[int, str]

    @operation
    async def prune(tree: Tree, depths: dict[str, int] | None = None) -> AsyncIterator[Tree]:
        yield tree
"""
CHECKS = """
    import { Client, MemoryCopy } from "CLIENT";
    import type { Entries, Inputs, Outputs } from "./routes.js";

    type Mood = "calm" | 'say "*/"';
    type Tree = { branches: Tree[]; at: [number, string] };
    type IsAny<T> = 0 extends 1 & T ? true : false;
    type Same<A, B> = [A, B, IsAny<A>] extends [B, A, false] ? true : false;
    type Thing = Entries["/things/"];

    true satisfies Same<keyof Entries, "/makers/" | "/things/">;
    true satisfies Same<Entries["/makers/"], { id: string; things: { mood: Mood }[] }>;
    true satisfies Same<Thing['odd "name"' | "big"], string | null>;
    true satisfies Same<Thing["data"], unknown>;
    true satisfies Same<Thing["tags"], string[] | null>;
    true satisfies Same<Inputs["POST /things/"], { mood: Mood; big?: string | number | null }>;
    true satisfies Same<Outputs["POST /things/"], { id: string; made_by: { name: string } | null }>;
    true satisfies Same<Outputs["DELETE /things/:id/"], undefined>;
    true satisfies Same<Inputs["POST /trees/"], { tree: Tree; depths?: Record<string, number> | null }>;
    true satisfies Same<Outputs["POST /trees/"], Tree>;

    type Feeds = { makers: Entries["/makers/"]; things: Thing };
    const paths = { makers: "/makers/", things: { path: "/things/", criteria: { big: { ge: 5 } } } };
    const narrow = new Client("/").replica<Feeds, { things: { secret: string } }>(new MemoryCopy(), paths);
    narrow.write((write) => write.create("things", { secret: "written, and never shown" }));
    narrow.feed("makers").get("1")!.things.length;

    const replica = new Client("/").replica<Feeds>(new MemoryCopy(), paths);
    replica.write((write) => {
        write.create("things", { maker: write.create("makers", {}) });
        // @ts-expect-error There is no such property.
        write.update("things", 1, { modd: "calm" });
    });
    // @ts-expect-error A maker whose creation is queued may lack its things.
    replica.feed("makers").get("1")!.things.length;
    replica.feed("things").get("1")!.mood satisfies Mood;
"""


async def test_entries_inputs_and_outputs_have_the_types_of_their_columns_and_annotations(
    packages, sql, track, database_url, tmp_path
):
    await sql.execute(TABLES)
    for table in ("makers", "things"):
        await track(table)
    checks = CHECKS.replace("CLIENT", str(ROOT / "service/wakeline/browser/types/index.js"))
    manifest = write_project(tmp_path, MANIFEST, {"trees.py": OPERATIONS, "checks.ts": checks})

    def run(*command):
        env = environment(database_url=database_url)
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "routes.ts").write_text(run(WAKELINE, "types", manifest))
    run(packages / ".bin/tsc", "--strict", "--noEmit", "checks.ts")
