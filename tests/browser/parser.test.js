import assert from "node:assert/strict";
import test from "node:test";

import { parseExact, rounded, stringifyExact } from "../../service/wakeline/browser/json.js";
import { partsOf, textOf } from "../../service/wakeline/browser/transport.js";
import { DONE, lines } from "./scripted.js";

const PARTS = [{ name: "Crème 🍮 \u2028" }, { name: '\n{"done":true}\n' }, { error: "a value" }, [1], null];
const encode = (text) => new TextEncoder().encode(text);
const BODY = encode(`  ${lines(PARTS)} ${DONE}`);

async function read(chunks, parts = []) {
  const response = new Response(ReadableStream.from(chunks), {
    headers: { "content-type": "application/x-ndjson" },
  });
  for await (const some of partsOf(textOf("http://127.0.0.1", response))) parts.push(...some);
  return parts;
}

test("a reply reads the same split at every byte", async () => {
  for (let at = 0; at <= BODY.length; at++) {
    assert.deepEqual(await read([BODY.subarray(0, at), BODY.subarray(at)]), PARTS);
  }
  assert.deepEqual(await read([...BODY].map((byte) => Uint8Array.of(byte))), PARTS);
});

test("a reply cut at any byte throws, after only whole parts (G10)", async () => {
  for (let at = 0; at < BODY.length; at++) {
    const parts = [];
    await assert.rejects(read([BODY.subarray(0, at)], parts), { name: "ConnectionLost" });
    assert.deepEqual(parts, PARTS.slice(0, parts.length));
  }
});

test("an error line throws its code and details, split at every byte", async () => {
  const body = encode(`${lines([{ a: 1 }])}{"error":"Épuisé","code":"NO_STOCK","details":{"left":0}}\n`);
  for (let at = 0; at <= body.length; at++) {
    const expected = { name: "Rejection", code: "NO_STOCK", message: "Épuisé", details: { left: 0 } };
    await assert.rejects(read([body.subarray(0, at), body.subarray(at)]), expected);
  }
});

test("a line that is not a part is never passed over", async () => {
  for (const line of ["<html>", "null", "7", "{}", '{"done":false}']) {
    await assert.rejects(read([encode(`${line}\n${DONE}`)]), /not a part/);
  }
});

test("a number that JavaScript would round is written back with every digit", () => {
  for (const text of [
    '{"a":1234567890123456789}',
    '[-0.12345678901234567891,{"b":[9007199254740993]},1.5,0.30000000000000004]',
    String.raw`{"a \" :1234567890123456789":"x\\","1234567890123456789":1234567890.123456789012}`,
  ]) {
    assert.equal(stringifyExact(parseExact(text)), text);
    assert.deepEqual(rounded(parseExact(text)), JSON.parse(text));
  }
});
