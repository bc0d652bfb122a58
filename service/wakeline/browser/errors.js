/** What can go wrong: the service says no, or its answer does not arrive whole. */

import { parsed } from "./json.js";

/** The service refused a request, or reported a failure in the middle of a stream. */
export class Rejection extends Error {
  /** @override */
  name = "Rejection";

  /**
   * @param {string} code
   * @param {string} message
   * @param {{details?: Record<string, unknown>, status?: number, retryAfterMs?: number}} [more]
   */
  constructor(code, message, { details = {}, status, retryAfterMs = 0 } = {}) {
    super(message);
    this.code = code;
    this.details = details;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The service was not reached, or its reply was cut. A write may or may not have happened. */
export class ConnectionLost extends Error {
  /** @override */
  name = "ConnectionLost";
}

/** Another tab, feed or user has changed the copy since a request began. The loop drops it and asks again. */
export class Overtaken extends Error {}

/**
 * @typedef {{message: string, code?: string, details?: Record<string, unknown>, status?: number}} ErrorRecord
 */

/**
 * Storage and messages between tabs would strip an error of its class and properties.
 *
 * @param {Error} error
 * @returns {ErrorRecord}
 */
export function recordOf(error) {
  const { message, code, details, status } = /** @type {Partial<Rejection> & Error} */ (error);
  return { message, code, details, status };
}

/** @param {ErrorRecord} record */
export function errorOf({ message, code, details, status }) {
  return code ? new Rejection(code, message, { details, status }) : new ConnectionLost(message);
}

/**
 * @param {string} url
 * @param {Response} response A reply whose status is not a success.
 * @param {string} text Its body.
 */
export function rejectionOf(url, { status, headers }, text) {
  const body = parsed(text);
  const more = { status, retryAfterMs: millisecondsOf(headers.get("retry-after") ?? "") };
  if (typeof body.code === "string") {
    return new Rejection(body.code, body.message, { ...more, details: body.details });
  }
  return new Rejection(`HTTP_${status}`, `${url} answered with status ${status}.`, more);
}

/** @param {string} retryAfter Seconds, or a date. */
function millisecondsOf(retryAfter) {
  const ms = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return ms > 0 ? ms : 0;
}
