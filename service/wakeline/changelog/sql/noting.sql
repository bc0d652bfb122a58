-- Noticing a migration, and recording what work it leaves.

-- Whether the table's record describes the table as this snapshot sees it.
create function wakeline.is_noted(t wakeline.tables) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    present record := wakeline.fingerprint(t);
begin
    return coalesce((present.layout, present.storage, present.definitions) = (t.layout, t.storage, t.definitions), false);
end $$;

-- Whether the changelog and the inbox account for the table as this snapshot sees it.
create function wakeline.is_settled(t wakeline.tables) returns boolean
language plpgsql stable as $$
begin
    return t.comparison is null and t.rewritten = '{}' and not t.settling and wakeline.is_noted(t);
end $$;

-- Brings a table's record up to the catalog, and says there what work is left. It reads no change, rewrites
-- nothing and needs no seal lock. It must begin its transaction, and follow mend_triggers().
--
-- Writes made around a migration may have met columns or types that nobody saw: a name that two columns
-- swapped, a label that was renamed back. All such transactions are older than this one, so they are
-- called doubtful, and sealing checks their entities against the table. A whole comparison is due only
-- where rows can have changed with no write at all. Where only some columns can have, those are *settling*:
-- they are compared while the table goes on being sealed, and only their readers wait.
create function wakeline.note_migration(tracked integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables := wakeline.record_of(tracked);
    relation oid := wakeline.relation_of(t);
    members oid[] := wakeline.with_partitions(relation);
    types oid[] := wakeline.types_of(relation);
    same_table boolean;
    print record;
    moved record;
    own bigint;
    refiled oid[];
    whole boolean;
    compare boolean;
begin
    t.types := types;
    print := wakeline.fingerprint(t);
    t := wakeline.lock_record(tracked);
    own := pg_current_xact_id()::text::bigint;
    if wakeline.is_noted(t) or wakeline.capture_problem(t) is not null or wakeline.trigger_state(t) = 'wrong'
        or wakeline.with_renamed_exclusions(t)::text <> t::text
    then
        return;
    end if;

    same_table := t.origin = wakeline.origin_of(relation);
    refiled := array(
        select key::oid from jsonb_each(wakeline.files_of(t.relations)) where same_table and value <> t.files -> key
    );
    moved := wakeline.follow_columns(t, relation, same_table, refiled <> '{}');
    -- A rewrite changes values only in columns whose rows in the catalog it changes too.
    compare := moved.values_unknown or refiled <> '{}' and moved.rewritten || moved.altered <> '{}';
    whole := not t.relations <@ members
        or t.storage is distinct from wakeline.storage_of(relation, t.relations, t.files)
        or compare and moved.key_slots && (moved.rewritten || moved.altered)
        or print.definitions is distinct from t.definitions
            and not coalesce(t.type_parts <@ wakeline.type_parts_of(t.types), false);
    t.types := types;
    t.key := wakeline.key_of(relation);
    whole := whole or not wakeline.kept_rows(t, refiled)
        or not wakeline.doubt_rows_of(t, array(select unnest(members) except select unnest(t.relations)));
    compare := compare or whole;

    update wakeline.tables o set
        revision = gen_random_uuid(), key = t.key, columns = moved.columns, former_slots = moved.former_slots,
        previous_slots = case when wakeline.slots_of(moved.columns) = wakeline.slots_of(o.columns)
            then o.previous_slots else wakeline.slots_of(o.columns) end,
        origin = wakeline.origin_of(relation), relations = members, types = t.types,
        type_parts = wakeline.type_parts_of(t.types), column_count = (select relnatts from pg_class where oid = relation),
        layout = print.layout, storage = print.storage, definitions = print.definitions, files = wakeline.files_of(members),
        doubtful_xid = own,
        doubtful_key_xid = case when moved.key_touched or print.definitions <> o.definitions then own else least(o.doubtful_key_xid, own) end,
        comparison = case when compare then gen_random_uuid() else o.comparison end,
        settling = not whole and case when o.comparison is null then compare or o.settling else o.settling end,
        rewritten = array(select unnest(o.rewritten) union select unnest(moved.rewritten)),
        suspects = array(select unnest(o.suspects) union select unnest(moved.altered) where compare),
        retired = o.retired || moved.retired,
        lookups = case when wakeline.lookups_without(o.lookups, moved.retired) <> o.lookups then '{}' else o.lookups end
    where o.id = tracked returning * into t;
    if not wakeline.is_noted(t) or members <> wakeline.with_partitions(wakeline.relation_of(t)) or types <> wakeline.types_of(relation) then
        raise exception 'The table was migrated again meanwhile.' using errcode = 'serialization_failure';
    end if;
end $$;

-- The table's columns as they are now, each with what it keeps through migrations: its slot, which is its
-- name in every image; what an image without that slot holds; and its stamps, which tokens depend on.
--
-- The lists are of slots. `rewritten` are new or read differently, `altered` may have been given other
-- values, and `retired` are gone. Where `values_unknown`, only a comparison tells what the rows hold.
create function wakeline.follow_columns(
    t wakeline.tables, relation oid, same_table boolean, refiled boolean,
    out columns jsonb, out former_slots jsonb, out rewritten text[], out altered text[], out retired text[],
    out values_unknown boolean, out key_touched boolean, out key_slots text[]
) language plpgsql as $$
declare
    present jsonb := wakeline.columns_of(relation, t.excluded);
    known jsonb := wakeline.slots_of(t.columns);
    key text[] := wakeline.key_of(relation);
begin
    with matched as (
        select c, was, c ->> 'name' = any(key) as in_key,
            coalesce(was ->> 'slot', (c ->> 'name') || case
                when (known || t.former_slots) ? (c ->> 'name') then '#' || left(gen_random_uuid()::text, 8) else ''
            end) as slot,
            case when was is null and same_table and (c -> 'number')::integer > t.column_count
                then wakeline.missing_value(t.relations, c ->> 'name') end as missing,
            -- An image does not show which column it means by a name that has passed from one to another.
            was -> 'name' <> c -> 'name' and (known ? (c ->> 'name') or was ->> 'name' = any(wakeline.names_of(present))) as swapped
        from jsonb_array_elements(present) c left join jsonb_array_elements(t.columns) was
            on case when same_table then was -> 'number' = c -> 'number' else was -> 'name' = c -> 'name' end
    )
    select
        jsonb_agg(c || jsonb_build_object(
            'slot', slot, 'missing', coalesce(was ->> 'missing', nullif(missing, 'null')),
            'stamp', coalesce(was ->> 'stamp', gen_random_uuid()::text), 'since', coalesce(was -> 'since', '0'), 'since_at', was -> 'since_at',
            'order_stamp', case when was -> 'ordering' <> c -> 'ordering' then gen_random_uuid()::text else coalesce(was ->> 'order_stamp', '') end
        ) order by c -> 'number'),
        coalesce(array_agg(slot) filter (where was is null or wakeline.is_retyped(was, c) or in_key and swapped), '{}'),
        coalesce(array_agg(slot) filter (where same_table and (
            -- A partition can give a generated column another expression, which its parent does not show.
            was -> 'xmin' <> c -> 'xmin' or refiled and cardinality(t.relations) > 1 and (c -> 'generated')::boolean and not in_key
        )), '{}'),
        bool_or(coalesce(
            was is null and missing is null or in_key and swapped
                or was -> 'type' <> c -> 'type' and (was ->> 'kind', c ->> 'kind') <> ('text', 'text'),
            false
        )),
        coalesce(bool_or(in_key and was -> 'xmin' <> c -> 'xmin'), false),
        array_agg(slot) filter (where in_key)
    into columns, rewritten, altered, values_unknown, key_touched, key_slots
    from matched;

    retired := array(select value from jsonb_each_text(known) except select c ->> 'slot' from jsonb_array_elements(columns) c);
    select t.former_slots || coalesce(jsonb_object_agg(name, slot), '{}') into former_slots
    from jsonb_each_text(known) each_one(name, slot) where slot is distinct from wakeline.slots_of(columns) ->> name;
    columns := (
        select jsonb_agg(c || jsonb_build_object('former_names', array(
            select name from jsonb_each_text(former_slots) each_one(name, slot)
            where slot = c ->> 'slot' and name <> all(wakeline.names_of(present) || t.excluded)
        )) order by c -> 'number')
        from jsonb_array_elements(columns) c
    );
end $$;

-- Whether a column's values are now shown or compared in another way. A wider integer or a longer
-- text is not, and neither is an enum that gained a label.
create function wakeline.is_retyped(was jsonb, present jsonb) returns boolean
language sql immutable as $$
    select was -> 'kind' <> present -> 'kind'
        or was -> 'collation' <> present -> 'collation'
        or coalesce(was -> 'monetary', '"C"') <> present -> 'monetary'
        or was -> 'type' <> present -> 'type' and present ->> 'kind' <> 'text' and present ->> 'type' <> 'integer'
        or was -> 'labels' <> jsonb_path_query_array(present -> 'labels', '$[*] ? (@ == $labels[*])', was)
$$;

-- Whether none of these tables, which have new files, was truncated.
--
-- Each row that a table holds after a TRUNCATE has been inserted since, and nothing is sealed until the new
-- file is noted. So one that holds more rows than the inbox has inserts for it was only rewritten.
create function wakeline.kept_rows(t wakeline.tables, refiled oid[]) returns boolean
language plpgsql set row_security = off set lock_timeout = '100ms' set jit = off as $$
declare
    member regclass;
    kept boolean;
begin
    foreach member in array refiled loop
        execute format($query$
            select exists (select from only %s offset (
                select count(*) from wakeline.unsealed_xids($1, pg_current_snapshot()) r, lateral (
                    select from wakeline.inbox
                    where table_id = $1 and xid between r.low and r.high and relation = $2 and before is null offset 0
                ) i
            ))
        $query$, member) into kept using t.id, member::oid;
        if not kept then
            return false;
        end if;
    end loop;
    return true;
exception
    when insufficient_privilege then return false;
    -- The caller holds the record, which the migration that holds the table may come to need.
    -- Or it has been dropped since, and its name is a number.
    when lock_not_available or undefined_table or syntax_error then
        raise exception 'The table is being migrated again.' using errcode = 'serialization_failure';
end $$;

-- A new partition may have brought rows along. Where there are few, each gets a doubtful write that changes
-- nothing, so that sealing checks it against the table. Returns false where there are too many for that.
create function wakeline.doubt_rows_of(t wakeline.tables, partitions oid[]) returns boolean
language plpgsql set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' set row_security = off set lock_timeout = '100ms' as $$
declare
    room integer := 20000;
    partition regclass;
    keys jsonb[];
begin
    for partition in select oid from pg_class where oid = any(partitions) and relkind <> 'p' loop
        execute format('select array(select %s from %s r limit $1 + 1)', wakeline.key_image_sql(t), partition) into keys using room;
        room := room - cardinality(keys);
        if room < 0 then
            return false;
        end if;
        insert into wakeline.inbox (seq, xid, at, table_id, relation, before, after, short_id)
        select wakeline.last_seq(), pg_current_xact_id()::text::bigint, clock_timestamp(), t.id, partition, image, image,
            wakeline.short_id(wakeline.id_of(image, t.key))
        from unnest(keys) image;
    end loop;
    return true;
exception
    when insufficient_privilege then return false;
    -- The caller holds the record, which the migration that holds the partition may come to need.
    -- Or it has been dropped since, and its name is a number.
    when lock_not_available or undefined_table or syntax_error then
        raise exception 'The table is being migrated again.' using errcode = 'serialization_failure';
end $$;

-- Ends a migration: every last image now holds the present values of the rewritten columns. Their new stamps
-- expire the tokens that use them (G8). Equal values of a new type may differ as text, which lookups hold.
create function wakeline.renew_stamps(t wakeline.tables) returns boolean
language plpgsql as $$
begin
    update wakeline.tables set revision = gen_random_uuid(), rewritten = '{}', settling = false, copied = true,
    lookups = wakeline.lookups_without(lookups, rewritten), columns = (
        select jsonb_agg(c || case when t.copied and c ->> 'slot' = any(t.rewritten)
            then jsonb_build_object('stamp', gen_random_uuid(), 'since', wakeline.last_position(t.id), 'since_at', clock_timestamp())
            else '{}' end order by c -> 'number')
        from jsonb_array_elements(t.columns) c
    ) where id = t.id and revision = t.revision;
    return found;
end $$;
