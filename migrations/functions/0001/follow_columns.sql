-- Carries renamed columns over to their new names in every stored image, and erases those that were
-- dropped or excluded. Returns the table with its columns and key so changed.
create function wakeline.follow_columns(t wakeline.tables, present jsonb) returns wakeline.tables
language plpgsql as $$
declare
    names text[] := wakeline.names_of(present);
    known text[] := wakeline.names_of(t.columns);
    renames jsonb;
    gone text[];
begin
    -- Where a name passes from one column to another, an image does not show which it means. That
    -- is no rename: the values are compared instead.
    select coalesce(jsonb_object_agg(was ->> 'name', c ->> 'name'), '{}') into renames
    from jsonb_array_elements(t.columns) was join jsonb_array_elements(present) c on was -> 'number' = c -> 'number'
    where was ->> 'name' <> all(names) and c ->> 'name' <> all(known)
        and t.origin = wakeline.origin_of(wakeline.relation_of(t));
    gone := array(select unnest(known) except select unnest(names));
    if cardinality(gone) > 0 then
        gone := gone || t.excluded;
        update wakeline.inbox set before = wakeline.renamed(before, renames) - gone, after = wakeline.renamed(after, renames) - gone
        where table_id = t.id;
        update wakeline.changes set image = wakeline.renamed(image, renames) - gone where table_id = t.id and image ?| gone;
        delete from wakeline.lookups where table_id = t.id and t.lookups ?| gone;
        t.lookups := case when t.lookups ?| gone then '{}' else t.lookups end;
    end if;
    t.key := array(select coalesce(renames ->> name, name) from unnest(t.key) name);
    t.columns := (
        select coalesce(jsonb_agg(c || jsonb_strip_nulls(jsonb_build_object('name', renames -> (c ->> 'name')))), '[]')
        from jsonb_array_elements(t.columns) c
    );
    return t;
end $$
