-- The open transactions that may have written to a table. The caller's own must have an id already.
create function wakeline.writers_of(relation oid) returns bigint[]
language sql as $$
    -- A transaction locks the short ids of its subtransactions too. The oldest is its own.
    select array(
        select pg_current_xact_id()::text::bigint - max(age(transactionid)) from pg_locks
        where locktype = 'transactionid' and mode = 'ExclusiveLock' and virtualtransaction in (
            select virtualtransaction from wakeline.locks_on(writers_of.relation) where mode = 'RowExclusiveLock'
        )
        group by virtualtransaction
    )
$$
