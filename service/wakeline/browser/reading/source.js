/** Which feed is meant, and the URL of its next request. Nothing here does I/O. */

import { rsqlOf } from "./criteria.js";

/** @import { State } from "../stores/copy.js" */
/** @import { FeedQuery } from "../types/index.js" */
/** @import { Bookmark, Moved } from "./bookmark.js" */

/** @typedef {{top?: number, offset?: number}} Range Which part of a list is wanted. */

export class Source {
  #path;
  #query;
  /** Whether one reply may run to the end of its phase. */
  #takesAll;

  /**
   * @param {string} feed Its name in the copy.
   * @param {string} url Without the service's own URL, the copy outlives a move to another host.
   * @param {FeedQuery} options
   * @param {boolean} [isShared] Its entries are the same for all users.
   */
  constructor(feed, url, options, isShared = false) {
    this.feed = feed;
    this.isShared = isShared;
    const { path, query } = withOptions(url, options);
    this.#path = path;
    this.#query = query;
    this.stop = (query.get("stop") ?? "false") !== "false";
    query.delete("stop");
    const ours = ["token", "wait"].find((name) => query.has(name));
    if (ours) throw new TypeError(`Take ${ours} out of the feed's URL. The client sends it by itself.`);
    this.isList = query.has("top");
    this.top = requireCount("top", Number(query.get("top") ?? 0), this.isList && !query.has("count") ? 1 : 0);
    this.offset = requireCount("offset", Number(query.get("offset") ?? 0), 0);
    if (query.has("offset") && !this.isList)
      throw new TypeError("Give top beside offset, as the page's size.");
    query.delete("offset");
    this.#takesAll = !(this.isList || this.stop || query.has("limit"));

    // A token is not bound to the limit. After `stop` the copy is: the limit chose its entries.
    const identity = new URLSearchParams(query.toString());
    if (this.stop) identity.set("stop", "true");
    else identity.delete("limit");
    if (this.isList) identity.set("top", "true");
    identity.delete("count");
    identity.sort();
    this.name = withQuery(path.replace(/\/$/, ""), identity);
  }

  /** @param {State} state */
  bookmarkIn({ bookmarks }) {
    const stored = bookmarks[this.feed];
    return stored?.source === this.name ? stored : undefined;
  }

  /**
   * The part of the list that the copy is to hold.
   *
   * @param {Bookmark} [bookmark]
   * @param {Range} [wanted]
   */
  rangeOf(bookmark, wanted = {}) {
    /** @type {(moved: Moved | undefined, first: number) => number} */
    const now = (moved, first) => (moved?.first === first ? moved.now : first);
    return {
      top: Math.max(now(bookmark?.top, this.top), wanted.top ?? 0),
      offset: wanted.offset ?? now(bookmark?.offset, this.offset),
    };
  }

  /**
   * @param {string | null} token
   * @param {Required<Range>} range
   * @param {boolean} oneWindow
   */
  next(token, { top, offset }, oneWindow) {
    const query = new URLSearchParams(this.#query.toString());
    if (token) query.set("token", token);
    else if (this.stop) query.set("stop", "true");
    if (this.isList) query.set("top", String(top));
    if (offset) query.set("offset", String(offset));
    if (this.#takesAll && !oneWindow) query.set("limit", "all");
    return withQuery(this.#path, query);
  }
}

/** @type {(url: string, options: FeedQuery) => string} The URL with the options in its query. */
export function feedAt(url, options) {
  const { path, query } = withOptions(url, options);
  return withQuery(path, query);
}

/**
 * Criteria in the URL and in the options must both hold. Any other option takes the URL's place.
 *
 * @param {string} url
 * @param {FeedQuery} options
 */
function withOptions(url, { criteria = "", search, sort, limit, top, offset, count, stop }) {
  const [, path, written] = /** @type {string[]} */ (url.match(/^([^?#]*)\??([^#]*)/));
  const query = new URLSearchParams(written);
  const both = [query.get("criteria"), criteria && rsqlOf(criteria)].filter(Boolean);
  const joined = both.length > 1 ? `(${both.join(");(")})` : both[0];
  for (const [name, value] of Object.entries({
    criteria: joined,
    search,
    sort,
    count,
    limit,
    top,
    offset,
    stop,
  })) {
    if (value || value === 0 || Number.isNaN(value)) query.set(name, String(value));
  }
  return { path, query };
}

/** @type {(path: string, query: URLSearchParams) => string} */
function withQuery(path, query) {
  return query.toString() ? `${path}?${query}` : path;
}

/**
 * @param {string} name
 * @param {number} value
 * @param {0 | 1} least
 */
export function requireCount(name, value, least) {
  if (Number.isInteger(value) && value >= least) return value;
  throw new TypeError(
    `${name} must be a whole number ${least ? "above 0" : "from 0 on"}, and ${value} is not.`,
  );
}
