/** HTTP, with the credential added and every failure turned into one of the two errors. */

import { ConnectionLost, Rejection, rejectionOf } from "./errors.js";
import { parsed } from "./json.js";
import { reasonOf, requirePlatform, throwIfAborted } from "./platform.js";

/** @import { ClientOptions } from "./types/index.js" */

/**
 * @typedef {object} Outgoing
 * @property {string} method
 * @property {Record<string, string>} headers
 * @property {BodyInit} [body]
 * @property {AbortSignal} [signal]
 * @property {boolean} [renew] Ask for a new credential at once.
 * @property {(credential: Credential) => Promise<Credential>} [vet] Gives the credential to send it with, or
 *   throws if it must not be sent.
 */

/** @typedef {string | null | undefined} Credential */

export const JSON_TYPE = "application/json";
export const NDJSON = "application/x-ndjson";

/** A connection can die without closing. This is longer than a wait, and than a heartbeat. */
const SILENCE_MS = 60_000;
const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 10;

export class Transport {
  #fetch;
  #streams = false;
  #silenceMs = SILENCE_MS;

  /**
   * @param {string | URL} base
   * @param {ClientOptions} options
   */
  constructor(base, { credential, user, fetch }) {
    requirePlatform(fetch ?? globalThis.fetch);
    this.base = new URL(base, globalThis.location?.href).href.replace(/\/$/, "");
    this.origin = new URL(this.base).origin;
    if (credential && typeof credential !== "function") {
      throw new TypeError("The option credential must be a function, as in: () => CREDENTIAL");
    }
    this.credential = credential;
    this.user = user;
    /** @type {(url: string, init: RequestInit) => Promise<Response>} */
    this.#fetch = (url, init) => (fetch ?? globalThis.fetch)(url, init);
  }

  /**
   * Always under the base, so that no path can send the credential to another host.
   *
   * @param {string} path
   */
  url(path) {
    return new URL(this.base + requirePath(path)).href;
  }

