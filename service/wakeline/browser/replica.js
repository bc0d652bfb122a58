/** A named set of feeds with one copy, one connection and one outbox. */

import { Feed, requireCopy } from "./feed.js";
import { Keeper } from "./keeper.js";
import { randomId } from "./platform.js";
import { keyPropertyOf, layoutOf } from "./reading/bookmark.js";
import { Exchange } from "./reading/exchange.js";
import { Reader, isSynced } from "./reading/reader.js";
import { Source } from "./reading/source.js";
import { Listeners, NO_DIFFERENCE, View } from "./view.js";
import { WriteBuilder, noSuchFeed } from "./writing/builder.js";
import { isHandedBack, publicWrite } from "./writing/write.js";

/** @import { Draft } from "./stores/copy.js" */
/** @import { Transport } from "./transport.js" */
/** @import { Abortable, QueuedCall, ReplicaFeed, ReplicaSnapshot } from "./types/index.js" */
/** @import { Outbox } from "./writing/outbox.js" */

/** @type {ReplicaSnapshot["writes"]} */
const NO_WRITES = Object.freeze([]);

export class Replica {
  #keeper;
  #reader;
  /** @type {Map<string, string | undefined>} Where each feed is written. */
  #paths;
  #feeds;
  /** @type {import("./sqlite/queries.js").Queries | undefined} */
  #queries;
  /** @type {Listeners<ReplicaSnapshot, any>} */
  #listeners;

  /**
   * @param {Transport} transport
   * @param {unknown} copy
   * @param {Record<string, ReplicaFeed>} feeds
   * @param {Partial<Record<string, string>>} writes
   * @param {readonly string[]} shared
   */
  constructor(transport, copy, feeds, writes, shared) {
    const store = requireCopy(copy);
    const sources = Object.entries(feeds).map(([name, feed]) => {
      const { path, ...query } = typeof feed === "string" ? { path: feed } : feed;
      return new Source(name, transport.url(path).slice(transport.base.length), query, shared.includes(name));
    });
    if (!sources.length) throw new TypeError('A replica needs a feed, as in { orders: "/orders/" }.');
    this.#paths = new Map(sources.map(({ feed }) => [feed, writes[feed]]));
    const unknown = [...Object.keys(writes), ...shared].find((feed) => !this.#paths.has(feed));
    if (unknown !== undefined) throw noSuchFeed(unknown, this.#paths);

    const keeper = (this.#keeper = new Keeper(transport, store, sources));
    const exchange = new Exchange(keeper);
    const reader = (this.#reader = new Reader(keeper, (plan) => exchange.run(plan)));
    const views = sources.map((source) => new View(keeper, source));
    this.#feeds = new Map(views.map((view) => [view.source.feed, new Feed(reader, view)]));
    this.#listeners = new Listeners(() => ({
      ...reader.progressOf(sources),
      user: keeper.user || null,
      writes: keeper.isOurs ? keeper.queue.shown : NO_WRITES,
    }));
    const tell = (/** @type {(view: View) => unknown} */ differenceOf) =>
      this.#listeners.tell(Object.fromEntries(views.map((view) => [view.source.feed, differenceOf(view)])));
    keeper.watch(() => tell(({ difference }) => difference));
    reader.watch(() => tell(() => NO_DIFFERENCE));
  }

  /** @param {(differences: any) => void} listener */
  subscribe = (listener) => {
    this.#reader.beforeLooking();
    return this.#listeners.add(listener);
  };

  getSnapshot = () => {
    this.#reader.beforeLooking();
    return this.#listeners.snapshot;
  };

  /** @param {string} name */
  feed(name) {
    const feed = this.#feeds.get(name);
    if (!feed) throw noSuchFeed(name, this.#feeds);
    return feed;
  }

  async load() {
    await this.#reader.load();
  }

  /** @param {Abortable} [options] */
  async sync({ signal } = {}) {
    await this.#reader.reach({ until: isSynced }, signal);
  }

  /** @param {Abortable} [options] */
  async follow({ signal } = {}) {
    await this.#reader.follow(signal);
  }

  /** @param {(write: any) => unknown} build */
  async write(build) {
    const key = randomId();
    /** @type {WriteBuilder | undefined} */
    let built;
    await this.#change((outbox, draft) => {
      // A store may try a change twice, and the application's function runs once.
      built ??= this.#build(draft, build);
      if (built.calls.length) outbox.add(key, built.calls);
    });
    this.#keeper.copy.protect();
    return key;
  }

  /**
   * @param {string} key
   * @param {(calls: QueuedCall[]) => readonly QueuedCall[]} [edit]
   */
  async retry(key, edit = (calls) => calls) {
    await this.#change((outbox, draft) => {
      const write = outbox.withKey(key);
      if (!write || !isHandedBack(write)) {
        throw new TypeError(`Only a refused or uncertain write can be tried again, and ${key} is neither.`);
      }
      const edited = edit([...publicWrite(write).calls]);
      if (!Array.isArray(edited) || !edited.length) {
        throw new TypeError(
          "edit must return the calls to send, without await. To send none, dismiss the write.",
        );
      }
      outbox.retry(
        write,
        this.#build(draft, (builder) => edited.forEach((call) => builder.again(call))).calls,
      );
    });
    return key;
  }

  /** @param {string} key */
  async dismiss(key) {
    await this.#change((outbox) => {
      const write = outbox.withKey(key);
      if (write) outbox.dismiss(write);
    });
  }

  /** @type {(sql: string, values?: any[]) => Promise<any[]>} */
  async query(sql, values) {
    return this.#sql().query(sql, values);
  }

  /** @type {(sql: string, values?: any[]) => unknown} */
  watch(sql, values) {
    return this.#sql().watch(sql, values);
  }

  #sql() {
    const copy = /** @type {any} */ (this.#keeper.copy);
    if (!copy.queriesFor) throw new TypeError("SQL needs a replica in a SqliteCopy, from wakeline/sqlite.");
    return (this.#queries ??= copy.queriesFor(this.#reader));
  }

  /** @param {{discard?: boolean}} [options] */
  signOut({ discard = false } = {}) {
    return this.#reader.signOut(discard);
  }

  /**
   * @param {Draft} draft
   * @param {(builder: WriteBuilder) => unknown} build
   */
  #build(draft, build) {
    const builder = new WriteBuilder(this.#paths, (feed) => keyPropertyOf(layoutOf(draft, feed)));
    if (build(builder) instanceof Promise)
      throw new TypeError("Make a write's calls without await. Nothing was queued.");
    return builder;
  }

  /** @param {(outbox: Outbox, draft: Draft) => void} edit */
  async #change(edit) {
    this.#reader.lead();
    await this.#keeper.open(edit);
    this.#reader.wake();
  }
}
