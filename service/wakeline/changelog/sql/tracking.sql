-- Starting and ending the capture of a table.

-- Starts capture, or changes its settings; null leaves a setting as it is. It waits for no seal. The
-- existing rows are copied later, outside this transaction, which holds a lock that writers wait for.
create function wakeline.track(
    relation regclass, retention text default null, exclude text[] default '{}', include text[] default '{}',
    bypass_rls boolean default false
) returns integer
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    t wakeline.tables;
    named record;
begin
    select n.nspname::text as schema_name, c.relname::text as table_name into named
    from pg_class c join pg_namespace n on n.oid = c.relnamespace where c.oid = relation;
    select * into t from wakeline.tables where (schema_name, table_name) = (named.schema_name, named.table_name);
    if not found then -- A tracked table that was renamed keeps its changelog.
        select * into t from wakeline.tables o
        where wakeline.relation_of(o) is null and o.id in (select g.tracked from wakeline.capture_triggers() g where g.relation = track.relation);
    end if;
    t.schema_name := named.schema_name;
    t.table_name := named.table_name;
    t := wakeline.with_settings(t, retention, exclude, include, bypass_rls);
    if t.id is null or wakeline.trigger_state(t) <> 'current' then
        perform wakeline.lock_for_triggers(t, '10min');
    end if;

    update wakeline.tables set schema_name = t.schema_name, table_name = t.table_name, layout = null
    where id = t.id and (schema_name, table_name) <> (t.schema_name, t.table_name);
    insert into wakeline.tables (schema_name, table_name, origin)
    select t.schema_name, t.table_name, wakeline.origin_of(relation) where t.id is null on conflict do nothing;
    t := wakeline.with_settings(
        wakeline.lock_record((select id from wakeline.tables where (schema_name, table_name) = (t.schema_name, t.table_name))),
        retention, exclude, include, bypass_rls
    );
    update wakeline.tables o set
        excluded = t.excluded, excluded_numbers = t.excluded_numbers, bypass_rls = t.bypass_rls, retention = t.retention,
        layout = case when o.excluded = t.excluded then o.layout end,
        key = case when o.key = '{}' then wakeline.key_of(relation) else o.key end
    where o.id = t.id;
    if wakeline.trigger_state(t) <> 'current' then
        perform wakeline.replace_triggers(t, 'wakeline');
    end if;
    if wakeline.head(t.id) is null then
        -- Capture begins only now, which may be long after the call.
        update wakeline.tables set tracked_at = clock_timestamp() where id = t.id;
        insert into wakeline.progress (table_id) values (t.id);
        perform wakeline.record_seal(t.id, null, 0);
    end if;
    return t.id;
end $$;

-- A table's record as track() would leave it. Raises where it cannot be tracked in that way.
create function wakeline.with_settings(t wakeline.tables, retention text, exclude text[], include text[], bypass_rls boolean)
returns wakeline.tables language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    relation regclass := wakeline.relation_of(t);
    problem text;
begin
    t := wakeline.with_renamed_exclusions(t);
    select format('%s has no column %I. Its columns are: %s.', relation, name, string_agg(attname, ', ' order by attnum))
    into problem
    from unnest(exclude || include) name, pg_attribute where attrelid = relation and attnum > 0 and not attisdropped
    group by name having not bool_or(attname = name) and not (name = any(include) and name = any(t.excluded));
    if exclude && include then
        problem := 'A column cannot be both excluded and included. Name it once.';
    elsif nullif(retention, 'forever')::interval not between '0' and '365000 days' then
        problem := 'Retention must be between 0 seconds and 1,000 years, or ''forever''.';
    end if;

    t.excluded := array(select unnest(t.excluded || exclude) except select unnest(include) order by 1);
    t.excluded_numbers := array(select attnum from pg_attribute where attrelid = relation and attname = any(t.excluded) order by 1);
    t.excluded := case when t.origin = wakeline.origin_of(relation) then t.excluded
        else array(select attname::text from pg_attribute where attrelid = relation and attname = any(t.excluded)) end;
    t.bypass_rls := coalesce(t.bypass_rls, false) or bypass_rls;
    t.retention := case when retention is null then t.retention else nullif(retention, 'forever')::interval end;
    problem := coalesce(problem, wakeline.why_untrackable(t));
    if problem is not null then
        raise exception '%', problem using errcode = 'WK001';
    end if;
    return t;
end $$;

