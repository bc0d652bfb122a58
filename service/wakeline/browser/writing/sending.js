/**
 * Sending the outbox: in order, each write as one batch under its own key, so it takes effect once (G14).
 *
 * A batch also tells the service what it builds on: the earlier writes whose outcome it uses, and the synced
 * rows that it mentions. After a restore the service says which of those are gone, and the write then waits
 * for them to be sent again, or is handed back.
 */

import { ConnectionLost, Overtaken, Rejection } from "../errors.js";
import { parseExact, parsed } from "../json.js";
import { throwIfAborted } from "../platform.js";
import { isFromProxy } from "../retry.js";
import { IDS, WRITES } from "../stores/copy.js";
import { JSON_TYPE, overNetwork } from "../transport.js";
import { callerOf, isOwn } from "../users.js";
import { borrowedIds } from "./batch.js";
import { eventOf, isForgotten, isUnsent } from "./write.js";

/** @import { Keeper } from "../keeper.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import { Outbox } from "./outbox.js" */
/** @import { StoredWrite, WriteEvent } from "./write.js" */

/**
 * Laying all writes anew after each answer would make a long queue cost the square of its length. So it is
 * done once in so many parts of the queue: after every answer, for a queue that is no longer than this.
 */
const LAYINGS = 16;

export class Sender {
  #keeper;
  /**
   * The turn in which the service last answered a read. In any other, no write is sent for the first time.
   * That would start the days after which it is uncertain, and the user's caller may not be known yet.
   *
   * @type {number | undefined}
   */
  answeredIn;
  /** How many writes have an outcome that the tables do not show yet. */
  #unshown = 0;

  /** @param {Keeper} keeper */
  constructor(keeper) {
    this.#keeper = keeper;
  }

  /**
   * Throws if there is no answer at all.
   *
   * @param {AbortSignal} signal
   * @returns {Promise<Rejection | undefined>} Why the next write has to wait, while reading may go on.
   */
  async sendAll(signal) {
    const { queue, turn } = this.#keeper;
    try {
      for (let writes; (writes = queue.open.filter(isUnsent)).length;) {
        let previous = queue.open.findLast(
          ({ state, place }) => state === "applied" && place < writes[0].place,
        )?.place;
        for (const { place, state } of writes) {
          if (state === "queued" && this.answeredIn !== turn) return undefined;
          throwIfAborted(signal);
          const sent = await this.#send(place, previous, turn, signal);
          if (sent && isUnsent(sent)) break;
          if (sent?.state === "applied") previous = place;
        }
      }
      return undefined;
    } catch (error) {
      if (!(error instanceof Rejection) || (isFromProxy(error) && Number(error.status) >= 500)) throw error;
      return error;
    } finally {
      if (this.#unshown) await this.#keeper.change(({ overlays }) => overlays.lift());
      this.#unshown = 0;
    }
  }

  /**
   * @param {number} place
   * @param {number | undefined} previous
   * @param {number} turn
   * @param {AbortSignal} signal
   * @returns {Promise<StoredWrite | undefined>} The write, as it is afterwards.
   */
  async #send(place, previous, turn, signal) {
    const keeper = this.#keeper;
    const hasCredentials = Boolean(keeper.transport.credential);
    const { write, batch } = await keeper.change((outbox, draft) => {
      if (turn !== keeper.turn || keeper.standsBy) throw new Overtaken();
      const write = outbox.at(place);
      // The queue may have been read at a moment when another tab had the copy open for its own user (G17).
      if (write && !isOwn(draft.state, write)) throw new Overtaken();
      const begun = write && isUnsent(write) && outbox.beginAttempt(write);
      return { batch: begun && requestOf(draft, begun, previous, hasCredentials), write: outbox.at(place) };
    });
    if (!write || !batch) {
      this.#unshown += 1;
      return write;
    }
    const attempt = { turn, mayHaveRun: false };
    let results;
    try {
      results = await this.#post(write.key, batch.body, attempt, signal);
    } catch (error) {
      if (batch.hasChecks && isUnknownField(error)) {
        await keeper.change((_, draft) => void (draft.state = { ...draft.state, checks: false }));
        return this.#end(write, "not_run");
      }
      return this.#fail(write, turn, attempt.mayHaveRun ? eventOf(error) : "not_run", error);
    }
    const ended = await this.#end(write, "acknowledged", (outbox, write) =>
      outbox.acknowledge(write, results),
    );
    this.answeredIn = turn;
    return ended;
  }

  /**
   * @param {StoredWrite} write
   * @param {number} turn
   * @param {WriteEvent} event
   * @param {any} error
   */
  async #fail(write, turn, event, error) {
    let lost = 0;
    const ended = await this.#end(write, event, (outbox, write) => {
      outbox.apply(write, event, error);
      if (event === "postponed") lost = outbox.lose(error.details.keys ?? []);
    });
    if (event === "not_run" || event === "no_answer" || (event === "postponed" && !lost)) throw error;
    // After a restore more may have been lost, which the next read finds out.
    this.answeredIn = lost ? undefined : turn;
    return ended;
  }

  /**
   * The write is its user's, even if another has signed in meanwhile.
   *
   * @param {StoredWrite} sent
   * @param {WriteEvent} event
   * @param {(outbox: Outbox, write: StoredWrite) => void} [edit]
   */
  async #end({ place, key }, event, edit = (outbox, write) => outbox.apply(write, event)) {
    const hasOutcome = event !== "not_run" && event !== "no_answer";
    const shows = hasOutcome && (this.#unshown + 1) * LAYINGS >= this.#keeper.queue.open.length;
    const ended = await this.#keeper.change((outbox) => {
      const write = outbox.at(place);
      if (write?.key === key) edit(outbox, write);
      if (shows) outbox.overlays.lift();
      return outbox.at(place);
    });
    this.#unshown = shows ? 0 : this.#unshown + Number(hasOutcome);
    return ended;
  }

  /**
   * @param {string} key
   * @param {string} body
   * @param {{turn: number, mayHaveRun: boolean}} attempt
   * @param {AbortSignal} signal
   * @returns {Promise<any[]>} The body of each call's answer.
   */
  #post(key, body, attempt, signal) {
    const { transport } = this.#keeper;
    const url = transport.url("/_wakeline/batch");
    const headers = { accept: JSON_TYPE, "content-type": JSON_TYPE, "idempotency-key": key };
    const vet = async (/** @type {import("../transport.js").Credential} */ credential) => {
      attempt.mayHaveRun = false; // It is asked again only after a 401.
      const vetted = await this.#keeper.vet(attempt.turn, credential);
      attempt.mayHaveRun = true;
      return vetted;
    };
    return transport.unlessSilent(signal, async (signal) => {
      const response = await transport.send(url, { method: "POST", headers, body, signal, vet });
      const { results } = parsed(await overNetwork(response.text(), url, signal), parseExact);
      if (!Array.isArray(results)) throw new ConnectionLost(`${url} did not answer with a batch's results.`);
      return results.map((result) => result?.body ?? null);
    });
  }
}

