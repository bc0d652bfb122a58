/** One feed, as an application sees it: alone with its copy, or as part of a replica. */

import { errorOf } from "./errors.js";
import { Keeper } from "./keeper.js";
import { ONLY } from "./reading/bookmark.js";
import { Reader, isSynced } from "./reading/reader.js";
import { readFeed } from "./reading/reply.js";
import { Round } from "./reading/round.js";
import { Source, requireCount } from "./reading/source.js";
import { isExpiry } from "./retry.js";
import { Copy, MemoryCopy } from "./stores/copy.js";
import { Listeners, NO_DIFFERENCE, View } from "./view.js";

/** @import { Outcome } from "./reading/reader.js" */
/** @import { Plan } from "./reading/round.js" */
/** @import { Range } from "./reading/source.js" */
/** @import { Store } from "./stores/copy.js" */
/** @import { Transport } from "./transport.js" */
/** @import { Abortable, Difference, FeedOptions, Snapshot } from "./types/index.js" */

export class Feed {
  #reader;
  #view;
  /** @type {Listeners<Snapshot<any>, Difference<any>>} */
  #listeners = new Listeners(() => this.#snapshot());

  /**
   * @param {Reader} reader
   * @param {View} view
   */
  constructor(reader, view) {
    this.#reader = reader;
    this.#view = view;
    reader.keeper.watch(() => this.#listeners.tell(view.difference));
    reader.watch(() => this.#listeners.tell(NO_DIFFERENCE));
  }

  /** @param {(difference: Difference<any>) => void} listener */
  subscribe = (listener) => {
    this.#reader.beforeLooking();
    return this.#listeners.add(listener);
  };

  getSnapshot = () => {
    this.#reader.beforeLooking();
    return this.#listeners.snapshot;
  };

  /** @type {(id: string | number) => any} */
  get = (id) => {
    this.#reader.beforeLooking();
    return this.#view.get(id);
  };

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

  /**
   * If the token has expired, it reads on until the new copy is whole.
   *
   * @param {Abortable} [options]
   */
  async nextWindow({ signal } = {}) {
    await this.#reader.reach({ until: () => !this.#view.bookmark?.isReplacing, oneWindow: true }, signal);
    return !this.#view.bookmark?.windowsRead;
  }

  /**
   * @param {number} [count]
   * @param {Abortable} [options]
   */
  async loadMore(count, { signal } = {}) {
    const { source } = this.#view;
    if (!source.isList) throw new TypeError("Only a list can load more. Give the feed a top.");
    const further = requireCount("count", count ?? source.top, 1);
    await this.#reader.load();
    await this.#show({ top: source.rangeOf(this.#view.bookmark).top + further }, signal);
    return this.getSnapshot().more;
  }

  /**
   * @param {number} offset
   * @param {Abortable} [options]
   */
  async turnTo(offset, { signal } = {}) {
    if (!this.#view.source.isList) throw new TypeError("Only a list has pages. Give the feed a top.");
    await this.#show({ offset: requireCount("offset", offset, 0) }, signal);
  }

  /** @param {{discard?: boolean}} [options] */
  signOut({ discard = false } = {}) {
    return this.#reader.signOut(discard);
  }

  /**
   * @param {Range} range
   * @param {AbortSignal} [signal]
   */
  async #show(range, signal) {
    await this.#reader.reach(
      { until: ({ consistent }) => consistent, range: [this.#view.source.feed, range] },
      signal,
    );
  }

  /** @returns {Snapshot<any>} */
  #snapshot() {
    const view = this.#view;
    const { bookmark, source } = view;
    const { more = false, count: total = null, offset = source.offset } = bookmark?.shownList ?? {};
    const progress = this.#reader.progressOf(this.#reader.keeper.sources);
    // The stored page may be another than the one that the application has asked for now.
    const complete = progress.complete && offset === source.rangeOf(bookmark).offset;
    const refused = bookmark?.refusal && {
      status: /** @type {const} */ ("failed"),
      error: errorOf(bookmark.refusal),
      complete: false,
    };
    const entries = view.holdsAll ? view.entries : undefined;
    return {
      ...progress,
      ...{ complete, more, total, offset, rereadCause: bookmark?.rereadCause ?? null, ...refused },
      get entries() {
        return entries ?? view.entries;
      },
    };
  }
}

/**
 * @param {unknown} copy
 * @returns {Store}
 */
export function requireCopy(copy) {
  if (copy instanceof Copy) return /** @type {Store} */ (copy);
  throw new TypeError("A copy must be a SqliteCopy, an IndexedDbCopy or a MemoryCopy.");
}

/**
 * @param {Transport} transport
 * @param {string} path
 * @param {FeedOptions} options
 */
export function loneFeed(transport, path, { copy = new MemoryCopy(), ...query }) {
  const source = new Source(ONLY, transport.url(path), query);
  const keeper = new Keeper(transport, requireCopy(copy), [source]);
  return new Feed(new Reader(keeper, (plan) => readAlone(keeper, plan)), new View(keeper, source));
}

/**
 * @param {Keeper} keeper
 * @param {Plan} plan
 * @returns {Promise<Outcome>}
 */
async function readAlone(keeper, plan) {
  const round = new Round(keeper, keeper.sources, plan);
  const [{ url }] = round.requests.values();
  const { reply, isShown, isEmpty } = await round.read((reading) =>
    readFeed(keeper.transport, url, reading).catch((error) => {
      if (!isExpiry(error)) throw error;
      return { pages: [], failures: new Map([[ONLY, error]]), consistent: false };
    }),
  );
  if (reply.failures.size) throw reply.failures.get(ONLY);
  return { consistent: isShown, isEmpty };
}
