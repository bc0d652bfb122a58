/** For react-admin 5. */

import type { QueryClient } from "@tanstack/react-query";
import type { DataProvider, Exporter } from "react-admin";
import type { Client } from "./index.js";

export interface ProviderOptions {
  /**
   * By resource, the path of its feed, which by default is `/RESOURCE/`. A record is at that path and its id.
   */
  paths?: Record<string, string>;
  /** The resources whose endpoint is `totals`. They are read whole, and sorted and paged in the browser. */
  totals?: readonly string[];
}

/** `queryClient` is the one that `<Admin>` is given. Through it, what is on screen follows the database. */
export function liveDataProvider(
  client: Client,
  queryClient: QueryClient,
  options?: ProviderOptions,
): DataProvider;

/**
 * For a list's `exporter`. It saves all that the list's filter selects, as the service writes it, however
 * long.
 */
export const exporter: Exporter;
