-- Putting a table's trigger in place, and keeping it right through migrations.

-- Replaces a table's triggers where a migration has left them wrong, or, if `thorough`, merely outdated.
-- Then it also drops those on a table that was swapped out, whose writes are passed over anyway.
-- It may lock writers out, so a server gives it a transaction of its own.
create function wakeline.mend_triggers(tracked integer, thorough boolean default false) returns void
language plpgsql set search_path = pg_catalog, pg_temp set lock_timeout = '700ms' as $$
declare
    t wakeline.tables := wakeline.with_renamed_exclusions(wakeline.record_of(tracked));
    target oid := wakeline.relation_of(t);
    patience interval := case when thorough then '0s' else '2s' end;
    to_replace text[] := array['wrong', case when thorough then 'outdated' else 'wrong' end];
    problem text := wakeline.capture_problem(t);
    replacing boolean := problem is null and wakeline.trigger_state(t) = any(to_replace);
    stray record;
begin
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
    for stray in
        select g.relation, array_agg(format('drop trigger %I on %s', g.name, g.relation::regclass)) as statements
        from wakeline.capture_triggers() g
        where thorough and not replacing and g.tracked = t.id and not g.cloned and g.relation <> target group by g.relation
    loop
        perform wakeline.run_ddl(stray.statements, stray.relation, patience);
    end loop;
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
        when roles is null or roles not in ('all A', 'inserts O, replicated R, updates A') or 'wrong' = any(states) then 'wrong'
        -- ENABLE TRIGGER leaves one silent under session_replication_role = replica.
        when exists (select from wakeline.capture_triggers() g where g.tracked = t.id and g.cloned and g.enabled <> 'A'
            and g.relation = any(wakeline.with_partitions(target))) then 'wrong'
        when 'outdated' = any(states) then 'outdated'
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
    untouched := t.storage = wakeline.storage_of(relation, t.relations);
    perform wakeline.run_ddl(wakeline.trigger_ddl(t, new_name), relation, '0s');
    -- No write passed the triggers by, so this change of them calls for no comparison.
    update wakeline.tables set layout = null, storage = case when untouched then wakeline.storage_of(relation, t.relations) end
    where id = t.id;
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

-- The statements that give a table its triggers. Those that it has keep their names, whoever they fed.
--
-- Inserts are captured by statement, which is much cheaper in bulk. Such a trigger misses logical
-- replication, so a row trigger stands in there. It also misses writes made straight to a partition, and
-- can run into temp_file_limit: then one row trigger does it all.
create function wakeline.trigger_ddl(t wakeline.tables, new_name text) returns text[]
language sql stable set search_path = pg_catalog, pg_temp as $$
    with target as (
        select oid::regclass as relation, relkind = 'r' and current_setting('temp_file_limit') = '-1' as by_statement, (
            select string_agg(quote_literal(argument), ', ')
            from unnest(array[t.id::text, wakeline.key_of(oid)::text, nullif(wakeline.captured_columns(t), '{}')::text]) argument
        ) as arguments
        from pg_class where oid = wakeline.relation_of(t)
    ), present as (
        select name, replace(role, 'all', 'updates') as role from wakeline.capture_triggers() g, target where g.relation = target.relation
    ), wanted as (
        select coalesce((select min(name::text) from present where role = w.role), new_name || suffix) as name, w.*
        from target, lateral (values
            ('updates', '', 'always', case when by_statement then '' else 'insert or ' end || 'update or delete',
                'for each row execute function wakeline.capture_row'),
            ('inserts', '_inserts', '', 'insert',
                'referencing new table as inserted for each statement execute function wakeline.capture_inserts'),
            ('replicated', '_replicated', 'replica', 'insert', 'for each row execute function wakeline.capture_row')
        ) w(role, suffix, mode, events, action)
        where by_statement or role = 'updates'
    )
    select array(select format('drop trigger %I on %s', name, relation) from present where name <> all(select name from wanted))
        || array(select format('create or replace trigger %I after %s on %s %s(%s)', name, events, relation, action, arguments) from wanted)
        || array(select format('alter table %s enable %s trigger %I', relation, mode, name) from wanted)
    from target
$$;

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
