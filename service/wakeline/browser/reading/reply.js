/** One request to a feed, or to several at once, read to its end. */

import { ConnectionLost, Rejection } from "../errors.js";
import { parseExact } from "../json.js";
import { JSON_TYPE, NDJSON, partsOf, textOf } from "../transport.js";
import { ONLY } from "./bookmark.js";

/** @import { Change } from "../stores/copy.js" */
/** @import { Outgoing, Transport } from "../transport.js" */
/** @import { Layout, List } from "./bookmark.js" */

/**
 * @typedef {{feed: string, phase: "window" | "changes", limit: number | null, layout?: Layout, caller?:
 *   string | null, callerClaim?: string}} Heading
 */

/**
 * A token, and the parts of its feed since the one before. `short` says that the phase ends with it (G10).
 *
 * @typedef {Heading & {changes: Change[], list?: List, token: string, short: boolean}} Page
 */

/**
 * @typedef {object} Reply
 * @property {Page[]} pages Those that `onPages` was not given.
 * @property {Map<string, Rejection>} failures By feed.
 * @property {boolean} consistent Every feed has caught up, and to the same instant.
 * @property {string | null} [caller]
 * @property {string} [callerClaim]
 * @property {Map<string, {key: string[], unique?: string[][]}>} [keys] Those of each feed's table.
 * @property {boolean} [goesOn] This is only the start of the reply.
 * @property {number} [idempotencyDays]
 * @property {string[]} [writes] Of the keys that it was asked about, those that the service has.
 */

/**
 * @typedef {object} Reading
 * @property {boolean} wait
 * @property {AbortSignal} signal
 * @property {boolean} [renew]
 * @property {Outgoing["vet"]} vet
 * @property {(count: number) => void} onBytes
 * @property {(pages: Page[]) => Promise<void>} onPages Stores the start of a reply that goes on.
 */

export const WAIT_SECONDS = 25;

/**
 * @param {Transport} transport
 * @param {string} url
 * @param {Reading} reading
 * @returns {Promise<Reply>}
 */
export function readFeed(transport, url, reading) {
  if (reading.wait) url += `${url.includes("?") ? "&" : "?"}wait=${WAIT_SECONDS}`;
  return withParts(transport, url, { method: "GET", headers: {} }, reading, async (headers, parts) => {
    const [phase, limit] = [headers.get("wakeline-phase"), headers.get("wakeline-limit")];
    if (phase !== "window" && phase !== "changes") {
      throw new TypeError(`${url} sent no wakeline-phase header. A proxy must pass it on and expose it.`);
    }
    const pages = new Pages(reading.onPages);
    pages.begin({ feed: ONLY, phase, limit: limit === null ? null : Number(limit) }, url);
    for await (const some of parts)
      for (const part of some) if (!pages.add(part)) await pages.storeAndAdd(part);
    const { short, changes, token } = pages.end();
    if (changes.length && token === new URL(url).searchParams.get("token")) {
      throw new ConnectionLost(
        `${transport.origin} repeated its last reply. A cache must not ignore the query.`,
      );
    }
    // Windows are read at different moments, so only a short reply of changes makes a copy whole (G3).
    return { pages: pages.unstored, failures: new Map(), consistent: phase === "changes" && short };
  });
}

/**
 * @param {Transport} transport
 * @param {Record<string, string>} feeds Paths by name.
 * @param {string[]} keys Of the writes to ask about.
 * @param {Reading} reading
 * @returns {Promise<Reply>}
 */
export function readFeeds(transport, feeds, keys, reading) {
  const [wait, writes] = [reading.wait ? WAIT_SECONDS : undefined, keys.length ? keys : undefined];
  const body = JSON.stringify({ feeds, describe: true, wait, writes });
  const request = { method: "POST", headers: { "content-type": JSON_TYPE }, body };
  return withParts(transport, transport.url("/_wakeline/feeds"), request, reading, async (_, parts) => {
    const pages = new Pages(reading.onPages);
    try {
      return await collectFeeds(parts, feeds, pages);
    } catch (error) {
      const ended = pages.unstored.filter(({ feed }) => feed !== pages.feed);
      if (error instanceof ConnectionLost && ended.length) await reading.onPages(ended);
      throw error;
    }
  });
}

