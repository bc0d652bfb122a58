import { Suspense, use, useState } from "react";
import { Button, FlatList, StyleSheet, Text, TextInput, View } from "react-native";
import { useQuery, useReplica } from "wakeline/react";

import { openShop } from "./shop";

const opening = openShop();
const SEARCH =
  "select id, name, price from products where instr(lower(name), lower(?)) order by name limit 50";

export default function App() {
  return (
    <Suspense fallback={<Text>Opening…</Text>}>
      <Catalogue />
    </Suspense>
  );
}

function Catalogue() {
  const shop = use(opening);
  const [customer, setCustomer] = useState("");
  const [search, setSearch] = useState("");
  const [problem, setProblem] = useState(null);
  const { rows, error } = useQuery(shop, SEARCH, [search.trim()]);
  const { status, writes } = useReplica(shop);

  function order(product) {
    const queued = shop.write((write) => {
      const id = write.create("orders", { customer: customer.trim(), total: 0 });
      const line = { order_id: id, product_id: product.id, quantity: 1, price: product.price };
      write.call("POST", "/store/lines/", line);
    });
    queued.then(() => setProblem(null), setProblem);
  }

  return (
    <View style={styles.page}>
      <Text>{status === "live" ? "Up to date" : "Not up to date. You can still search and order."}</Text>
      <Text role="alert">{(problem ?? error)?.message}</Text>
      {writes.map(({ key, calls, error }) => (
        <View key={key} style={styles.row}>
          <Text>
            The order for {calls[0].body.customer} {error ? `failed: ${error.message}` : "is waiting."}
          </Text>
          {error && <Button title="Dismiss" onPress={() => shop.dismiss(key)} />}
        </View>
      ))}
      <TextInput style={styles.field} placeholder="Customer" value={customer} onChangeText={setCustomer} />
      <TextInput style={styles.field} placeholder="Search" value={search} onChangeText={setSearch} />
      <FlatList
        data={rows}
        keyExtractor={({ id }) => id}
        renderItem={({ item }) => (
          <View style={styles.row}>
            <Text>
              {item.name}, ${item.price.toFixed(2)}
            </Text>
            <Button title="Order" disabled={!customer.trim()} onPress={() => order(item)} />
          </View>
        )}
      />
    </View>
  );
}

const styles = StyleSheet.create({
  page: { flex: 1, gap: 8, padding: 16, paddingTop: 56 },
  field: { borderWidth: 1, borderColor: "#888", borderRadius: 4, padding: 8 },
  row: { flexDirection: "row", alignItems: "center", justifyContent: "space-between", paddingVertical: 4 },
});
