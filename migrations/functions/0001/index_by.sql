-- From the head on, indexes a table's changes by the values of these columns.
create function wakeline.index_by(tracked integer, names text[]) returns void
language plpgsql as $$
declare
    t wakeline.tables := wakeline.locked(tracked);
begin
    update wakeline.tables
    set revision = gen_random_uuid(),
        lookups = (select jsonb_object_agg(name, wakeline.head(tracked)) from unnest(names) name) || t.lookups
    where id = tracked and not t.lookups ?& names;
end $$
