/** One service, and the ways to call it. */

import { loneFeed } from "./feed.js";
import { stringifyExact } from "./json.js";
import { feedAt } from "./reading/source.js";
import { Replica } from "./replica.js";
import { JSON_TYPE, NDJSON, Transport, isStream, overNetwork, partsOf, textOf } from "./transport.js";

/** @import * as declared from "./types/index.js" */

/** @implements {declared.Client} */
export class Client {
  #transport;

  /**
   * @param {string | URL} url
   * @param {declared.ClientOptions} [options]
   */
  constructor(url, { credential, user, fetch } = {}) {
    this.#transport = new Transport(url, { credential, user, fetch });
  }

  /** @type {declared.Client["feed"]} */
  feed(path, options = {}) {
    return loneFeed(this.#transport, path, options);
  }

  /** @type {declared.Client["replica"]} */
  replica(copy, feeds, { writes = {}, shared = [] } = {}) {
    return /** @type {any} */ (new Replica(this.#transport, copy, feeds, writes, shared));
  }

  /** @type {declared.Client["call"]} */
  async call(method, path, { body, version, idempotencyKey, signal, parse } = {}) {
    const request = valueRequest(method, body, JSON_TYPE, signal);
    if (version !== undefined) request.headers["if-match"] = `"${version}"`;
    if (idempotencyKey !== undefined) request.headers["idempotency-key"] = idempotencyKey;
    return this.#valueOf(path, request, parse);
  }

  /** @type {declared.Client["stream"]} */
  async *stream(method, path, { body, signal } = {}) {
    const request = valueRequest(method, body, NDJSON, signal);
    const url = this.#transport.url(path);
    const response = await this.#transport.send(url, request);
    if (response.status === 204) return;
    for await (const parts of partsOf(textOf(url, response, signal))) yield* parts;
  }

  /** @type {declared.Client["sheet"]} */
  async sheet(path, { criteria, search, sort, signal } = {}) {
    const request = valueRequest("GET", undefined, "text/csv", signal);
    return this.#valueOf(feedAt(path, { criteria, search, sort }), request);
  }

  /** @type {declared.Client["upload"]} */
  async upload(path, body, { type, accept = "*/*", signal }) {
    // Chromium sends a stream only over HTTP/2, and other browsers send its name in place of its bytes.
    if (isStream(body) && globalThis.location) {
      body = await new Response(body.pipeThrough(new TransformStream(), { signal })).blob();
    }
    const request = { method: "POST", headers: { "content-type": type, accept }, body, signal };
    return this.#valueOf(path, request);
  }

  /**
   * @param {string} path
   * @param {import("./transport.js").Outgoing} request
   * @param {(text: string) => unknown} [parse]
   * @returns {Promise<any>} The value of a JSON reply, a Blob of any other, and undefined for 204.
   */
  async #valueOf(path, request, parse = JSON.parse) {
    const url = this.#transport.url(path);
    const response = await this.#transport.send(url, request);
    if (response.status === 204) return undefined;
    const isJson = response.headers.get("content-type")?.startsWith(JSON_TYPE);
    return overNetwork(isJson ? response.text().then(parse) : response.blob(), url, request.signal);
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
  method = method.toUpperCase();
  if (body === undefined) return { method, headers: { accept }, signal };
  if (method === "GET" || method === "HEAD")
    throw new TypeError(`A ${method} has no body. Put it in the query.`);
  return { method, headers: { accept, "content-type": JSON_TYPE }, body: stringifyExact(body), signal };
}
