/** Every product, from a copy in IndexedDB that is searched on the device. */

import { Client, IndexedDbCopy } from "/_wakeline/client/index.js";
import { plain } from "../formats.js";

/** @import { Replica } from "/_wakeline/client/index.js" */

/**
 * @typedef {object} Product
 * @property {string} id
 * @property {string} supplier
 * @property {string} name
 * @property {string | null} category
 * @property {string} price
 * @property {string | null} picture
 */
/** @typedef {{product: Product, text: string}} Indexed The text begins with the name, so it also gives the order. */

export const PLAIN_BOX = "/images/box.svg";
const SLICE_MS = 25;

/** @type {Replica<{products: Product, categories: {id: string, picture: string | null}}>} */
export const catalogue = new Client("/").replica(new IndexedDbCopy("shop-products"), {
  products: "/store/catalog/products/",
  categories: "/store/categories/",
});
export const products = catalogue.feed("products");

/** @type {Map<string, Indexed>} */
const index = new Map();
/** @type {Set<string>} The ids that have changed since they were indexed. */
const stale = new Set();

/**
 * Keeps the index, at a cost in proportion to each change. A large one is taken in slices, so the page responds.
 *
 * @param {(changed: Product[]) => void} onChange Called after each slice.
 */
export function indexProducts(onChange) {
  const work = () => {
    const [changed, deadline] = [/** @type {Product[]} */ ([]), performance.now() + SLICE_MS];
    for (const id of stale) {
      const product = products.get(id);
      if (product) {
        index.set(id, { product, text: plain(`${product.name} ${captionOf(product)}`) });
        changed.push(product);
      } else {
        index.delete(id);
      }
      stale.delete(id);
      if (stale.size % 100 === 0 && performance.now() > deadline) break;
    }
    if (stale.size) setTimeout(work);
    onChange(changed);
  };
  products.subscribe(({ changed, removed }) => {
    const wasIdle = !stale.size;
    for (const { id } of changed) stale.add(id);
    for (const id of removed) stale.add(id);
    if (wasIdle && stale.size) work();
  });
}

export function indexed() {
  return { count: index.size, isWhole: !stale.size };
}

/**
 * The first matches by name. One pass picks them, where sorting 50,000 would freeze a phone.
 *
 * @param {string[]} words
 * @param {number} wanted
 */
export function find(words, wanted) {
  /** @type {Indexed[]} */
  let first = [];
  let [count, last] = [0, /** @type {string | undefined} */ (undefined)];
  const trim = () => (first = first.sort((a, b) => (a.text < b.text ? -1 : 1)).slice(0, wanted));
  for (const each of index.values()) {
    if (!words.every((word) => each.text.includes(word))) continue;
    count += 1;
    if (last !== undefined && each.text > last) continue;
    if (first.push(each) === 2 * wanted) last = trim()[wanted - 1].text;
  }
  return { first: trim().map(({ product }) => product), count };
}

/** @param {Product} product */
export function captionOf({ category, supplier, id }) {
  return [category, supplier, id].filter(Boolean).join(" · ");
}

/** @param {Product} product The best first. Each stands in where those before it do not load. */
export function picturesOf({ picture, category }) {
  const ofCategory = catalogue.feed("categories").get(category ?? "")?.picture;
  return [picture ?? [], ofCategory ?? [], PLAIN_BOX].flat();
}
