-- Moves the committed writes in the inbox into the changelog, and returns the newest seal.
--
-- A sequence number drawn before commit can become visible after a higher one, so a reader that
-- resumed from the highest it had seen would lose the late commit (G1). Positions are given here
-- instead, after commit and under one lock per table, so that they become visible in order. Writers
-- never take that lock (G4). The caller's transaction must be READ COMMITTED.
create function wakeline.seal(tracked integer, out head bigint, out stamp bigint)
language plpgsql set search_path = pg_catalog, pg_temp
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_memoize = off set jit = off set work_mem = '64MB' set plan_cache_mode = force_generic_plan as $$
declare
    t wakeline.tables := wakeline.locked(tracked);
    start bigint := wakeline.head(tracked);
    appended bigint;
    gap boolean;
    seen text;
    repeats boolean;
    superseded bigint;
begin
    if wakeline.has_unsealed(tracked) then
        with removed as (
            -- Joined plainly, the planner may read the table's whole inbox and test the ranges afterwards.
            delete from wakeline.inbox i using wakeline.unsealed_xids(tracked) r, lateral (
                select w.ctid from wakeline.inbox w where w.table_id = tracked and w.xid between r.low and r.high offset 0
            ) unsealed
            where i.ctid = unsealed.ctid
            returning i.relation <> all(t.relations) or wakeline.id_of(coalesce(i.after, i.before), t.key) is null as gap
        ), numbered as (
            select p.*, known.version as known, known.position as known_at,
                row_number() over (partition by p.entity order by p.turn) as nth,
                first_value(p.before is not null) over (partition by p.entity order by p.turn) as existed
            from (select *, wakeline.entity_of(tracked, id) collate "C" as entity from wakeline.pending(tracked, t.key)) p
            left join lateral (
                select c.version, c.position from wakeline.changes c
                where c.entity = p.entity order by c.version desc limit 1
            ) known on true
        ), versions as (
            select turn, seq, id, entity, coalesce(known, existed::integer) + nth as version, at, actor, after as image
            from numbered
            union all
            -- A row that is older than tracking, and was written before it had been copied.
            select 0, seq, id, entity, 1, t.tracked_at, null, before
            from numbered where nth = 1 and existed and known is null
        ), inserted as (
            insert into wakeline.changes (table_id, position, id, entity, version, at, actor, image)
            select tracked, start + row_number() over (order by turn, seq, version), id, entity, version, at, actor, image
            from versions
            returning 1
        )
        select (select count(*) from inserted), (select bool_or(removed.gap) from removed), pg_current_snapshot()::text,
            bool_or(nth > 1 or existed and known is null), coalesce(max(known_at), 0)
        into appended, gap, seen, repeats, superseded from numbered;

        perform wakeline.conclude(t, start, start + appended, seen, case when repeats then start + appended else superseded end);
        if gap then
            update wakeline.tables set layout = null, storage = null where id = tracked;
        end if;
    end if;
    select s.position, s.stamp into head, stamp
    from wakeline.seals s where s.table_id = tracked order by s.position desc limit 1;
end $$
