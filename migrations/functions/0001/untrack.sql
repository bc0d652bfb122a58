-- Ends capture and deletes the table's changelog. Returns whether it was tracked.
create function wakeline.untrack(name text) returns boolean
language plpgsql as $$
declare
    tracked integer := wakeline.tracked_id(name);
    relation oid;
begin
    if tracked is null then
        return false;
    end if;
    relation := wakeline.relation_of(wakeline.locked(tracked));
    -- The long deletes come first: once the trigger is dropped, writers wait for the commit.
    delete from wakeline.changes where table_id = tracked;
    delete from wakeline.lookups where table_id = tracked;
    delete from wakeline.seals where table_id = tracked;
    delete from wakeline.inbox where table_id = tracked;
    perform wakeline.run_ddl(
        array(select format('drop trigger %I on %s', g.name, g.relation::regclass) from wakeline.triggers_of(tracked) g where not cloned),
        relation, '10min'
    );
    delete from wakeline.inbox where table_id = tracked;
    delete from wakeline.tables where id = tracked;
    return true;
end $$
