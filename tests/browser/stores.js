/** The store that the tests keep their copies in: IndexedDB, or SQLite files through the driver named in DRIVER. */

import "fake-indexeddb/auto";

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { IndexedDbCopy, MemoryCopy } from "../../service/wakeline/browser/index.js";
import { SqliteCopy } from "../../service/wakeline/browser/sqlite.js";
import { DRIVERS } from "../native/drivers.js";

export const openDriver = await DRIVERS[process.env.DRIVER]?.();

let [folder, unnamed] = [undefined, 0];

/** A path that lasts as long as the process. */
export function fileOf(name = `unnamed ${++unnamed}`) {
  if (!folder) process.on("exit", () => rmSync(folder, { recursive: true }));
  return join((folder ??= mkdtempSync(join(tmpdir(), "wakeline-"))), name);
}

class FileCopy extends SqliteCopy {
  constructor(name) {
    super(openDriver(fileOf(name)));
  }
}

/** Those with one name are one stored copy. */
export const StoredCopy = openDriver ? FileCopy : IndexedDbCopy;

/** The options of a test that is about IndexedDB, its tabs, or the memory in which it holds a copy. */
export const NOT_IN_SQLITE = { skip: Boolean(openDriver) };

/** For a test in which nothing is opened twice. */
export const AnyCopy = openDriver ? FileCopy : MemoryCopy;
