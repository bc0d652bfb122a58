/**
 * A replica that writes while its requests and replies are cut and it is killed, beside a second user.
 *
 * It makes WRITES writes, or as many as fit until its input ends. Then it prints what the database should hold.
 */

import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "../../service/wakeline/browser/index.js";
import {
  MortalCopy,
  below,
  count,
  counts,
  faultyFetch,
  pick,
  require,
  violations,
  weather,
} from "./faults.js";

const { SERVICE, CREDENTIAL, OTHER_CREDENTIAL, SEED, WRITES = Infinity } = process.env;
const PATHS = { wares: "/wares/", baskets: "/baskets/", contents: "/contents/" };

// The second user, whose requests are left alone.

const theirBaskets = [];
const basketOf = (mark) => [
  { method: "POST", path: "/baskets/", body: { mark, size: 2 } },
  ...[1, 2].map((ware) => ({
    method: "POST",
    path: "/contents/",
    body: { ware },
    use: { basket: [0, "id"] },
  })),
];

async function interfere() {
  const calls = pick([
    () => [{ method: "PATCH", path: `/wares/${1 + below(3)}/`, body: { price: below(1000) } }],
    () => basketOf("theirs"),
    () => theirBaskets.splice(0, 2).map((id) => ({ method: "DELETE", path: `/baskets/${id}/` })),
  ])();
  if (!calls.length) return;
  const headers = { authorization: `Bearer ${OTHER_CREDENTIAL}`, "content-type": "application/json" };
  const sending = fetch(`${SERVICE}/_wakeline/batch`, {
    method: "POST",
    headers,
    body: JSON.stringify({ calls }),
  });
  const reply = await sending.then((response) => response.json()).catch(() => ({}));
  if (reply.results) count("writes of a second user");
  if (reply.results && calls[0].method === "POST") theirBaskets.push(reply.results[0].body.id);
}

weather.meanwhile = interfere;

// The first user.

/** By its mark: whether each write is `queued`, or how it was handed back. */
const fates = new Map();
/** The marks of the baskets that must be on show, and the least note that each ware must show. */
const [kept, notes] = [new Set(), new Map()];
const markOf = ({ calls }) => calls[0].body.mark;
let replica;

async function launch() {
  weather.life = new AbortController();
  const feeds = Object.fromEntries(
    Object.entries(PATHS).map(([name, path]) => [name, path + pick(["", "?limit=4", "?limit=9"])]),
  );
  const launched = new Client(SERVICE, { credential: () => CREDENTIAL, fetch: faultyFetch }).replica(
    new MortalCopy("simulated"),
    feeds,
    { writes: PATHS },
  );
  await launched.load().catch(() => {});
  if (weather.life.signal.aborted) return launch();
  replica = launched;
  launched.subscribe(() => launched === replica && look());
  look();
}

const entriesOf = (feed) => replica.feed(feed).getSnapshot().entries;
const contentsOf = (basket) => entriesOf("contents").filter((item) => String(item.basket) === basket.id);

function look() {
  for (const write of replica.getSnapshot().writes) {
    const mark = markOf(write);
    if (!fates.has(mark) && write.calls[1].path === "/baskets/") kept.add(mark);
    if (write.error) kept.delete(mark);
    fates.set(mark, write.error?.code ?? "queued");
  }
  if (!replica.getSnapshot().complete) return;
  count("states looked at");
  const baskets = entriesOf("baskets");
  for (const item of entriesOf("contents"))
    require(replica.feed("baskets").get(item.basket), "An item showed without its basket.");
  for (const basket of baskets)
    require(contentsOf(basket).length >= basket.size, "A basket showed without its contents.");
  const marks = baskets.map(({ mark }) => mark).filter((mark) => mark !== "theirs");
  require(new Set(marks).size === marks.length, "A basket showed twice.");
  for (const mark of kept) require(marks.includes(mark), "A basket flickered away.");
  for (const { id, note } of entriesOf("wares")) {
    require(note >= (notes.get(id) ?? 0), "An edit flickered away.");
    notes.set(id, note);
  }
}

function act(write, mark, number) {
  write.call("POST", "/marks/", { mark });
  const own = entriesOf("baskets").filter(({ mark }) => mark !== "theirs");
  // Requests that race make each run of a seed another, so some writes break a constraint in any case.
  const isBad = number % 8 === 0;
  const [basket, ware, kind] = [pick(own), 1 + below(3), isBad ? 5 : below(6)];
  if (kind === 0) write.update("wares", ware, { note: number });
  else if (kind === 1) write.update("wares", ware, { price: below(1000) - 100 });
  else if (kind === 2 && basket)
    write.create("contents", {
      basket: basket.id.startsWith("new:") ? basket.id : Number(basket.id),
      ware: 2 + ware,
    });
  else if (kind === 3 && basket) {
    kept.delete(basket.mark);
    for (const { id } of contentsOf(basket)) write.delete("contents", id);
    write.delete("baskets", basket.id);
  } else {
    const basket = write.create("baskets", { mark, size: 2 });
    for (const ware of [1, isBad ? 404 : 2]) write.create("contents", { basket, ware });
  }
}

async function attempt(work) {
  await work().catch((error) => {
    const isExpected =
      weather.life.signal.aborted ||
      error.name === "ConnectionLost" ||
      /TOKEN_EXPIRED|UNAVAILABLE/.test(error.code);
    require(isExpected, `It failed with ${error.stack}`);
  });
  if (weather.life.signal.aborted) await launch();
}

let isOver = false;
if (WRITES === Infinity) process.stdin.on("end", () => (isOver = true)).resume();
await launch();
while (!replica.getSnapshot().complete && !violations.size) await attempt(() => replica.sync(weather.life));
for (let number = 1; number <= WRITES && !isOver; number++) {
  await attempt(() => replica.write((write) => act(write, `${SEED}-${number}`, number)));
  if (below(3) === 0) await attempt(() => replica.sync(weather.life));
  for (const { key, error } of replica.getSnapshot().writes)
    if (error && below(2)) await attempt(() => replica.dismiss(key));
  if (WRITES === Infinity) await sleep(100);
}
weather.isCalm = true;
for (let isSynced = false; !isSynced && !violations.size;)
  await attempt(() => replica.sync().then(() => (isSynced = true)));

const copy = Object.fromEntries(Object.keys(PATHS).map((feed) => [feed, entriesOf(feed)]));
console.log(JSON.stringify({ counts, violations: [...violations], fates: Object.fromEntries(fates), copy }));
