-- Comparing a table with its changelog, where rows may have changed with no write.

-- No seal is made until a comparison that begins after this has ended.
create function wakeline.request_comparison(tracked integer) returns void
language sql as $$
    update wakeline.tables set comparison = gen_random_uuid(), settling = false,
        revision = case when settling then gen_random_uuid() else revision end
    where id = tracked
$$;

-- The next step of the comparison that is due. The caller holds the seal lock.
create function wakeline.compare_step(t wakeline.tables, size integer, out rows bigint, out appended bigint)
language plpgsql as $$
declare
    batch record;
begin
    perform wakeline.hold_table(t);
    batch := wakeline.next_to_compare(t, size, (select cursor from wakeline.progress where table_id = t.id and comparison = t.comparison));
    rows := batch.rows;
    appended := (wakeline.repair(t, batch.ids)).appended;
    update wakeline.progress set comparison = t.comparison, cursor = batch.cursor where table_id = t.id;
    if batch.cursor is null then
        update wakeline.tables set comparison = null, suspects = '{}' where id = t.id and comparison = t.comparison;
    end if;
end $$;

-- A step of a comparison that changes nothing. `differing` is null where a migration must be dealt with first.
create function wakeline.verify_step(tracked integer, size integer, inout cursor jsonb, out rows integer, out differing text[])
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables := wakeline.record_of(tracked);
    batch record;
begin
    if wakeline.is_settled(t) then
        perform wakeline.hold_table(t);
        batch := wakeline.next_to_compare(t, size, cursor);
        cursor := batch.cursor;
        rows := batch.rows;
        differing := array(select id from wakeline.differences(t, batch.ids));
    end if;
end $$;

-- The entities for the next step of a comparison, and the cursor after them: null before the first step,
-- and after the last. First come those that the changelog holds, by position; then the table's rows that
-- it lacks, by key. `rows` counts the rows of the table that the step passed.
create function wakeline.next_to_compare(t wakeline.tables, size integer, inout cursor jsonb, out ids text[], out rows integer)
language plpgsql stable set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C'
set row_security = off set jit = off set enable_seqscan = off set enable_sort = off set enable_memoize = off as $$
declare
    key record := wakeline.key_sql(t, '$4', false);
    after bigint := coalesce(cursor ->> 'after', '0');
    until bigint := coalesce((cursor ->> 'until')::bigint, wakeline.last_position(t.id));
    last text := cursor ->> 'id';
    passed integer;
begin
    if after < until then
        select coalesce(array_agg(id) filter (where is_live), '{}'), max(position) into ids, after from (
            select c.id, c.position, c.image is not null and (
                select later.version from wakeline.changes later where later.entity = c.entity and later.version > c.version limit 1
            ) is null as is_live
            from wakeline.changes c where c.table_id = t.id and c.position > after and c.position <= until
            order by c.position limit size
        ) stretch;
        cursor := jsonb_build_object('after', coalesce(after, until), 'until', until);
        rows := cardinality(ids);
        return;
    end if;
    execute format($query$
        select coalesce(array_agg(id) filter (where (
            select c.image is null from wakeline.changes c
            where c.entity = wakeline.entity_of($1, stretch.id) collate "C" order by c.version desc limit 1
        ) is not false), '{}'), count(*), (array_agg(id))[count(*)]
        from (select id from (%s) rows limit $3) stretch
    $query$, (
        select string_agg(format(
            '(select wakeline.id_of(%s, $2) as id from %I.%I r where %s order by %s limit $3)',
            wakeline.key_image_sql(t), t.schema_name, t.table_name, condition, key.ordering
        ), ' union all ')
        from unnest(case when last is null then '{true}' else key.later end) condition
    )) into ids, passed, last using t.id, t.key, size, last;
    cursor := case when passed = size then jsonb_build_object('after', until, 'until', until, 'id', last) end;
    rows := cardinality(ids);
end $$;

-- Makes the changelog agree with the table on these entities. The caller holds the seal lock.
--
-- A column that a migration rewrote is set in each entity's last image, with no new version, so that feeds
-- which do not use it send nothing (G9). It gets a new stamp before the next seal, which expires the tokens
-- that do use it. A suspect counts as rewritten once a value of it differs. Every other difference is
-- appended as a change.
create function wakeline.repair(t wakeline.tables, ids text[], out differing bigint, out appended bigint)
language plpgsql set jit = off set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set work_mem = '64MB' as $$
declare
    start bigint := wakeline.last_position(t.id);
    moment timestamptz := case when t.copied then clock_timestamp() else t.tracked_at end;
    proven text[];
    superseded bigint;
    oversized boolean;
begin
    perform wakeline.hold_table(t);
    with differences as materialized (
        select * from wakeline.differences(t, ids)
    ), verdict as materialized (
        select array(
            select slot from unnest(t.suspects) slot
            where slot <> all(t.rewritten) and exists (
                select from differences where logged is not null and actual is not null and not wakeline.same(logged -> slot, actual -> slot)
            )
        ) as slots
    ), judged as materialized (
        select d.*, logged is not null and wakeline.same(logged - t.rewritten - slots, actual - t.rewritten - slots) as in_place
        from differences d, verdict
    ), updated as (
        update wakeline.changes c set image = actual from judged d where in_place and c.ctid = d.source
    ), inserted as (
        insert into wakeline.changes (table_id, position, id, entity, version, at, image)
        select t.id, start + row_number() over (), id, wakeline.entity_of(t.id, id), coalesce(version, 0) + 1, moment, actual
        from judged where not in_place
    )
    select count(*), count(*) filter (where not in_place), max(position) filter (where not in_place), (select slots from verdict),
        bool_or(actual ? '')
    into differing, appended, superseded, proven, oversized from judged;
    perform wakeline.note_oversized(t) where oversized;
    if proven <> '{}' then
        update wakeline.tables set rewritten = rewritten || proven where id = t.id;
    end if;
    perform wakeline.index_changes(t, start);
    perform wakeline.stage(t.id, superseded);
