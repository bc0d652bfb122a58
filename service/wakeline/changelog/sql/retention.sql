-- Removing what the changelog should no longer hold.

-- Moves a table's horizon towards the newest seal made by `cutoff`, by at most `step` changes, and
-- returns by how many. Each entity keeps its last change at the horizon, so the changelog still folds
-- into the table, the next change has its predecessor, and VERSION goes on after a delete (G7).
create function wakeline.prune(tracked integer, cutoff timestamptz, step integer) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off set jit = off as $$
declare
    t wakeline.tables;
    target bigint;
begin
    perform wakeline.take_seal_lock(tracked);
    t := wakeline.record_of(tracked);
    select least(max(position) filter (where at <= cutoff), t.horizon + step) into target
    from (
        select position, at from wakeline.seals where table_id = tracked and position > t.horizon order by position limit step
    ) oldest
    having bool_or(at <= cutoff);
    if target is null then
        return 0;
    end if;
    with passed as (
        select entity, version, at from wakeline.changes where table_id = tracked and position > t.horizon and position <= target
    ), superseded as (
        delete from wakeline.changes c using passed where c.entity = passed.entity and c.version = passed.version - 1
    )
    update wakeline.tables set horizon = target, horizon_at = greatest(horizon_at, (select max(at) from passed))
    where id = tracked;
    delete from wakeline.lookups where table_id = tracked and position > t.horizon and position <= target;
    delete from wakeline.seals where table_id = tracked and position >= t.horizon and position < target;
    return target - t.horizon;
end $$;

-- Erases all but the last change of one entity, and returns how many it erased; null for an unknown id.
-- Without them, nobody can tell whether the entity matched a feed's criteria before that change.
create function wakeline.forget(tracked integer, wanted text) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    last wakeline.changes;
    erased bigint[];
begin
    -- The key of a stored reply stays, so that a repeat of its write is still not run (G14).
    update wakeline.replies set results = null, entities = '{}'
    where entities && array[tracked || ':' || wanted, tracked::text, '*'];
    perform wakeline.take_seal_lock(tracked);
    select * into last from wakeline.changes
    where entity = wakeline.entity_of(tracked, wanted) collate "C" and position <= wakeline.head(tracked) order by version desc limit 1;
    if not found then
        return null;
    end if;
    with gone as (delete from wakeline.changes where entity = last.entity and version < last.version returning position)
    select array(select position from gone) into erased;
    if cardinality(erased) > 0 then
        delete from wakeline.lookups where table_id = tracked and position = any(erased || last.position);
        update wakeline.tables set forgotten = greatest(forgotten, last.position) where id = tracked;
    end if;
    return cardinality(erased);
end $$;

-- Takes the values of dropped and excluded columns out of the next changes. Nothing reads them meanwhile.
-- Returns how many changes it rewrote, and whether any are left.
create function wakeline.erase_step(tracked integer, size integer, out erased bigint, out finished boolean)
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    t wakeline.tables;
    after bigint;
    until bigint;
begin
    perform wakeline.take_seal_lock(tracked);
    t := wakeline.record_of(tracked);
    after := coalesce((select erased_position from wakeline.progress where table_id = tracked and erased_slots = t.retired), 0);
    select position into until from wakeline.changes
    where table_id = tracked and position > after and t.retired <> '{}' order by position offset size - 1 limit 1;
    finished := until is null;
    until := coalesce(until, wakeline.last_position(tracked));
    update wakeline.changes set image = image - t.retired
    where table_id = tracked and position > after and position <= until and t.retired <> '{}' and image ?| t.retired;
    get diagnostics erased = row_count;
    -- Lookups hold hashes of the values. Where a retired column had any, all were begun anew.
    delete from wakeline.lookups
    where table_id = tracked and position > after and t.retired <> '{}'
        and position <= (select least(until, min(value::bigint)) from jsonb_each_text(t.lookups));
    update wakeline.progress set erased_slots = t.retired, erased_position = until where table_id = tracked;
    if finished then
        update wakeline.tables set retired = retired[cardinality(t.retired) + 1:] where id = tracked returning retired = '{}' into finished;
    end if;
end $$;

-- Deletes some writes that the trigger of a table that is not tracked has captured, as after a restore of
-- that table alone. Returns how many.
create function wakeline.discard_orphans(size integer) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
    discarded bigint;
begin
    delete from wakeline.inbox where ctid = any(array(
        select i.ctid
        from (
            select lag(id, 1, 0) over (order by id) as low, id as high from (select id from wakeline.tables union all select 2147483647) ids
        ) gaps, lateral (select ctid from wakeline.inbox where table_id > low and table_id < high offset 0) i
        -- A restore loads the inbox before the list of tables.
        where (select relhasindex from pg_class where oid = 'wakeline.tables'::regclass)
        limit size
    ));
    get diagnostics discarded = row_count;
    return discarded;
end $$;
