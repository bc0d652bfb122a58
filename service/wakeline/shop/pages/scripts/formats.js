/** Values as people read them. */

const dollars = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD" });
const moments = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

/** @param {number | string} cents */
export function money(cents) {
  return dollars.format(Number(cents) / 100);
}

/** @param {number} epochMs */
export function moment(epochMs) {
  return moments.format(epochMs);
}

/** @param {number} epochMs */
export function ago(epochMs) {
  const minutes = Math.floor((Date.now() - epochMs) / 60_000);
  if (minutes < 1) return "Just now";
  return minutes < 60 ? `${minutes} min ago` : moment(epochMs);
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1000).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
