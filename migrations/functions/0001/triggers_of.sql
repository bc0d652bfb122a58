-- The triggers that write to a table's inbox, wherever they are. `cloned` ones belong to partitions.
create function wakeline.triggers_of(tracked integer)
returns table (relation oid, name name, enabled "char", arguments bytea, cloned boolean)
language sql stable as $$
    select tgrelid, tgname, tgenabled, tgargs, tgparentid <> 0 from pg_trigger
    where tgfoid = 'wakeline.capture'::regproc and position(tracked::text::bytea || '\x00'::bytea in tgargs) = 1
$$
