"""The tables and routes of a run. Money only moves inside a branch, so each branch always sums to 0."""

BRANCHES = ("north", "south", "east")
TABLES = f"""
    create table accounts (id integer primary key, branch text not null, balance integer not null default 0);
    create index on accounts (branch, id);
    insert into accounts
    select n, (array{list(BRANCHES)})[1 + n % {len(BRANCHES)}] from generate_series(1, 90) n;
    create table receipts (id text primary key, writer text not null);
    create index on receipts (writer, id);
"""
MOST_ACCOUNTS = 150
MANIFEST = """
    components:
      accounts:
        entity: { table: accounts }
        exposition:
          /:
            auth:anyone: true
            GET: { endpoint: stream, io:output: true, query: { limit: { value: 100, range: [1, 500] } } }
            /:branch:
              GET: { endpoint: stream, io:output: true, query: { limit: { value: 100, range: [1, 500] } } }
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
