-- What a request asks: where a changelog stands, and the VERSION of an entity.

-- Where a table's changelog stands in this snapshot. No row where the table is not tracked.
--
-- A caller that passes the mark of its last answer gets only the mark back if nothing has been committed
-- since, which makes an idle check very cheap.
create function wakeline.table_state(tracked integer, known text)
returns table (
    mark text, boot text, recovering boolean, revision uuid, noted boolean, settled boolean, unsealed boolean,
    head bigint, stamp bigint, horizon bigint, forgotten bigint, key_ids uuid[], secrets bytea[]
)
language plpgsql stable rows 1 set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables;
begin
    mark := wakeline.snapshot_mark();
    if mark is distinct from known then
        select * into t from wakeline.tables where id = tracked;
        if not found then
            return;
        end if;
        select wakeline.boot(), pg_is_in_recovery(), t.revision, wakeline.is_noted(t), wakeline.has_unsealed(tracked),
            wakeline.head(tracked), t.horizon, t.forgotten,
            array_agg(k.id order by k.created_at), array_agg(k.secret order by k.created_at)
        into boot, recovering, revision, noted, unsealed, head, horizon, forgotten, key_ids, secrets
        from wakeline.keys k;
        settled := noted and t.comparison is null and t.rewritten = '{}' and not t.settling;
        stamp := wakeline.stamp_at(tracked, head);
    end if;
    return next;
end $$;

-- Two snapshots with one mark see the same commits.
--
-- When a backend dies, Postgres recovers under the same start time and may give out transaction ids again,
-- so a snapshot can repeat. How far the log is flushed cannot. Where that may not be read, as is reported
-- of Aurora, marks are equal only within one process.
create function wakeline.snapshot_mark() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    mark text := concat_ws('/', wakeline.boot(), pg_current_snapshot());
begin
    return concat_ws('/', mark, case when not pg_is_in_recovery() then pg_current_wal_flush_lsn() end);
exception when others then
    return concat_ws('/', mark, pg_backend_pid());
end $$;

-- The position of a table's newest change.
create function wakeline.head(tracked integer) returns bigint
language plpgsql stable set enable_seqscan = off as $$
begin
    return (select position from wakeline.seals where table_id = tracked order by position desc limit 1);
end $$;

-- The stamp of the seal that ends at a position. Null where this history has none there.
create function wakeline.stamp_at(tracked integer, wanted bigint) returns bigint
language plpgsql stable set enable_seqscan = off as $$
begin
    return (select stamp from wakeline.seals where table_id = tracked and position = wanted);
end $$;

-- Whether this snapshot sees a write that the head does not cover.
create function wakeline.has_unsealed(tracked integer) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
    return exists (select from wakeline.progress where table_id = tracked and staged) or exists (
        select from wakeline.unsealed_xids(tracked, pg_current_snapshot()) r,
            lateral (select from wakeline.inbox i where i.table_id = tracked and i.xid between r.low and r.high limit 1) i
    );
end $$;

-- What an entity's changes are indexed by. It holds the table's id, so that a look-up needs no
-- condition on table_id, which could lure the planner to the index by position. A long id is hashed,
-- because an index entry has a size limit.
create function wakeline.entity_of(tracked integer, id text) returns text
language sql stable as $$
    select case when octet_length(id) <= 1000 then (tracked::text || ':') || id
        else tracked::text || '#' || encode(sha256(convert_to(id, 'UTF8')), 'hex') end
$$;

-- The VERSION of one entity in this snapshot, counting the caller's own writes.
create function wakeline.version_of(tracked integer, wanted text) returns bigint
language plpgsql stable set enable_seqscan = off as $$
begin
    return coalesce(
        (select u.version from wakeline.unsealed_versions(tracked, array[wanted collate "default"]) u where u.id = wanted collate "C"),
        (select c.version from wakeline.changes c where c.entity = wakeline.entity_of(tracked, wanted) collate "C" order by c.version desc limit 1),
        1
    );
end $$;

