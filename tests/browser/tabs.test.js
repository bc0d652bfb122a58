/** Each object with an IndexedDbCopy of its own stands for a tab. */

import assert from "node:assert/strict";
import test from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

import { Client, IndexedDbCopy } from "../../service/wakeline/browser/index.js";
import {
  batches,
  both,
  cut,
  following,
  ids,
  loaded,
  newName,
  replicaOf,
  results,
  row,
  states,
  until,
} from "./replicas.js";
import { changes, entry, hasten, held, refusal, scripted } from "./scripted.js";

const hasStatus = (tab, status) => until(tab, () => tab.getSnapshot().status === status);

/** A service that holds each wait until `commit`. A read gets all that was committed after its token. */
async function service(t) {
  t.mock.timers.enable({ apis: ["setInterval"] }); // No tab loses the lead because the machine is slow.
  const [waiting, committed] = [new Map(), []];
  const since = (token) => both(`${committed.length}`, { orders: committed.slice(token) });
  const server = await scripted(t, ({ path, body }) => {
    if (path.endsWith("/batch")) return results({});
    const { feeds, wait } = JSON.parse(body);
    const token = Number(feeds.orders.match(/token=(\d+)/)?.[1] ?? 0);
    if (!wait || token < committed.length) return since(token);
    return (response) => waiting.set(response.on("close", () => waiting.delete(response)), token);
  });
  async function oneWaits() {
    while (waiting.size !== 1) await sleep(2);
  }
  async function commit(...orders) {
    await oneWaits();
    committed.push(...orders);
    for (const [response, token] of waiting) since(token)(response);
    waiting.clear();
  }
  return { ...server, oneWaits, commit };
}

/** Tabs are ranked by the millisecond in which they claim the lead. */
async function nextMillisecond() {
  for (const now = Date.now(); Date.now() <= now; ) await sleep(1);
}

async function openTabs(t, server, count) {
  const [name, tabs] = [newName(), []];
  while (tabs.length < count) {
    const tab = replicaOf(server, name);
    tabs.push(Object.assign(tab, { close: following(t, tab) }));
    await hasStatus(tab, "live");
    await nextMillisecond();
  }
  return tabs;
}

test("tabs share one connection and one sender, and another takes over from one that closes", async (t) => {
  const server = await service(t);
  const tabs = await openTabs(t, server, 4);
  const everyTab = (holds) => Promise.all(tabs.map((tab) => until(tab, () => holds(tab))));
  await server.commit(row("1"));
  await everyTab((tab) => tab.feed("orders").get("1") && tab.getSnapshot().status === "live");

  await tabs[0].write((write) => write.call("POST", "/ping/"));
  await everyTab((tab) => !states(tab).length);
  await server.oneWaits();
  assert.equal(batches(server).length, 1);

  const asked = server.requests.length;
  await tabs.shift().close();
  await server.asked(asked + 2);
  await server.commit(row("2"));
  await everyTab((tab) => tab.feed("orders").get("2"));
});

test("a tab that stops answering, as a frozen one does, loses the lead", async (t) => {
  const server = await service(t);
  const fetches = t.mock.method(globalThis, "fetch");
  const { postMessage } = BroadcastChannel.prototype;
  const posts = t.mock.method(BroadcastChannel.prototype, "postMessage");
  const [survivor, frozen] = await openTabs(t, server, 2);
  await server.oneWaits();
  const ranks = posts.mock.calls.map(({ arguments: [message] }) => message.rank ?? "").sort();
  posts.mock.mockImplementation(function (message) {
    if (message.id !== ranks.at(-1).split(" ")[2]) postMessage.call(this, message);
  });
  await frozen.close();
  const asked = fetches.mock.callCount();
  for (let turn = 0; turn < 100; turn++) await nextTurn(); // A tab that took over would need far fewer.
  assert.equal(fetches.mock.callCount(), asked);

  t.mock.timers.tick(3000);
  while (fetches.mock.callCount() < asked + 2) await sleep(2);
  await server.commit(row("1"));
  await until(survivor, () => survivor.feed("orders").get("1"));
});

