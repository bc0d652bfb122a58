/**
 * The one loop that reads for a feed or a replica, for as long as it has a goal.
 *
 * Each `sync`, `follow` or `loadMore` is a goal. A round reaches only those that were there when it began
 * (G2).
 */

import { Overtaken } from "../errors.js";
import { reasonOf, throwIfAborted } from "../platform.js";
import { delayMs, isExpiry, isMissingRoute, isPassing, isUnauthenticated, pause } from "../retry.js";
import { Tabs } from "./tabs.js";

/** @import { Keeper } from "../keeper.js" */
/** @import { Progress } from "../types/index.js" */
/** @import { Plan } from "./round.js" */
/** @import { Range, Source } from "./source.js" */

/**
 * @typedef {object} Outcome Of a round.
 * @property {boolean} consistent The tables are of one instant, no earlier than the request.
 * @property {boolean} isEmpty
 * @property {boolean} [isSending] A write is still on its way.
 * @property {Error} [held] Why the outbox cannot be sent, or a feed not be read, while the rest goes on.
 * @property {boolean} [isCaughtUp] There is nothing more to read for now.
 */

/**
 * @typedef {object} Wish
 * @property {(outcome: Outcome) => boolean} [until] Without it, the goal is to follow.
 * @property {boolean} [oneWindow]
 * @property {[feed: string, range: Range]} [range]
 */

/**
 * @typedef {Wish & {rounds: number, failures: number, expiries: number, end: (error?: unknown) => void}} Goal
 */

const ATTEMPTS = 5;
const LEAST_EMPTY_WAIT_MS = 1000;
const STAND_BY_MS = 60_000;
const LOOK_FOR_USER_MS = 1000;

/** @param {Outcome} outcome */
export const isSynced = ({ consistent, isSending, held }) => consistent && !isSending && !held;

export class Reader {
  #round;
  /** @type {Set<Goal>} */
  #goals = new Set();
  #running = new AbortController();
  #waking = new AbortController();
  /** @type {Tabs | undefined} */
  #tabs;
  /** @type {Pick<Progress, "status" | "error">} */
  #state = { status: "idle", error: null };
  #downloadedBytes = 0;
  #isLoading = false;
  /** @type {Set<() => void>} */
  #watchers = new Set();

  /**
   * @param {Keeper} keeper
   * @param {(plan: Plan) => Promise<Outcome>} round
   */
  constructor(keeper, round) {
    this.keeper = keeper;
    this.#round = round;
  }

