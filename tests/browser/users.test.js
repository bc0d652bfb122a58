/** G17 */

import assert from "node:assert/strict";
import test from "node:test";

import { Client, ConnectionLost } from "../../service/wakeline/browser/index.js";
import { SqliteCopy } from "../../service/wakeline/browser/sqlite.js";
import {
  batches,
  bodyOf,
  both,
  following,
  ids,
  loaded,
  newCopy,
  newName,
  results,
  row,
  section,
  several,
  states,
  until,
  withoutNulls,
} from "./replicas.js";
import { changes, entry, hasten, held, refusal, scripted } from "./scripted.js";
import { NOT_IN_SQLITE, fileOf, openDriver } from "./stores.js";

const FEEDS = { orders: "/orders/", lines: "/lines/" };
const withClaims = (claims) => `head.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.signature`;
const jwt = (sub) => withClaims({ sub });
const subjectOf = ({ headers: { authorization } }) =>
  authorization
    ? (authorization.match(/opaque-(\w+)/)?.[1] ??
      String(Object.values(JSON.parse(Buffer.from(authorization.split(".")[1], "base64url")))[0]))
    : null;
const shown = (replica) => [ids(replica.feed("orders")).length, states(replica).length];
const order = (replica) => replica.write((write) => write.create("orders", {}));

/** Each caller has one order, and there is one line for all. */
async function device(t, options = {}, replicaOptions = {}) {
  hasten(t, "browser/retry.js", 5);
  const server = await scripted(t, (request) => {
    const [caller, body] = [subjectOf(request), bodyOf(request)];
    if (body.calls) return body.caller === caller ? results({}) : refusal(401, "UNAUTHENTICATED");
    if (body.wait) return undefined;
    return both(`of ${caller}`, { caller, orders: [row(`${caller}`)], lines: [row("line")] });
  });
  const [name, session] = [newName(), { credential: jwt("ann") }];
  const credential = () =>
    session.credential instanceof Error ? Promise.reject(session.credential) : session.credential;
  const launch = (feeds = FEEDS) =>
    new Client(server.url, { credential, ...options }).replica(newCopy(name), feeds, {
      writes: FEEDS,
      ...replicaOptions,
    });
  const replica = launch();
  return { server, session, launch, replica };
}

test("the next user sees no row or write of the last, offline too, and each write goes as its author", async (t) => {
  const { server, session, launch, replica } = await device(t);
  await replica.sync();
  await order(replica);
  session.credential = jwt("Zoë");
  const zoes = launch();
  const unsubscribe = zoes.subscribe(() => assert.ok(!zoes.feed("orders").get("ann")));
  assert.deepEqual(shown(await loaded(zoes)), [0, 0]);
  await order(zoes);
  await zoes.sync();
  unsubscribe();

  session.credential = jwt("ann");
  assert.deepEqual(shown(await loaded(zoes)), [2, 1]);
  await zoes.sync();
  assert.deepEqual(
    batches(server).map((request) => [subjectOf(request), bodyOf(request).caller]),
    [
      ["Zoë", "Zoë"],
      ["ann", "ann"],
    ],
  );
});

for (const claim of ["user_id", "email"]) {
  test(`a credential with ${claim} and no sub is never taken for another user's`, async (t) => {
    const { server, session, replica } = await device(t);
    await replica.sync();
    const shownTo = async (claims) => {
      session.credential = withClaims(claims);
      return shown(await loaded(replica));
    };
    assert.deepEqual(await shownTo({ [claim]: 7, exp: 1, jti: "a" }), [0, 0]);
    await replica.sync();
    await order(replica);
    assert.deepEqual(await shownTo({ [claim]: 8, exp: 1, jti: "a" }), [0, 0]);
    assert.deepEqual(await shownTo({ [claim]: 7, exp: 2, jti: "b" }), [2, 1]);

    await shownTo({ [claim]: 7, roles: ["promoted"] });
    await replica.sync();
    assert.deepEqual(batches(server).map((request) => bodyOf(request).caller), ["7"]);
  });
}

