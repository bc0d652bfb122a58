-- Takes a table's seal lock and keeps migrations off the table. Null where the table is missing.
--
-- A migration that holds the table may ask for the seal lock, and untrack() holds the seal lock while
-- it asks for the table. So this never waits for one while it holds the other.
create function wakeline.locked_with_table(tracked integer) returns wakeline.tables
language plpgsql as $$
declare
    t wakeline.tables;
begin
    loop
        begin
            t := wakeline.locked(tracked);
            execute format('lock table %I.%I in access share mode nowait', t.schema_name, t.table_name);
            return t;
        exception
            when undefined_table or invalid_schema_name then return null;
            when lock_not_available then perform pg_sleep(0.05);
        end;
    end loop;
end $$
