/** Which feed is meant, and the URL of its next request. Nothing here does I/O. */

const WAIT_SECONDS = 25;

export class Source {
  #url;

  /**
   * @param {URL} url
   * @param {Omit<import("./feed.js").FeedOptions, "copy">} options
   */
  constructor(url, { criteria, sort, limit, stop = false }) {
    this.#url = new URL(url);
    const query = this.#url.searchParams;
    for (const [name, value] of Object.entries({ criteria, sort, limit })) {
      if (value !== undefined) query.set(name, String(value));
    }
    this.stop = stop || (query.get("stop") ?? "false") !== "false";
    query.delete("stop");
    const ours = ["token", "wait"].find((name) => query.has(name));
    if (ours) throw new TypeError(`Take ${ours} out of the feed's URL. The client sends it by itself.`);

    // A token is not bound to the limit. After `stop` the copy is: the limit chose its entries.
    const identity = new URL(this.#url);
    identity.pathname = identity.pathname.replace(/\/$/, "");
    if (this.stop) identity.searchParams.set("stop", "true");
    else identity.searchParams.delete("limit");
    identity.searchParams.sort();
    this.name = identity.href;
  }

  /**
   * @param {import("./bookmark.js").Bookmark} bookmark
   * @param {boolean} wait
   */
  url(bookmark, wait) {
    const url = new URL(this.#url);
    if (bookmark.token) url.searchParams.set("token", bookmark.token);
    else if (this.stop) url.searchParams.set("stop", "true");
    if (wait && bookmark.windowsRead) url.searchParams.set("wait", String(WAIT_SECONDS));
    return url;
  }
}