for (const [claim, same] of [
  ["sid", {}],
  ["sid", { shop: 1 }],
  ["jti", {}],
  ["jti", { shop: 1 }],
  ["iat", { shop: 1 }],
  ["jti", { iss: "us", roles: ["staff"], email: "" }],
]) {
  test(`credentials that name only a session are two users: ${[claim, ...Object.keys(same)]}`, async (t) => {
    const { session, replica } = await device(t);
    session.credential = withClaims({ [claim]: "a", ...same });
    await replica.sync();
    await order(replica);
    session.credential = withClaims({ [claim]: "b", ...same });
    assert.deepEqual(shown(await loaded(replica)), [0, 0]);

    await replica.sync();
    assert.deepEqual(ids(replica.feed("orders")), ["b"]);
  });
}

test("a credential that is new at each call is sent, and the service then says which claim is the user", async (t) => {
  const named = { caller: "7", caller_claim: "badge" };
  const server = await scripted(t, (request) => (bodyOf(request).calls ? results({}) : both("a", named)));
  let calls = 0;
  const credential = () => (assert.ok(++calls < 100), withClaims({ badge: 7, jti: calls }));
  const replica = new Client(server.url, { credential }).replica(newCopy(newName()), FEEDS, { writes: FEEDS });
  await order(replica);
  await replica.sync();

  assert.deepEqual([replica.getSnapshot().user, states(replica), batches(server).length], ["7", [], 1]);
});

test("the first look after a change of user shows nothing of the last", async (t) => {
  const { session, replica } = await device(t);
  await replica.sync();
  await order(replica);
  session.credential = null;
  assert.deepEqual([shown(replica), replica.feed("orders").get("ann")], [[0, 0], undefined]);

  assert.equal(await replica.signOut(), 1);
  session.credential = jwt("ann");
  await until(replica, () => replica.getSnapshot().user === "ann");
  assert.deepEqual(shown(replica), [1, 1]);
});

test("with no credential it is nobody, and where none can be had or read, the last user", async (t) => {
  const { session, launch, replica } = await device(t);
  await replica.sync();
  await order(replica);
  for (const [credential, expected] of [
    [new ConnectionLost("Offline."), [2, 1]],
    ["opaque-ann", [2, 1]],
    [null, [0, 0]],
  ]) {
    session.credential = credential;
    assert.deepEqual(shown(await loaded(launch())), expected);
  }
});

test("a credential that cannot be read is told apart by the service, or by the option user", async (t) => {
  const told = await device(t);
  told.session.credential = "opaque-ann";
  await told.replica.sync();
  await order(told.replica);
  told.session.credential = "opaque-bob";
  await told.replica.sync();
  assert.deepEqual([ids(told.replica.feed("orders")), states(told.replica)], [["bob"], []]);

  let user = "Ann Lee";
  const { session, replica } = await device(t, { user: () => user });
  session.credential = "opaque-ann";
  await replica.sync();
  session.credential = "opaque-bob";
  await assert.rejects(replica.sync(), { code: "UNAUTHENTICATED" });
  assert.deepEqual(ids(replica.feed("orders")), ["ann"]);
  user = "Bob Ray";
  assert.deepEqual(shown(await loaded(replica)), [0, 0]);
});

test("a write belongs to whoever was signed in when it was made, however slow the credential", async (t) => {
  const { session, replica } = await device(t);
  const writing = order(replica);
  session.credential = jwt("bob");
  await Promise.all([writing, replica.load()]);
  assert.deepEqual(shown(replica), [0, 0]);

  session.credential = jwt("ann");
  assert.deepEqual(shown(await loaded(replica)), [1, 1]);
});

