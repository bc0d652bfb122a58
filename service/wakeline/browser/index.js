/** The Wakeline client for browsers and Node. */

export { Client } from "./client.js";
export { MemoryCopy } from "./copy.js";
export { ConnectionLost, Rejection } from "./errors.js";
export { IndexedDbCopy } from "./indexeddb.js";

/** @typedef {import("./copy.js").Entry} Entry */
/**
 * @template {Entry} [T=Entry]
 * @typedef {import("./feed.js").Feed<T>} Feed
 */
/**
 * @template {Entry} [T=Entry]
 * @typedef {import("./feed.js").Snapshot<T>} Snapshot
 */
