components:
  customers:
    entity:
      table: customers
      properties: { title: name }
      relations:
        head: { one: customers, by: { parent: id } }
        members: { many: members, by: { id: customer }, criteria: "active==true,login=in=(a,null)" }
  members:
    entity: { table: members }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true } }
  orders:
    entity:
      table: orders
      created: placed_at
      updated: touched_at
      relations:
        buyer: { one: customers, by: { customer: id } }
        lines: { many: lines, by: { id: order_id } }
        big: { many: lines, by: { id: order_id }, criteria: "quantity>1;sale.buyer.title=gt=a" }
    exposition:
      /:
        anonymous: true
        /all: { GET: { endpoint: stream, io:output: true } }
        /newest:
          GET:
            endpoint: stream
            io:output: [id, VERSION, sum, CREATED, UPDATED]
            query:
              criteria: "(status==open,status=gt=m);CREATED>0;"
              sort: CREATED:desc
              selectors: [status, tags, id, UPDATED]
              skip_unchanged: true
        /of/:customer/:status: { GET: { endpoint: stream, io:output: [id, VERSION, total] } }
        /one/:id: { GET: { endpoint: stream, io:output: [total, id, VERSION] } }
        /nested:
          GET:
            endpoint: stream
            io:output: [id, VERSION, total, buyer.title, buyer.head.id, lines.id, lines.VERSION, big.quantity]
            query: { selectors: [total, status, buyer.title, lines.id, buyer.members.login, CREATED] }
        /member/:login:
          GET:
            map:segments: { buyer.members.login: login }
            endpoint: stream
            io:output: [id, VERSION, status]
            query: { criteria: "buyer.title=contains=n;", sort: id:desc, skip_unchanged: true }
  lines:
    entity:
      table: lines
      relations: { sale: { one: orders, by: { order_id: id } } }
    exposition:
      /: { anonymous: true, GET: { endpoint: stream, io:output: true } }
      /of/:customer:
        anonymous: true
        GET:
          endpoint: stream
          map:segments: { sale.customer: customer }
          io:output: [id, VERSION, sale.CREATED]
