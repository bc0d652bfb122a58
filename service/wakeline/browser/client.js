/** One service, and the ways to call it. */

import { Feed } from "./feed.js";
import { NDJSON, partsOf } from "./ndjson.js";
import { Transport, chunksOf, overNetwork } from "./transport.js";

const JSON_TYPE = "application/json";

export class Client {
  #transport;

  /**
   * @param {string | URL} url Where the service is. In a browser it may be relative to the page.
   * @param {{credential?: import("./transport.js").CredentialSource}} [options]
   */
  constructor(url, { credential } = {}) {
    this.#transport = new Transport(url, credential);
  }

  /**
   * A feed and its copy. Nothing is requested until it is read.
   *
   * @template {import("./copy.js").Entry} [T=import("./copy.js").Entry]
   * @param {string} path
   * @param {import("./feed.js").FeedOptions} [options]
   * @returns {Feed<T>}
   */
  feed(path, options = {}) {
    return new Feed(this.#transport, path, options);
  }

  /**
   * Calls a route that answers one value. With `version`, a write succeeds only if that is still
   * the entity's VERSION. A call that fails is not sent again.
   *
   * @param {string} method
   * @param {string} path
   * @param {{body?: unknown, version?: number, signal?: AbortSignal}} [options]
   */
  async call(method, path, { body, version, signal } = {}) {
    const request = valueRequest(method, body, JSON_TYPE, signal);
    if (version !== undefined) request.headers["if-match"] = `"${version}"`;
    return valueOf(await this.#transport.send(this.#transport.url(path), request), signal);
  }

  /**
   * Yields the parts of a reply stream as they arrive. It throws if the stream fails or is cut,
   * and closes the connection on `break`.
   *
   * @param {string} method
   * @param {string} path
   * @param {{body?: unknown, signal?: AbortSignal}} [options]
   * @returns {AsyncGenerator<any, void>}
   */
  async *stream(method, path, { body, signal } = {}) {
    const request = valueRequest(method, body, NDJSON, signal);
    const response = await this.#transport.send(this.#transport.url(path), request);
    if (response.status !== 204) yield* partsOf(chunksOf(response, signal));
  }

  /**
   * Posts bytes to a route that takes a stream. A file is sent without being read into memory.
   *
   * @param {string} path
   * @param {BodyInit} body
   * @param {{type: string, accept?: string, signal?: AbortSignal}} options
   */
  async upload(path, body, { type, accept = "*/*", signal }) {
    const request = { method: "POST", headers: { "content-type": type, accept }, body, signal };
    return valueOf(await this.#transport.send(this.#transport.url(path), request), signal);
  }
}

/**
 * @param {string} method
 * @param {unknown} body
 * @param {string} accept
 * @param {AbortSignal} [signal]
 * @returns {import("./transport.js").Outgoing}
 */
function valueRequest(method, body, accept, signal) {
  if (body === undefined) return { method, headers: { accept }, signal };
  return { method, headers: { accept, "content-type": JSON_TYPE }, body: JSON.stringify(body), signal };
}

/**
 * @param {Response} response
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>} The value of a JSON reply, a Blob of any other, and undefined for 204.
 */
async function valueOf(response, signal) {
  if (response.status === 204) return undefined;
  const isJson = response.headers.get("content-type")?.startsWith(JSON_TYPE);
  return overNetwork(isJson ? response.json() : response.blob(), response.url, signal);
}
