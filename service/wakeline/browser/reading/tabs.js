/** A reader's dealings with the other tabs of its site, for as long as it reads. */

import { errorOf, recordOf } from "../errors.js";
import { hasChannels, randomId } from "../platform.js";

/** @import { ErrorRecord } from "../errors.js" */
/** @import { Store } from "../stores/copy.js" */
/** @import { Progress } from "../types/index.js" */
/** @import { Source } from "./source.js" */

/** Over HTTP/1.1 a browser opens six connections to a host, for all its tabs together. */
const MOST_WAITING = 4;
/** A hidden tab's timers are slowed and its messages are not, so tabs answer questions instead of beating. */
const ASK_EVERY_MS = 1500;
const GONE = "";

export class Tabs {
  /** @type {Election<{status: Progress["status"], error: ErrorRecord | null}> | undefined} */
  #leadership;
  /** @type {Election<never> | undefined} */
  #waiting;
  #waitingEnds = new AbortController();
  #origin;
  #wake;

  /**
   * @param {Store} copy
   * @param {Source[]} sources
   * @param {string} origin The service's.
   * @param {() => void} wake Something has happened that a waiting request would not notice.
   * @param {AbortSignal} signal
   */
  constructor(copy, sources, origin, wake, signal) {
    this.#origin = origin;
    this.#wake = wake;
    copy.listen(wake, signal);
    for (const event of ["online", "offline"]) globalThis.addEventListener?.(event, wake, { signal });
    signal.addEventListener("abort", () => this.stopWaiting());
    const name = JSON.stringify([copy.sharedAs, ...sources.map(({ name }) => name)]);
    if (copy.sharedAs && hasChannels()) this.#leadership = new Election(name, 1, wake, signal);
  }

  /** Whether this tab is the one that follows the copy's feeds and sends its writes. */
  get leads() {
    return this.#leadership?.isSeated ?? true;
  }

  lead() {
    this.#leadership?.claim();
  }

  /** @returns {Pick<Progress, "status" | "error">} How the tab that leads is doing. */
  get report() {
    const { status = "syncing", error } = this.#leadership?.note ?? {};
    return { status, error: error ? errorOf(error) : null };
  }

  /** @param {Pick<Progress, "status" | "error">} progress */
  tell({ status, error }) {
    this.#leadership?.tell({ status, error: error && recordOf(error) });
  }

  /** Whether a connection can be spared for a request that waits. */
  mayWait() {
    if (!this.#waiting && globalThis.location && hasChannels() && !isMultiplexed(this.#origin)) {
      this.#waitingEnds = new AbortController();
      this.#waiting = new Election(
        `wakeline waits ${this.#origin}`,
        MOST_WAITING,
        this.#wake,
        this.#waitingEnds.signal,
      );
    }
    return this.#waiting?.isSeated ?? true;
  }

  stopWaiting() {
    this.#waitingEnds.abort();
    this.#waiting = undefined;
  }
}

/** @param {string} origin Another one tells its protocol only with the header `timing-allow-origin`. */
function isMultiplexed(origin) {
  const requests = /** @type {PerformanceResourceTiming[]} */ (
    performance.getEntriesByType?.("resource") ?? []
  );
  return requests.some(
    ({ name, nextHopProtocol }) => name.startsWith(`${origin}/`) && /^h[23]/.test(nextHopProtocol),
  );
}

/**
 * Which tabs hold a number of seats. Those on screen come first, and among them the last to claim one.
 *
 * Web Locks would not do: a page on plain HTTP has none, and a tab that a phone has frozen keeps its own.
 * Here a tab loses its seat by not answering. For a moment two may think that they have it, so a seat
 * saves connections and decides nothing about what is stored.
 *
 * @template Note
 */
class Election {
  #id = randomId();
  #rank = GONE;
  #channel;
  #seats;
  /** @type {Map<string, {rank: string, note?: Note, answered: boolean}>} Those who come before this tab. */
  #ahead = new Map();
  /** @type {Note | undefined} */
  #note;
  #onChange;

  /**
   * @param {string} name
   * @param {number} seats
   * @param {() => void} onChange The seat was won or lost, or a tab without one has a new note.
   * @param {AbortSignal} signal Ends this tab's part.
   */
  constructor(name, seats, onChange, signal) {
    this.#seats = seats;
    this.#onChange = onChange;
    this.#channel = new BroadcastChannel(name);
    this.#channel.onmessage = ({ data }) => this.#watching(() => this.#hear(data));
    const timer = setInterval(() => this.#watching(() => this.#ask()), ASK_EVERY_MS);
    const leave = () => this.#channel.postMessage({ id: this.#id, rank: GONE });
    globalThis.addEventListener?.("visibilitychange", () => this.claim(), { signal });
    globalThis.addEventListener?.("pagehide", leave, { signal });
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      leave();
      this.#channel.close();
    });
    this.claim();
  }

  get isSeated() {
    return this.#ahead.size < this.#seats;
  }

  /** What the first of the other tabs last told. */
  get note() {
    return [...this.#ahead.values()].sort((a, b) => (a.rank > b.rank ? -1 : 1))[0]?.note;
  }

  claim() {
    this.#watching(() => {
      this.#rank = `${globalThis.document?.hidden ? 0 : 1} ${Date.now()} ${this.#id}`;
      for (const [id, { rank }] of this.#ahead) if (rank < this.#rank) this.#ahead.delete(id);
      this.#post(true);
    });
  }

  /** @param {Note} note */
  tell(note) {
    this.#note = note;
    this.#post(false);
  }

  /** @param {{id: string, rank: string, note?: Note, asks?: boolean}} message */
  #hear({ id, rank, note, asks }) {
    if (rank > this.#rank) return void this.#ahead.set(id, { rank, note, answered: true });
    this.#ahead.delete(id);
    if (asks) this.#post(false);
  }

  #ask() {
    for (const [id, tab] of this.#ahead) {
      if (!tab.answered) this.#ahead.delete(id);
      tab.answered = false;
    }
    if (this.#ahead.size) this.#post(true);
  }

  /** @param {boolean} asks */
  #post(asks) {
    this.#channel.postMessage({ id: this.#id, rank: this.#rank, note: this.#note, asks });
  }

  /** @param {() => void} step */
  #watching(step) {
    const outcome = () => JSON.stringify(this.isSeated || [this.note]);
    const before = outcome();
    step();
    if (outcome() !== before) this.#onChange();
  }
}
