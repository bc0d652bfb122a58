/**
 * What must hold of a replica in SQLite, whatever the driver. It imports nothing, so it also runs inside an app.
 *
 * Each check gets `device`, from `deviceFor`, and `same(actual, expected)`.
 */

const PRODUCTS = {
  properties: { id: "integer", VERSION: "integer", name: "text", price: "decimal" },
  types: { price: "numeric(10,2)" },
};
const NOTES = { properties: { id: "integer", text: "text" }, types: {} };
const product = (id, name, price, VERSION = 1) => ({ entry: { id: `${id}`, VERSION, name, price } });
const STOCK = [product(1, "Kettle", "24.50"), product(2, "Mug", "9.00"), product(3, "Urn", "100.00")];
const jwt = (sub) => `e30.${btoa(JSON.stringify({ sub })).replaceAll("=", "")}.`;
const settled = () => new Promise((resolve) => setTimeout(resolve));
const failureOf = (promise) => promise.then(() => "no failure", String);

/** `connect()` gives a new connection to one new file. `device.said` is what the service answers next. */
export function deviceFor({ Client, SqliteCopy }, connect) {
  let token = 0;
  const device = {
    user: "ann",
    said: {},
    layouts: { products: PRODUCTS, notes: NOTES },
    statements: [],
    connect,
  };
  async function fetch(url, { body }) {
    const [asked, said] = [JSON.parse(body), device.said];
    if (asked.calls)
      return Response.json({ results: asked.calls.map(({ body }) => ({ body: { id: "7", ...body } })) });
    device.said = said.next ?? {};
    const parts = Object.keys(asked.feeds).flatMap((feed) =>
      said[feed] === 410
        ? [{ feed, status: 410, error: { code: "TOKEN_EXPIRED", message: "" } }]
        : [
            { feed, phase: "changes", limit: null, key: ["id"], ...device.layouts[feed] },
            ...(said[feed] ?? []),
            { token: `${++token}` },
          ],
    );
    parts.push({ consistent: !said.next, caller: device.user, idempotency_days: 30 });
    const text = `${parts.map((chunk) => `${JSON.stringify({ chunk })}\n`).join("")}{"done":true}\n`;
    return new Response(text.replace(/"<(.*?)>"/g, "$1"), {
      headers: { "content-type": "application/x-ndjson" },
    });
  }
  const paths = { products: "/products/", notes: "/notes/" };
  device.open = () => {
    const driver = connect();
    const execute = (sql, values) => (device.statements.push(sql), driver.execute(sql, values));
    const client = new Client("http://127.0.0.1", { credential: () => jwt(device.user), fetch });
    return client.replica(new SqliteCopy({ execute }), paths, { writes: paths, shared: ["products"] });
  };
  device.sync = (replica, said) => ((device.said = said), replica.sync());
  device.stocked = async () => {
    const replica = device.open();
    await device.sync(replica, { products: STOCK, notes: [{ entry: { id: "1", text: "ann's" } }] });
    return replica;
  };
  return device;
}

