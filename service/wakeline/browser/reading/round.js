/**
 * One request's way into a copy.
 *
 * A page is stored only if the copy is still where the request was sent from, and still the same user's. So
 * the entries and the tokens always come from one unbroken chain of replies, whichever tabs asked for them.
 */

import { Overtaken, recordOf } from "../errors.js";
import { isSame } from "../json.js";
import { isExpiry } from "../retry.js";
import { incomingOf, shownOf, stagedOf } from "../stores/copy.js";
import { emptyFeed, restartFeed, setBookmark } from "./bookmark.js";

/** @import { Rejection } from "../errors.js" */
/** @import { Keeper } from "../keeper.js" */
/** @import { Change, Draft, State } from "../stores/copy.js" */
/** @import { Outbox } from "../writing/outbox.js" */
/** @import { Bookmark } from "./bookmark.js" */
/** @import { Page, Reading, Reply } from "./reply.js" */
/** @import { Range, Source } from "./source.js" */

/**
 * @typedef {object} Plan
 * @property {boolean} wait
 * @property {boolean} oneWindow
 * @property {boolean} isAskedFor The application has asked for something since the last round.
 * @property {Map<string, Range>} ranges By feed, for the lists that are to grow or turn.
 * @property {AbortSignal} signal Nobody needs the outcome any more.
 * @property {AbortSignal} woken There is something better to do than to wait.
 * @property {(count: number) => void} onBytes
 * @property {() => void} onProgress The start of a long reply was stored.
 */

/**
 * @typedef {object} Rules What a replica adds to the reading of a lone feed.
 * @property {(bookmark: Bookmark) => boolean} holdsBack Whether changes show only once a reply is consistent.
 * @property {(error: Rejection) => boolean} goesOnWithout Whether a feed that is so refused has its own
 *   error.
 * @property {(outbox: Outbox, draft: Draft, reply: Reply) => boolean} also Is part of each step that is
 *   stored.
 *   Returns whether the tables may move to the reply's instant.
 */

/** @type {Rules} */
const ALONE = {
  holdsBack: () => false,
  goesOnWithout: () => false,
  also: (_, __, reply) => reply.consistent,
};

export class Round {
  #keeper;
  #sources;
  #plan;
  #turn;
  #position;
  /** @type {Map<string, {url: string, range: Required<Range>}>} By feed. */
  requests = new Map();

  /**
   * @param {Keeper} keeper
   * @param {Source[]} sources Those to ask for.
   * @param {Plan} plan
   */
  constructor(keeper, sources, plan) {
    if (keeper.standsBy) throw new Overtaken(); // The tokens would be another user's.
    const { state } = keeper.copy;
    this.#keeper = keeper;
    this.#sources = sources;
    this.#plan = plan;
    this.#turn = keeper.turn;
    this.#position = positionOf(state);
    for (const source of sources) {
      const bookmark = source.bookmarkIn(state);
      const range = source.rangeOf(bookmark, plan.ranges.get(source.feed));
      this.requests.set(source.feed, {
        url: source.next(bookmark?.token ?? null, range, plan.oneWindow),
        range,
      });
    }
  }