-- A tracked table whose excluded columns stay excluded under the names they have now.
create function wakeline.with_renamed_exclusions(t wakeline.tables) returns wakeline.tables
language plpgsql stable as $$
declare
    relation oid := wakeline.relation_of(t);
begin
    t.excluded := t.excluded || array(
        select attname::text from pg_attribute
        where attrelid = relation and attnum = any(t.excluded_numbers) and not attisdropped
            and attname <> all(t.excluded) and t.origin = wakeline.origin_of(relation)
    );
    t.excluded_numbers := array(select attnum from pg_attribute where attrelid = relation and attname = any(t.excluded) order by 1);
    return t;
end $$;

-- Why a table cannot be tracked, with the remedy. Null when it can.
create function wakeline.why_untrackable(t wakeline.tables) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select case
        when c.oid is null then format(
            'The tracked table %1$s does not exist. If it was renamed, run wakeline track with its new name; '
            'if it is gone for good, run: wakeline untrack %1$s', name)
        when c.relkind not in ('r', 'p') then format('%s is not a table. Track the tables that it reads.', name)
        when t.schema_name = 'wakeline' then format(
            '%1$s is in the schema of the changelog. Track a table of your own, named with its schema. If it is yours, '
            'and a role named wakeline created it there, run: ALTER TABLE %1$s SET SCHEMA public; '
            'ALTER ROLE wakeline SET search_path = public', name)
        when c.relispartition then format('%s is a partition. Track the partitioned table, %s.', name, pg_partition_root(c.oid))
        when not pg_has_role(c.relowner, 'usage') then format('%s belongs to %s. Connect as that role.', name, c.relowner::regrole)
        when c.relkind = 'r' and cardinality(members) > 1 then format(
            '%s has tables that inherit from it, whose rows its key and its trigger do not cover. Use partitions.', name)
        when exists (select from pg_class where oid = any(members) and relpersistence <> 'p') then format(
            '%1$s is unlogged or temporary, so a crash would empty it unseen. Run: ALTER TABLE %1$s SET LOGGED', name)
        when k.oid is null then format('%1$s has no primary key. Add one: ALTER TABLE %1$s ADD PRIMARY KEY (...)', name)
        when k.condeferrable then format(
            'The primary key of %s is deferrable, so two rows can share an id. Create it again without DEFERRABLE.', name)
        when exists (
            select from pg_attribute where attrelid = c.oid and attnum = any(k.conkey) and wakeline.kind_of(atttypid) in ('array', 'json')
        ) then format('The primary key of %s holds an array, JSON or a composite type. Use a key of plain values.', name)
        when wakeline.key_of(c.oid) && t.excluded then format(
            'A column of the primary key of %s cannot be excluded, because ids are made of it.', name)
        when c.relrowsecurity and not t.bypass_rls then format(
            '%1$s has row-level security, which feeds do not apply. Scope its routes with criteria and access rules, '
            'then run: wakeline track %1$s --bypass-rls', name)
        when row_security_active(c.oid) then format(
            'Row-level security hides rows of %1$s from this role. Give the role BYPASSRLS, '
            'or run: ALTER TABLE %1$s NO FORCE ROW LEVEL SECURITY', name)
        else wakeline.why_unsafe(t)
    end
    from format('%I.%I', t.schema_name, t.table_name) name
        left join pg_class c on c.oid = wakeline.relation_of(t)
        left join pg_constraint k on k.conrelid = c.oid and k.contype = 'p',
        wakeline.with_partitions(c.oid) members
$$;

-- Who could gain rights through the tracking of a table, with the remedy. Null where nobody could.
--
-- The trigger and the servers run with the rights of Wakeline's role. Whoever owns the table, a partition or
-- a type in it can make them run any code: a cast to json, the check of a domain, the expression of an index.
-- Postgres has no way to read a table without that, so each such owner must have those rights already.
create function wakeline.why_unsafe(t wakeline.tables) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select format(
        '%1$s belongs to %2$s, who could use the tracking of %3$I.%4$I to run code as %5$s. Run Wakeline as the role that owns '
        'your tables and their types, as "Privileges" in its guide describes, or run: ALTER %6$s %1$s OWNER TO %5$s',
        name, owner::regrole, t.schema_name, t.table_name, our_role, kind
    )
    from wakeline.relation_of(t) relation, wakeline.own_role() our_role, lateral (
        select 'TABLE', oid::regclass::text, relowner from pg_class where oid = any(wakeline.with_partitions(relation))
        union all
        select 'TYPE', oid::regtype::text, typowner from pg_type where oid = any(wakeline.types_of(relation)) and typsubscript <> 'array_subscript_handler'::regproc
    ) owned(kind, name, owner)
    where not pg_has_role(owner, our_role, 'usage')
    order by kind, name limit 1
