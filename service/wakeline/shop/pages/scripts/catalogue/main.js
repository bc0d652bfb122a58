/** The catalogue: the products that match the search, and how much of it all is on this device. */

import { askForCredential, startAccount } from "../account.js";
import { follow } from "../connection.js";
import { desk } from "../desk.js";
import { button, byId, element, setText } from "../dom.js";
import { ago, cents, counted, money, size, wordsOf } from "../formats.js";
import { LiveRows } from "../live-rows.js";
import { setNotice } from "../notices.js";
import { OfflineFiles } from "../offline.js";
import { credentialRefused, user } from "../session.js";
import { addToBasket, startBasket } from "./basket.js";
import { PLAIN_BOX, captionOf, catalogue, find, indexProducts, indexed, picturesOf } from "./products.js";

/** @import { Product } from "./products.js" */

const PAGE = 48;
const DRAWING_MS = 1000;
const [search, more] = [byId("search", "input"), byId("more")];
const cards = new LiveRows(byId("products"), productCard);
const files = new OfflineFiles(showState);
let wanted = PAGE;
let drawnAt = -Infinity;
/** @type {{status: string, complete: boolean} | undefined} */
let before;

/** @param {boolean} isAskedFor */
function showProducts(isAskedFor) {
  const { first, count } = find(wordsOf(search.value), wanted);
  const isWhole = indexed().isWhole && catalogue.getSnapshot().complete;
  cards.show(first, isAskedFor);
  more.hidden = count <= wanted;
  const found = count
    ? `Showing ${first.length.toLocaleString()} of ${counted(count, "product")}`
    : "No product matches";
  setText("found", isWhole ? `${found}.` : `${found} so far.`);
  drawnAt = performance.now();
}

function showState() {
  const { complete, syncedAt, downloadedBytes } = catalogue.getSnapshot();
  setText("product-count", indexed().count.toLocaleString());
  setText("synced-at", syncedAt ? ago(syncedAt) : "Never");
  setText("downloaded", size(downloadedBytes));
  setText("availability", availability(complete));
}

/** @param {boolean} complete */
function availability(complete) {
  if (!complete) return `This device has ${indexed().count ? "only part" : "none"} of the catalogue so far.`;
  if (!files.hasPage) return "All products are on this device, but this page needs a connection to open.";
  if (!indexed().isWhole) return "Opening the copy on this device…";
  return files.missingPictures
    ? "Ready to open offline, but for some pictures."
    : "Ready to open offline, with its pictures.";
}

function productCard() {
  /** @type {Product} */
  let product;
  const [picture, name, caption, price] = [
    element("img", ""),
    element("h2", ""),
    element("p", "muted"),
    element("p", "amount"),
  ];
  const add = button("Add", "approve", () => addToBasket(product));
  /** @type {string[]} */
  let otherPictures = [];
  picture.alt = "";
  picture.addEventListener("error", () => otherPictures.length && (picture.src = String(otherPictures.shift())));
  const node = element(
    "li",
    "card",
    picture,
    element("div", "", name, caption, price),
    user ? element("span", "controls", add) : "",
  );

  /** @param {Product} shown */
  function show(shown) {
    product = shown;
    const hue = [...(product.category ?? "")].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 360, 200);
    [picture.src, ...otherPictures] = picturesOf(product);
    picture.style.setProperty("--hue", String(hue));
    name.textContent = product.name;
    caption.textContent = captionOf(product);
    price.textContent = money(cents(product.price));
    add.ariaLabel = `Add ${product.name}`;
  }
  return { node, show };
}

function showMore() {
  if (more.hidden) return;
  wanted += PAGE;
  showProducts(true);
}

indexProducts((changed) => {
  files.keepPictures(changed.map((product) => picturesOf(product)[0]));
  if (!indexed().isWhole && performance.now() < drawnAt + DRAWING_MS) return;
  showProducts(false);
  showState();
});
catalogue.subscribe(({ categories }) => {
  const { status, complete } = catalogue.getSnapshot();
  if (categories.changed.length) {
    files.keepPictures([PLAIN_BOX, ...categories.changed.flatMap(({ picture }) => picture ?? [])]);
    cards.show([], true); // Any card may show its category's picture.
  }
  if (categories.changed.length || complete !== before?.complete) showProducts(false);
  if (status === "live" && before?.status !== "live") files.refresh();
  before = { status, complete };
  showState();
});
search.addEventListener("input", () => {
  wanted = PAGE;
  showProducts(true);
  scrollTo(0, Math.min(scrollY, byId("results").offsetTop));
});
more.addEventListener("click", showMore);
addEventListener("scroll", () => more.getBoundingClientRect().top < 2 * innerHeight && showMore(), { passive: true });
setInterval(showState, 30_000);

follow(catalogue);
startAccount();
byId("open-sign-in").addEventListener("click", () => askForCredential(""));
byId("open-sign-in").hidden = Boolean(user);
if (user) {
  startBasket();
  follow(desk);
}
credentialRefused.addEventListener("abort", () => {
  const text = "You can go on taking orders. They are sent once you have signed in again.";
  setNotice("session", { title: "Your sign-in has ended", text, actions: { "Sign in": () => askForCredential("") } });
});
