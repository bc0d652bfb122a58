/** Values as people read them. */

const dollars = new Intl.NumberFormat(undefined, { style: "currency", currency: "USD" });
const thisYear = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
const anyYear = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
/** @type {Record<string, string>} Letters that Unicode does not split into a letter and an accent. */
const SPELLINGS = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", æ: "ae", œ: "oe", ß: "ss", þ: "th", ς: "σ" };

/** @param {number | string} cents */
export function money(cents) {
  return dollars.format(Number(cents) / 100);
}

/** @param {string} price In dollars, as a `numeric` column is sent. */
export function cents(price) {
  return Math.round(Number(price) * 100);
}

/** @param {number | string} time Epoch milliseconds, or ISO 8601. */
export function moment(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time); // Postgres has `infinity`.
  return (date.getFullYear() === new Date().getFullYear() ? thisYear : anyYear).format(date);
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

/** @param {string} time This device's offset at that time, such as -0800. */
export function utcOffsetAt(time) {
  const minutes = -new Date(time).getTimezoneOffset() || 0;
  const digits = [Math.trunc(minutes / 60), minutes % 60].map((part) => String(Math.abs(part)).padStart(2, "0"));
  return `${minutes < 0 ? "-" : "+"}${digits.join("")}`;
}

/** @param {string} text So that "smorrebrod" finds "Smørrebrød". The database's `plain` does the same. */
export function plain(text) {
  const lower = text.normalize("NFKD").toLowerCase();
  return lower.replace(/[\u0300-\u036f'‘’ʼ`øłđðıæœßþς]/g, (letter) => SPELLINGS[letter] ?? "");
}

/** @param {string} search */
export function wordsOf(search) {
  return plain(search).split(/\s+/).filter(Boolean);
}
