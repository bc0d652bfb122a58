/** Whether and when to send a request again. */

import { ConnectionLost, Rejection } from "./errors.js";

const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 30_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const PASSING_STATUSES = [408, 429, 500, 502, 503, 504];
const PASSING_CODES = ["EXECUTION_CANCELLED", "INTERNAL", "TIMED_OUT", "UNAUTHENTICATED", "UNAVAILABLE"];

/** @param {unknown} error */
export function isExpiry(error) {
  return error instanceof Rejection && (error.status === 410 || error.code === "TOKEN_EXPIRED");
}

/**
 * Whether the same request may succeed later. A credential that runs out in the middle of a
 * stream counts, since the next request asks for a new one.
 *
 * @param {unknown} error
 */
export function isPassing(error) {
  if (!(error instanceof Rejection)) return error instanceof ConnectionLost;
  return error.status ? PASSING_STATUSES.includes(error.status) : PASSING_CODES.includes(error.code);
}

/**
 * Doubles with each failure. The jitter keeps clients that failed together from returning together.
 *
 * @param {number} failures In a row, from 1.
 * @param {unknown} error The last of them.
 */
export function delayMs(failures, error) {
  const most = Math.min(FIRST_DELAY_MS * 2 ** (failures - 1), LONGEST_DELAY_MS);
  const asked = error instanceof Rejection ? error.retryAfterMs : 0;
  return Math.min(asked + most * (0.5 + Math.random() / 2), LONGEST_TIMER_MS);
}

/**
 * Ends early when the device comes back online, and throws when `signal` aborts.
 *
 * @param {number} ms
 * @param {AbortSignal} [signal]
 */
export async function pause(ms, signal) {
  signal?.throwIfAborted();
  await new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      globalThis.removeEventListener?.("online", end);
      resolve(undefined);
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
    globalThis.addEventListener?.("online", end);
  });
  signal?.throwIfAborted();
}
