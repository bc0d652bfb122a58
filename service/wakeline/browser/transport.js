/** HTTP, with the credential added and every failure turned into one of the two errors. */

import { ConnectionLost, rejectionOf } from "./errors.js";
import { NDJSON } from "./ndjson.js";

/**
 * Gives the bearer credential, before every request. `renew` says that the last one was refused.
 *
 * @callback CredentialSource
 * @param {{renew: boolean}} reason
 * @returns {string | null | undefined | Promise<string | null | undefined>}
 */

/** @typedef {{method?: string, headers: Record<string, string>, body?: BodyInit, signal?: AbortSignal}} Outgoing */

export class Transport {
  #base;
  #credential;

  /**
   * @param {string | URL} base
   * @param {CredentialSource} [credential]
   */
  constructor(base, credential) {
    this.#base = new URL(base, globalThis.location?.href).href.replace(/\/$/, "");
    this.#credential = credential;
  }

  /**
   * Always under the base, so that no path can send the credential to another host.
   *
   * @param {string} path
   */
  url(path) {
    if (!path.startsWith("/")) throw new TypeError(`A path begins with a slash, and ${path} does not.`);
    return new URL(this.#base + path);
  }

  /**
   * Resolves to a successful reply. After 401 it asks for a new credential, once.
   *
   * @param {URL} url
   * @param {Outgoing} request
   */
  async send(url, request) {
    let response = await this.#fetch(url, request, false);
    if (response.status === 401 && this.#credential && !(request.body instanceof ReadableStream)) {
      await response.body?.cancel().catch(() => {});
      response = await this.#fetch(url, request, true);
    }
    if (!response.ok) throw await rejectionOf(response);
    return response;
  }

  /**
   * @param {URL} url
   * @param {Outgoing} request
   * @param {boolean} renew
   */
  async #fetch(url, request, renew) {
    const credential = await this.#credential?.({ renew });
    const headers = new Headers(request.headers);
    if (credential) headers.set("authorization", `Bearer ${credential}`);
    // A browser's cache makes equal requests take turns, so one tab's wait would hold up another's.
    const init = { ...request, headers, cache: /** @type {const} */ ("no-store"), duplex: "half" };
    const outgoing = new Request(url, init);
    return overNetwork(fetch(outgoing, { signal: request.signal }), url.href, request.signal);
  }
}

/**
 * The body of an NDJSON reply. Leaving early closes the connection.
 *
 * @param {Response} response
 * @param {AbortSignal} [signal] The one that the request was sent with.
 * @returns {AsyncGenerator<Uint8Array, void>}
 */
export async function* chunksOf(response, signal) {
  const reader = response.body?.getReader();
  try {
    const type = response.headers.get("content-type") ?? "nothing";
    if (!reader || !type.startsWith(NDJSON)) {
      const problem = `${response.url} answered ${type} instead of a stream.`;
      // A page in place of the reply is a network's sign-in screen, which will go away.
      throw type.startsWith("text/html") ? new ConnectionLost(problem) : new TypeError(problem);
    }
    for (;;) {
      const { done, value } = await overNetwork(reader.read(), response.url, signal);
      if (done) return;
      yield value;
    }
  } finally {
    await reader?.cancel().catch(() => {});
  }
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
    signal?.throwIfAborted();
    throw new ConnectionLost(`The connection to ${new URL(url).origin} failed.`, { cause });
  }
}
