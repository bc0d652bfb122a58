-- Takes a table's seal lock until the transaction ends. Whoever writes to its changelog holds it.
create function wakeline.locked(tracked integer) returns wakeline.tables
language plpgsql as $$
declare
    t wakeline.tables;
begin
    select * into t from wakeline.tables where id = tracked for no key update;
    if not found then
        raise exception 'The table is no longer tracked. Run: wakeline track TABLE' using errcode = 'WK001';
    end if;
    -- A position that a crash took back could be given again to another change.
    if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
    end if;
    return t;
end $$