-- The VERSION of each of these entities that has a change in the inbox, the caller's own included.
--
-- It is never more than sealing will give (G7). So an insert of an entity that exists, as after a TRUNCATE,
-- is not counted: sealing may find it to be no change.
create function wakeline.unsealed_versions(tracked integer, ids text[]) returns table (id text, version bigint)
language plpgsql stable rows 10 set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
declare
    t wakeline.tables;
    lowest text;
    highest text;
    wanted jsonb;
    taken tid[];
begin
    select min(short collate "C"), max(short collate "C"), jsonb_object_agg(short, true) || jsonb_object_agg(each_one, true)
    into lowest, highest, wanted from unnest(ids) each_one, wakeline.short_id(each_one) short;
    taken := case when wanted is null then '{}' else wakeline.unsealed_writes_of(tracked, wanted, lowest, highest) end;
    if taken = '{}' then
        return;
    end if;
    t := wakeline.record_of(tracked);
    return query
    select id, coalesce(max(known), max(existed::integer) filter (where nth = 1)) + count(*) filter (where existed or not was_live)
    from (
        select n.id, n.before is not null as existed, last.version as known, row_number() over entities as nth,
            coalesce(lag(n.after is not null) over entities, last.is_live, false) as was_live
        from wakeline.net_changes(t, taken, wanted) n left join lateral (
            select c.version, c.image is not null as is_live from wakeline.changes c
            where c.entity = wakeline.entity_of(tracked, n.id) collate "C" order by c.version desc limit 1
        ) last on true
        window entities as (partition by n.id collate "C" order by n.seq)
    ) counted
    where id = any(ids) or length(id) < 250
    group by id;
end $$;

-- The rows of the inbox that may be writes to these entities, whose short ids are the keys of `wanted`.
--
-- It reads a thousand rows at a time. The transaction in which they end may be a bulk write, so in that one
-- it looks the ids up.
create function wakeline.unsealed_writes_of(tracked integer, wanted jsonb, lowest text, highest text) returns tid[]
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    r record;
    stretch record;
    taken tid[] := '{}';
begin
    for r in select * from wakeline.unsealed_xids(tracked, pg_current_snapshot()) loop
        loop
            select array_agg(ctid) filter (where short_id is null or wanted ? short_id) as found, count(*) as rows, max(xid) as last
            into stretch from (
                select ctid, xid, short_id from wakeline.inbox where table_id = tracked and xid between r.low and r.high order by xid limit 1000
            ) next;
            taken := taken || stretch.found;
            exit when stretch.rows < 1000;
            taken := taken || array(
                select ctid from wakeline.inbox
                where table_id = tracked and xid = stretch.last and short_id between lowest and highest and wanted ? short_id
                union all
                select ctid from wakeline.inbox where table_id = tracked and xid = stretch.last and short_id is null
            );
            r.low := stretch.last + 1;
        end loop;
    end loop;
    return taken;
end $$;

-- The entities that this snapshot sees written and not yet in the changelog. One may come several times.
create function wakeline.unsealed_ids(tracked integer) returns setof text
language plpgsql stable rows 10 set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables;
    taken tid[] := array(
        select i.ctid from wakeline.unsealed_xids(tracked, pg_current_snapshot()) r,
            lateral (select ctid from wakeline.inbox where table_id = tracked and xid between r.low and r.high offset 0) i
    );
begin
    if taken <> '{}' then
        t := wakeline.record_of(tracked);
        return query select id from wakeline.writes(t, taken) where id is not null;
    end if;
end $$;

-- Tells the client how many rows a long statement has read. Always true.
create function wakeline.report_progress(done bigint) returns boolean
language plpgsql as $$
begin
    raise info '% rows', to_char(done, 'FM999,999,999,999');
    return true;
end $$;

-- The entities that were written after a position, sealed or not: all of them, or at least `most`.
create function wakeline.written_since(tracked integer, start bigint, most integer) returns text[]
language plpgsql stable set enable_seqscan = off set plan_cache_mode = force_generic_plan as $$
begin
    return array(select wakeline.unsealed_ids(tracked) limit most) || array(
        select id collate "default" from wakeline.changes where table_id = tracked and position > start order by position limit most
    );
end $$;
