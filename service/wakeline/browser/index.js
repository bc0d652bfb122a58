/** The Wakeline client for browsers and Node. */

export { Client } from "./client.js";
export { MemoryCopy } from "./stores/copy.js";
export { ConnectionLost, Rejection } from "./errors.js";
export { IndexedDbCopy } from "./stores/indexeddb.js";

/** @typedef {import("./types/index.js").Entry} Entry */
/**
 * @template {Entry} [T=Entry]
 * @typedef {import("./types/index.js").Feed<T>} Feed
 */
/**
 * @template {Entry} [T=Entry]
 * @typedef {import("./types/index.js").Snapshot<T>} Snapshot
 */
