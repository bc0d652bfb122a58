-- Putting a table's trigger in place, and keeping it right through migrations.

-- Replaces a table's triggers where a migration has left them wrong, or, if `thorough`, merely outdated.
-- Then it also drops those on a table that was swapped out, whose writes are passed over anyway.
-- It may lock writers out, so a server gives it a transaction of its own.
create function wakeline.mend_triggers(tracked integer, thorough boolean default false, patience interval default null) returns void
language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = '700ms' as $$
declare
    t wakeline.tables := wakeline.with_renamed_exclusions(wakeline.record_of(tracked));
    target oid := wakeline.relation_of(t);
    to_replace text[] := array['wrong', case when thorough then 'outdated' else 'wrong' end];
    problem text := wakeline.capture_problem(t);
    replacing boolean := problem is null and wakeline.trigger_state(t) = any(to_replace);
begin
    patience := coalesce(patience, case when thorough then interval '0s' else '2s' end);
    -- The table or a type has gone to a role whose code the trigger would run. The next call reports it.
    if wakeline.why_unsafe(t) is not null and wakeline.drop_triggers(tracked, null, patience) then
        return;
    end if;
    if replacing then
        perform wakeline.lock_for_triggers(t, patience);
    end if;
    if replacing or t::text <> wakeline.record_of(tracked)::text then
        t := wakeline.with_renamed_exclusions(wakeline.lock_record(tracked));
        problem := wakeline.capture_problem(t);
        update wakeline.tables set excluded = t.excluded, excluded_numbers = t.excluded_numbers where id = tracked;
    end if;
    if problem is not null then
        raise exception '%', problem using errcode = 'WK001';
    elsif replacing and wakeline.trigger_state(t) = any(to_replace) then
        -- A restore of this table may be about to create its triggers under the usual names.
        perform wakeline.replace_triggers(t, case when t.origin = wakeline.origin_of(target) then 'wakeline' else 'wakeline_' || target end);
    end if;
    perform wakeline.drop_triggers(tracked, target, patience) where thorough and not replacing;
end $$;

-- Whether a table's triggers are 'current', are 'outdated' and still capture each write once, or are 'wrong'.
create function wakeline.trigger_state(t wakeline.tables) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    target oid := wakeline.relation_of(t);
    kept text[] := wakeline.captured_columns(t);
    states text[];
    roles text;
begin
    select string_agg(g.role || ' ' || g.enabled::text, ', ' order by g.role), array_agg(case
        when g.tracked <> t.id then 'wrong'
        when g.function = 'wakeline.capture'::regproc then case when g.arguments[2:] = kept then 'outdated' else 'wrong' end
        when coalesce(g.arguments[3], '{}')::text[] <> kept then 'wrong'
        when g.arguments[2]::text[] = wakeline.key_of(target) then 'current'
        -- After the key was renamed, the trigger finds no id. That is slower, whereas another column's value misleads.
        when g.arguments[2]::text[] <@ array(select attname::text from pg_attribute where attrelid = target) then 'wrong'
        else 'outdated'
    end) into roles, states
    from wakeline.capture_triggers() g where g.relation = target;
    return case
        -- Release 0.2 shared the work among three.
        when roles is null or roles not in ('all A', 'inserts O, replicated R, updates A') or 'wrong' = any(states) then 'wrong'
        -- ENABLE TRIGGER leaves one silent under session_replication_role = replica.
        when exists (select from wakeline.capture_triggers() g where g.tracked = t.id and g.cloned and g.enabled <> 'A'
            and g.relation = any(wakeline.with_partitions(target))) then 'wrong'
        when roles <> 'all A' or 'outdated' = any(states) then 'outdated'
        else 'current'
    end;
end $$;

