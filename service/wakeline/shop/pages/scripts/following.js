/** Following a feed for as long as someone is looking. */

import { byId, setText } from "./dom.js";

const LABELS = { idle: "Paused", syncing: "Syncing", live: "Live", retrying: "Offline", failed: "Stopped" };

/**
 * A browser opens six HTTP/1.1 connections to a host, for all its tabs together, and a feed that is
 * followed holds one. So a hidden tab lets go, and catches up from its token when it is shown.
 *
 * @param {import("/_wakeline/client/index.js").Feed<any>} feed
 * @param {(error: unknown) => void} onFailure
 * @returns {() => void} Stops following.
 */
export function followWhileVisible(feed, onFailure) {
  let visit = new AbortController();
  const restart = () => {
    visit.abort();
    visit = new AbortController();
    if (!document.hidden) feed.follow({ signal: visit.signal }).catch(onFailure);
  };
  const unsubscribe = feed.subscribe(() => {
    const { status } = feed.getSnapshot();
    byId("connection").dataset.status = status;
    setText("connection", LABELS[status]);
  });
  // A request that is waiting does not notice that the network has gone.
  const occasions = ["visibilitychange", "offline"];
  for (const occasion of occasions) addEventListener(occasion, restart);
  restart();

  return () => {
    for (const occasion of occasions) removeEventListener(occasion, restart);
    unsubscribe();
    visit.abort();
  };
}
