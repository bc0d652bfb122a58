/**
 * Opens the catalogue with the network off, from the files that the page has cached.
 * The feed passes by untouched: its copy is in IndexedDB.
 */

const PATIENCE_MS = 1500;

self.addEventListener("install", () => self.skipWaiting());

self.addEventListener("fetch", (event) => {
  if (event.request.destination) event.respondWith(freshOrCached(event.request));
});

async function freshOrCached(request) {
  const cached = await caches.match(request, { ignoreSearch: true, ignoreVary: true });
  if (!cached) return fetch(request);
  const fresh = fetch(request).then((response) => (response.ok ? response : cached), () => cached);
  return Promise.race([fresh, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS, cached))]);
}
