/** A copy in a SQLite file, for Node and React Native. */

import type { MemoryCopy } from "./index.js";

/** All that `SqliteCopy` needs of a library. It must not wait. */
export interface Driver {
  /** Runs one statement with a value for each `?`, and returns its rows as objects. */
  execute(sql: string, values: (string | number | bigint | Uint8Array | null)[]): Record<string, any>[];
}

/** Keeps each feed of a replica as a table, in the file format of the Python client and `wakeline mirror`. */
export class SqliteCopy extends MemoryCopy {
  constructor(driver: Driver);
}

/** For a `Database` of better-sqlite3. */
export function betterSqlite(database: { prepare(sql: string): any }): Driver;

/** For a `DatabaseSync` of `node:sqlite`. */
export function nodeSqlite(database: { prepare(sql: string): any }): Driver;

/** For what `openDatabaseSync` or `openDatabaseAsync` of expo-sqlite gives. */
export function expoSqlite(database: { prepareSync(sql: string): any }): Driver;

/** For what `open` of op-sqlite gives. */
export function opSqlite(database: {
  executeSync(sql: string, values?: any[]): { rows?: any[] };
  executeRawSync(sql: string, values?: any[]): { rawRows: any[][]; columnNames: string[] };
}): Driver;
