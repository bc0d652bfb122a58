/** Reading a stream of parts in the NDJSON framing. */

import { ConnectionLost, Rejection } from "./errors.js";

export const NDJSON = "application/x-ndjson";

/**
 * Yields each part, and returns only after the line that ends the stream.
 *
 * @param {AsyncIterable<Uint8Array>} chunks Split anywhere.
 * @returns {AsyncGenerator<any, void>}
 */
export async function* partsOf(chunks) {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const text of lines) {
      const line = parse(text);
      if ("chunk" in line) yield line.chunk;
      else if ("error" in line) throw new Rejection(line.code, line.error, { details: line.details });
      else if (line.done) return;
      else throw garbled(text);
    }
  }
  throw new ConnectionLost("The reply was cut before its end.");
}

/** @param {string} text */
function parse(text) {
  try {
    return Object(JSON.parse(text));
  } catch {
    throw garbled(text);
  }
}

/** @param {string} text */
function garbled(text) {
  return new ConnectionLost(`The reply holds a line that is not a part: ${text.slice(0, 80)}`);
}
