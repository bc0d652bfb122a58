/** One request to a feed, read to its end. */

import { ConnectionLost } from "./errors.js";
import { NDJSON, partsOf } from "./ndjson.js";
import { chunksOf } from "./transport.js";

/** A connection can die without closing. This is longer than a wait, and than a heartbeat. */
const SILENCE_MS = 60_000;

/**
 * @param {import("./transport.js").Transport} transport
 * @param {URL} url
 * @param {{signal?: AbortSignal, onBytes: (count: number) => void}} options
 * @returns {Promise<import("./bookmark.js").Reply>}
 */
export async function readReply(transport, url, { signal, onBytes }) {
  signal?.throwIfAborted();
  const request = new AbortController();
  const abandon = () => request.abort(signal?.reason);
  const giveUp = () => request.abort(new ConnectionLost(`${url.origin} has gone silent.`));
  let silence = setTimeout(giveUp, SILENCE_MS);
  signal?.addEventListener("abort", abandon);

  /** @param {Response} response */
  async function* watched(response) {
    for await (const chunk of chunksOf(response, request.signal)) {
      clearTimeout(silence);
      silence = setTimeout(giveUp, SILENCE_MS);
      onBytes(chunk.length);
      yield chunk;
    }
  }

  try {
    const response = await transport.send(url, { headers: { accept: NDJSON }, signal: request.signal });
    const reply = await collect(response, partsOf(watched(response)));
    if (reply.changes.length && reply.token === url.searchParams.get("token")) {
      throw new ConnectionLost(`${url.origin} repeated its last reply. A cache must not ignore the query.`);
    }
    return reply;
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener("abort", abandon);
  }
}

/**
 * @param {Response} response
 * @param {AsyncIterable<any>} parts
 * @returns {Promise<import("./bookmark.js").Reply>}
 */
async function collect({ headers, url }, parts) {
  const changes = [];
  let token;
  for await (const part of parts) {
    if (typeof part?.token === "string") token = part.token;
    else if (typeof (part?.removed ?? part?.entry?.id) === "string") changes.push(part);
    else throw new TypeError(`${url} must be a feed with id in its io:output.`);
  }
  if (!token) throw new ConnectionLost("The reply was cut before its token.");
  const phase = headers.get("wakeline-phase");
  if (phase !== "window" && phase !== "changes") {
    throw new TypeError(`${url} sent no wakeline-phase header. A proxy must pass it on and expose it.`);
  }
  return { changes, token, phase, short: changes.length < Number(headers.get("wakeline-limit") ?? Infinity) };
}
