/** Search, and the order that is being taken. */

import { useState } from "react";
import { FlatList, ScrollView, Text, View } from "react-native";
import { useQuery } from "wakeline/react";

import { cents, placeOrder, totalOf } from "./orders";
import { Action, Field, money, styles } from "./parts";

const SEARCH = `
  select id, name, price from products
  where instr(lower(name || ' ' || id), lower(?)) order by name limit 50`;

export function Catalogue({ shop }) {
  const [search, setSearch] = useState("");
  const [lines, setLines] = useState([]);
  const { rows, error } = useQuery(shop, SEARCH, [search.trim()]);

  function add({ id, name, price }) {
    setLines((lines) =>
      lines.some((line) => line.product_id === id)
        ? lines.map((line) => (line.product_id === id ? { ...line, quantity: line.quantity + 1 } : line))
        : [...lines, { product_id: id, name, quantity: 1, price }],
    );
  }

  return (
    <>
      <Field placeholder="Search" value={search} onChangeText={setSearch} />
      <FlatList
        style={styles.grow}
        data={rows}
        keyboardShouldPersistTaps="handled"
        ListEmptyComponent={<Text style={styles.muted}>{error?.message ?? "No product matches."}</Text>}
        renderItem={({ item }) => (
          <View style={styles.row}>
            <Text style={styles.grow}>{item.name}</Text>
            <Text>{money(cents(item.price))}</Text>
            <Action title="Add" label={`Add ${item.name}`} quiet run={() => add(item)} />
          </View>
        )}
      />
      {lines.length > 0 && <Basket shop={shop} lines={lines} clear={() => setLines([])} />}
    </>
  );
}

function Basket({ shop, lines, clear }) {
  const { rows: customers } = useQuery(shop, "select id, name from customers order by name");
  const [customer, setCustomer] = useState(null);
  return (
    <View style={styles.card}>
      <Text>{lines.map(({ quantity, name }) => `${quantity} × ${name}`).join(", ")}</Text>
      <ScrollView horizontal contentContainerStyle={styles.row}>
        {customers.map((each) => (
          <Action key={each.id} title={each.name} quiet={each.id !== customer?.id} run={() => setCustomer(each)} />
        ))}
      </ScrollView>
      <View style={styles.row}>
        <Text style={[styles.grow, styles.title]}>{money(totalOf(lines))}</Text>
        <Action title="Clear" quiet run={clear} />
        <Action title="Place order" disabled={!customer} run={() => placeOrder(shop, customer, lines).then(clear)} />
      </View>
    </View>
  );
}
