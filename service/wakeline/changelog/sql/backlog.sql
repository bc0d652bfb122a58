-- Sealing more writes than one step can take.

-- Lists some more of the unsealed transactions, each with its turn: the number of its last write.
--
-- Of two transactions that change one entity, the second had to wait for the first, so turns order them.
-- The list takes only turns up to `listed_seq`, which was read before it began. Whatever such a transaction
-- waited for had committed by then, so the list has that too. A turn that has yet to come was not counted
-- here, and is not waited for.
create function wakeline.list_backlog(t wakeline.tables, p wakeline.progress, size integer) returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set enable_hashagg = off set jit = off as $$
declare
    restored boolean := wakeline.is_restored(t);
    until bigint;
begin
    select i.xid into until from wakeline.unsealed_xids(t.id, pg_current_snapshot()) r, lateral (
        select xid from wakeline.inbox where table_id = t.id and xid between greatest(r.low, p.listed_xid + 1) and r.high order by xid
    ) i offset 5 * size limit 1;
    insert into wakeline.backlog (table_id, turn, xid, at, writes)
    select t.id, case when restored then wakeline.microseconds(at) else turn end, xid, at, writes
    from wakeline.unsealed_xids(t.id, pg_current_snapshot()) r, lateral (
        select xid, max(seq) as turn, max(at) as at, count(*) as writes from wakeline.inbox
        where table_id = t.id and xid between greatest(r.low, p.listed_xid + 1) and least(r.high, until) group by xid
    ) i
    where restored or turn <= p.listed_seq or turn > (select wakeline.last_seq());
    update wakeline.progress set listed_xid = until, staged = true where table_id = t.id;
end $$;

-- Stages the next transactions of the backlog, or the next entities of one that is larger than a step.
create function wakeline.move_backlog(t wakeline.tables, size integer) returns void
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_memoize = off set jit = off as $$
declare
    first wakeline.backlog := (select b from wakeline.backlog b where table_id = t.id order by turn, xid limit 1);
    taken tid[];
    last text;
    single record;
begin
    if first.writes <= size then
        with next as (
            select ctid, sum(writes) over (order by turn, xid) as total from wakeline.backlog
            where table_id = t.id order by turn, xid limit size
        ), gone as (
            delete from wakeline.backlog where ctid = any(array(select ctid from next where total <= size)) returning xid
        )
        select array(
            select i.ctid from gone, lateral (select ctid from wakeline.inbox where table_id = t.id and xid = gone.xid offset 0) i
        ) into taken;
        perform wakeline.stage(t.id, (wakeline.move_writes(t, taken)).superseded);
    elsif not wakeline.identify_writes(t, first, size) then
        single := wakeline.move_single_writes(t, first, size);
        last := single.last;
        if single.others then
            taken := array(
                select ctid from wakeline.inbox where table_id = t.id and xid = first.xid and short_id between first.next_id and last
            );
            perform wakeline.stage(t.id, (wakeline.move_writes(t, taken, first.at)).superseded);
        end if;
        if last is null then
            delete from wakeline.backlog where (table_id, turn, xid) = (t.id, first.turn, first.xid);
        else
            update wakeline.backlog set next_id = last where (table_id, turn, xid) = (t.id, first.turn, first.xid);
        end if;
    end if;
end $$;

-- A shortcut through the next `size` writes of a large transaction, which end at the short id `last`. It stages
-- each that is the only write to its entity and needs no further look, as nearly all of a backfill do. Those
-- are their own net effect, and the index has them in order. `others` says that some are left for move_writes().
create function wakeline.move_single_writes(t wakeline.tables, large wakeline.backlog, size integer, out last text, out others boolean)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_memoize = off set enable_sort = off set jit = off set work_mem = '64MB' set plan_cache_mode = force_generic_plan as $$
declare
    tracked integer := t.id;
    relations oid[] := t.relations;
    start bigint := wakeline.last_position(tracked);
    slots jsonb := wakeline.slots_of(t.columns);
    renamed boolean := wakeline.has_renames(slots);
    superseded bigint;
    names text[] := wakeline.names_of(t.columns);
    doubtful boolean := wakeline.is_doubtful(t, large.xid);
    moved tid[];
    ids text[];
begin
    -- No shortcut where ids or the order are in doubt, or where a new column has taken an earlier one's name.
    if large.xid <= t.doubtful_key_xid or t.comparison is not null and not t.settling or large.turn > wakeline.last_seq()
        or not t.rewritten <@ names
    then
        select max(short_id), true into last, others from (
            select short_id from wakeline.inbox
            where table_id = tracked and xid = large.xid and short_id >= large.next_id order by short_id limit size
        ) next;
        return;
    end if;
    with next as materialized (
        select w.ctid, w.short_id, w.actor, w.after, entity, known.*, coalesce(
            alone and relation = any(relations) and octet_length(short_id) between 1 and 249 and not coalesce(after ? '', false)
                and (not doubtful or after is null or wakeline.has_columns(after, names))
                and case when before is null then after is not null and known.version is null
                    else known.version is not null and wakeline.is_change(before, after) end,
            false
        ) as single
        from (
            select ctid, short_id, relation, actor, before, after, wakeline.entity_of(tracked, short_id) as entity,
                count(*) over (partition by short_id) = 1 as alone
            from wakeline.inbox where table_id = tracked and xid = large.xid and short_id >= large.next_id order by short_id limit size
        ) w left join lateral (
            select c.version, c.position from wakeline.changes c where c.entity = w.entity order by c.version desc limit 1
        ) known on true
    ), inserted as (
        insert into wakeline.changes (table_id, position, id, entity, version, at, actor, image)
        select tracked, start + row_number() over (), short_id, entity, coalesce(version, 0) + 1, large.at, actor,
            case when renamed then wakeline.in_slots(after, slots) else after end
        from next where single
    )
    select max(short_id), not bool_and(single), max(position) filter (where single), array_agg(ctid) filter (where single),
        array_agg(short_id) filter (where single and doubtful)
    into last, others, superseded, moved, ids from next;
    delete from wakeline.inbox where ctid = any(moved);
    perform wakeline.index_changes(t, start);
    perform wakeline.stage(tracked, superseded);
    perform wakeline.repair(t, ids) where ids is not null;
end $$;

-- Gives the next writes of a large transaction the short id that they lack, a change of the key as two
-- writes. Returns false once all have one.
create function wakeline.identify_writes(t wakeline.tables, large wakeline.backlog, size integer) returns boolean
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
declare
    taken tid[];
    last bigint;
begin
    select array_agg(ctid), max(seq) into taken, last from (
        select ctid, seq from wakeline.inbox
        where table_id = t.id and xid = large.xid and short_id is null and seq >= large.identified_seq
        order by short_id, seq limit size
    ) next;
    if taken is null then
        return false;
    end if;
    insert into wakeline.inbox (seq, xid, at, table_id, relation, actor, before, after, short_id)
    select seq, xid, at, t.id, relation, actor, before, after, coalesce(wakeline.short_id(id), '') from wakeline.writes(t, taken);
    delete from wakeline.inbox where ctid = any(taken);
    update wakeline.backlog set identified_seq = last where (table_id, turn, xid) = (t.id, large.turn, large.xid);
    return true;
end $$;
