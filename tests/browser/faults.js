/** What the simulations do to a client, from the seed in SEED: cut requests and replies, and kills. */

import { StoredCopy } from "./stores.js";

export const counts = {};
export const violations = new Set();
export const count = (name) => (counts[name] = (counts[name] ?? 0) + 1);
export const require = (holds, violation) => holds || violations.add(violation);

let state = Number(process.env.SEED) * 7919 + 1;
export const below = (bound) => Math.floor(((state = (state * 48271) % 2147483647) / 2147483647) * bound);
export const pick = (values) => values[below(values.length)];

/** `life` aborts at a kill. `meanwhile` runs before some requests. */
export const weather = { isCalm: false, life: new AbortController(), meanwhile: async () => {} };

function mayDie(of) {
  if (!weather.isCalm && !of.signal.aborted && below(14) === 0) {
    count("kills");
    of.abort();
  }
  of.signal.throwIfAborted();
}

export class MortalCopy extends StoredCopy {
  #life = weather.life;

  async change(edit) {
    mayDie(this.#life);
    const result = await super.change(edit);
    mayDie(this.#life);
    return result;
  }
}

/** Dealt like cards, so that each kind comes even in a short run. */
const FAULTS = ["requests cut", "tokens spoilt", "requests doubled", "replies lost", "replies cut"];
let deck = [];

function nextFault(body) {
  if (!deck.length) deck = [...FAULTS, ...Array(7).fill(null)];
  const at = below(deck.length);
  if (weather.isCalm || (deck[at] === "tokens spoilt" && !body.includes("token="))) return null;
  const [fault] = deck.splice(at, 1);
  if (fault) count(fault);
  return fault;
}

async function* cutShort(text) {
  yield new TextEncoder().encode(text.slice(0, below(text.length)));
  throw new TypeError("cut");
}

export async function faultyFetch(url, { method, headers, body: text }) {
  const of = weather.life;
  const fault = nextFault(text);
  if (!weather.isCalm && below(2)) await weather.meanwhile();
  if (fault === "requests cut") throw new TypeError("cut");
  const body = fault === "tokens spoilt" ? text.replace("token=", "token=x") : text;
  const send = () => fetch(url, { method, headers, body });
  const twin = fault === "requests doubled" && send().then((response) => response.text());
  const [response] = await Promise.all([send(), twin]);
  const reply = await response.text();
  mayDie(of);
  if (fault === "replies lost") throw new TypeError("cut");
  return new Response(fault === "replies cut" ? cutShort(reply) : reply, response);
}

const realTimeout = setTimeout;
globalThis.setTimeout = (callback, ms, ...rest) =>
  realTimeout(callback, new Error().stack.includes("browser/retry.js") ? ms / 100 : ms, ...rest);
