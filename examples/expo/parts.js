/** What the screens share. */

import { useRef, useState } from "react";
import { Pressable, StyleSheet, Text, TextInput } from "react-native";

export const money = (cents) => `$${(cents / 100).toFixed(2)}`;

/** A button that ignores a second tap while `run` is at work, and shows why it failed, as when the disk is full. */
export function Action({ title, label, quiet, disabled, run }) {
  const isBusy = useRef(false);
  const [error, setError] = useState(null);
  async function press() {
    if (isBusy.current) return;
    isBusy.current = true;
    try {
      await run();
      setError(null);
    } catch (failure) {
      setError(failure);
    } finally {
      isBusy.current = false;
    }
  }
  const style = [styles.button, quiet && styles.quiet, disabled && styles.disabled];
  return (
    <Pressable role="button" aria-label={label} disabled={disabled} style={style} onPress={press}>
      <Text style={{ color: quiet ? BLUE : "white", fontWeight: "600" }}>
        {error ? `${title}: ${error.message}` : title}
      </Text>
    </Pressable>
  );
}

export function Field(props) {
  return <TextInput style={styles.field} placeholderTextColor="#59636e" autoCapitalize="none" {...props} />;
}

const BLUE = "#14568c";

export const styles = StyleSheet.create({
  page: { flex: 1, gap: 10, paddingHorizontal: 16, paddingTop: 48, paddingBottom: 24, backgroundColor: "white" },
  row: { flexDirection: "row", alignItems: "center", gap: 8, paddingVertical: 3 },
  grow: { flex: 1 },
  orders: { flexGrow: 0, maxHeight: "40%" },
  title: { fontSize: 17, fontWeight: "600" },
  muted: { color: "#59636e", lineHeight: 20 },
  field: { borderWidth: 1, borderColor: "#8c959f", borderRadius: 8, padding: 12, fontSize: 16 },
  card: { gap: 4, padding: 12, borderRadius: 8, backgroundColor: "#f4f6f8" },
  problem: { marginBottom: 8, backgroundColor: "#fff1e5" },
  button: { flexShrink: 1, alignItems: "center", padding: 13, borderRadius: 8, backgroundColor: BLUE },
  quiet: { backgroundColor: "#e3edf6" },
  disabled: { opacity: 0.4 },
});
