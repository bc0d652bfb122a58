-- Giving committed writes their positions, one bounded step at a time.

-- One bounded step towards a seal of each of these tables, all at one instant. If `unfinished` names one,
-- that needs more steps, or note_migration(). The transaction must be READ COMMITTED.
--
-- A sequence number drawn before commit can become visible after a higher one, so a reader that resumed
-- from the highest it had seen would lose the late commit (G1). Positions are given here instead, after
-- commit and under the seal lock, so that they become visible in order. The snapshot is taken after all the
-- locks: whatever was sealed or staged before lies inside it, and nothing outside it is sealed (G12).
create function wakeline.seal_step(
    ids integer[], size integer, unchecked boolean default false, early boolean default false,
    out unfinished integer, out work text, out rows bigint, out appended bigint
) language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    cut pg_snapshot;
begin
    ids := array(select distinct unnest(ids) order by 1);
    foreach unfinished in array ids loop
        perform wakeline.take_seal_lock(unfinished);
    end loop;
    select pg_current_snapshot() into cut;
    foreach unfinished in array ids loop
        select * into work, rows, appended from wakeline.advance(wakeline.record_of(unfinished), cut, size, unchecked, early);
        if work not in ('sealed', 'settling') then
            return;
        end if;
    end loop;
    unfinished := null;
end $$;

