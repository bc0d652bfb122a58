components:
  members:
    entity: { table: members }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 3 } } } }
  customers:
    entity:
      table: customers
      relations:
        members: { many: members, by: { code: customer }, criteria: "active==true;login!=null" }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 3 } } } }
  items:
    entity: { table: items }
  events:
    entity: { table: events }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 500 } } } }
  sales:
    entity:
      table: sales
      created: placed_at
      updated: changed_on
      properties: { amount: total }
      relations:
        buyer: { one: customers, by: { customer: code } }
        items: { many: items, by: { id: sale_id }, criteria: count>0 }
      computed:
        doubled: amount * 2
        city: { from: buyer.city }
        pieces: { sum: items.count }
        item_count: { count: items }
        least: { min: items.count }
        most: { max: items.count }
        usual: { avg: items.count }
        worth: doubled * pieces
    exposition:
      /:
        anonymous: true
        GET:
          endpoint: stream
          io:output: [id, VERSION, CREATED, UPDATED, customer, status, amount, tags, remark, rep]
          query: { limit: { value: 3 } }
        /open:
          GET:
            endpoint: stream
            io:output: [id, VERSION, status]
            query:
              criteria: "(status=out=(cancelled,null),amount<=3);"
              sort: "CREATED:desc"
              limit: { value: 3 }
        /quiet:
          GET:
            endpoint: stream
            io:output: [id, status]
            query: { skip_unchanged: true, limit: { value: 3 } }
        /of/:name:
          GET:
            endpoint: stream
            map:segments: { customer: name }
            io:output: [id, VERSION, amount]
            query: { limit: { value: 3 } }
        /nested:
          GET:
            endpoint: stream
            io:output: [id, VERSION, amount, status, buyer.name, buyer.members.login, items.count]
            query: { criteria: "status!=cancelled;", limit: { value: 3 } }
        /computed:
          GET:
            endpoint: stream
            io:output: [id, VERSION, doubled, city, pieces, item_count, least, most, usual, worth]
            query: { search: [remark, buyer.name], limit: { value: 3 } }
        /doubled:
          GET: { endpoint: stream, io:output: [id, VERSION, doubled], query: { limit: { value: 3 } } }
        /searched:
          GET:
            endpoint: stream
            io:output: [id, VERSION, remark]
            query: { search: [remark, rep], limit: { value: 3 } }
        /by-status:
          GET:
            endpoint: totals
            query:
              group: [status, city]
              totals:
                { sales: count, revenue: { sum: worth }, largest: { max: amount }, mean: { avg: amount } }
              selectors: [amount]
              search: [remark]
        /in/:city:
          GET:
            endpoint: stream
            map:segments: { buyer.city: city }
            io:output: [id, VERSION, amount]
            query: { limit: { value: 3 } }
      /mine:
        auth:anyone: true
        GET:
          endpoint: stream
          map:claims: { rep: sub }
          io:output: [id, VERSION, amount]
          query: { limit: { value: 3 } }
        /total:
          GET:
            endpoint: totals
            map:claims: { rep: sub }
            query: { group: [], totals: { revenue: { sum: amount } } }
      /ours:
        auth:anyone: true
        GET:
          endpoint: stream
          map:claims: { buyer.members.login: sub }
          io:output: [id, VERSION, amount, buyer.name]
          query: { limit: { value: 3 } }
  orders:
    entity: { table: orders }
    exposition:
      /:
        auth:anyone: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [owner, title, price], io:output: true }
        /mine:
          GET: { endpoint: stream, map:claims: { owner: sub }, io:output: true }
          POST: { endpoint: create, map:claims: { owner: sub }, io:input: [title], io:output: true }
        /:id:
          PATCH: { endpoint: update, io:input: [title, price], io:output: true }
          DELETE: { endpoint: delete }
  lines:
    entity: { table: lines }
    exposition:
      /:
        auth:anyone: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [order_id, product], io:output: true }
