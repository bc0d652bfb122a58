/** The drivers that run in Node. Each gives a function from a file's path to a driver. */

import { basename, dirname } from "node:path";

import { betterSqlite, nodeSqlite, opSqlite } from "../../service/wakeline/browser/sqlite.js";

export const DRIVERS = {
  async "better-sqlite3"() {
    const { default: Database } = await import("better-sqlite3");
    return (path) => betterSqlite(new Database(path));
  },
  async "node:sqlite"() {
    const { DatabaseSync } = await import("node:sqlite");
    return (path) => nodeSqlite(new DatabaseSync(path));
  },
  async "op-sqlite"() {
    const { open } = await import("@op-engineering/op-sqlite");
    return (path) => opSqlite(open({ name: basename(path), location: dirname(path) }));
  },
};
