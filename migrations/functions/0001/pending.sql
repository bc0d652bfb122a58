-- The net effect of each unsealed transaction on each entity, or on one entity.
--
-- Triggers of the table's own can make ours fire out of order, so order within a transaction is not
-- relied on: images that are equal as text cancel, and what is left is the state before and after.
-- Transactions are ordered by their last write. Of two that change one entity, the second had to
-- wait for the first to commit, so that is the order in which they changed it.
create function wakeline.pending(tracked integer, key text[], only_id text default null)
returns table (id text, turn bigint, seq bigint, at timestamptz, actor text, before jsonb, after jsonb)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off set work_mem = '64MB'
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    return query
    with writes as (
        select w.xid, w.seq, w.at, w.actor, side.id, side.before, side.after,
            count(*) over (partition by w.xid, side.id) as writes,
            max(w.seq) over (partition by w.xid) as turn,
            max(w.at) over (partition by w.xid) as ended
        from wakeline.unsealed_xids(tracked) r,
            lateral (
                select i.*, wakeline.id_of(i.before, key) as old_id, wakeline.id_of(i.after, key) as new_id
                from wakeline.inbox i where i.table_id = tracked and i.xid between r.low and r.high offset 0
            ) w,
            lateral (
                select w.new_id collate "C", case when w.old_id = w.new_id then w.before end, w.after
                where w.new_id is not null
                union all
                select w.old_id collate "C", w.before, null
                where w.old_id is not null and w.old_id is distinct from w.new_id
            ) side(id, before, after)
        where only_id is null or side.id = only_id
    ), surplus as (
        select id, turn, ended, image::text collate "C" as image, sum(sign) as sign, max(seq) as seq, max(actor) as actor
        from writes, lateral (values (before, -1), (after, 1)) images(image, sign)
        where writes > 1 and image is not null
        group by 1, 2, 3, 4
        having sum(sign) <> 0
    )
    select id collate "default", turn, seq, ended, actor, before, after
    from writes
    where writes = 1 and case when before = after then before::text <> after::text else true end
    union all
    select id collate "default", turn, max(seq), ended, max(actor),
        (min(image) filter (where sign < 0))::jsonb, (min(image) filter (where sign > 0))::jsonb
    from surplus
    group by id, turn, ended;
end $$
