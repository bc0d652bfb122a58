/**
 * Two users take turns at one device, while requests and replies are cut, the app is killed and redeployed,
 * credentials run out and the database is restored. It prints what happened, and which promises were broken.
 *
 * Every write creates a row with a mark of its own, and a line also holds the mark of the order that was meant.
 */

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
import { CREDENTIALS, NARROWER, SERVICE, backUp, restore, sql } from "./stage.js";

const STEPS = 90;
const USERS = ["ann", "bob"];
const device = { user: "ann", isExpired: false, isOnline: true, service: SERVICE };
/** By mark: `queued`, `applied`, `gone` from the outbox, or how it was handed back. */
const fates = new Map();
/** The writes that the app had finished with when a restore undid them, as it undid everybody's. */
const undone = new Set();
/** By the mark of a write, that of the order which it updates. */
const updated = new Map();
const markOf = ({ calls }) => calls[0].body.mark;
const entriesOf = (feed) => replica.feed(feed).getSnapshot().entries;
let replica;

async function launch() {
  weather.life = new AbortController();
  const client = new Client(SERVICE, {
    credential: () => CREDENTIALS[device.isExpired ? `${device.user}, expired` : device.user],
    async fetch(url, init) {
      if (!device.isOnline) throw new TypeError("offline");
      return faultyFetch(url.replace(SERVICE, device.service), init);
    },
  });
  const criteria = pick(["", "", "mark!=none"]);
  const feeds = {
    customers: "/customers/",
    orders: { path: "/orders/", criteria },
    lines: "/lines/?limit=5",
  };
  const options = { writes: { orders: "/orders/", lines: "/lines/" }, shared: ["customers"] };
  const launched = (replica = client.replica(new MortalCopy("shared"), feeds, options));
  launched.subscribe(() => launched === replica && look());
  await attempt(() => launched.load());
}

function look() {
  const { user, writes, loaded } = replica.getSnapshot();
  const marks = ["orders", "lines"].flatMap(entriesOf).map(({ mark }) => mark);
  count("states looked at");
  const twice = marks.filter((mark, at) => marks.indexOf(mark) !== at);
  require(!twice.length, `These showed twice: ${twice}`);
  for (const mark of [...marks, ...writes.map(markOf)])
    require(mark.startsWith(user), "G17: another's row or write showed.");
  for (const write of writes) fates.set(markOf(write), write.error?.code ?? write.state);
  if (!loaded || weather.life.signal.aborted) return;
  for (const [mark, fate] of fates) {
    const isGone = mark.startsWith(user) && !writes.some((write) => markOf(write) === mark);
    if (isGone && (fate === "queued" || fate === "applied")) fates.set(mark, "gone");
  }
}

async function attempt(work) {
  const isDone = await work().then(
    () => true,
    (error) => {
      const isExpected =
        error.name === "ConnectionLost" || /TOKEN_EXPIRED|UNAVAILABLE|UNAUTHENTICATED/.test(error.code);
      require(weather.life.signal.aborted || isExpected, `It failed with ${error.stack}`);
    },
  );
  if (weather.life.signal.aborted) await launch();
  return isDone;
}

function act(write, mark) {
  require(replica.getSnapshot().user === device.user, "G17: the last user's rows showed.");
  const order = pick(entriesOf("orders").slice(-4));
  if (!order || !below(3))
    return void write.create("orders", { mark, ...(!below(3) && { note: "n" }), price: below(9) - 1 });
  const order_id = order.id.startsWith("new:") ? order.id : Number(order.id);
  write.create("lines", { mark, order_id, meant: order.mark });
  if (!below(2)) return;
  updated.set(mark, order.mark);
  write.update("orders", order.id, { details: { meant: order.mark, by: mark } });
}

const storedMarks = async () =>
  (await sql("select mark from orders union all select mark from lines")).flat();

async function restoreBackup() {
  count("restores");
  await restore();
  const kept = new Set(await storedMarks());
  for (const [mark, fate] of fates) if (fate === "gone" && !kept.has(mark)) undone.add(mark);
  for (const rep of USERS)
    await sql(`insert into orders (rep, mark) values ('${rep}', '${rep} in SQL ${counts.restores}')`);
}

const EVENTS = {
  async "changes of user"() {
    if (below(2)) await attempt(() => replica.signOut());
    device.user = USERS.find((user) => user !== device.user);
    await attempt(() => replica.load());
  },
  "credentials run out": () => (device.isExpired = true),
  "times offline": () => (device.isOnline = false),
  deploys: () => (device.service = device.service === SERVICE ? NARROWER : SERVICE),
  relaunches: launch,
};

await launch();
for (let step = 1; step <= STEPS && !violations.size; step++) {
  if (step % 40 === 20) await backUp();
  if (step % 40 === 32) await restoreBackup();
  if (!below(3)) Object.assign(device, { isExpired: false, isOnline: true });
  if (step % 3 === 0) {
    const [name, happen] = Object.entries(EVENTS)[below(3) ? (step / 3) % 5 : 0];
    count(name);
    await happen();
  }
  await attempt(() => replica.write((write) => act(write, `${device.user} ${step}`)));
  if (below(2)) await attempt(() => replica.sync(weather.life));
  for (const { key, error } of replica.getSnapshot().writes)
    if (error && !below(4)) await attempt(() => replica.dismiss(key));
}

weather.isCalm = true;
for (const user of USERS) {
  Object.assign(device, { user, isExpired: false, isOnline: true });
  while (!violations.size && !(await attempt(() => replica.sync())));
  look();
  for (const table of ["orders", "lines"]) {
    const rows = await sql(`select id || mark from ${table} where rep = '${user}'`);
    require(`${rows.flat().sort()}` ===
      `${entriesOf(table)
        .map(({ id, mark }) => id + mark)
        .sort()}`, `G12: ${table} differ.`);
  }
}

const stored = await storedMarks();
for (const [mark, fate] of fates) {
  const times = stored.filter((each) => each === mark).length;
  const allowed = fate === "UNCERTAIN" || undone.has(mark) ? [0, 1] : [Number(fate === "gone")];
  require(allowed.includes(times), `G14, G15: ${mark} is ${fate}, and was applied ${times} times.`);
  // Nobody else edits orders, so a conflict is true only beside an update whose effect the app has misjudged.
  const isCause = ([other, order]) =>
    order === updated.get(mark) && (undone.has(other) || fates.get(other) === "UNCERTAIN");
  require(fate !== "STALE_VALUE" || [...updated].some(isCause), `${mark} met a false conflict.`);
  count(fate === "gone" ? "writes applied" : `writes handed back: ${fate}`);
}
const astray = await sql(`
  select mark from (select mark, rep from orders union all select mark, rep from lines) r where mark not like rep || ' %'
  union all select l.mark from lines l join orders o on o.id = order_id where meant <> o.mark
  union all select details ->> 'by' from orders where details ->> 'meant' <> mark
`);
require(!astray.length, `These were applied as another user, or to another row: ${astray}`);
console.log(JSON.stringify({ counts, violations: [...violations] }));