-- Does the next piece of one table's work, and says which that was. What a step appends lies beyond the
-- head, staged, until a step finds nothing else to do and records a seal. So readers see whole transactions (G3).
--
-- `unchecked` seals what was captured without a look at the table, which may be gone. `early` does not wait
-- for columns that are settling, and is for readers who do not use them.
create function wakeline.advance(
    t wakeline.tables, cut pg_snapshot, size integer, unchecked boolean, early boolean,
    out work text, out rows bigint, out appended bigint
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    p wakeline.progress := (select o from wakeline.progress o where table_id = t.id);
    writes tid[];
    moved record;
    comparing boolean := t.comparison is not null and not (early and t.settling);
begin
    -- After the cut was taken, so that no write inside it has met a later migration.
    if not (unchecked or wakeline.is_noted(t)) then
        work := 'migrated';
        return;
    end if;
    work := 'backlog';
    if p.listed_xid is not null then
        perform wakeline.list_backlog(t, p, size);
        return;
    elsif exists (select from wakeline.backlog where table_id = t.id) then
        perform wakeline.move_backlog(t, size);
        return;
    elsif p.listed_boot = wakeline.boot() and wakeline.sealed_snapshot(t.id) is null then
        -- The writes from before the restart are gone, so transaction ids can be trusted again.
        update wakeline.seals set snapshot = '3:3:', boot = p.listed_boot where table_id = t.id and position = wakeline.head(t.id);
    end if;

    writes := array(
        select i.ctid from wakeline.unsealed_xids(t.id, cut) r,
            lateral (select ctid from wakeline.inbox where table_id = t.id and xid between r.low and r.high offset 0) i
        limit size + 1
    );
    if cardinality(writes) > size or writes <> '{}' and wakeline.sealed_snapshot(t.id) is null then
        update wakeline.progress set listed_xid = 0, listed_seq = wakeline.last_seq(), listed_boot = wakeline.boot()
        where table_id = t.id returning * into p;
        perform wakeline.list_backlog(t, p, size);
        return;
    end if;

    moved := wakeline.move_writes(t, writes);
    if not unchecked and (moved.doubted or comparing) then
        perform wakeline.stage(t.id, moved.superseded);
        if comparing then
            work := 'comparing';
            select * into rows, appended from wakeline.compare_step(wakeline.record_of(t.id), size);
        end if;
    elsif not unchecked and t.comparison is null and (t.settling or t.rewritten <> '{}') and not wakeline.renew_stamps(t) then
        perform wakeline.stage(t.id, moved.superseded);
    else
        work := case when t.settling and t.comparison is not null then 'settling' else 'sealed' end;
        if writes <> '{}' or p.staged or wakeline.sealed_snapshot(t.id) is null then
            perform wakeline.record_seal(t.id, cut, moved.superseded);
        end if;
    end if;
end $$;

-- Makes the last change the head, under a random stamp, by which a token recognises this history. `seen`
-- is the snapshot up to which the inbox was emptied.
create function wakeline.record_seal(tracked integer, seen pg_snapshot, superseded bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    insert into wakeline.seals (table_id, position, stamp, at, snapshot, boot, superseded)
    select tracked, wakeline.last_position(tracked), hashtextextended(gen_random_uuid()::text, 0), clock_timestamp(), seen, wakeline.boot(),
        greatest(record_seal.superseded, p.superseded, (
            select s.superseded from wakeline.seals s where s.table_id = tracked order by s.position desc limit 1
        ))
    from wakeline.progress p where p.table_id = tracked
    on conflict (table_id, position) do update set snapshot = excluded.snapshot, boot = excluded.boot;
    update wakeline.progress set staged = false where table_id = tracked and staged;
end $$;

-- Notes that there are changes beyond the head, or that the inbox has shrunk since the last seal.
create function wakeline.stage(tracked integer, superseded bigint) returns void
language sql as $$
    update wakeline.progress p set staged = true, superseded = greatest(p.superseded, stage.superseded)
    where table_id = tracked and (not staged or p.superseded < stage.superseded)
$$;

-- Held until the transaction ends, by whoever writes to a table's changelog. Writers never take it (G4).
create function wakeline.take_seal_lock(tracked integer) returns void
language plpgsql as $$
begin
    perform from wakeline.progress where table_id = tracked for no key update;
    -- A position that a crash took back could be given again to another change.
    if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'on', true);
    end if;
end $$;

-- The processes whose transaction is older than so many seconds, and holds a table's seal lock, its record,
-- or the table itself against readers. Null where there is none.
create function wakeline.lock_holders(tracked integer, seconds double precision) returns text
language sql set search_path = pg_catalog, pg_temp as $$
    select string_agg(distinct pid::text, ', ') from (
        select pid from pg_locks where granted and transactionid in (
            select xmax from wakeline.progress where table_id = tracked union all select xmax from wakeline.tables where id = tracked
        )
        union all
        select pid from wakeline.locks_on(wakeline.relation_of(wakeline.record_of(tracked))) where mode = 'AccessExclusiveLock'
    ) holders join pg_stat_activity using (pid)
    -- Another role's session does not show its start.
    where (xact_start > now() - make_interval(secs => seconds)) is not true
$$;

-- Of the newest change, sealed or staged.
create function wakeline.last_position(tracked integer) returns bigint
language plpgsql stable set enable_seqscan = off as $$
begin
    return greatest(0, wakeline.head(tracked), (select position from wakeline.changes where table_id = tracked order by position desc limit 1));
end $$;

-- Ascending ranges that hold every transaction which a snapshot sees and the newest seal did not, and the caller's own.
--
-- Scanning only these keeps a check quick while an old snapshot holds dead rows in the inbox, and
-- while a bulk write that is still open holds live ones.
create function wakeline.unsealed_xids(tracked integer, present pg_snapshot) returns table (low bigint, high bigint)
language plpgsql stable rows 2 as $$
declare
    own bigint := pg_current_xact_id_if_assigned()::text::bigint;
    sealed pg_snapshot := wakeline.sealed_snapshot(tracked);
    running xid8;
begin
    if sealed is null then
        low := 0; high := 9223372036854775807; return next;
        return;
    end if;
    for running in select pg_snapshot_xip(sealed) loop
        if pg_visible_in_snapshot(running, present) then
            low := running::text::bigint; high := low; return next;
        end if;
    end loop;
    low := pg_snapshot_xmax(sealed)::text::bigint;
    for running in select pg_snapshot_xip(present) loop
        continue when running::text::bigint < low;
        high := running::text::bigint - 1;
        if low <= high then return next; end if;
        low := high + 2;
    end loop;
    high := pg_snapshot_xmax(present)::text::bigint - 1;
    if low <= high then return next; end if;
    if own > high then
        low := own; high := own; return next;
    end if;
end $$;

-- The snapshot up to which the inbox is known to be empty. Null after a restart or a restore.
create function wakeline.sealed_snapshot(tracked integer) returns pg_snapshot
language plpgsql stable set enable_seqscan = off as $$
begin
    return (
        select case when s.boot = wakeline.boot() then s.snapshot::pg_snapshot end
        from wakeline.seals s where s.table_id = tracked order by s.position desc limit 1
    );
end $$;

-- Differs after a restart or a restore, when transaction ids from before may mean nothing.
create function wakeline.boot() returns text
language sql stable as $$
    select extract(epoch from pg_postmaster_start_time())::text || '/' || 'wakeline.inbox'::regclass::oid::text
$$;