  /**
   * @param {Source[]} sources
   * @returns {Progress}
   */
  progressOf(sources) {
    const bookmarks = sources.map((source) => this.keeper.bookmarkOf(source));
    const times = bookmarks.filter((each) => !each?.refusal).map((each) => each?.syncedAt ?? 0);
    const syncedAt = (times.length && Math.min(...times)) || null;
    const [loaded, downloadedBytes] = [this.keeper.isLoaded, this.#downloadedBytes];
    return { ...this.#state, loaded, complete: syncedAt !== null, syncedAt, downloadedBytes };
  }

  /** @param {() => void} watcher Called whenever the status is set. */
  watch(watcher) {
    this.#watchers.add(watcher);
  }

  /** This tab has work for the service. */
  lead() {
    this.#tabs?.lead();
  }

  wake = () => this.#waking.abort();

  async load() {
    const { turn, standsBy } = this.keeper;
    await this.keeper.open();
    if (standsBy || turn !== this.keeper.turn || isUnauthenticated(this.#state.error)) this.wake();
  }

  /** Somebody looks at the copy, so it is opened with no request, and for whoever is signed in now. */
  beforeLooking() {
    const opening =
      this.#isLoading || this.keeper.isLoaded ? this.keeper.glance()?.then(this.wake) : this.keeper.open();
    this.#isLoading = true;
    opening?.catch((error) => this.#goals.size || this.#publish("failed", error));
  }

  /** @param {boolean} discard */
  async signOut(discard) {
    const unsent = await this.keeper.signOut(discard);
    const signedOut = Object.assign(new Error("The user has signed out."), { name: "AbortError" });
    for (const goal of [...this.#goals]) if (goal.until) goal.end(signedOut);
    this.wake();
    this.#publish("idle");
    return unsent;
  }

  /** @param {AbortSignal} [signal] */
  async follow(signal) {
    await this.reach({}, signal).catch((error) => {
      if (!signal?.aborted) throw error;
    });
  }

  /**
   * @param {Wish} wish
   * @param {AbortSignal} [signal]
   */
  async reach(wish, signal) {
    if (signal?.aborted) {
      await this.load();
      throw reasonOf(signal);
    }
    await new Promise((resolve, reject) => {
      const abandon = () => signal && goal.end(reasonOf(signal));
      const end = (/** @type {unknown} */ error) => {
        signal?.removeEventListener("abort", abandon);
        if (this.#goals.delete(goal) && !this.#goals.size) this.#stop(signal?.aborted ? undefined : error);
        (error === undefined ? resolve : reject)(error);
      };
      const goal = { ...wish, rounds: 0, failures: 0, expiries: 0, end };
      signal?.addEventListener("abort", abandon);
      if (this.#goals.add(goal).size === 1) return void this.#run();
      if (wish.until) this.lead();
      if (wish.until || this.keeper.standsBy) this.wake();
    });
  }

  /** @param {unknown} error */
  #stop(error) {
    this.#tabs = undefined;
    this.#running.abort();
    this.wake();
    this.#publish(error ? "failed" : "idle", error);
  }

  async #run() {
    const { keeper } = this;
    const { signal } = (this.#running = new AbortController());
    const tabs = (this.#tabs = new Tabs(
      keeper.copy,
      keeper.sources,
      keeper.transport.origin,
      this.wake,
      signal,
    ));
    let [live, turn] = [false, keeper.turn];
    while (!signal.aborted) {
      const goals = [...this.#goals];
      const following = goals.every(({ until }) => !until);
      const woken = (this.#waking = new AbortController()).signal;
      const began = performance.now();
      try {
        const fresh = goals.filter((goal) => !goal.rounds++);
        await this.#open(fresh.length > 0 || !following);
        throwIfAborted(signal);
        live &&= turn === keeper.turn;
        turn = keeper.turn;
        if (keeper.standsBy || (following && !tabs.leads)) {
          live = false;
          await this.#standBy(tabs, woken);
          continue;
        }
        if (["idle", "failed"].includes(this.#state.status)) this.#publish("syncing");
        const waits = live && following;
        const plan = this.#plan(
          goals,
          waits && tabs.mayWait(),
          fresh.some(({ until }) => until),
          signal,
          woken,
        );
        const outcome = await this.#round(plan);
        throwIfAborted(signal);
        live = outcome.consistent && !outcome.held;
        advance(goals, outcome);
        if (outcome.isCaughtUp && outcome.held) await this.#backOff(goals, outcome.held, true, woken);
        else if (!signal.aborted) this.#publish(live ? "live" : "syncing");
        // A cache, or a server that is shutting down, answers a wait at once.
        const early = began + LEAST_EMPTY_WAIT_MS - performance.now();
        if (waits && live && outcome.isEmpty && early > 0) await pause(early, woken);
      } catch (error) {
        const isWoken = woken.aborted && /** @type {Error} */ (error)?.name === "AbortError";
        if (signal.aborted || error instanceof Overtaken || isWoken) continue;
        live = false;
        await this.#backOff(goals, error, false, woken);
      }
    }
  }

  /** @param {boolean} insists Whether to take the copy over from another tab's user, or after a sign-out. */
  async #open(insists) {
    const { keeper } = this;
    if (keeper.isLoaded) await keeper.copy.load();
    if (keeper.isClosed || (insists && keeper.standsBy)) await keeper.open();
    // A tab that sends no request learns of a new user only by asking.
    else if (keeper.standsBy || !this.#tabs?.leads) await keeper.notice();
    keeper.requireOurFeeds();
  }

  /**
   * @param {Tabs} tabs
   * @param {AbortSignal} woken
   */
  async #standBy(tabs, woken) {
    const { standsBy } = this.keeper;
    tabs.stopWaiting();
    if (!standsBy) this.#publish(tabs.report.status, tabs.report.error);
    else if (this.#state.status !== "idle") this.#publish("idle");
    await pause(standsBy ? LOOK_FOR_USER_MS : STAND_BY_MS, woken);
  }

  /**
   * @param {Goal[]} goals
   * @param {boolean} wait
   * @param {boolean} isAskedFor
   * @param {AbortSignal} signal
   * @param {AbortSignal} woken
   * @returns {Plan}
   */
  #plan(goals, wait, isAskedFor, signal, woken) {
    const oneWindow = goals.some((goal) => goal.oneWindow);
    const onBytes = (/** @type {number} */ count) => (this.#downloadedBytes += count);
    const onProgress = () => {
      for (const goal of goals) goal.failures = 0;
      if (!signal.aborted) this.#publish("syncing");
    };
    return { wait, oneWindow, isAskedFor, ranges: rangesOf(goals), signal, woken, onBytes, onProgress };
  }

  /**
   * @param {Goal[]} goals
   * @param {unknown} error
   * @param {boolean} isHeld The rest of the round went well.
   * @param {AbortSignal} woken
   */
  async #backOff(goals, error, isHeld, woken) {
    const hasWorked = this.keeper.sources.some((source) => this.keeper.bookmarkOf(source)?.token);
    const count = setBack(goals, error, { isHeld, hasWorked });
    if (!count || !this.#goals.size) return;
    if (isExpiry(error) && count === 1) return this.#publish("syncing");
    this.#publish("retrying", error);
    await pause(delayMs(count, error), woken);
  }

  /**
   * @param {Progress["status"]} status
   * @param {unknown} [error]
   */
  #publish(status, error) {
    this.#state = { status, error: /** @type {Error | null} */ (error ?? null) };
    if (this.#tabs?.leads) this.#tabs.tell(this.#state);
    for (const watcher of this.#watchers) watcher();
  }
}

/** @param {Goal[]} goals Returns, for each list, the largest `top` and the last `offset` that is wanted. */
function rangesOf(goals) {
  /** @type {Map<string, Range>} */
  const ranges = new Map();
  for (const [feed, range] of goals.flatMap(({ range }) => (range ? [range] : []))) {
    const { top = 0, offset } = ranges.get(feed) ?? {};
    ranges.set(feed, { top: Math.max(top, range.top ?? 0), offset: range.offset ?? offset });
  }
  return ranges;
}

/**
 * Ends the goals that were reached.
 *
 * @param {Goal[]} goals
 * @param {Outcome} outcome
 */
function advance(goals, outcome) {
  for (const goal of goals) {
    if (!outcome.held) goal.failures = 0;
    // Counted apart, and until the copy is whole: between two 410s the windows may well succeed.
    if (outcome.consistent) goal.expiries = 0;
    if (goal.until?.(outcome)) goal.end();
  }
}

/**
 * Ends the goals that cannot outlast the error.
 *
 * @param {Goal[]} goals
 * @param {unknown} error
 * @param {{isHeld: boolean, hasWorked: boolean}} circumstances
 * @returns {number} The fewest such errors in a row that a remaining goal has had, or 0 if none had this one.
 */
function setBack(goals, error, { isHeld, hasWorked }) {
  const passing = isExpiry(error) || isPassing(error);
  const moving = goals.filter(({ range }) => range);
  if (!passing && !isHeld && moving.length) {
    for (const goal of moving) goal.end(error); // The new `top` or `offset` may be all that was refused.
    return 0;
  }
  const followable = passing || isHeld || isUnauthenticated(error) || (hasWorked && isMissingRoute(error));
  const counts = [];
  for (const goal of goals) {
    const count = isExpiry(error) ? ++goal.expiries : ++goal.failures;
    if (goal.until ? passing && count < ATTEMPTS : followable) counts.push(count);
    else goal.end(error);
  }
  return counts.length && Math.min(...counts);
}
