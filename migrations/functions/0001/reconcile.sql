-- Accounts for whatever happened to a table behind its trigger's back, and records its fingerprint.
-- The first call copies the existing rows. Returns how many changes it had to append.
--
-- The fingerprint is taken before anything is compared, so what happens meanwhile is noticed next
-- time. Each column has a stamp, which tokens depend on; it is renewed when the column's stored
-- values or their meaning changed with no change to tell clients so (G8). Writers are never blocked.
create function wakeline.reconcile(tracked integer, thorough boolean default false) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables := wakeline.locked_with_table(tracked);
    relation oid := wakeline.relation_of(t);
    present jsonb;
    print record;
    start bigint;
    known text[] := wakeline.names_of(t.columns);
    names text[];
    redefined text[];
    suspects text[];
    open bigint[];
    appended bigint := 0;
begin
    if relation is null or wakeline.is_settled(t) and not thorough then
        return 0;
    end if;
    t.types := wakeline.types_of(relation);
    print := wakeline.fingerprint(t);
    if wakeline.relation_of(t) is distinct from relation or wakeline.following_renames(t)::text <> t::text
        or wakeline.fault(t) is not null or cardinality(wakeline.trigger_ddl(t, 'wakeline')) > 0
    then
        return 0; -- It changed again after attach().
    end if;

    -- A type can be altered under an open transaction, whose images keep the old labels and attributes.
    -- So the table is compared again when such a straggler has ended.
    open := wakeline.still_open(t.stragglers);
    thorough := thorough or open <> t.stragglers or print.definitions is distinct from t.definitions;
    if print.definitions <> t.definitions then
        open := wakeline.writers_of(relation);
    elsif t.origin <> wakeline.origin_of(relation) then
        open := '{}';
    end if;

    present := wakeline.columns_of(relation, t.excluded);
    names := wakeline.names_of(present);
    -- A write may have met other columns than those before and after. Only the inbox shows it: of one
    -- transaction's images that fail to cancel, sealing may keep any.
    thorough := thorough or exists (
        select from wakeline.inbox, lateral (values (before), (after)) images(image)
        where table_id = tracked and not (wakeline.has_columns(image, known) or wakeline.has_columns(image, names))
    );
    t := wakeline.follow_columns(t, present);
    update wakeline.tables set key = t.key, lookups = t.lookups where id = tracked;
    start := wakeline.head(tracked);
    perform wakeline.seal(tracked);

    select
        coalesce(array_agg(c ->> 'name') filter (where was is null or wakeline.is_retyped(was, c)), '{}'),
        coalesce(array_agg(c ->> 'name') filter (where was -> 'xmin' <> c -> 'xmin' or was -> 'number' <> c -> 'number'), '{}'),
        thorough or bool_or(was is null or was -> 'type' <> c -> 'type' or was -> 'number' <> c -> 'number')
    into redefined, suspects, thorough
    from jsonb_array_elements(present) c left join jsonb_array_elements(t.columns) was on was -> 'name' = c -> 'name';

    -- With the same files, triggers and column types, no value can have changed unseen. But a write may
    -- have met two columns that had swapped their names.
    thorough := thorough or print.storage is distinct from (select storage from wakeline.tables where id = tracked)
        or cardinality(suspects) > 1 and wakeline.head(tracked) > start;
    update wakeline.tables set
        key = wakeline.key_of(relation), relations = wakeline.tree(relation), types = t.types,
        origin = wakeline.origin_of(relation), layout = print.layout, storage = print.storage,
        definitions = print.definitions, stragglers = open
    where id = tracked;
    if thorough then
        select * into redefined, appended from wakeline.repair(
            t, names, case when t.origin = wakeline.origin_of(relation) then suspects else '{}' end, redefined
        );
    end if;
    perform wakeline.seal(tracked);

    -- Equal values of a new type may differ as text, which is what lookups hold.
    update wakeline.tables set revision = gen_random_uuid(), lookups = lookups - redefined, columns = (
        select jsonb_agg(c || case
            when c ->> 'name' <> all(redefined) then wakeline.restricted(was, '{stamp, since, since_at}')
            when t.revision is null then jsonb_build_object('stamp', gen_random_uuid(), 'since', 0, 'since_at', null)
            else jsonb_build_object('stamp', gen_random_uuid(), 'since', wakeline.head(tracked), 'since_at', clock_timestamp())
        end order by c -> 'number')
        from jsonb_array_elements(present) c left join jsonb_array_elements(t.columns) was on was -> 'name' = c -> 'name'
    ) where id = tracked;
    return appended;
end $$
