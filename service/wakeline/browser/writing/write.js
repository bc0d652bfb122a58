/**
 * A queued write, and the states that it goes through (G15). Nothing here does I/O.
 *
 * The Python client has the same table, and the tests of both replay `tests/client/write-states.json`.
 */

import { Rejection, errorOf } from "../errors.js";
import { rounded } from "../json.js";
import { isFromProxy, isMissingRoute, isPassing } from "../retry.js";

/** @import { ErrorRecord } from "../errors.js" */
/** @import { State } from "../stores/copy.js" */
/** @import { Properties, QueuedWrite } from "../types/index.js" */

/** @typedef {[place: number, index: number]} CallAt One call of one write. */

/**
 * @typedef {object} StoredCall
 * @property {string} method
 * @property {string} path
 * @property {any} [body]
 * @property {string} [feed] With `id`, the entity that it creates, updates or deletes.
 * @property {string} [id]
 * @property {boolean} [temporary] `id` stands for the key that this call is to bring.
 * @property {Properties} [show] Shown with a new entity, and not sent.
 * @property {Properties} [expect]
 * @property {Properties} [seen] What an update's properties showed, which it expects unless it says
 *   otherwise.
 * @property {Record<string, CallAt>} [seenFrom] Where that was the value of an earlier call.
 */

/**
 * @typedef {object} Basis The rows that a write mentions by their real ids or unique values, which others
 *   could come to have.
 * @property {Record<string, string[]>} seen The ids of synced rows, by the history that they were read from.
 * @property {Record<string, string>} assumed The ids of rows that earlier writes created, by their temporary
 *   ids.
 * @property {number[]} [creators] The places of the writes that give rows the keys or unique values that it
 *   may refer to.
 * @property {string[]} [unread] The feeds for which `creators` is yet to be worked out, since their unique
 *   keys were not known.
 */

/**
 * @typedef {object} StoredWrite
 * @property {string} id Its place, as text.
 * @property {number} place In the queue.
 * @property {string} key Its idempotency key.
 * @property {string | null} user
 * @property {WriteState} state
 * @property {StoredCall[]} calls
 * @property {Basis} basis
 * @property {number} queuedAt
 * @property {number} [sentAt] Since when it may have taken effect.
 * @property {string} [batch] The JSON of its calls as they were first sent, which its key is bound to.
 * @property {any[]} [results] The body of each call's answer.
 * @property {ErrorRecord} [error]
 * @property {number} [keepUntil] Once it is settled or dismissed.
 */

/**
 * @typedef {"queued" | "sending" | "unanswered" | "applied" | "settled" | "refused" | "uncertain"
 *   | "dismissed"} WriteState
 * @typedef {"send" | "acknowledged" | "not_run" | "no_answer" | "refused" | "turned_away" | "key_taken"
 *   | "postponed" | "unverifiable" | "orphaned" | "shown" | "lost" | "dismiss"} WriteEvent
 */

const DAY_MS = 24 * 60 * 60 * 1000;

const ONCE_SENT = /** @type {const} */ ({
  acknowledged: "applied",
  refused: "refused",
  key_taken: "uncertain",
  postponed: "queued",
  unverifiable: "uncertain",
  dismiss: "dismissed",
});

/**
 * An event that a state does not list leaves it as it is.
 *
 * @type {Record<WriteState, Partial<Record<WriteEvent, WriteState>>>}
 */
export const NEXT_STATE = {
  // It cannot have taken effect.
  queued: { send: "sending", acknowledged: "applied", orphaned: "refused", dismiss: "dismissed" },
  // Its first attempt is under way.
  sending: {
    ...ONCE_SENT,
    send: "unanswered",
    not_run: "queued",
    no_answer: "unanswered",
    turned_away: "refused",
  },
  // An attempt may have taken effect.
  unanswered: { ...ONCE_SENT, turned_away: "uncertain" },
  applied: { shown: "settled", lost: "queued", dismiss: "settled" },
  // The feeds show it. It is kept for the writes that build on it.
  settled: { lost: "queued" },
  refused: { dismiss: "dismissed" },
  uncertain: { acknowledged: "applied", dismiss: "dismissed" },
  dismissed: {},
};

/** @param {StoredWrite} write The application sees all three as `queued`. */
export const isUnsent = ({ state }) => state === "queued" || state === "sending" || state === "unanswered";

/** @param {StoredWrite} write Whether it is laid into the tables. */
export const isOnItsWay = (write) => isUnsent(write) || write.state === "applied";

/** @type {(write: StoredWrite | undefined) => boolean} */
export const isHandedBack = (write) => write?.state === "refused" || write?.state === "uncertain";

/** @type {(write: StoredWrite | undefined) => boolean} Whether later writes have to do without its effect. */
export const isUndone = (write) => write?.state === "refused" || write?.state === "dismissed";

/** @param {StoredWrite} write Whether the application no longer sees it. */
export const isDone = ({ state }) => state === "settled" || state === "dismissed";

/** @type {(state: State, write: StoredWrite) => number} From then on the service would apply it again. */
export function forgottenAt({ idempotencyDays = 1e6 }, { sentAt = Infinity }) {
  return sentAt + idempotencyDays * DAY_MS;
}

/** @type {(state: State, write: StoredWrite) => boolean} */
export const isForgotten = (state, write) => forgottenAt(state, write) < Date.now();

/**
 * What a failed attempt says of its write.
 *
 * @param {unknown} error
 * @returns {WriteEvent}
 */
export function eventOf(error) {
  if (!(error instanceof Rejection)) return "no_answer";
  const { status = 0, code, details } = error;
  if (status === 401 || status === 429) return "not_run";
  if (isPassing(error)) return "no_answer";
  if (status !== 413 && !("call" in details) && (isMissingRoute(error) || isFromProxy(error)))
    return "not_run";
  if (code === "WRITE_LOST") return "postponed";
  if (code === "IDEMPOTENCY_MISMATCH" || details.applied) return "key_taken";
  // These three come only from running the calls, which a stored key would have prevented.
  return [409, 412, 422].includes(status) || "applied" in details ? "refused" : "turned_away";
}

/** @param {StoredCall} call */
export function expectedBy({ seen, expect = seen }) {
  return expect && Object.keys(expect).length ? expect : undefined;
}

/**
 * @param {StoredWrite} write
 * @returns {QueuedWrite}
 */
export function publicWrite(write) {
  const calls = write.calls.map((call) => {
    const { method, path, body, feed, id, show, expect = expectedBy(call) } = call;
    // A copy, so that the application cannot change what is stored.
    return rounded(JSON.parse(JSON.stringify({ method, path, body, feed, id, show, expect })));
  });
  return {
    key: write.key,
    state: isUnsent(write) ? "queued" : /** @type {QueuedWrite["state"]} */ (write.state),
    calls,
    error: write.error ? /** @type {Rejection} */ (errorOf(write.error)) : null,
    queuedAt: write.queuedAt,
  };
}
