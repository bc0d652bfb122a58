import assert from "node:assert/strict";
import test from "node:test";

import { Client, ConnectionLost, Rejection } from "../../service/wakeline/browser/index.js";
import { DONE, begin, lines, refusal, scripted, value } from "./scripted.js";

async function collect(stream, parts = []) {
  for await (const part of stream) parts.push(part);
  return parts;
}

test("a call sends JSON and its version, under the base URL", async (t) => {
  const server = await scripted(t, [value(200, { id: "1" }), (response) => response.writeHead(204).end()]);
  const client = new Client(`${server.url}/api/`);

  assert.deepEqual(await client.call("PATCH", "/orders/1/", { body: { total: 5 }, version: 3 }), { id: "1" });
  assert.equal(await client.call("DELETE", "/orders/1/"), undefined);
  const [{ path, headers, body }] = server.requests;
  assert.deepEqual([path, headers["if-match"], `${body}`], ["/api/orders/1/", '"3"', '{"total":5}']);
  await assert.rejects(client.call("GET", "orders"), /begins with a slash/);
});

test("a call that fails is not sent again", async (t) => {
  const server = await scripted(t, [refusal(503, "UNAVAILABLE"), (response) => response.destroy()]);
  const client = new Client(server.url);

  await assert.rejects(client.call("POST", "/orders/", { body: {} }), Rejection);
  await assert.rejects(client.call("POST", "/orders/", { body: {} }), ConnectionLost);
  assert.equal(server.requests.length, 2);
});

test("a refusal that is cut is not taken for a proxy's", async (t) => {
  const cut = (response) => response.writeHead(422).write('{"code":', () => response.destroy());
  const server = await scripted(t, [cut]);

  await assert.rejects(new Client(server.url).call("POST", "/orders/"), ConnectionLost);
});

test("a stream yields a part before the next is sent, and break closes the connection", async (t) => {
  const server = await scripted(t, [(response) => begin(response).write(lines([{ month: 1 }]))]);
  for await (const part of new Client(server.url).stream("POST", "/exports/", { body: {} })) {
    assert.deepEqual(part, { month: 1 });
    break;
  }
  await server.requests[0].closed;
});

test("a stream ends quietly only at its last line", async (t) => {
  const endings = [DONE, '{"error":"No data","code":"NO_DATA"}\n', ""];
  const server = await scripted(t, endings.map((ending) => (response) => begin(response).end(lines([{}]) + ending)));
  const stream = () => new Client(server.url).stream("GET", "/exports/");

  assert.deepEqual(await collect(stream()), [{}]);
  for (const expected of [{ code: "NO_DATA" }, ConnectionLost]) {
    const parts = [];
    await assert.rejects(collect(stream(), parts), expected);
    assert.deepEqual(parts, [{}]);
  }
});

test("an abort ends a stream that is waiting", async (t) => {
  const server = await scripted(t, [(response) => begin(response).write(lines([{}]))]);
  const stopping = new AbortController();
  const stream = new Client(server.url).stream("GET", "/exports/", stopping);
  await stream.next();
  const waiting = stream.next();
  stopping.abort();

  await assert.rejects(waiting, { name: "AbortError" });
  await server.requests[0].closed;
});

test("an upload sends a blob or a stream, and answers a value or bytes", async (t) => {
  const picture = (response) => response.writeHead(201, { "content-type": "image/webp" }).end("RIFF");
  const server = await scripted(t, [value(201, { imported: 1 }), picture]);
  const client = new Client(server.url);
  const sheet = new Blob(["id\n1\n"]);

  assert.deepEqual(await client.upload("/imports/", sheet, { type: "text/csv" }), { imported: 1 });
  const answer = await client.upload("/thumbnails/", sheet.stream(), { type: "image/png", accept: "image/webp" });
  assert.deepEqual([answer.type, await answer.text()], ["image/webp", "RIFF"]);
  assert.deepEqual(
    server.requests.map(({ headers, body }) => [headers["content-type"], `${body}`]),
    [["text/csv", "id\n1\n"], ["image/png", "id\n1\n"]],
  );
});

test("a credential that is no function is refused, since a copy could not tell whose it is", () => {
  assert.throws(() => new Client("http://127.0.0.1:1", { credential: "a.b.c" }), /must be a function/);
});
