/** The replica, and who is signed in to it. */

import { fetch } from "expo/fetch";
import { importDatabaseFromAssetAsync, openDatabaseAsync } from "expo-sqlite";
import Storage from "expo-sqlite/kv-store";
import { AppState } from "react-native";
import { Client } from "wakeline";
import { SqliteCopy, expoSqlite } from "wakeline/sqlite";

const FEEDS = {
  products: "/store/catalog/feed/",
  customers: "/store/customers/mine/",
  orders: { path: "/store/orders/mine/", sort: "placed_at:desc", top: 20 },
};

let credential;

export async function openShop() {
  // On a phone, keep a real credential in expo-secure-store. This example also runs on the web, which has none.
  credential = await Storage.getItem("credential");

  // This does nothing once shop.db exists, so an update of the app loses no queued order.
  await importDatabaseFromAssetAsync("shop.db", { assetId: require("./catalogue.db") });
  const copy = new SqliteCopy(expoSqlite(await openDatabaseAsync("shop.db")));
  const client = new Client(process.env.EXPO_PUBLIC_SHOP, { credential: () => credential, fetch });
  const shop = client.replica(copy, FEEDS, {
    writes: { orders: "/store/orders/mine/new/" },
    shared: ["products"],
  });
  await shop.load();

  AppState.addEventListener("change", (state) => {
    if (state === "active" && credential) shop.sync().catch(() => {}); // The snapshot has the error.
  });
  return shop;
}

export async function signIn(shop, given) {
  await Storage.setItem("credential", given);
  credential = given;
  await shop.load();
}

export async function signOut(shop) {
  await shop.signOut(); // While the replica still knows whose rows to erase.
  await signIn(shop, "");
}
