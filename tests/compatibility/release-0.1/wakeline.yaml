components:
  orders:
    entity: { table: orders, created: placed_at }
    exposition:
      /:
        anonymous: true
        /feed:
          GET:
            endpoint: stream
            io:output: true
            query: { criteria: "status!=cancelled;", limit: { value: 4, range: [1, 100] } }
        /of/:customer: { GET: { endpoint: stream, io:output: [id, total, VERSION] } }
        /:id/history: { GET: { endpoint: history, io:output: [id, status, VERSION] } }
  lines:
    entity: { table: lines }
    exposition:
      /feed: { anonymous: true, GET: { endpoint: stream, io:output: true, query: { limit: { value: 4 } } } }