$$;

-- Why a table's writes are not being captured, where only an operator can mend it. Null otherwise.
create function wakeline.capture_problem(t wakeline.tables) returns text
language sql stable set search_path = pg_catalog, pg_temp as $$
    select coalesce(case
        -- A restore creates a table's indexes after it has loaded the rows.
        when exists (select from pg_class where relnamespace = 'wakeline'::regnamespace and relkind = 'r' and not relhasindex)
        then 'The wakeline schema is only partly restored. Let the restore finish, or repeat it.'
    end, wakeline.why_untrackable(t), case
        when disabled then format('The capture trigger of %1$s is disabled. Enable it, or run: wakeline track %1$s', name)
        when t.origin = wakeline.origin_of(r) and present is not true
        then format('The capture trigger of %1$s was dropped. Run: wakeline track %1$s', name)
        when t.origin <> wakeline.origin_of(r)
            and not t.excluded <@ array(select attname::text from pg_attribute where attrelid = r)
            and not wakeline.names_of(wakeline.columns_of(r, t.excluded)) <@ wakeline.names_of(t.columns)
        then format(
            '%1$s was replaced by a table in which an excluded column may have another name. '
            'Run wakeline track %1$s, with --exclude for each column that must not be stored.', name)
    end)
    from format('%I.%I', t.schema_name, t.table_name) name, wakeline.relation_of(t) r, lateral (
        select bool_or(g.enabled = 'D' or g.enabled = 'R' and g.role <> 'replicated'), bool_or(g.role in ('all', 'updates'))
        from wakeline.capture_triggers() g where g.tracked = t.id and g.relation = any(wakeline.with_partitions(r))
    ) triggers(disabled, present)
$$;

-- Ends capture and deletes the table's changelog. Returns whether it was tracked.
create function wakeline.untrack(name text) returns boolean
language plpgsql as $$
declare
    wanted integer := wakeline.tracked_id(name);
begin
    if wanted is null then
        return false;
    end if;
    perform wakeline.take_seal_lock(wanted);
    -- The long deletes come first: once the triggers are dropped, writers wait for the commit.
    delete from wakeline.changes where table_id = wanted;
    delete from wakeline.lookups where table_id = wanted;
    delete from wakeline.seals where table_id = wanted;
    delete from wakeline.backlog where table_id = wanted;
    delete from wakeline.inbox where table_id = wanted;
    perform wakeline.drop_triggers(wanted, null, '10min');
    delete from wakeline.inbox where table_id = wanted;
    delete from wakeline.problems where table_id = wanted;
    delete from wakeline.progress where table_id = wanted;
    delete from wakeline.tables where id = wanted;
    return true;
end $$;

-- The id of a tracked table, named as in SQL, even after it was dropped. Null when it is not tracked.
-- It has no search_path of its own, because the caller's gives the name its meaning.
create function wakeline.tracked_id(name text) returns integer
language plpgsql stable as $$
declare
    parts text[];
    relation oid;
begin
    parts := parse_ident(name);
    relation := to_regclass(name);
    return (
        select t.id from wakeline.tables t
        where case when relation is not null then wakeline.relation_of(t) = relation
            else array[t.schema_name, t.table_name] = parts
                or array[t.table_name] = parts and t.schema_name = any(current_schemas(false)) end
        order by array_position(current_schemas(false), t.schema_name::name) limit 1
    );
exception when invalid_parameter_value or invalid_name or syntax_error or feature_not_supported then
    return null;
end $$;

create function wakeline.record_of(tracked integer) returns wakeline.tables
language plpgsql stable as $$
declare
    t wakeline.tables;
begin
    select * into t from wakeline.tables where id = tracked;
    if not found then
        raise exception 'The table is no longer tracked. Run: wakeline track TABLE' using errcode = 'WK001';
    end if;
    return t;
end $$;

-- A table's record, locked until the transaction ends. This is not the seal lock: no long work holds it.
create function wakeline.lock_record(tracked integer) returns wakeline.tables
language plpgsql as $$
begin
    perform from wakeline.tables where id = tracked for no key update;
    return wakeline.record_of(tracked);
end $$;
