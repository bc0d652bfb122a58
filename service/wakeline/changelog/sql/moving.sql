-- Turning rows of the inbox into changes.

-- Moves these rows of the inbox into the changelog, beyond its head. They hold all of a transaction's writes
-- to an entity, or none. `ended` is the time of its last write, where they are a part of one transaction.
--
-- `superseded` is at least the position of any change that the new ones follow in their entity's history.
-- Where `doubted`, a later step must make the seal: the check against the table saw past the caller's cut.
create function wakeline.move_writes(
    t wakeline.tables, taken tid[], ended timestamptz default null, out superseded bigint, out doubted boolean
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_memoize = off set jit = off set work_mem = '64MB' set plan_cache_mode = force_generic_plan as $$
declare
    start bigint;
    oldest bigint;
    newest_seq bigint;
    slots jsonb;
    renamed boolean;
    earlier_slots jsonb;
    sure_slots jsonb;
    sure_names text[];
    missing jsonb;
    doubtful text[];
    gap boolean;
    oversized boolean;
begin
    doubted := false;
    select min(xid), max(seq) into oldest, newest_seq from wakeline.inbox where ctid = any(taken);
    if oldest is null then
        return;
    end if;
    start := wakeline.last_position(t.id);
    slots := wakeline.slots_of(t.columns);
    renamed := wakeline.has_renames(slots);
    missing := wakeline.missing_of(t.columns);
    if wakeline.is_doubtful(t, oldest) then
        earlier_slots := wakeline.earlier_slots_of(t);
        -- Under the name of a new column, such an image may hold the value of a dropped one.
        sure_slots := slots - array(
            select key from jsonb_each_text(slots) where value = any(t.rewritten) and not earlier_slots ? key
        );
        sure_names := array(select jsonb_object_keys(sure_slots));
        doubtful := array(select distinct id from wakeline.writes(t, taken) where wakeline.is_doubtful(t, xid) and id is not null);
    end if;

    with net as (
        select n.*, wakeline.entity_of(t.id, n.id) collate "C" as entity,
            row_number() over entities as nth, lead(n.seq) over entities is null as is_last,
            first_value(n.before is not null) over entities as existed
        from wakeline.net_changes(t, taken) n window entities as (partition by n.id collate "C" order by n.seq)
    ), numbered as (
        select n.id, n.entity, n.xid, n.seq, n.at, n.actor, n.nth, known.version as known, known.position as known_at, n.existed,
            -- A row that is older than tracking, and was written before it had been copied.
            case when n.nth = 1 and known.version is null then wakeline.unabridged(n.before, n.after) end as uncopied,
            case when wakeline.is_doubtful(t, n.xid) and not wakeline.has_columns(n.after, sure_names) then wakeline.in_slots(n.after, earlier_slots)
                when renamed then wakeline.in_slots(n.after, slots) else n.after end as image,
            n.nth = 1 and n.is_last and not n.existed and known.version is not null as reinserted
        from net n left join lateral (
            select c.version, c.position from wakeline.changes c where c.entity = n.entity order by c.version desc limit 1
        ) known on true offset 0
    ), kept as (
        select *, max(seq) over transactions as turn, coalesce(ended, max(at) over transactions) as ended_at from numbered n
        -- After a TRUNCATE, a row that comes back as it was has not changed.
        where not (reinserted and wakeline.same(missing || image, (
            select (missing || c.image) - t.retired from wakeline.changes c where c.table_id = t.id and c.position = n.known_at
        )))
        window transactions as (partition by xid)
    ), versions as (
        select turn, xid, seq, id, entity, coalesce(known, existed::integer) + nth as version, ended_at, actor, image from kept
        union all
        select 0, 0, seq, id, entity, 1, t.tracked_at, null,
            case when not wakeline.has_columns(uncopied, sure_names) then wakeline.in_slots(uncopied, earlier_slots)
                when renamed then wakeline.in_slots(uncopied, slots) else uncopied end
        from kept where uncopied is not null
    ), inserted as (
        insert into wakeline.changes (table_id, position, id, entity, version, at, actor, image)
        select t.id, start + row_number() over (order by turn, xid, seq, version), id, entity, version, ended_at, actor, image
        from versions where id is not null
    )
    select bool_or(id is null), bool_or(image ? '' or uncopied ? ''),
        case when bool_or(nth > 1 or uncopied is not null) then start + 2 * count(*) else max(known_at) end
    into gap, oversized, superseded from kept;
    perform wakeline.note_oversized(t) where oversized;
    delete from wakeline.inbox where ctid = any(taken);
    superseded := least(coalesce(superseded, 0), wakeline.last_position(t.id));
    perform wakeline.index_changes(t, start);

    -- A whole comparison that has yet to begin will check these entities anyway.
    if doubtful <> '{}' and (
        t.comparison is null or t.settling or t.comparison = (select comparison from wakeline.progress where table_id = t.id)
    ) then
        doubted := true;
        -- Where the key is in doubt too, the entity that was really written is not known.
        gap := (wakeline.repair(t, doubtful)).differing > 0 and oldest <= t.doubtful_key_xid or gap;
    end if;
    -- A number that has yet to come was counted elsewhere, or by a clock that has gone back, so the order is in doubt.
    if gap or newest_seq > wakeline.last_seq() then
        doubted := true;
        perform wakeline.request_comparison(t.id);
    end if;
end $$;

-- The net effect of each transaction on each entity, among these rows of the inbox. Each is one VERSION (G7).
-- It rests on the images as they were captured, which nothing rewrites, so no migration can take back a
-- VERSION that was counted.
--
-- Triggers of the table's own can make ours fire out of order, so order within a transaction is not
-- relied on: equal images cancel, and what is left is the state before and after.
create function wakeline.net_changes(t wakeline.tables, taken tid[], only_ids jsonb default null)
returns table (id text, xid bigint, seq bigint, at timestamptz, actor text, before jsonb, after jsonb)
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off set work_mem = '64MB'
set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    return query
    with counted as (
        select w.*, id is null or count(*) over (partition by id collate "C", xid) = 1 as alone
        from wakeline.writes(t, taken) w where only_ids is null or only_ids ? id
    ), surplus as (
        select id collate "C" as id, xid, sum(sign) as sign, max(seq) as seq, max(at) as at, max(actor) as actor,
            max(source) filter (where sign > 0) as made_by, max(source) filter (where sign < 0) as ended_by
        from (
            select id, xid, seq, at, actor, source, sign, wakeline.digest(image) as digest
            from counted, lateral (values (wakeline.unabridged(before, after), -1), (after, 1)) images(image, sign)
            where not alone and image is not null offset 0
        ) digests
        group by 1, 2, digest having sum(sign) <> 0
    ), ends as (
        -- Images from two sides of a migration do not cancel. Then the first and the last are the best guess.
        select id, xid, max(seq) as seq, max(at) as at, max(actor) as actor,
            (array_agg(ended_by order by seq) filter (where sign < 0))[1] as first,
            case when sum(sign) >= 0 then (array_agg(made_by order by seq desc) filter (where sign > 0))[1] end as last
        from surplus group by id, xid
    )
    select id, xid, seq, at, actor, before, after from counted
    where alone and (id is null or wakeline.is_change(before, after))
    union all
    select id collate "default", xid, seq, at, actor,
        (select wakeline.unabridged(i.before, i.after) from wakeline.inbox i where i.ctid = first),
        (select i.after from wakeline.inbox i where i.ctid = last)
    from ends;
end $$;

-- These rows of the inbox, each with its entity; a change of the key as a delete and an insert. The id is
-- null where it cannot be told. Writes to a table that has been swapped out, or to a partition that came
-- and went, are passed over.
create function wakeline.writes(t wakeline.tables, taken tid[])
returns table (id text, source tid, xid bigint, seq bigint, at timestamptz, relation oid, actor text, before jsonb, after jsonb)
language sql stable as $$
    select side.id, w.ctid, w.xid, case when restored then wakeline.microseconds(w.at) else w.seq end, w.at, w.relation, w.actor, side.before, side.after
    from (
        select i.ctid, i.*, (select wakeline.is_restored(t)) as restored,
            coalesce(wakeline.id_of(i.before, t.key), wakeline.id_by_earlier_names(t, i.before)) as old_id,
            coalesce(wakeline.id_of(i.after, t.key), wakeline.id_by_earlier_names(t, i.after)) as new_id
        from wakeline.inbox i
        where i.ctid = any(taken) and (i.relation = any(t.relations) or i.xid <= t.doubtful_xid or (select wakeline.is_restored(t)))
        offset 0
    ) w, lateral (
        select coalesce(w.new_id, w.old_id), case when (w.old_id <> w.new_id) is not true then w.before end, w.after
        union all
        select w.old_id, w.before, null where w.old_id <> w.new_id
    ) side(id, before, after)
$$;

-- Whether a transaction's writes may have met other columns or types than the record describes.
create function wakeline.is_doubtful(t wakeline.tables, xid bigint) returns boolean
language sql immutable as $$
    select xid <= t.doubtful_xid or t.comparison is not null and not t.settling
$$;

-- Whether the inbox may hold what a restore brought, with the oids, transaction ids and numbers of another
-- cluster. Only the clock can order such writes. Should it mislead, the comparison sets the rows right.
create function wakeline.is_restored(t wakeline.tables) returns boolean
language sql stable as $$
    select t.comparison is not null and not t.settling and wakeline.sealed_snapshot(t.id) is null
$$;

-- From here on, readers pass the table's values through checked(). The others are spared that.
create function wakeline.note_oversized(t wakeline.tables) returns void
language sql as $$
    update wakeline.tables set oversized = true, revision = gen_random_uuid() where id = t.id and not oversized
$$;
