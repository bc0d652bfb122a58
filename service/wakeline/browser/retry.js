/** Whether and when to send a request again. */

import { ConnectionLost, Rejection } from "./errors.js";

const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 30_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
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
  const { status, code } = error;
  return status ? status >= 500 || status === 408 || status === 429 : PASSING_CODES.includes(code);
}

/** @param {Rejection} rejection */
export function isFromProxy({ code }) {
  return code.startsWith("HTTP_");
}

/**
 * Whether a route that has worked may only be missing for the length of a deployment.
 *
 * @param {unknown} error
 */
export function isMissingRoute(error) {
  if (!(error instanceof Rejection) || error.status === 401 || error.status === 403) return false;
  return error.status === 404 || error.status === 405 || isFromProxy(error);
}

/** @param {unknown} error */
export function isUnauthenticated(error) {
  return error instanceof Rejection && error.status === 401;
}

/**
 * @param {Rejection} error Whether a feed is refused until its route, its query or the user's rights change.
 */
export function isLasting(error) {
  return !(isExpiry(error) || isPassing(error) || isUnauthenticated(error));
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
 * @param {number} ms
 * @param {AbortSignal} [signal] Ends the pause early.
 */
export async function pause(ms, signal) {
  if (signal?.aborted) return;
  await new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    signal?.addEventListener("abort", () => resolve(clearTimeout(timer)));
  });
}