end $$;

-- Those of these entities whose last change is not the table's row, in one snapshot. One with an unsealed
-- change is left out: that change carries its whole row, so sealing sets it right.
create function wakeline.differences(t wakeline.tables, ids text[])
returns table (id text, source tid, "position" bigint, version bigint, logged jsonb, actual jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C'
set row_security = off set jit = off set enable_seqscan = off set enable_memoize = off set work_mem = '64MB' as $$
declare
    slots jsonb := wakeline.slots_of(t.columns);
    kept text[] := wakeline.captured_columns(t);
    guarded boolean;
begin
    -- An id may not fit the key, and a row may not fit jsonb. Guarding each doubles the cost, so that comes second.
    foreach guarded in array array[false, true] loop
        begin
            return query execute format($query$
                with found as materialized (
                    select given.id, given.place, c.ctid as source, c.position, c.version, logged, actual.image as actual
                    from unnest($2) with ordinality given(id, place)
                        left join lateral (
                            select ctid, position, version, image from wakeline.changes
                            where entity = wakeline.entity_of($1, given.id) collate "C" order by version desc limit 1
                        ) c on true
                        left join lateral (
                            select case when $7 then wakeline.in_slots(image, $8) else image end as image
                            from (select %s as image from %I.%I r where %s offset 0) as stored
                            where wakeline.id_of(image, $6) = given.id offset 0
                        ) actual on true,
                        lateral (select ($3 || c.image) - $4) completed(logged)
                    where case when wakeline.same(c.image, actual.image) then false else not wakeline.same(logged, actual.image) end
                )
                select id, source, position, version, logged, actual from found
                where id not in (select u.id from wakeline.unsealed_versions($1, array(select id from found)) u)
                order by place
            $query$,
                case when guarded or kept <> '{}' then 'wakeline.image(r.*, $5)' else 'to_jsonb(r.*)' end,
                t.schema_name, t.table_name, (wakeline.key_sql(t, 'given.id', guarded)).equal
            ) using t.id, ids, wakeline.missing_of(t.columns), t.retired, kept, t.key, wakeline.has_renames(slots), slots;
            return;
        exception when others or assert_failure then
            if guarded then
                raise;
            end if;
        end;
    end loop;
end $$;

-- Whether a row was changed behind the trigger's back, and its VERSION does not tell of that yet.
create function wakeline.has_drifted(tracked integer, id text) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables := wakeline.record_of(tracked);
begin
    return t.comparison is not null and exists (
        select from wakeline.differences(t, array[id collate "default"])
        where version is not null and not wakeline.same(logged - t.rewritten, actual - t.rewritten)
    );
end $$;

-- Keeps migrations off a table until the transaction ends, and makes sure that none came before.
-- It does not wait, because its caller holds the seal lock.
create function wakeline.hold_table(t wakeline.tables) returns void
language plpgsql as $$
begin
    begin
        execute format('lock table %I.%I in access share mode nowait', t.schema_name, t.table_name);
    exception when undefined_table or invalid_schema_name then
        null;
    end;
    if not wakeline.is_noted(t) then
        raise exception 'The table was migrated meanwhile.' using errcode = 'serialization_failure';
    end if;
end $$;

-- SQL for the key of a row `r`: to order by it, that it equals the key for which the expression `id` stands,
-- and the ways in which it can come later, nearest first. A `guarded` id that does not fit the key finds no row.
--
-- Each operator is the index's own, with its schema. A search path that reached them would also reach whatever
-- another role has created beside them.
create function wakeline.key_sql(t wakeline.tables, id text, guarded boolean, out ordering text, out equal text, out later text[])
language sql stable as $$
    with parts as (
        select place, of_row, format('%s operator(%s.=) %s', of_row, schema, of_id) as equal,
            format('%s operator(%s.>) %s', of_row, schema, of_id) as later
        from unnest(t.key) with ordinality key(name, place) join jsonb_array_elements(t.columns) c on c ->> 'name' = name,
            format('r.%I::%s', name, c ->> 'type') of_row,
            format(case when guarded then 'wakeline.cast_or_null(%s, null::%s)' else '(%s)::%s' end, case cardinality(t.key) when 1 then id else
                format($part$replace(replace(split_part(%s, '_', %s), '~1', '_'), '~0', '~')$part$, id, place)
            end, c ->> 'type') of_id,
            lateral (
                select coalesce(min(opcnamespace::regnamespace::text), 'pg_catalog')
                from pg_index i join pg_opclass o on o.oid = i.indclass[place - 1]
                where i.indrelid = wakeline.relation_of(t) and i.indisprimary
            ) class(schema)
    )
    select string_agg(of_row, ', ' order by place), string_agg(equal, ' and '), array_agg(
        concat_ws(' and ', (select string_agg(equal, ' and ') from parts earlier where earlier.place < parts.place), later)
        order by place desc
    )
    from parts
$$;

-- An expression for the image of the key of a row `r`.
create function wakeline.key_image_sql(t wakeline.tables) returns text
language sql stable as $$
    select format('jsonb_build_object(%s)', string_agg(format('%1$L, r.%1$I', name), ', ')) from unnest(t.key) name
$$;

-- A text in the type of `example`. An id from before the key was changed may not fit it.
create function wakeline.cast_or_null(value text, example anyelement) returns anyelement
language plpgsql stable as $$
begin
    example := value;  -- RETURN would convert it only after it has left this block.
    return example;
exception when data_exception or syntax_error_or_access_rule_violation or program_limit_exceeded then
    return null;
end $$;
