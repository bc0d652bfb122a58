-- Runs DDL without queueing writers behind a long transaction: a request for a lock blocks everyone
-- who comes after it, so it waits only briefly, and tries again.
create function wakeline.run_ddl(statements text[], relation oid, patience interval) returns void
language plpgsql set lock_timeout = '50ms' as $$
declare
    deadline timestamptz := clock_timestamp() + patience;
    statement text;
    attempts integer := 0;
    holders text;
begin
    loop
        begin
            foreach statement in array statements loop
                execute statement;
            end loop;
            return;
        exception when lock_not_available or deadlock_detected then
            holders := (
                select string_agg(distinct l.pid::text, ', ') from pg_locks l
                where l.relation = any(wakeline.tree(run_ddl.relation)) and l.granted and l.pid <> pg_backend_pid()
            );
        end;
        if clock_timestamp() > deadline then
            raise exception 'A transaction (process %) keeps % locked. Let it end, then try again.',
                coalesce(holders, 'unknown'), relation::regclass using errcode = 'WK001';
        end if;
        attempts := attempts + 1;
        if attempts = 2 then
            raise info 'waiting for a transaction on % (process %)', relation::regclass, coalesce(holders, 'unknown');
        end if;
        perform pg_sleep(0.2 + random() * 0.2);
    end loop;
end $$
