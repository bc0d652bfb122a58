/** The orders that wait or were handed back, and the latest that the shop has taken. */

import { ScrollView, Text, View } from "react-native";
import { useQuery, useReplica } from "wakeline/react";

import { cents, linesOf, placeAgain, totalOf } from "./orders";
import { Action, money, styles } from "./parts";

// An order that is still queued is in this table too, with no status.
const LATEST = "select id, customer, status, total from orders where status notnull order by placed_at desc limit 2";
const PRODUCTS = "select id, name, price from products where id in (select value from json_each(?))";

const customerOf = (write) => write.calls[0].show.customer;

export function OrderList({ shop }) {
  const { writes } = useReplica(shop);
  const { rows: latest } = useQuery(shop, LATEST);
  return (
    <ScrollView style={styles.orders}>
      {writes.map((write) =>
        write.error ? (
          <HandedBack key={write.key} shop={shop} write={write} />
        ) : (
          <Order key={write.key} customer={customerOf(write)} status="waiting" total={totalOf(linesOf(write))} />
        ),
      )}
      {latest.map((order) => (
        <Order key={order.id} {...order} />
      ))}
    </ScrollView>
  );
}

function Order({ customer, status, total }) {
  return <Text style={styles.muted}>{`${customer}: ${money(total)}, ${status}`}</Text>;
}

/** It stays, through restarts too, until the rep sends it again at the prices shown here, or discards it. */
function HandedBack({ shop, write }) {
  const agreed = linesOf(write);
  const { rows } = useQuery(shop, PRODUCTS, [JSON.stringify(agreed.map((line) => line.product_id))]);
  const productOf = (line) => rows.find(({ id }) => id === line.product_id);
  const today = agreed.filter(productOf).map((line) => ({ ...line, price: productOf(line).price }));
  const outcome = write.state === "refused" ? "was refused" : "may have been placed. Ask the shop before you reorder";
  return (
    <View role="alert" style={[styles.card, styles.problem]}>
      <Text style={styles.title}>{`The order for ${customerOf(write)} ${outcome}`}</Text>
      <Text>{write.error.details.reason ?? write.error.message}</Text>
      {agreed.map((line) => (
        <Text key={line.product_id}>{describe(line, productOf(line))}</Text>
      ))}
      <View style={styles.row}>
        {today.length > 0 && (
          <Action title={`Reorder for ${money(totalOf(today))}`} run={() => placeAgain(shop, write, today)} />
        )}
        <Action title="Discard" quiet run={() => shop.dismiss(write.key)} />
      </View>
    </View>
  );
}

function describe({ product_id, quantity, price }, product) {
  if (!product) return `${quantity} × ${product_id}: no longer sold`;
  const [was, now] = [money(cents(price)), money(cents(product.price))];
  return `${quantity} × ${product.name}: ${was === now ? now : `was ${was}, now ${now}`}`;
}