-- Follows lock_for_triggers() and lock_record().
create function wakeline.replace_triggers(t wakeline.tables, new_name text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    relation oid := wakeline.relation_of(t);
    untouched boolean;
begin
    perform wakeline.lock_for_triggers(t, '0s');
    untouched := t.storage = wakeline.storage_of(relation, t.relations, t.files);
    perform wakeline.run_ddl(wakeline.trigger_ddl(t, new_name), relation, '0s');
    -- No write passed the triggers by, so this change of them calls for no comparison.
    update wakeline.tables
    set layout = null, storage = case when untouched then wakeline.storage_of(relation, t.relations, t.files) end where id = t.id;
end $$;

-- Locks writers out until the transaction ends. It comes before lock_record(): a migration that holds the
-- table may end with track(), and would deadlock with one who held the record and waited for the table.
create function wakeline.lock_for_triggers(t wakeline.tables, patience interval) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    select wakeline.run_ddl(array[format(
        'lock table %s in %s mode', relation::regclass,
        case when (wakeline.trigger_ddl(t, ''))[1] like 'drop %' then 'access exclusive' else 'share row exclusive' end
    )], relation, patience)
    from wakeline.relation_of(t) relation
$$;

-- The statements that give a table its trigger. One that it has keeps its name, whoever it fed.
create function wakeline.trigger_ddl(t wakeline.tables, new_name text) returns text[]
language sql stable set search_path = pg_catalog, pg_temp as $$
    with present as (
        select name, role from wakeline.capture_triggers() where relation = wakeline.relation_of(t)
    )
    select array(select format('drop trigger %I on %s', name, relation) from present where name <> kept) || array[
        format(
            'create or replace trigger %I after insert or update or delete on %s for each row execute function wakeline.capture_row(%s)',
            kept, relation, arguments
        ),
        format('alter table %s enable always trigger %I', relation, kept)
    ]
    from cast(wakeline.relation_of(t) as regclass) relation, lateral (
        select coalesce((select min(name::text) from present where role in ('all', 'updates')), new_name), string_agg(quote_literal(argument), ', ')
        from unnest(array[t.id::text, wakeline.key_of(relation)::text, nullif(wakeline.captured_columns(t), '{}')::text]) argument
    ) wanted(kept, arguments)
$$;

-- Drops the triggers that feed a changelog, except on the table `spared`. Returns whether there were any.
create function wakeline.drop_triggers(tracked integer, spared oid, patience interval) returns boolean
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    each_one record;
begin
    for each_one in
        select g.relation, array_agg(format('drop trigger %I on %s', g.name, g.relation::regclass)) as statements
        from wakeline.capture_triggers() g
        where g.tracked = drop_triggers.tracked and not g.cloned and g.relation is distinct from spared group by g.relation
    loop
        perform wakeline.run_ddl(each_one.statements, each_one.relation, patience);
    end loop;
    return found;
end $$;

-- The columns that the trigger may store, or none where it may store all. Naming what is allowed
-- keeps an excluded column out under any name that a migration gives it.
create function wakeline.captured_columns(t wakeline.tables) returns text[]
language sql stable as $$
    select case when cardinality(t.excluded) > 0 or bool_or(attgenerated = 'v')
        then array_agg(attname::text order by attnum) filter (where attname <> all(t.excluded) and attgenerated <> 'v')
        else '{}' end
    from pg_attribute where attrelid = wakeline.relation_of(t) and attnum > 0 and not attisdropped
$$;

-- Every trigger that writes to the inbox. `cloned` ones belong to partitions.
create function wakeline.capture_triggers()
returns table (tracked integer, relation oid, name name, role text, function regproc, enabled "char", arguments text[], cloned boolean)
language sql stable as $$
    select arguments[1]::integer, tgrelid, tgname,
        case tgtype when 29 then 'all' when 25 then 'updates' when 4 then 'inserts' when 5 then 'replicated' end,
        tgfoid, tgenabled, arguments, tgparentid <> 0
    from pg_trigger, lateral (
        select array(
            select convert_from(decode(hex[1], 'hex'), getdatabaseencoding())
            from regexp_matches(encode(tgargs, 'hex'), '((?:[1-9a-f].|0[1-9a-f])*)00', 'g') hex
        )
    ) parsed(arguments)
    where tgfoid = any(wakeline.capture_functions())
$$;

create function wakeline.capture_functions() returns oid[]
language sql stable as $$
    select array['wakeline.capture_row'::regproc, 'wakeline.capture_inserts'::regproc, 'wakeline.capture'::regproc]::oid[]
$$;

-- Runs DDL without queueing writers behind a long transaction: a request for a lock blocks everyone
-- who comes after it, so it waits only briefly, and tries again. Short transactions that overlap
-- would keep it out for ever, so it waits longer while none of them outlasts a pause.
create function wakeline.run_ddl(statements text[], relation oid, patience interval) returns void
language plpgsql set lock_timeout = '50ms' as $$
declare
    deadline timestamptz := clock_timestamp() + patience;
    readers_matter boolean := exists (select from unnest(statements) each_one where each_one ~ '^drop | access exclusive mode$');
    statement text;
    attempts integer := 0;
    milliseconds integer := 50;
    holders text[];
    earlier text[];
    processes text;
begin
    loop
        begin
            foreach statement in array statements loop
                execute statement;
            end loop;
            return;
        exception when lock_not_available or deadlock_detected then
            earlier := holders;
            select array_agg(virtualtransaction), coalesce(string_agg(distinct pid::text, ', '), 'unknown')
            into holders, processes
            from wakeline.locks_on(run_ddl.relation) where readers_matter or mode not in ('AccessShareLock', 'RowShareLock');
        end;
        if clock_timestamp() > deadline then
            raise exception 'A transaction (process %) keeps % locked. Let it end, then try again.',
                processes, relation::regclass using errcode = 'WK001';
        end if;
        attempts := attempts + 1;
        if attempts = 2 then
            raise info 'waiting for a transaction on % (process %)', relation::regclass, processes;
        end if;
        milliseconds := case when attempts = 1 or holders && earlier then 50 else least(2 * milliseconds, 800) end;
        perform set_config('lock_timeout', milliseconds::text, true);
        perform pg_sleep(0.2 + random() * 0.2);
    end loop;
end $$;

-- The locks that other transactions hold on a table and its partitions.
create function wakeline.locks_on(target oid) returns setof pg_locks
language sql as $$
    select * from pg_locks
    where relation = any(wakeline.with_partitions(target)) and granted and pid is distinct from pg_backend_pid()
        and database = (select oid from pg_database where datname = current_database())
$$;
