/** The calls of one write, as an application makes them. Nothing here does I/O. */

import { isObject } from "../json.js";
import { requirePath } from "../transport.js";
import { createdBy, isTemporary, temporaryId, temporaryIdsIn } from "./batch.js";

/** @import { ChangeOptions, Properties, QueuedCall } from "../types/index.js" */
/** @import { StoredCall } from "./write.js" */

export class WriteBuilder {
  /** @type {StoredCall[]} */
  calls = [];
  #paths;
  #keyOf;

  /**
   * @param {Map<string, string | undefined>} paths Where each of the replica's feeds is written.
   * @param {(feed: string) => string} keyOf The property that holds a feed's key.
   */
  constructor(paths, keyOf) {
    this.#paths = paths;
    this.#keyOf = keyOf;
  }

  /**
   * @param {string} feed
   * @param {Properties} body
   * @param {{show?: Properties, path?: string}} [options]
   */
  create(feed, body, { show, path } = {}) {
    path = this.#pathOf(feed, path);
    const given = this.#keyIn(feed, body);
    const key = given ?? temporaryId();
    const temporary = given === undefined || undefined;
    this.#add({ method: "POST", path, body, feed, id: String(key), show, temporary });
    return key;
  }

  /**
   * @param {string} feed
   * @param {string | number} id
   * @param {Properties} body
   * @param {ChangeOptions} [options]
   */
  update(feed, id, body, { expect, path } = {}) {
    const names = Object.keys(body ?? {});
    if (names.length && names.every((name) => body[name] === undefined)) {
      throw new TypeError(`${names[0]} is undefined, which cannot be sent. Give null to empty it.`);
    }
    this.#add({ method: "PATCH", ...this.#target(feed, id, path), body, expect });
  }

  /**
   * @param {string} feed
   * @param {string | number} id
   * @param {ChangeOptions} [options]
   */
  delete(feed, id, { expect, path } = {}) {
    this.#add({ method: "DELETE", ...this.#target(feed, id, path), expect });
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {Properties} [body]
   */
  call(method, path, body) {
    this.#add({ method, path, body });
  }

  /**
   * Adds a call of a write that was handed back, as the application has edited it.
   *
   * @param {QueuedCall} call
   */
  again({ method, path, body, feed, id, expect, show }) {
    if (feed === undefined) return this.#add({ method, path, body, expect });
    if (!this.#paths.has(feed)) throw noSuchFeed(feed, this.#paths);
    if (method !== "POST") return this.#add({ method, path, body, feed, id, expect });
    const given = this.#keyIn(feed, body ?? {});
    const key = String(given ?? (isTemporary(id) ? id : temporaryId()));
    this.#add({ method, path, body, feed, id: key, show, temporary: given === undefined || undefined });
  }

  /** @param {StoredCall} call */
  #add(call) {
    if (temporaryIdsIn(requirePath(call.path)).some((id) => createdBy(this.calls).includes(id))) {
      throw new TypeError(
        "A write cannot change an entity that it creates. Give create all of its properties.",
      );
    }
    if (call.feed !== undefined && call.method !== "DELETE" && !isObject(call.body)) {
      throw new TypeError(`Give the properties for ${call.feed} as an object.`);
    }
    this.calls.push(JSON.parse(JSON.stringify(call, asJson)));
  }

  /** @type {(feed: string, body: Properties) => string | number | undefined} */
  #keyIn(feed, body) {
    const given = body?.[this.#keyOf(feed)] ?? body?.id;
    if (typeof given === "bigint") return String(given);
    return typeof given === "string" || typeof given === "number" ? given : undefined;
  }

  /**
   * @param {string} feed
   * @param {string | number} id
   * @param {string} [path]
   */
  #target(feed, id, path) {
    if (typeof id !== "string" && typeof id !== "number")
      throw new TypeError(`${id} is not the id of an entity.`);
    const collection = this.#pathOf(feed, path).replace(/\/$/, "");
    return { feed, id: String(id), path: `${collection}/${encodeURIComponent(id)}/` };
  }

  /**
   * @param {string} feed
   * @param {string} [path]
   */
  #pathOf(feed, path = this.#paths.get(feed)) {
    if (!this.#paths.has(feed)) throw noSuchFeed(feed, this.#paths);
    if (!path) throw new TypeError(`Say where ${feed} is written, as in writes: { ${feed}: "/${feed}/" }.`);
    return path;
  }
}

/**
 * @param {string} feed
 * @param {Map<string, unknown>} feeds
 */
export function noSuchFeed(feed, feeds) {
  return new TypeError(`The replica has no feed named ${feed}. It has ${[...feeds.keys()].join(", ")}.`);
}

/**
 * Refuses what JSON would turn into null or into an empty object.
 *
 * @param {string} name
 * @param {unknown} value
 */
function asJson(name, value) {
  if (typeof value === "number" && !Number.isFinite(value))
    throw new TypeError(`${name} is ${value}. Give a number.`);
  if (value instanceof Set || value instanceof Map)
    throw new TypeError(`Give ${name} as a list or an object.`);
  return typeof value === "bigint" ? String(value) : value;
}