/**
 * @param {AsyncIterable<any[]>} parts
 * @param {Record<string, string>} paths
 * @param {Pages} pages
 * @returns {Promise<Reply>}
 */
async function collectFeeds(parts, paths, pages) {
  const [failures, keys] = [new Map(), new Map()];
  let isOpen = false;
  let ending;
  for await (const some of parts) {
    for (const part of some) {
      if (!("feed" in part || "consistent" in part)) {
        if (!pages.add(part)) await pages.storeAndAdd(part);
        continue;
      }
      const { feed, phase, limit, status, error, caller, caller_claim: callerClaim, key = [], unique } = part;
      if (isOpen && !(error && feed === pages.feed)) pages.end();
      isOpen = phase !== undefined;
      if (error)
        failures.set(feed, new Rejection(error.code, error.message, { details: error.details, status }));
      else if (isOpen) {
        pages.begin({ feed, phase, limit, layout: layoutOf(part), caller, callerClaim }, paths[feed]);
        keys.set(feed, { key, unique });
      } else ending = part;
    }
  }
  if (!ending) throw new ConnectionLost("The reply was cut before its end.");
  const { consistent, caller, caller_claim: callerClaim, idempotency_days: idempotencyDays, writes } = ending;
  return { pages: pages.unstored, failures, consistent, caller, callerClaim, keys, idempotencyDays, writes };
}

/**
 * @param {any} heading
 * @returns {Layout}
 */
function layoutOf({ properties = {}, key = [], types, entity, nested, history }) {
  return { properties, key, types, entity, nested, history };
}

/**
 * @param {Transport} transport
 * @param {string} url
 * @param {Outgoing} request
 * @param {Reading} reading
 * @param {(headers: Headers, parts: AsyncIterable<any[]>) => Promise<Reply>} collect
 */
function withParts(transport, url, request, { signal, onBytes, renew, vet }, collect) {
  return transport.unlessSilent(signal, async (signal, heard) => {
    const headers = { ...request.headers, accept: NDJSON };
    const response = await transport.send(url, { ...request, headers, signal, renew, vet });
    const text = textOf(url, response, signal, (count) => (heard(), onBytes(count)));
    return collect(response.headers, partsOf(text, parseExact));
  });
}

/** Gathers parts into pages. */
class Pages {
  /** @type {Page[]} */
  unstored = [];
  #store;
  /** @type {Heading} */
  #heading = { feed: ONLY, phase: "window", limit: null };
  #path = "";
  #count = 0;
  /**
   * @type {{changes: Change[], list?: List} | null} What has come since the last token. Null just after one.
   */
  #open = null;

  /** @param {Reading["onPages"]} store */
  constructor(store) {
    this.#store = store;
  }

  get feed() {
    return this.#heading.feed;
  }

  /**
   * @param {Heading} heading
   * @param {string} path
   */
  begin(heading, path) {
    [this.#heading, this.#path, this.#count, this.#open] = [heading, path, 0, { changes: [] }];
  }

  /**
   * A page is stored only once a part follows it. So the last is stored in one step with all that the end
   * decides.
   *
   * @param {any} part
   */
  async storeAndAdd(part) {
    await this.#store(this.unstored.splice(0));
    this.#open = { changes: [] };
    this.add(part);
  }

  /**
   * @param {any} part
   * @returns {boolean} False if a page has to be stored first.
   */
  add(part) {
    if (!this.#open) return false;
    if (typeof part?.token === "string") {
      this.#count += this.#open.changes.length;
      this.unstored.push({ ...this.#heading, ...this.#open, token: part.token, short: false });
      this.#open = null;
    } else if (typeof (part?.removed ?? part?.entry?.id) === "string") this.#open.changes.push(part);
    else if (part?.list) this.#open.list = part.list;
    else throw new TypeError(`${this.#path.split("?")[0]} must be a feed with id in its io:output.`);
    return true;
  }

  /** Returns the feed's last page. */
  end() {
    const last = this.unstored.at(-1);
    if (this.#open || !last) throw new ConnectionLost("The reply was cut before its token.");
    last.short = this.#count < (last.limit ?? Infinity);
    return last;
  }
}
