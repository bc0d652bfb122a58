/** What went wrong, in the words of someone who uses the shop. */

import { ConnectionLost, Rejection } from "/_wakeline/client/index.js";

/** @type {Record<string, string>} */
const BY_CODE = {
  DUPLICATE_KEY: "It is there already.",
  FORBIDDEN: "You are not allowed to do that.",
  NOT_FOUND: "Someone else has changed or deleted it.",
  OUT_OF_SCOPE: "The customer is not one of yours.",
  STALE_VALUE: "Someone else changed it first.",
  STALE_VERSION: "Someone else changed it first.",
  UNAUTHENTICATED: "Your sign-in has ended.",
  UNCERTAIN: "Look among the orders before you try again.",
};

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof ConnectionLost) return "The shop cannot be reached.";
  if (error instanceof Error && error.name === "QuotaExceededError") return "This device is full. Free some space.";
  if (!(error instanceof Rejection)) return "Something went wrong on this device.";
  if (error.details.reason) return String(error.details.reason); // The shop's triggers word their own refusals.
  return (
    BY_CODE[error.code] ??
    (isRefusal(error) ? "The shop cannot accept that." : "The shop has failed, through no fault of yours.")
  );
}

/** @param {unknown} error Whether it is certain that nothing was saved. */
export function isRefusal(error) {
  return error instanceof Rejection && Number(error.status) < 500 && error.status !== 429;
}