/**
 * @param {Draft} draft
 * @param {StoredWrite} write
 * @param {number | undefined} previous The place of the last applied write, which this one must not overtake.
 * @param {boolean} hasCredentials With none, a user whom the service has never named writes as nobody.
 */
function requestOf(draft, { calls, basis, batch }, previous, hasCredentials) {
  const { state } = draft;
  const named = [...borrowedIds(calls), ...Object.keys(basis.assumed)].map((id) => draft.get(IDS, id)?.place);
  const setters = calls.flatMap(({ seenFrom = {} }) => Object.values(seenFrom).map(([place]) => place));
  const after = [...new Set([...setters, ...named, ...(basis.creators ?? []), previous])]
    .flatMap((place) => draft.get(WRITES, String(place ?? 0)) ?? [])
    .filter((each) => (each.state === "applied" || each.state === "settled") && !isForgotten(state, each))
    .map(({ key }) => key);
  const checks = Object.entries({ after: after.sort(), seen: basis.seen }).filter(
    ([, value]) => state.checks && Object.keys(value).length,
  );
  // The service answers 401 unless the credential is `caller`'s, so no write is sent as another (G17).
  const caller = callerOf(state) ?? ((hasCredentials && state.user) || null);
  const around = JSON.stringify({ caller, ...Object.fromEntries(checks) });
  return { body: `${around.slice(0, -1)},"calls":${batch}}`, hasChecks: checks.length > 0 };
}

/**
 * @param {unknown} error Whether it is how a server of 0.2 answers a request that asks it to check earlier
 *   writes.
 */
export function isUnknownField(error) {
  if (!(error instanceof Rejection)) return false;
  return error.status === 400 && !Object.keys(error.details).length && !isFromProxy(error);
}
