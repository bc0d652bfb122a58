/** What one feed's trouble, or its being shared, means for the rest of a replica. */

import assert from "node:assert/strict";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import { bodyOf, both, ids, newCopy, newName, refusedCall, row, section, several } from "./replicas.js";
import { scripted } from "./scripted.js";

const FEEDS = { orders: "/orders/", lines: "/lines/" };
const jwt = (sub) => `head.${Buffer.from(JSON.stringify({ sub })).toString("base64url")}.signature`;

async function synced(t, answers) {
  const first = both("a", { orders: [row("1", { note: "old" })], lines: [row("line")] });
  const [server, session] = [await scripted(t, [first, ...answers]), { user: "ann" }];
  const client = new Client(server.url, { credential: () => jwt(session.user) });
  const replica = client.replica(newCopy(newName()), FEEDS, { writes: FEEDS, shared: ["lines"] });
  await replica.sync();
  return { server, session, replica };
}

const shown = (replica) => Object.keys(FEEDS).map((name) => ids(replica.feed(name)));

for (const [status, kept] of [
  [400, ["line"]],
  [403, []],
]) {
  test(`a feed that gets ${status} has its own error, and only a 403 empties it`, async (t) => {
    const refused = [{ feed: "lines", status, error: { code: "REFUSED", message: "No." } }];
    const { replica } = await synced(t, [
      several([section("orders", [row("2")], "b"), refused], { consistent: false }),
      several([section("orders", [], "c")], { consistent: true }),
    ]);

    await replica.sync();

    const errors = Object.keys(FEEDS).map((name) => replica.feed(name).getSnapshot().error?.code);
    assert.deepEqual(shown(replica), [["1", "2"], kept]);
    assert.deepEqual(errors, [undefined, "REFUSED"]);
  });
}

test("the next user goes on from a shared feed's token", async (t) => {
  const { server, session, replica } = await synced(t, [both("b", { caller: "bob" })]);

  session.user = "bob";
  await replica.sync();

  const { orders, lines } = bodyOf(server.requests[1]).feeds;
  assert.deepEqual([orders.includes("token="), lines.includes("token=a")], [false, true]);
  assert.deepEqual(shown(replica), [[], ["line"]]);
});

test("a write that is handed back has all that was sent", async (t) => {
  const { server, replica } = await synced(t, [refusedCall(412, "STALE_VALUE"), both("b")]);
  await replica.write((write) => write.update("orders", 1, { note: "new" }));

  await replica.sync();

  for (const { calls } of [replica.getSnapshot().writes[0], bodyOf(server.requests[1])]) {
    const [{ method, path, body, expect }] = calls;
    assert.deepEqual([method, path, body, expect], ["PATCH", "/orders/1/", { note: "new" }, { note: "old" }]);
  }
});
