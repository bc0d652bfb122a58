import assert from "node:assert/strict";
import test from "node:test";

import { partsOf } from "../../service/wakeline/browser/ndjson.js";
import { DONE, lines } from "./scripted.js";

const PARTS = [{ name: "Crème 🍮 \u2028" }, { name: '\n{"done":true}\n' }, { error: "a value" }, [1], null];
const encode = (text) => new TextEncoder().encode(text);
const BODY = encode(`  ${lines(PARTS)} ${DONE}`);

async function read(chunks, parts = []) {
  for await (const part of partsOf(chunks)) parts.push(part);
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