test("shared feeds, and those read with no credential, are shown to all", async (t) => {
  const { session, replica } = await device(t, {}, { shared: ["lines"] });
  await replica.sync();
  await replica.write((write) => write.update("lines", "line", { note: "ann's" }));
  await replica.signOut();
  session.credential = null;
  await replica.sync();
  session.credential = jwt("bob");
  await replica.load();

  assert.deepEqual(
    [ids(replica.feed("orders")), withoutNulls(replica.feed("lines").get("line"))],
    [["null"], row("line").entry],
  );
});

test("signOut erases the rows and keeps the writes, even before the copy has loaded", async (t) => {
  for (const [discard, credential] of [
    [false, jwt("ann")],
    [false, null],
    [true, null],
  ]) {
    const { session, launch, replica } = await device(t);
    await replica.sync();
    await order(replica);
    session.credential = credential;
    const relaunched = launch();
    assert.equal(await relaunched.signOut({ discard }), 1);
    assert.deepEqual(shown(relaunched), [0, 0]);

    session.credential = jwt("ann");
    assert.deepEqual(shown(await loaded(launch())), discard ? [0, 0] : [1, 1]);
  }
});

test("a replica that follows reads nothing after signOut, until somebody signs in", async (t) => {
  const { server, session, replica } = await device(t);
  following(t, replica);
  await server.asked(2);
  await replica.signOut();
  await server.requests[1].closed;
  session.credential = jwt("bob");
  await until(replica, () => replica.getSnapshot().status === "live");

  assert.deepEqual(
    [server.requests.slice(2, 3).map(subjectOf), ids(replica.feed("orders"))],
    [["bob"], ["bob"]],
  );
});

test("a reply that was on its way at signOut is not stored", async (t) => {
  const late = [];
  const server = await scripted(t, [(response) => late.push(response)]);
  const replica = new Client(server.url, { credential: () => jwt("ann") }).replica(newCopy(newName()), FEEDS);
  const syncing = assert.rejects(replica.sync(), /signed out/);
  await server.asked(1);
  await replica.signOut();
  both("a", { orders: [row("1")] })(late[0]);
  await syncing;

  assert.deepEqual(shown(await loaded(replica)), [0, 0]);
});

test(
  "a tab whose copy another user has opened shows nothing, and does not take it back",
  NOT_IN_SQLITE,
  async (t) => {
    const { server, launch, replica } = await device(t, { credential: () => jwt("ann") });
    following(t, replica);
    await server.asked(2);
    const bobs = new Client(server.url, { credential: () => jwt("bob") }).replica(newCopy(), FEEDS);
    await bobs.sync();
    await until(replica, () => replica.getSnapshot().status === "idle");

    assert.deepEqual([shown(replica), ids(bobs.feed("orders"))], [[0, 0], ["bob"]]);
    assert.deepEqual(ids((await loaded(launch())).feed("orders")), ["ann"]);
  },
);

/** Another tab or program, which has the same copy open. */
const opened = (server, user, copy = newCopy()) =>
  new Client(server.url, { credential: () => jwt(user) }).replica(copy, FEEDS, { writes: FEEDS });

test("a write is not sent as another though two users take the copy in turns", async (t) => {
  const { server, replica } = await device(t);
  const [bobs, copy] = [opened(server, "bob"), newCopy()];
  await bobs.write((write) => write.create("orders", { note: "bob's" }));
  const anns = opened(server, "ann", copy);
  await anns.sync();
  await anns.write((write) => write.create("orders", { note: "ann's" }));
  // Bob opens the copy while her write is on its way, and another tab of hers takes it back one step later.
  const [change, turns] = [copy.change.bind(copy), [bobs, replica]];
  copy.change = async (edit) => {
    if (batches(server).length) await turns.shift()?.load();
    return change(edit);
  };
  await anns.sync();

  assert.deepEqual(
    [batches(server).map((request) => bodyOf(request).calls[0].body.note), states(await loaded(bobs))],
    [["ann's"], ["queued"]],
  );
});

