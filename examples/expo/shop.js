import { fetch } from "expo/fetch";
import { importDatabaseFromAssetAsync, openDatabaseAsync } from "expo-sqlite";
import { AppState } from "react-native";
import { Client } from "wakeline";
import { SqliteCopy, expoSqlite } from "wakeline/sqlite";

export async function openShop() {
  // At the first launch only, the file begins as the catalogue that was shipped with the app.
  await importDatabaseFromAssetAsync("shop.db", { assetId: require("./catalogue.db") });
  const copy = new SqliteCopy(expoSqlite(await openDatabaseAsync("shop.db")));

  // A real app gets the credential from its sign-in, and never builds one in.
  const credential = () => process.env.EXPO_PUBLIC_CREDENTIAL;
  const shop = new Client(process.env.EXPO_PUBLIC_SHOP, { credential, fetch }).replica(
    copy,
    { products: "/store/catalog/feed/", orders: { path: "/store/orders/", sort: "placed_at:desc", top: 5 } },
    { writes: { orders: "/store/orders/" }, shared: ["products"] },
  );

  // A phone freezes an app in the background. Back in front, it catches up at once.
  AppState.addEventListener("change", (state) => state === "active" && shop.sync().catch(() => {}));
  return shop;
}
