/**
 * What browsers have and React Native lacks.
 *
 * There an `AbortSignal` has no `reason` and no `throwIfAborted`, and there is no `crypto` or
 * `BroadcastChannel`.
 */

const NEEDED = ["AbortController", "Headers", "URL", "URLSearchParams", "atob", "queueMicrotask"];

/** @param {unknown} fetch */
export function requirePlatform(fetch) {
  if (typeof fetch !== "function") {
    throw new TypeError("There is no fetch here. Pass one, as in new Client(url, { fetch }).");
  }
  const missing = NEEDED.filter((name) => !Reflect.get(globalThis, name));
  if (missing.length) {
    throw new TypeError(`The client needs ${missing.join(" and ")}. Load a polyfill before it.`);
  }
}

/** @param {AbortSignal} signal One that has aborted. */
export function reasonOf(signal) {
  return signal.reason ?? Object.assign(new Error("This operation was aborted"), { name: "AbortError" });
}

/** @param {AbortSignal} [signal] */
export function throwIfAborted(signal) {
  if (signal?.aborted) throw reasonOf(signal);
}

export const hasChannels = () => typeof BroadcastChannel === "function";

let count = 0;

/** In the form of a UUID. A page that is served over plain HTTP has no `crypto.randomUUID`. */
export function randomId() {
  const hex = (/** @type {number} */ value, digits = 2) => value.toString(16).padStart(digits, "0");
  const bytes = globalThis.crypto?.getRandomValues?.(new Uint8Array(16));
  // Math.random may start from the same seed twice, so the time and a count keep such ids apart.
  const digits = bytes
    ? Array.from(bytes, (byte) => hex(byte))
    : [
        hex(Date.now(), 12),
        hex(count++ % 2 ** 16, 4),
        ...Array.from({ length: 8 }, () => hex(Math.floor(Math.random() * 256))),
      ];
  return digits.join("").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
