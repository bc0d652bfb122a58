"""The tables and routes of a run. Money only moves inside a branch, so each branch always sums to 0."""

BRANCHES = ("north", "south", "east")
COUPONS = 30
TABLES = f"""
    create table accounts (id integer primary key, branch text not null, balance integer not null default 0);
    create index on accounts (branch, id);
    insert into accounts
    select n, (array{list(BRANCHES)})[1 + n % {len(BRANCHES)}] from generate_series(1, 90) n;
    create table branches (name text primary key, region integer not null default 0);
    insert into branches select unnest(array{list(BRANCHES)});
    create table tellers (branch text, login text, primary key (branch, login));
    create index on tellers (login);
    create table receipts (id text primary key, writer text not null);
    create index on receipts (writer, id);
    create table coupons (
        code integer primary key, uid uuid not null default gen_random_uuid(),
        number integer not null unique, branch text not null default 'north',
        balance integer not null default 0
    );
    insert into coupons (code, number) select n, n from generate_series(1, {COUPONS}) n;
"""
TRACKED = ("accounts", "branches", "tellers", "receipts", "coupons")
MOST_ACCOUNTS = 150
MANIFEST = """
    components:
      accounts:
        entity:
          table: accounts
          relations:
            office: { one: branches, by: { branch: name } }
          computed:
            region: { from: office.region }
            weighted: balance * (region + 1)
        exposition:
          /:
            auth:anyone: true
            GET:
              endpoint: stream
              io:output: [id, branch, balance, VERSION]
              query: { criteria: branch!=vault;, limit: { value: 100, range: [1, 500] } }
            /:branch:
              GET:
                endpoint: stream
                io:output: [id, branch, balance, VERSION]
                query: { limit: { value: 100, range: [1, 500] } }
            /weighted:
              GET:
                endpoint: stream
                io:output: [id, branch, balance, weighted, office.richest, VERSION]
                query:
                  criteria: branch!=vault;
                  search: [branch, office.tellers.login]
                  limit: { value: 100, range: [1, 500] }
            /by-region:
              GET:
                endpoint: totals
                query:
                  criteria: branch!=vault;
                  group: [region]
                  totals: { holders: count, balance: { sum: balance }, most: { max: weighted } }
                  selectors: [balance]
            /of/:login:
              GET:
                endpoint: stream
                map:segments: { office.tellers.login: login }
                io:output: [id, branch, balance, office.region, VERSION]
                query: { limit: { value: 100, range: [1, 500] } }
      coupons:
        entity: { table: coupons }
        exposition:
          /:
            auth:anyone: true
            GET:
              endpoint: stream
              io:output: [id, number, branch, balance, VERSION]
              query: { limit: { value: 100, range: [1, 500] } }
      tellers:
        entity: { table: tellers }
      branches:
        entity:
          table: branches
          relations:
            accounts: { many: accounts, by: { name: branch } }
            tellers: { many: tellers, by: { name: branch } }
          computed:
            held: { count: accounts }
            richest: { max: accounts.balance }
            exact_balance: { sum: accounts.balance }
            balance: exact_balance::integer
        exposition:
          /:
            auth:anyone: true
            GET:
              endpoint: stream
              io:output: [id, region, accounts.balance, VERSION]
              query: { limit: { value: 100, range: [1, 500] } }
            /sums:
              GET:
                endpoint: stream
                io:output: [id, held, richest, balance, VERSION]
                query: { limit: { value: 100, range: [1, 500] } }
      receipts:
        entity: { table: receipts }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, io:output: true, query: { limit: { value: 100, range: [1, 500] } } }
            POST: { endpoint: create, io:input: [id, writer], io:output: true }
      worker:
        operations: worker.py
        exposition:
          /: { anonymous: true, GET: { endpoint: identify, io:output: true } }
"""
FILES = {
    "worker.py": """
        import os

        from wakeline import operation

        @operation
        async def identify() -> dict:
            return {"pid": os.getpid(), "server": os.getppid()}
    """
}
