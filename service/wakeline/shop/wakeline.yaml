# Staff see and change everything. A rep's routes are under /mine, and reach their own customers alone.

pages: pages

components:
  store.orders:
    entity:
      table: orders
      created: placed_at
      relations:
        buyer: { one: store.customers, by: { customer_id: id } }
        lines: { many: store.lines, by: { id: order_id } }
      computed:
        number: "'#' || left(id, 8)"
        customer: { from: buyer.name }
        plain_name: { from: buyer.plain_name }
        rep: { from: buyer.rep.name }
        goods: { sum: lines.amount }
        dollars: round(goods + charges / 100.0, 2)
        total: (dollars * 100)::float8 # In whole cents. A bigint would be sent as a string.
    operations: wakeline.shop.orders
    exposition:
      /:
        auth:role: staff
        GET: # The back office's live list.
          endpoint: stream
          io:output: [id, VERSION, number, customer, rep, status, charges, total, placed_at,
                      lines.product_id, lines.quantity, lines.price, lines.product.name]
          query:
            selectors: [id, number, customer, plain_name, status, total, placed_at, buyer.rep_id]
            search: [number, plain_name]
        POST: { endpoint: enter, io:output: [id, customer, status, total, CREATED, VERSION] }
      /new:
        auth:role: staff
        POST: { endpoint: create, io:input: [customer_id], io:output: [id] }
      /sheet:
        auth:role: staff
        GET: # The same list with a clerk's columns, to download as CSV.
          endpoint: stream
          io:output: [id, number, customer, rep, status, dollars, placed_at, VERSION]
          query:
            selectors: [id, number, customer, plain_name, status, total, placed_at, buyer.rep_id]
            search: [number, plain_name]
      /by-status:
        auth:role: staff
        GET:
          endpoint: totals
          query:
            group: [status]
            totals: { orders: count, revenue: { sum: dollars } }
            selectors: [number, plain_name, buyer.rep_id]
            search: [number, plain_name]
      /mine:
        auth:role: rep
        GET:
          endpoint: stream
          map:claims: { buyer.rep_id: sub }
          io:output: [id, VERSION, number, customer, rep, status, charges, total, placed_at,
                      lines.product_id, lines.quantity, lines.price, lines.product.name]
          query:
            selectors: [id, number, customer, plain_name, status, total, placed_at]
            search: [number, plain_name]
        /new:
          POST: { endpoint: create, map:claims: { buyer.rep_id: sub }, io:input: [customer_id], io:output: [id] }
        /sheet:
          GET:
            endpoint: stream
            map:claims: { buyer.rep_id: sub }
            io:output: [id, number, customer, rep, status, dollars, placed_at, VERSION]
            query:
              selectors: [id, number, customer, plain_name, status, total, placed_at]
              search: [number, plain_name]
        /by-status:
          GET:
            endpoint: totals
            map:claims: { buyer.rep_id: sub }
            query:
              group: [status]
              totals: { orders: count, revenue: { sum: dollars } }
              selectors: [number, plain_name]
              search: [number, plain_name]
        /:id:
          PATCH:
            endpoint: update
            map:claims: { buyer.rep_id: sub }
            io:input: [status]
            io:output: [status, total]
            query: { criteria: status!=shipped } # Before and after the write, so a rep neither ships nor undoes it.
          /history:
            GET: { endpoint: history, map:claims: { buyer.rep_id: sub }, io:output: [customer_id, status, charges] }
      /feed:
        auth:role: staff
        GET:
          endpoint: stream
          io:output: [id, customer, status, total, VERSION]
          query:
            criteria: status!=cancelled
            limit: { value: 100, range: [1, 500] }
      /newest:
        auth:role: staff
        GET:
          endpoint: stream
          io:output: [id, customer, status, total, CREATED, VERSION]
          query:
            criteria: status!=cancelled
            sort: CREATED:desc
            limit: { value: 100, range: [1, 500] }
      /:id:
        auth:role: staff
        GET:
          endpoint: get
          io:output: [id, customer, status, total, CREATED, VERSION]
        PATCH:
          endpoint: update
          io:input: [customer_id, status, charges]
          io:output: [id, customer, status, total, CREATED, VERSION]
        DELETE:
          endpoint: delete
        /history:
          GET: { endpoint: history, io:output: [customer_id, status, charges] }
      /exports:
        auth:role: staff
        POST:
          endpoint: export
          io:output: [month, orders, revenue]
        /summary:
          POST:
            endpoint: export
            io:output: true
            flow:compose:
              first: $[0].revenue
              second: $[1].revenue
              total: $[0].revenue + $[1].revenue
              months: $

  store.lines:
    entity:
      table: lines
      relations:
        order: { one: store.orders, by: { order_id: id } }
        product: { one: store.catalog, by: { product_id: id } }
      computed:
        amount: quantity * price
    exposition:
      /:
        auth:role: staff
        POST:
          endpoint: create
          io:input: [order_id, product_id, quantity, price]
          query: { criteria: order.status==pending }
        /of/:order_id/history:
          GET: { endpoint: history, io:output: [id, product_id, quantity, price] }
      /mine:
        auth:role: rep
        POST:
          endpoint: create
          map:claims: { order.buyer.rep_id: sub }
          io:input: [order_id, product_id, quantity, price]
          query: { criteria: order.status==pending }
        /of/:order_id/history:
          GET:
            endpoint: history
            map:claims: { order.buyer.rep_id: sub }
            io:output: [id, product_id, quantity, price]

  store.customers:
    entity:
      table: customers
      relations:
        rep: { one: store.reps, by: { rep_id: id } }
    exposition:
      /:
        auth:role: staff
        GET: { endpoint: stream, io:output: [id, VERSION, name, rep_id], query: { limit: { value: 500 } } }
        POST: { endpoint: create, io:input: [name], io:output: [id] }
        /:id:
          PATCH: { endpoint: update, io:input: [rep_id], io:output: [rep_id] }
      /mine:
        auth:role: rep
        GET:
          endpoint: stream
          map:claims: { rep_id: sub }
          io:output: [id, VERSION, name, rep_id]
          query: { limit: { value: 500 } }

  store.reps:
    entity:
      table: reps
    exposition:
      /:
        auth:role: [staff, rep]
        GET: { endpoint: stream, io:output: [id, VERSION, name] }

  store.categories:
    entity:
      table: categories
    exposition:
      /:
        anonymous: true # As the catalogue is.
        GET: { endpoint: stream, io:output: [id, VERSION, picture] }

  store.catalog:
    entity:
      table: products
    exposition:
      /products:
        anonymous: true # The shop window: anyone may see the goods and their prices.
        GET:
          endpoint: stream
          io:output: [id, supplier, name, category, price, picture, VERSION]
          query:
            limit: { value: 1000 }
      /suppliers:
        auth:role: staff
        GET: { endpoint: totals, query: { group: [supplier], totals: { products: count } } }
      /feed:
        anonymous: true # The same, without pictures.
        GET:
          endpoint: stream
          io:output: [id, supplier, name, category, price, VERSION]
          query:
            limit: { value: 500, range: [1, 1000] }
      /imports/:supplier: # A sheet cannot touch another supplier's products.
        auth:role: staff
        POST:
          endpoint: import
          io:input: [id, name, price]
          io:currency: USD
          io:output: [imported, rejected, problems]
          map:stream:
            property: sheet
            accept: [text/csv, application/vnd.ms-excel, application/vnd.openxmlformats-officedocument.spreadsheetml.sheet]
            limit: 20MiB

  pictures:
    operations: wakeline.shop.pictures
    exposition:
      /thumbnails:
        anonymous: true # It reads and stores nothing, and its input is bounded.
        POST:
          endpoint: thumbnail
          io:output: true
          map:stream:
            property: source
            accept: [image/jpeg, image/png]
            produces: [image/webp, image/jpeg]
            limit: 10MiB

  assistant:
    operations: wakeline.shop.assistant
    exposition:
      /sessions:
        auth:anyone: true # It tells an order's status, and only to someone who knows the order's number.
        POST:
          endpoint: start
          io:output: [instance]
        /:instance:
          POST:
            endpoint: say
            io:input: [message]
            io:output: false
            map:instance: instance
          GET:
            endpoint: transcript
            io:output: [turns]
            map:instance: instance

  billing.invoices:
    operations: wakeline.shop.invoices
    exposition:
      /:id/:offset:
        auth:role: [staff, rep]
        GET:
          io:output: true
          flow:fetch: billing.invoices.locate
