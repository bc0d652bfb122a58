/** Keeping this page's own files for a start with no network. */

/**
 * Caches the files that the page has loaded, for the service worker to answer from.
 *
 * @returns {Promise<boolean>} Whether the page will open offline. That takes HTTPS or localhost.
 */
export async function keepPageOffline() {
  if (!("serviceWorker" in navigator)) return false;
  const loaded = performance.getEntriesByType("resource").map(({ name }) => new URL(name).pathname);
  const files = new Set([location.pathname, "/icon.svg", ...loaded.filter((path) => /\.(css|js)$/.test(path))]);
  const cache = await caches.open("shop-catalogue");
  try {
    await navigator.serviceWorker.register("/service-worker.js", { scope: location.pathname });
    await cache.addAll([...files]);
    await navigator.serviceWorker.ready;
    return true;
  } catch {
    return navigator.serviceWorker.controller !== null; // Offline now, and opened from the cache.
  }
}
