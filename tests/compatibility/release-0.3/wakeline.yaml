components:
  orders:
    entity:
      table: orders
      created: placed_at
      relations: { lines: { many: lines, by: { id: order_id } } }
    exposition:
      /:
        anonymous: true
        /feed:
          GET:
            endpoint: stream
            io:output: true
            query: { criteria: "status!=cancelled;", limit: { value: 4, range: [1, 100] } }
        /with-lines:
          GET:
            endpoint: stream
            io:output: [id, VERSION, total, lines.count]
            query: { limit: { value: 4 } }
        /of/:customer: { GET: { endpoint: stream, io:output: [id, total, VERSION] } }
        /:id/history: { GET: { endpoint: history, io:output: [id, status, VERSION] } }
  lines:
    entity: { table: lines }
    exposition:
      /feed: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 4 } } } }
  notes:
    entity: { table: notes }
    exposition:
      /:
        anonymous: true
        GET: { endpoint: stream, io:output: true }
        POST: { endpoint: create, io:input: [text], io:output: true }
        /:id: { PATCH: { endpoint: update, io:input: [text], io:output: true } }
