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
