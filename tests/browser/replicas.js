/** Scripted answers for a replica. */

import { Client } from "../../service/wakeline/browser/index.js";
import { DONE, begin, lines, value } from "./scripted.js";
import { StoredCopy } from "./stores.js";

const ANY = { VERSION: "integer", order_id: "integer" };
const DESCRIBED = {
  orders: { key: ["order_id"], properties: { ...ANY, id: "integer", note: "text", price: "integer" } },
  lines: { key: ["order_id", "product"], properties: { ...ANY, id: "text" } },
};
const FEEDS = { orders: "/orders/", lines: "/lines/" };
let copies = 0;

export const newName = () => `copy ${++copies}`;
/** Copies with one name are one stored copy. By default it is the last that `newName` gave. */
export const newCopy = (name = `copy ${copies}`) => new StoredCopy(name);

/** A replica of orders and lines. Those with one `name` are tabs of one browser. */
export function replicaOf(server, name = newName(), feeds = FEEDS, options = {}) {
  return new Client(server.url, options).replica(newCopy(name), feeds, { writes: FEEDS });
}

export function section(feed, parts, token, phase = "changes") {
  return [{ feed, phase, limit: null, ...DESCRIBED[feed] }, ...parts, { token }];
}

export function several(sections, ending) {
  const last = { caller: "ann", idempotency_days: 30, ...ending };
  return (response) => begin(response).end(lines([...sections.flat(), last]) + DONE);
}

/** A reply of changes to both feeds. */
export function both(token, { orders = [], lines = [], consistent = true, ...ending } = {}) {
  return several([section("orders", orders, token), section("lines", lines, token)], {
    consistent,
    ...ending,
  });
}

export const row = (id, properties = {}) => ({ entry: { id, VERSION: 1, ...properties } });
export const results = (...bodies) => value(200, { results: bodies.map((body) => ({ status: 200, body })) });
export const refusedCall = (status, code) =>
  value(status, { code, message: `Refused: ${code}`, details: { call: 0 } });
export const cut = (response) => response.destroy();

export const ids = (feed) => feed.getSnapshot().entries.map(({ id }) => id);
export const states = (replica) =>
  replica.getSnapshot().writes.map(({ state, error }) => error?.code ?? state);
/** SQLite gives an entry all the properties that were described, which the scripts' entries do not have. */
export const withoutNulls = (value) => JSON.parse(JSON.stringify(value, (_, each) => each ?? undefined));
export const bodyOf = ({ body }) => JSON.parse(body);
export const batches = (server) => server.requests.filter(({ path }) => path.endsWith("/batch"));

/** Reads the stored copy, and asks for nothing. */
export async function loaded(replica) {
  await replica.load();
  return replica;
}

/** Follows until the test ends, or the returned function is called. */
export function following(t, followed) {
  const open = new AbortController();
  const ended = followed.follow(open);
  const close = () => (open.abort(), ended);
  t.after(close);
  return close;
}

/** Resolves once `holds()`, which is asked whenever `watched` changes. */
export function until(watched, holds) {
  return new Promise((resolve) => {
    const unsubscribe = watched.subscribe(() => holds() && resolve(unsubscribe()));
    if (holds()) resolve(unsubscribe());
  });
}
