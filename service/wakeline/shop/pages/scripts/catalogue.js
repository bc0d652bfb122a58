/** The catalogue: every product, from a copy in IndexedDB that is searched on the device. */

import { Client, IndexedDbCopy } from "/_wakeline/client/index.js";
import { byId, element, highlight, setText } from "./dom.js";
import { followWhileVisible } from "./following.js";
import { ago, counted, messageOf, money, size } from "./formats.js";
import { keepPageOffline } from "./offline.js";

/** @typedef {{id: string, supplier: string, name: string, category: string | null, price: string, VERSION: number}} Product */

const PAGE = 60;
const byName = new Intl.Collator(undefined, { numeric: true });
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {import("/_wakeline/client/index.js").Feed<Product>} */
const feed = new Client("/").feed("/store/catalog/feed/", { copy: new IndexedDbCopy("shop-catalogue") });

/** @type {readonly Product[]} */
let entries = [];
/** @type {{product: Product, text: string}[]} */
let index = [];
/** @type {Map<string, number>} The VERSION of each product on the screen. */
let onScreen = new Map();
let wanted = PAGE;

/** @param {string} text So that "creme" finds "Crème". */
function plain(text) {
  return text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();
}

function showFigures() {
  const { syncedAt, downloadedBytes } = feed.getSnapshot();
  setText("product-count", entries.length.toLocaleString());
  setText("synced-at", syncedAt ? ago(syncedAt) : "Never");
  setText("downloaded", size(downloadedBytes));
}

function showProducts() {
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  const found = index.filter(({ text }) => words.every((word) => text.includes(word)));
  const products = found.slice(0, wanted).map(({ product }) => product);
  const cards = products.map(cardFor);
  byId("products").replaceChildren(...cards);
  for (const [at, { id, VERSION }] of products.entries()) {
    if (VERSION > (onScreen.get(id) ?? Infinity)) highlight(cards[at]);
  }
  onScreen = new Map(products.map(({ id, VERSION }) => [id, VERSION]));
  byId("more").hidden = found.length <= wanted;
  const tally = `Showing ${products.length} of ${counted(found.length, "product")}`;
  setText("found", found.length ? tally : entries.length ? "No product matches." : "No products on this device yet.");
}

/** @param {Product} product */
function captionOf({ category, supplier, id }) {
  return [category, supplier, id].filter(Boolean).join(" · ");
}

/** @param {Product} product */
function cardFor(product) {
  const { name, category, supplier, price } = product;
  const letters = [...(category ?? supplier)];
  const mark = element("span", "mark", letters[0] ?? "");
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 0);
  mark.ariaHidden = "true";
  mark.style.setProperty("--hue", String(hue));
  const title = element("div", "", element("h2", "", name), element("p", "muted", captionOf(product)));
  return element("li", "card", mark, title, element("span", "amount", money(Number(price) * 100)));
}

feed.subscribe(() => {
  if (entries !== feed.getSnapshot().entries) {
    entries = feed.getSnapshot().entries;
    index = entries
      .toSorted((a, b) => byName.compare(a.name, b.name))
      .map((product) => ({ product, text: plain(`${product.name} ${captionOf(product)}`) }));
    showProducts();
  }
  showFigures();
});
search.addEventListener("input", () => {
  wanted = PAGE;
  showProducts();
});
byId("more").addEventListener("click", () => {
  wanted += PAGE;
  showProducts();
});
setInterval(showFigures, 30_000);

followWhileVisible(feed, (error) => setText("problem", messageOf(error)));
if (await keepPageOffline()) setText("availability", "Ready to open offline. Only changes are downloaded.");