  /**
   * Stores what `request` reads.
   *
   * @param {(reading: Reading) => Promise<Reply>} request
   * @param {Rules} [rules]
   */
  async read(request, rules = ALONE) {
    const { wait, woken, signal, onBytes, onProgress } = this.#plan;
    const reply = await request({
      wait,
      signal: wait ? woken : signal,
      onBytes,
      vet: (credential) => this.#keeper.vet(this.#turn, credential),
      onPages: async (pages) => {
        const { caller, callerClaim } = pages[0] ?? {};
        await this.#store(
          { pages, failures: new Map(), consistent: false, caller, callerClaim, goesOn: true },
          rules,
        );
        if (pages.some(({ changes }) => changes.length)) onProgress();
      },
    });
    const isShown = await this.#store(reply, rules);
    return { reply, isShown, isEmpty: reply.pages.every(({ changes, list }) => !changes.length && !list) };
  }

  /**
   * @param {Reply} reply
   * @param {Rules} rules
   */
  async #store(reply, rules) {
    const keeper = this.#keeper;
    await keeper.recognize(this.#turn, reply.caller, reply.callerClaim);
    const { position, isShown } = await keeper.change((outbox, draft) => {
      const isOurs = this.#turn === keeper.turn && !keeper.standsBy;
      if (!isOurs || positionOf(draft.state) !== this.#position) throw new Overtaken();
      const isShown = rules.also(outbox, draft, reply);
      for (const source of this.#sources) {
        const pages = reply.pages.filter(({ feed }) => feed === source.feed);
        const holdsBack = !isShown && rules.holdsBack(draft.state.bookmarks[source.feed]);
        this.#move(outbox, draft, source, pages, { isShown, holdsBack });
        const error = reply.failures.get(source.feed);
        if (error) fail(outbox, draft, source.feed, error, rules);
      }
      return { position: positionOf(draft.state), isShown };
    });
    this.#position = position;
    return isShown;
  }

  /**
   * @param {Outbox} outbox
   * @param {Draft} draft
   * @param {Source} source
   * @param {Page[]} pages
   * @param {{isShown: boolean, holdsBack: boolean}} circumstances
   */
  #move({ overlays }, draft, source, pages, { isShown, holdsBack }) {
    if (!pages.length) return;
    const { feed } = source;
    let bookmark = draft.state.bookmarks[feed];
    for (const page of pages) bookmark = this.#afterPage(source, bookmark, page);
    bookmark = { ...bookmark, owner: draft.state.user, refusal: undefined };
    const changes = pages.flatMap(({ changes }) => changes);

    if (bookmark.isReplacing) draft.apply(incomingOf(feed), changes);
    else if (holdsBack) for (const change of changes) stage(draft, feed, change);
    if (bookmark.isReplacing ? isShown : !holdsBack) {
      const isMoved = bookmark.isReplacing || changes.length || hasAny(draft.rows(stagedOf(feed)));
      const isAlike = isSame({ ...bookmark.layout, history: "" }, { ...bookmark.shownLayout, history: "" });
      if (isMoved || !isAlike) {
        overlays.lift();
        draft.describe(feed, bookmark.layout);
        if (bookmark.isReplacing) draft.move(incomingOf(feed), shownOf(feed));
        else showStaged(draft, feed, changes);
      }
      bookmark = { ...bookmark, isReplacing: false, shownList: bookmark.list, shownLayout: bookmark.layout };
    }
    setBookmark(draft, feed, isShown ? { ...bookmark, syncedAt: Date.now() } : bookmark);
  }

  /** @type {(source: Source, bookmark: Bookmark, page: Page) => Bookmark} */
  #afterPage(source, bookmark, { token, phase, short, list = bookmark.list, layout }) {
    const moved = { ...bookmark, token, layout, windowsRead: phase === "changes" || short || source.stop };
    const range = this.requests.get(source.feed)?.range;
    if (!source.isList || !range) return moved;
    const [top, offset] = [
      { first: source.top, now: range.top },
      { first: source.offset, now: range.offset },
    ];
    return { ...moved, top, offset, list: list && { ...list, offset: range.offset } };
  }
}

/** @param {State} state */
function positionOf({ bookmarks }) {
  return JSON.stringify(
    Object.values(bookmarks).map(({ source, isReplacing, token }) => [source, isReplacing, token]),
  );
}

/** @type {(outbox: Outbox, draft: Draft, feed: string, error: Rejection, rules: Rules) => void} */
function fail({ overlays }, draft, feed, error, { goesOnWithout }) {
  if (isExpiry(error))
    return restartFeed(draft, feed, { rereadCause: /** @type {string} */ (error.details.cause) });
  if (!goesOnWithout(error)) return;
  if (error.status === 403) {
    overlays.lift();
    emptyFeed(draft, feed);
  }
  setBookmark(draft, feed, { ...draft.state.bookmarks[feed], refusal: recordOf(error) });
}

/** @type {(draft: Draft, feed: string, change: Change) => void} */
function stage(draft, feed, change) {
  const id = "removed" in change ? change.removed : change.entry.id;
  draft.set(stagedOf(feed), id, { id, change });
}

/** @type {(draft: Draft, feed: string, later: Change[]) => void} */
function showStaged(draft, feed, later) {
  function* changes() {
    for (const { change } of draft.rows(stagedOf(feed))) yield change;
    yield* later;
  }
  draft.apply(shownOf(feed), changes());
  draft.clear(stagedOf(feed));
}

/** @param {Iterable<unknown>} rows */
function hasAny(rows) {
  const [first] = rows;
  return first !== undefined;
}