test("a write of a tab that does not follow is sent by the one that does", async (t) => {
  const [server, name] = [await service(t), newName()];
  following(t, replicaOf(server, name));
  await server.oneWaits();
  const key = await replicaOf(server, name).write((write) => write.call("POST", "/ping/"));
  await server.asked(3);

  assert.equal(batches(server)[0].headers["idempotency-key"], key);
});

test("a tab shows the trouble of the one that leads", async (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const away = refusal(503, "UNAVAILABLE", { "retry-after": "60" });
  const [server, name] = [await scripted(t, [both("a"), undefined, away]), newName()];
  const first = replicaOf(server, name);
  following(t, first);
  await server.asked(2);
  await nextMillisecond();
  following(t, replicaOf(server, name));
  await hasStatus(first, "retrying");

  assert.equal(first.getSnapshot().error.code, "UNAVAILABLE");
});

test("a read that began before another tab sent a write is dropped, as it may hold the new entity", async (t) => {
  const late = [];
  const stop = refusal(400, "STOP");
  const script = [both("a"), (response) => late.push(response), results({ id: "2" }), stop, stop];
  const [server, name] = [await scripted(t, script), newName()];
  const [sender, reader] = [replicaOf(server, name), replicaOf(server, name)];
  await sender.sync();
  const reading = reader.sync();
  await server.asked(2);
  await sender.write((write) => write.create("orders", {}));
  await assert.rejects(sender.sync(), { code: "STOP" });
  both("b", { orders: [row("3")] })(late[0]);

  await assert.rejects(reading, { code: "STOP" });
  assert.deepEqual([ids(reader.feed("orders")), states(reader)], [["2"], ["applied"]]);
});

test("a tab that is some changes behind reads only their rows, and one that is far behind reads all", async (t) => {
  let count = 0;
  const server = await scripted(t, () => both(`${++count}`, { orders: [row(`${count}`)] }));
  const [ahead, behind] = Array(2)
    .fill(newName())
    .map((name) => replicaOf(server, name));
  await ahead.sync();
  await loaded(behind);
  const getAll = t.mock.method(IDBObjectStore.prototype, "getAll");
  for (const [steps, readsAll] of [
    [3, false],
    [60, true],
  ]) {
    for (let step = 0; step < steps; step++) await ahead.sync();
    await loaded(behind);

    assert.deepEqual(ids(behind.feed("orders")).sort(), ids(ahead.feed("orders")).sort());
    assert.equal(
      getAll.mock.calls.some((call) => call.this.name === "entries"),
      readsAll,
    );
  }
});

test("a tab that is shown while offline has what another tab stored meanwhile", async (t) => {
  const server = await scripted(t, [changes([entry("a")], "1"), changes([entry("a", 2)], "2")]);
  const [hidden, other] = Array(2)
    .fill(newName())
    .map((name) => new Client(server.url).feed("/feed/", { copy: new IndexedDbCopy(name) }));
  await hidden.sync();
  await other.sync();
  following(t, hidden);
  await server.asked(3);

  assert.deepEqual(held(hidden), ["a@2"]);
});

test("the tab of an older version gives way to one with other feeds, and the outbox stays", async (t) => {
  const [server, name] = [await service(t), newName()];
  const older = replicaOf(server, name);
  const ended = older.follow();
  await server.oneWaits();
  const newer = replicaOf(server, name, { orders: "/orders/open/", lines: "/lines/" });
  await Promise.all([newer.sync(), assert.rejects(ended, /in use for \/orders\/open/)]);
  await older.write((write) => write.call("POST", "/ping/"));
  await newer.sync();

  assert.equal(batches(server).length, 1);
});

test("sending a write yet again wakes no other tab, or two that lead would never pause", async (t) => {
  hasten(t);
  const server = await scripted(t, [both("a"), ...Array(5).fill(cut)]);
  const replica = replicaOf(server);
  await replica.sync();
  await replica.write((write) => write.call("POST", "/ping/"));
  const posts = t.mock.method(BroadcastChannel.prototype, "postMessage");
  await assert.rejects(replica.sync(), { name: "ConnectionLost" });

  assert.equal(posts.mock.calls.filter((call) => call.this.name.startsWith("wakeline copy")).length, 2);
});
