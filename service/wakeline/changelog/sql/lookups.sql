-- Finding changes by value: those that concern one tenant, or the rows that are related to one entity.
--
-- A table's `lookups` names its indexes, each with the position after which it is complete. A name is either a
-- slot, which serves plain feeds, or a join: chr(1), and then as JSON its slots and a rule for each.

-- What the changes with one value are indexed by.
create function wakeline.lookup_of(tracked integer, name text, value text) returns bigint
language sql immutable as $$
    select hashtextextended((name || '=' || value) collate "C", tracked)
$$;

-- From the last change on, indexes a table's changes by the values of these columns or joins.
create function wakeline.index_by(tracked integer, names text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    slots jsonb;
    wanted jsonb;
begin
    perform wakeline.take_seal_lock(tracked);
    slots := wakeline.slots_of((wakeline.lock_record(tracked)).columns);
    select jsonb_object_agg(coalesce(slots ->> name, name), wakeline.last_position(tracked)) into wanted
    from unnest(names) name where slots ? name or starts_with(name, chr(1));
    update wakeline.tables set revision = gen_random_uuid(), lookups = wanted || lookups
    where id = tracked and wanted || lookups <> lookups;
end $$;

-- The indexes that use none of these slots.
create function wakeline.lookups_without(lookups jsonb, slots text[]) returns jsonb
language sql immutable as $$
    select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(lookups)
    where not case when starts_with(key, chr(1)) then substr(key, 2)::jsonb -> 0 ?| slots else key = any(slots) end
$$;

-- Indexes the changes after `start`, by each value that they bring or take away.
create function wakeline.index_changes(t wakeline.tables, start bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    missing jsonb;
    name text;
begin
    if t.lookups = '{}' then
        return;
    end if;
    missing := wakeline.missing_of(t.columns);
    for name in select jsonb_object_keys(t.lookups) loop
        if starts_with(name, chr(1)) then
            perform wakeline.index_join(t.id, name, start, missing);
            continue;
        end if;
        insert into wakeline.lookups (table_id, position, lookup)
        select t.id, c.position, wakeline.lookup_of(t.id, name, value)
        from wakeline.with_previous(t.id, start) c, lateral (values
            (wakeline.text_in(c.image, name, missing)),
            (nullif(wakeline.text_in(c.previous, name, missing), wakeline.text_in(c.image, name, missing)))
        ) held(value)
        where value is not null;
    end loop;
end $$;

-- A join also lists, under `name<`, the rows that have left each value, once each however often they did.
-- So a reader of a value whose rows are written all the time need not go through those writes.
create function wakeline.index_join(tracked integer, name text, start bigint, missing jsonb) returns void
language plpgsql as $$
declare
    slots text[] := array(select jsonb_array_elements_text(substr(name, 2)::jsonb -> 0));
    rules text[] := array(select jsonb_array_elements_text(substr(name, 2)::jsonb -> 1));
begin
    with keyed as materialized (
        select position, entity, wakeline.join_key_in(image, slots, rules, missing) as held,
            case when wakeline.join_key_in(previous, slots, '{}', missing)
                is distinct from (case when previous is not null then wakeline.join_key_in(image, slots, '{}', missing) end)
            then wakeline.join_key_in(previous, slots, rules, missing) end as was
        from wakeline.with_previous(tracked, start)
    ), departures as materialized (
        -- The second hash serves only to find the row's earlier departure.
        select max(position) as position, wakeline.lookup_of(tracked, name || '<', was) as of_value,
            wakeline.lookup_of(tracked, name || '<' || entity, was) as of_row
        from keyed where was is not null group by entity, was
    ), replaced as (
        delete from wakeline.lookups where ctid = any(array(
            select l.ctid from departures d,
                lateral (select position from wakeline.lookups where lookup = d.of_row offset 0) earlier,
                lateral (
                    select ctid from wakeline.lookups
                    where table_id = tracked and position = earlier.position and lookup in (d.of_value, d.of_row) offset 0
                ) l
        ))
    )
    insert into wakeline.lookups (table_id, position, lookup)
    select tracked, position, wakeline.lookup_of(tracked, name, value)
    from keyed, lateral (values (held), (nullif(was, held))) each_one(value) where value is not null
    union all
    select tracked, position, lookup from departures, lateral (values (of_value), (of_row)) each_one(lookup);
end $$;

-- The changes after `start`, each with the image before it.
create function wakeline.with_previous(tracked integer, start bigint)
returns table ("position" bigint, entity text, image jsonb, previous jsonb)
language sql stable as $$
    select c.position, c.entity, c.image, previous.image
    from wakeline.changes c left join lateral (
        select p.image from wakeline.changes p where c.version > 1 and p.entity = c.entity and p.version = c.version - 1 limit 1
    ) previous on true
    where c.table_id = tracked and c.position > start
$$;

-- An image's key in a join, which is null if one of its values is. Without rules, the values stay as they are.
create function wakeline.join_key_in(image jsonb, slots text[], rules text[], missing jsonb) returns text
language plpgsql stable strict as $$
declare
    keys text[] := '{}';
begin
    for n in 1..cardinality(slots) loop
        keys[n] := wakeline.join_key(wakeline.text_in(image, slots[n], missing), coalesce(rules[n], 'exact'));
        if keys[n] is null then
            return null;
        end if;
    end loop;
    return keys::text;
end $$;

-- Values that a join finds equal have one key, however they are spelled. Others may share it.
-- It casts nothing, so no value can make sealing fail, and no code of a user's runs.
create function wakeline.join_key(value text, rule text) returns text
language sql stable as $$
    select case rule
        when 'exact' then value
        when 'number' then case when strpos(value, '.') > 0 then rtrim(rtrim(value, '0'), '.') else value end
        when 'folded' then lower(rtrim(value) collate "default")
        when 'any' then left(value, 0)
        else wakeline.collated_hash(value, substr(rule, strpos(rule, ':') + 1))
    end
$$;

create function wakeline.collated_hash(value text, collation_name text) returns text
language plpgsql stable strict as $$
declare
    hash text;
begin
    execute format('select hashtextextended($1 collate %s, 0)', coalesce(to_regcollation(collation_name)::text, '"C"'))
    into hash using value;
    return hash;
end $$;

-- An entity's last change up to a position. It halves the range of versions, so it is quick however often
-- the entity has changed since.
create function wakeline.change_at(wanted text, cut bigint) returns table (version bigint, image jsonb)
language plpgsql stable strict rows 1 as $$
declare
    low bigint := 0;
    high bigint := (select max(c.version) from wakeline.changes c where c.entity = wanted collate "C");
    middle bigint;
begin
    while low < high loop
        middle := (low + high + 1) / 2;
        -- Versions that were pruned lie before every cut.
        if (select c.position from wakeline.changes c where c.entity = wanted collate "C" and c.version = middle) > cut then
            high := middle - 1;
        else
            low := middle;
        end if;
    end loop;
    return query select c.version, c.image from wakeline.changes c where c.entity = wanted collate "C" and c.version = low;
end $$;