test("a reply is not taken for another's because they have opened the copy meanwhile", async (t) => {
  const { server } = await device(t);
  const [bobs, copy] = [opened(server, "bob"), newCopy()];
  await bobs.sync();
  const turns = [bobs];
  const meanwhile = async (...request) => {
    await turns.shift()?.load();
    await copy.load();
    return fetch(...request);
  };
  const anns = new Client(server.url, { credential: () => jwt("ann"), fetch: meanwhile }).replica(copy, FEEDS);
  await anns.sync();

  assert.deepEqual(ids(anns.feed("orders")), ["ann"]);
});

test("SQL reads no row of another program's user", { skip: !openDriver }, async (t) => {
  const { server } = await device(t);
  const [file, sql] = [fileOf(), "select id from orders"];
  const [bobs, driver] = [opened(server, "bob", new SqliteCopy(openDriver(file))), openDriver(file)];
  const other = openDriver(file);
  // As Bob's program would leave it, just before her statement runs.
  function execute(statement, values) {
    if (statement === sql) {
      other.execute("update orders set id = 'bob'", []);
      other.execute("update _wakeline_session set state = json_set(state, '$.user', 'bob')", []);
    }
    return driver.execute(statement, values);
  }
  await bobs.sync();
  const anns = opened(server, "ann", new SqliteCopy({ execute }));
  await anns.sync();
  for (const statement of ["create table copied as select id from orders", "vacuum"]) await anns.query(statement);

  assert.deepEqual(await anns.query(sql), [{ id: "ann" }]);
});

test("as nobody the open feeds move, and one that needs a sign-in is not held against the next user", async (t) => {
  let credential = null;
  const closed = [{ feed: "orders", status: 401, error: { code: "UNAUTHENTICATED", message: "No." } }];
  const open = section("lines", [row("line")], "a");
  const partly = several([closed, open], { consistent: false, caller: null });
  const server = await scripted(t, [partly, partly, several([open], { consistent: true, caller: null })]);
  const replica = new Client(server.url, { credential: () => credential }).replica(newCopy(newName()), FEEDS);
  await assert.rejects(replica.sync(), { status: 401 });
  assert.deepEqual([ids(replica.feed("lines")), replica.getSnapshot().complete], [["line"], true]);

  credential = jwt("ann");
  assert.equal((await loaded(replica)).getSnapshot().complete, false);
});

test("a snapshot says when the copy has loaded, which looking at it begins", async (t) => {
  const { server, launch, replica } = await device(t);
  await replica.sync();
  const relaunched = launch();
  assert.equal(relaunched.getSnapshot().loaded, false);
  await until(relaunched, () => relaunched.getSnapshot().loaded);

  assert.deepEqual(
    [shown(relaunched), relaunched.getSnapshot().user, server.requests.length],
    [[1, 0], "ann", 1],
  );
});

test("with another query the old rows show until the new are whole, and with another path none do", async (t) => {
  const { server, launch, replica } = await device(t);
  await replica.sync();
  const newer = await loaded(
    launch({ orders: { path: "/orders/", criteria: { open: true } }, lines: "/other/" }),
  );
  assert.deepEqual(
    [ids(newer.feed("orders")), ids(newer.feed("lines")), newer.getSnapshot().complete],
    [["ann"], [], false],
  );

  await newer.sync();
  assert.equal(bodyOf(server.requests[1]).feeds.orders, "/orders/?criteria=open%3D%3Dtrue&limit=all");
  assert.equal(newer.getSnapshot().complete, true);
});

test("a lone feed is its user's too, and goes on after a 401 once the credential is good", async (t) => {
  hasten(t);
  let credential = jwt("ann");
  const expired = refusal(401, "UNAUTHENTICATED");
  const server = await scripted(t, [
    changes([entry("a")], "1"),
    expired,
    expired,
    changes([entry("b")], "2"),
  ]);
  const feed = new Client(server.url, { credential: () => credential }).feed("/feed/");
  const stop = following(t, feed);
  await until(feed, () => feed.get("b"));
  await stop();
  credential = jwt("bob");

  assert.deepEqual(held(await loaded(feed)), []);
});
