import { useEffect, useState } from "react";
import { Text, View } from "react-native";
import { useReplica } from "wakeline/react";

import { Catalogue } from "./Catalogue";
import { OrderList } from "./OrderList";
import { Action, Field, styles } from "./parts";
import { openShop, signIn, signOut } from "./shop";

const opening = openShop();

export default function App() {
  const [{ shop, error }, setOpened] = useState({});
  useEffect(() => {
    opening.then((shop) => setOpened({ shop })).catch((error) => setOpened({ error }));
  }, []);
  return <View style={styles.page}>{shop ? <Shop shop={shop} /> : <Text>{error?.message ?? "Opening…"}</Text>}</View>;
}

function Shop({ shop }) {
  const { user, status, error } = useReplica(shop);
  if (!user) return <SignIn shop={shop} />;
  const problem = error?.status === 401 ? "Sign in again to sync" : "Not synced. Orders will wait.";
  const progress = status === "live" ? "Up to date" : "Syncing…";
  return (
    <>
      <View style={styles.row}>
        <Text style={[styles.grow, styles.muted]}>{error ? problem : progress}</Text>
        <Action title="Sign out" quiet run={() => signOut(shop)} />
      </View>
      <OrderList shop={shop} />
      <Catalogue shop={shop} />
    </>
  );
}

/** Put your own sign-in here. */
function SignIn({ shop }) {
  const [link, setLink] = useState("");
  async function submit() {
    await signIn(shop, link.trim().split("credential=").at(-1));
    if (!shop.getSnapshot().user) throw new Error("this link has no credential.");
  }
  return (
    <>
      <Text style={styles.title}>Sign in</Text>
      <Text>Paste the link that wakeline demo prints after “As a rep”.</Text>
      <Field placeholder="Link" value={link} onChangeText={setLink} />
      <Action title="Sign in" run={submit} />
    </>
  );
}
