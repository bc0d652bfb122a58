/** A loopback server that answers from a script. */

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/**
 * Each answer is a function of the response. `script` is a list of them, or a function from the
 * request to one. A request past the end of the list is left waiting.
 */
export async function scripted(t, script) {
  const requests = [];
  const server = createServer(async (incoming, response) => {
    const { pathname, searchParams } = new URL(incoming.url, "http://127.0.0.1");
    const request = {
      method: incoming.method,
      path: pathname,
      query: Object.fromEntries(searchParams),
      headers: incoming.headers,
      closed: once(response, "close"),
      body: await buffer(incoming),
    };
    const answer = Array.isArray(script) ? script[requests.length] : script(request);
    requests.push(request);
    answer?.(response);
    server.emit("asked");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    queries: () => requests.map(({ query }) => query),
    async asked(count) {
      while (requests.length < count) await once(server, "asked");
    },
  };
}

export const entry = (id, VERSION = 1) => ({ entry: { id, VERSION } });
export const removed = (id) => ({ removed: id });
export const lines = (parts) => parts.map((chunk) => `${JSON.stringify({ chunk })}\n`).join("");
export const DONE = '{"done":true}\n';

export function begin(response, headers = {}) {
  return response.writeHead(200, { "content-type": "application/x-ndjson", ...headers });
}

function reply(phase, parts, token) {
  const headers = { "wakeline-phase": phase, "wakeline-limit": "2" };
  return (response) => begin(response, headers).end(lines([...parts, { token }]) + DONE);
}

/** Replies of a feed whose limit is 2. */
export const window = (parts, token) => reply("window", parts, token);
export const changes = (parts, token) => reply("changes", parts, token);

export function value(status, body, headers = {}) {
  return (response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

export const refusal = (status, code, headers) => value(status, { code, message: `Refused: ${code}` }, headers);
export const gone = refusal(410, "TOKEN_EXPIRED");

/** The copy as a sorted list such as `["a@1", "b@2"]`. */
export function held(feed) {
  return feed.getSnapshot().entries.map(({ id, VERSION }) => `${id}@${VERSION}`).sort();
}

/** Makes the timers of the client's modules under `path` fire at once, and returns the times asked for. */
export function hasten(t, path = "browser/retry.js", soonMs = 0) {
  const asked = [];
  const real = setTimeout;
  t.mock.method(globalThis, "setTimeout", (callback, ms, ...rest) => {
    if (!new Error().stack.includes(`/wakeline/${path}`)) return real(callback, ms, ...rest);
    asked.push(ms);
    return real(callback, soonMs);
  });
  return asked;
}

/** Follows until the server has been asked `count` times. */
export async function followFor(feed, server, count) {
  const following = new AbortController();
  const ended = feed.follow({ signal: following.signal });
  await Promise.race([server.asked(count), ended]);
  const snapshot = feed.getSnapshot();
  following.abort();
  await ended;
  return snapshot;
}