export const CHECKS = {
  async "a query sees numbers as numbers, with the queued writes among them"(device, same) {
    const shop = await device.stocked();
    await shop.write((write) => {
      write.create("products", { name: "Pot", price: "50.5" });
      write.update("products", 2, { price: 75 });
      write.delete("products", 3);
    });
    const dear = "select name, price from products where price > ? and ? order by price";
    const expected = [
      { name: "Pot", price: 50.5 },
      { name: "Mug", price: 75 },
    ];
    same(await shop.query(dear, [50, true]), expected);
    const again = device.open();
    same(await again.query(`with dear as (${dear}) select * from dear`, [50, true]), expected);
    await again.dismiss(again.getSnapshot().writes[0].key);
    same(await again.query(dear, [50, true]), [{ name: "Urn", price: 100 }]);
  },

  async "every kind of value comes back as it was sent, under any name"(device, same) {
    const kinds = {
      id: "bigint",
      big: "bigint",
      wide: "decimal",
      narrow: "decimal",
      ratio: "float",
      open: "boolean",
    };
    const properties = {
      ...kinds,
      code: "text",
      doc: "json",
      tags: "array",
      'x" ?': "integer",
      CODE: "text",
    };
    device.layouts.products = { properties, types: { narrow: "numeric(15,2)" } };
    const full = {
      ...{
        id: "9007199254740993",
        big: "-9223372036854775807",
        wide: "12345678901234567890.10",
        narrow: "-9999999999999.90",
      },
      ...{
        ratio: 0.1,
        open: false,
        code: "007",
        doc: { long: "é".repeat(2000) },
        tags: ["1", null],
        'x" ?': 5,
        CODE: "名",
      },
    };
    const empty = {
      ...Object.fromEntries(Object.keys(full).map((name) => [name, null])),
      id: "2",
      ratio: "NaN",
      narrow: "NaN",
    };
    const entries = [full, empty, { ...empty, id: "3", ratio: "-Infinity" }];
    await device.sync(device.open(), { products: entries.map((entry) => ({ entry })) });
    const shop = device.open();
    await shop.load();
    same(shop.feed("products").getSnapshot().entries, entries);
    same(await shop.query("select id from products where ratio < 0"), [{ id: 3 }]);
    same(shop.feed("products").get("9007199254740992"), undefined);
    same(await shop.query("select wide_text, CODE_ from products where open = 0"), [
      { wide_text: full.wide, CODE_: "名" },
    ]);
  },

  async "a long number in JSON keeps its digits"(device, same) {
    device.layouts.products = { properties: { id: "text", doc: "json" }, types: {} };
    const shop = device.open();
    await device.sync(shop, { products: [{ entry: { id: "a", doc: ["<1234567890123456789>"] } }] });
    await shop.dismiss(await shop.write((write) => write.update("products", "a", { doc: 1 })));
    same(await shop.query("select doc from products"), [{ doc: "[1234567890123456789]" }]);
  },

  async "a watch runs again only when a table that it reads has changed"(device, same) {
    const shop = await device.stocked();
    await shop.query("create view cheap as select name from products where price < 20");
    await shop.write((write) => write.update("products", 1, { name: "Queued" }));
    const [sql, heard] = ["select name from cheap", []];
    const cheap = shop.watch(sql);
    const stop = cheap.subscribe(({ rows }) => heard.push(rows.map(({ name }) => name).join()));
    const [first, runs] = [
      cheap.getSnapshot(),
      () => device.statements.filter((each) => each === sql).length,
    ];
    await shop.dismiss(await shop.write((write) => write.create("notes", { text: "x" })));
    same([first.rows, runs(), cheap.getSnapshot() === first], [[{ name: "Mug" }], 1, true]);

    await shop.write((write) => write.update("products", 3, { name: "Large urn" }));
    same([runs(), cheap.getSnapshot() === first], [2, true]);
    await device.sync(shop, { products: [product(1, "Kettle", "5.00", 2)] });
    await settled();
    stop();
    await device.sync(shop, { products: [{ removed: "2" }] });
    await settled();
    same([heard, cheap.getSnapshot().rows], [["Kettle,Mug"], [{ name: "Kettle" }]]);
  },

  async "a watch waits for its table, tells of a mistake, and follows the application's own tables"(
    device,
    same,
  ) {
    const shop = device.open();
    const [names, wrong] = [shop.watch("select name from products limit 1"), shop.watch("select nothing_")];
    same(names.getSnapshot(), { rows: [], loaded: false, error: null });
    same(await shop.query("select * from products"), []);
    same(/after sync/.test(await failureOf(shop.query("create index i on products (name)"))), true);
    same(
      [names.getSnapshot(), /no such column/.test(wrong.getSnapshot().error)],
      [{ rows: [], loaded: true, error: null }, true],
    );
    await device.sync(shop, { products: STOCK });
    same(names.getSnapshot().rows, [{ name: "Kettle" }]);

    await shop.query("create table log (id)");
    await shop.query(
      "create trigger logging after insert on notes begin insert into log values (new.id); end",
    );
    const logged = shop.watch("select count(*) as n from log");
    const counts = [logged.getSnapshot().rows[0].n];
    await shop.query("insert into log values (0)");
    counts.push(logged.getSnapshot().rows[0].n);
    await device.sync(shop, { notes: [{ entry: { id: "1", text: "a" } }] });
    same([...counts, logged.getSnapshot().rows[0].n], [0, 1, 2]);
  },

  async "indexes and views outlast a new read with other columns"(device, same) {
    const shop = await device.stocked();
    await shop.query("create index by_name on products (name)");
    await shop.query("create view named as select name from products indexed by by_name where name > 0");
    device.layouts.products = { properties: { id: "integer", name: "integer", rank: "integer" }, types: {} };
    await device.sync(shop, {
      products: 410,
      next: { products: [{ entry: { id: "5", name: 10, rank: 1 } }] },
    });
    same(await shop.query("select * from named"), [{ name: 10 }]);
    same(await shop.query("select price, rank from products"), [{ price: null, rank: 1 }]);
  },

  async "SQL shows nobody another user's rows"(device, same) {
    const shop = await device.stocked();
    await shop.write((write) => write.update("products", 1, { name: "ann's kettle" }));
    const sql = "select text from notes union all select name from products where id = 1";
    const [watch, anns] = [shop.watch(sql), [{ text: "ann's" }, { text: "ann's kettle" }]];
    same(watch.getSnapshot().rows, anns);
    device.user = "bob";
    same([await shop.query(sql), watch.getSnapshot().rows], [[{ text: "Kettle" }], [{ text: "Kettle" }]]);
    device.user = "ann";
    same(await shop.query(sql), anns);
    same([await shop.signOut(), watch.getSnapshot().rows], [1, [{ text: "Kettle" }]]);
    same(await shop.query("select * from _wakeline_aside_rows"), []);
  },

  async "a file that another program has turned to its user shows this one nothing of theirs"(device, same) {
    const anns = await device.stocked();
    const watch = anns.watch("select text from notes");
    device.user = "bob";
    await device.sync(device.open(), { notes: [{ entry: { id: "2", text: "bob's" } }] });
    device.user = "ann";
    same([anns.feed("notes").get(2), watch.getSnapshot().rows], [undefined, []]);
    same(await anns.query("select text from notes"), [{ text: "ann's" }]);
  },

  async "a reply that cannot be stored whole moves no table, and a full disk loses no write"(device, same) {
    const shop = await device.stocked();
    await shop.query(
      "create trigger full before insert on notes begin select raise(fail, 'database or disk is full'); end",
    );
    const said = { products: [{ removed: "1" }], notes: [{ entry: { id: "2", text: "b" } }] };
    same(/no room/.test(await failureOf(device.sync(shop, said))), true);
    await shop.write((write) => write.delete("products", 2));
    const both = shop.write((write) => (write.delete("products", 3), write.create("notes", {})));
    same(/no room/.test(await failureOf(both)), true);
    same(
      [await shop.query("select id from products"), shop.getSnapshot().writes.length],
      [[{ id: 1 }, { id: 3 }], 1],
    );
  },

  async "a file of another format, or another program's, is refused and left as it is"(device, same) {
    await device.stocked();
    const driver = device.connect();
    for (const [pragma, message] of [
      ["user_version = 3", /newer Wakeline/],
      ["application_id = 1", /not a replica/],
    ]) {
      driver.execute(`pragma ${pragma}`, []);
      device.statements.length = 0;
      const shop = device.open();
      const watch = shop.watch("select 1");
      watch.getSnapshot();
      same(message.test(await failureOf(shop.query("select 1"))), true);
      await settled();
      same(message.test(watch.getSnapshot().error), true);
      same(
        device.statements.filter(
          (sql) => !/^(select|begin|rollback|savepoint|release|pragma busy_timeout)/.test(sql),
        ),
        [],
      );
    }
  },

  async "a table that was dropped is read again"(device, same) {
    await (await device.stocked()).query("drop table products");
    const shop = device.open();
    await shop.load();
    same(shop.getSnapshot().complete, false);
    await device.sync(shop, { products: STOCK.slice(2) });
    same(await shop.query("select name from products"), [{ name: "Urn" }]);
  },

  async "opening the file and following it reads no table whole"(device, same) {
    await device.stocked();
    device.statements.length = 0;
    const shop = device.open();
    shop.subscribe(() => {});
    await device.sync(shop, { products: [product(2, "Cup", "9.00", 2)] });
    same([shop.feed("products").get(2).name, shop.getSnapshot().complete], ["Cup", true]);
    same(
      device.statements.filter((sql) => /from "products"(?! where id = \?)/.test(sql)),
      [],
    );
  },
};
