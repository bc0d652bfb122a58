-- Brings a table's trigger up to date after a migration. It locks writers out until its transaction
-- ends, so it gets one of its own, ahead of reconcile().
create function wakeline.attach(tracked integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables := wakeline.following_renames(wakeline.locked(tracked));
    fault text := wakeline.fault(t);
    relation oid := wakeline.relation_of(t);
begin
    if fault is not null then
        raise exception '%', fault using errcode = 'WK001';
    end if;
    update wakeline.tables set excluded = t.excluded, excluded_numbers = t.excluded_numbers
    where id = tracked and (excluded, excluded_numbers) <> (t.excluded, t.excluded_numbers);
    -- A restore of this table may be about to create its trigger under the usual name.
    perform wakeline.run_ddl(wakeline.trigger_ddl(t, 'wakeline_' || relation), relation, '2s');
end $$