  /**
   * Resolves to a successful reply. After 401 it asks for a new credential, once.
   *
   * @param {string} url
   * @param {Outgoing} request
   */
  async send(url, request) {
    let response = await this.#attempt(url, request);
    if (response.status === 401 && this.credential && !request.renew && !isStream(request.body)) {
      discard(response);
      response = await this.#attempt(url, { ...request, renew: true });
    }
    if (response.body?.getReader) [this.#streams, this.#silenceMs] = [true, SILENCE_MS];
    if (response.ok) return response;
    throw rejectionOf(url, response, await overNetwork(response.text(), url, request.signal));
  }

  /**
   * Gives `exchange` a signal that also aborts once the service has gone silent.
   *
   * @template T
   * @param {AbortSignal} signal
   * @param {(signal: AbortSignal, heard: () => void) => Promise<T>} exchange
   */
  async unlessSilent(signal, exchange) {
    throwIfAborted(signal);
    const request = new AbortController();
    const abandon = () => request.abort();
    let silence = setTimeout(abandon, this.#silenceMs);
    signal.addEventListener("abort", abandon);
    try {
      return await exchange(request.signal, () => {
        clearTimeout(silence);
        silence = setTimeout(abandon, this.#silenceMs);
      });
    } catch (error) {
      if (signal.aborted) throw reasonOf(signal);
      if (request.signal.aborted) {
        // A fetch that cannot stream is silent for as long as a reply takes, so a long one gets more time.
        if (!this.#streams) this.#silenceMs = Math.min(2 * this.#silenceMs, 32 * SILENCE_MS);
        throw new ConnectionLost(`${this.origin} has gone silent.`);
      }
      abandon(); // The reply may be unread.
      throw error;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener("abort", abandon);
    }
  }

  /**
   * @param {string} url
   * @param {Outgoing} request
   */
  async #attempt(url, { method, headers, body, signal, renew = false, vet }) {
    const given = await this.credential?.({ renew });
    const credential = vet ? await vet(given) : given;
    if (credential) headers = { ...headers, authorization: `Bearer ${credential}` };
    new Headers(headers); // A bad header throws here, where it is not taken for a lost connection.
    // A browser's cache makes equal requests take turns, so one tab's wait would hold up another's.
    const init = { method, headers, body, signal, cache: /** @type {const} */ ("no-store"), duplex: "half" };
    return method === "GET" || method === "HEAD" ? this.#request(url, init) : this.#write(url, init);
  }

  /**
   * Left to itself, `fetch` turns a redirected POST into a GET, whose reply would pass for the write's.
   *
   * @param {string} url
   * @param {RequestInit} init
   */
  async #write(url, init) {
    for (let hops = 1; ; hops++) {
      let response = await this.#request(url, { ...init, redirect: "manual" });
      if (response.type === "opaqueredirect") {
        // A browser tells where a redirect leads only by following it, so a harmless request goes first.
        const { url: moved } = await this.#request(url, { method: "OPTIONS", signal: init.signal }).catch(
          () => ({ url }),
        );
        throwIfAborted(init.signal ?? undefined);
        if (moved === url) throw redirected(url);
        if (new URL(moved).origin !== this.origin) throw redirected(url, moved);
        response = await this.#request(url, init);
      }
      // That request has followed it, as React Native's always do. The service says which method reached it.
      if (response.redirected ?? (response.url && !isSamePlace(response.url, url))) {
        const isKept = response.headers.get("wakeline-method") === init.method;
        if (isKept && new URL(response.url).origin === this.origin) return response;
        discard(response);
        throw redirected(url, response.url);
      }
      const location = response.headers.get("location");
      if (!location || !REDIRECTS.includes(response.status)) return response;
      discard(response);
      const moved = new URL(location, url);
      const mayFollow = response.status >= 307 && moved.origin === this.origin && !isStream(init.body);
      if (!mayFollow || hops === MOST_REDIRECTS) throw redirected(url, moved.href, response.status);
      url = moved.href;
    }
  }

  /**
   * @param {string} url
   * @param {RequestInit} init
   */
  #request(url, init) {
    return overNetwork(this.#fetch(url, init), url, init.signal ?? undefined);
  }
}

/** @param {string} path */
export function requirePath(path) {
  if (typeof path === "string" && path.startsWith("/")) return path;
  throw new TypeError(`A path begins with a slash, and ${path} does not.`);
}

/**
 * @param {unknown} body
 * @returns {body is ReadableStream}
 */
export function isStream(body) {
  return typeof ReadableStream === "function" && body instanceof ReadableStream;
}

/**
 * Not every `fetch` spells a URL as it was given.
 *
 * @param {string} one
 * @param {string} other
 */
function isSamePlace(one, other) {
  const [a, b] = [one, other].map((url) => new URL(url));
  return a.origin === b.origin && unescape(a.pathname) === unescape(b.pathname);
}

/**
 * @param {string} url
 * @param {string} [location]
 * @param {number} [status] Where it is hidden, the commonest stands for it.
 */
function redirected(url, location, status = 301) {
  const message = `${url} redirects to ${location ?? "another address"}. Send the write to that address.`;
  return new Rejection(`HTTP_${status}`, message, { status, details: { location } });
}

/** @param {Response} response */
function discard({ body }) {
  body?.cancel?.().catch(() => {});
}

/**
 * The text of an NDJSON reply, as it arrives. Leaving early closes the connection.
 *
 * @param {string} url
 * @param {Response} response
 * @param {AbortSignal} [signal] The one that the request was sent with.
 * @param {(count: number) => void} [onBytes]
 * @returns {AsyncGenerator<string, void>}
 */
export function textOf(url, response, signal, onBytes) {
  const type = response.headers.get("content-type") ?? "nothing";
  if (!type.startsWith(NDJSON)) {
    discard(response);
    const problem = `${url} answered ${type} instead of a stream.`;
    // A page in place of the reply is a network's sign-in screen, which will go away.
    throw type.startsWith("text/html") ? new ConnectionLost(problem) : new TypeError(problem);
  }
  return drain(url, response, signal, onBytes);
}

/** @type {typeof textOf} */
async function* drain(url, response, signal, onBytes) {
  if (!response.body?.getReader || typeof TextDecoder !== "function") {
    const whole = await overNetwork(response.text(), url, signal);
    onBytes?.(whole.length);
    return yield whole;
  }
  const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
  try {
    for (;;) {
      const { done, value } = await overNetwork(reader.read(), url, signal);
      if (done) return;
      onBytes?.(value.length);
      yield decoder.decode(value, { stream: true });
    }
  } finally {
    await reader.cancel().catch(() => {});
  }
}

/**
 * Yields the parts that each piece of NDJSON completes, and returns only after the line that ends the stream.
 *
 * @param {AsyncIterable<string>} pieces Split anywhere.
 * @param {(line: string) => any} [parse]
 * @returns {AsyncGenerator<any[], void>}
 */
export async function* partsOf(pieces, parse = JSON.parse) {
  let unfinished = "";
  for await (const piece of pieces) {
    const lines = piece.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    const parts = [];
    for (const text of lines) {
      const line = parsed(text, parse);
      if ("chunk" in line) {
        parts.push(line.chunk);
        continue;
      }
      yield parts;
      if (line.done) return;
      if ("error" in line) throw new Rejection(line.code, line.error, { details: line.details });
      throw new ConnectionLost(`The reply holds a line that is not a part: ${text.slice(0, 80)}`);
    }
    yield parts;
  }
  throw new ConnectionLost("The reply was cut before its end.");
}

/**
 * @template T
 * @param {Promise<T>} transfer
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export async function overNetwork(transfer, url, signal) {
  try {
    return await transfer;
  } catch (cause) {
    throwIfAborted(signal);
    throw new ConnectionLost(`The connection to ${new URL(url).origin} failed.`, { cause });
  }
}
