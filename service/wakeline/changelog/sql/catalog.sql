-- What Postgres's catalog says of a table.

-- What the catalog says of a table: `layout` follows its columns and owners, `storage` its files, partitions and
-- triggers, and `definitions` the labels and attributes of its types.
create function wakeline.fingerprint(t wakeline.tables, out layout bytea, out storage bytea, out definitions bytea)
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan set quote_all_identifiers = off as $$
declare
    relation oid := wakeline.relation_of(t);
    members oid[] := wakeline.with_partitions(relation);
    our_role oid := wakeline.own_role();
begin
    select
        sha256(convert_to(concat(
            -- Statements name types and collations. Postgres's own have oids below 16384, and keep their names.
            array(
                select (xmin, case when attcollation >= 16384 then pg_identify_object('pg_collation'::regclass, attcollation, 0) end)
                from pg_attribute where attrelid = relation and attnum > 0 order by attnum
            ),
            array(
                select wakeline.ordering_of(attcollation) from pg_attribute
                where attrelid = relation and attnum > 0 and attcollation <> 0 and not attisdropped group by attcollation order by attcollation
            ),
            array(select (xmin, typnamespace::regnamespace, pg_has_role(typowner, our_role, 'usage')) from pg_type where oid = any(t.types) order by oid),
            array(select (relowner, pg_has_role(relowner, our_role, 'usage')) from pg_class where oid = any(members) order by oid),
            case when 'money'::regtype = any(t.types) then wakeline.monetary_locale() end
        ), 'UTF8')),
        wakeline.storage_of(relation, members, '{}'),
        sha256(convert_to(concat(
            array(select (oid, xmin) from pg_enum where enumtypid = any(t.types) order by oid),
            array(select xmin from pg_attribute where attrelid = any(t.types) order by attrelid, attnum)
        ), 'UTF8'))
    into layout, storage, definitions;
end $$;

-- Whatever changes rows without firing a trigger, and without altering a column or a type, changes this.
-- A catalog row's xmin, unlike its content, also tells of a change that was undone.
-- `files`, as files_of() gave them earlier, stand in for today's, to tell whether anything else has changed.
create function wakeline.storage_of(relation oid, members oid[], files jsonb) returns bytea
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan as $$
begin
    return sha256(convert_to(concat(
        -- Two restores into new clusters can end up with all the same oids and transaction ids.
        wakeline.origin_of(relation),
        array(
            select (oid, coalesce((files ->> oid::text)::oid, relfilenode), relrowsecurity, relforcerowsecurity)
            from pg_class where oid = any(members) order by oid
        ),
        array(select (oid, xmin) from pg_trigger where tgrelid = any(members) and tgfoid = any(wakeline.capture_functions()) order by oid),
        array(select oid from pg_constraint where conrelid = relation and contype = 'p')
    ), 'UTF8'));
end $$;

-- The role with whose rights the trigger runs.
create function wakeline.own_role() returns regrole
language plpgsql stable as $$
begin
    return (select proowner from pg_proc where oid = 'wakeline.capture_row'::regproc);
end $$;

-- By oid, the file of each of these tables. A table gets a new one when it is truncated or rewritten.
create function wakeline.files_of(members oid[]) returns jsonb
language sql stable as $$
    select coalesce(jsonb_object_agg(oid, relfilenode), '{}') from pg_class where oid = any(members)
$$;

-- The table that has the tracked name in this snapshot. A table is tracked by name, so that one which
-- is restored or swapped into its place carries on its changelog.
create function wakeline.relation_of(t wakeline.tables) returns oid
language plpgsql stable as $$
begin
    return (
        select c.oid from pg_class c
        where c.relname = t.table_name::name
            and c.relnamespace = (select n.oid from pg_namespace n where n.nspname = t.schema_name::name)
    );
end $$;

-- Names one table in one cluster. Column numbers can be compared only within one origin.
create function wakeline.origin_of(relation oid) returns text
language plpgsql stable as $$
begin
    return concat_ws('/', (pg_control_system()).system_identifier, 'wakeline.tables'::regclass::oid, relation);
end $$;

-- A table and its partitions. pg_partition_tree would wait behind a TRUNCATE.
create function wakeline.with_partitions(relation oid) returns oid[]
language plpgsql stable set enable_seqscan = off as $$
declare
    level oid[] := array[relation];
    members oid[] := '{}';
begin
    while cardinality(level) > 0 loop
        members := members || level;
        level := array(select inhrelid from pg_inherits where inhparent = any(level) and not inhdetachpending order by 1);
    end loop;
    return members;
end $$;

-- The names of a table's primary key columns, in order.
create function wakeline.key_of(relation oid) returns text[]
language sql stable as $$
    select array(
        select a.attname::text
        from pg_constraint k, unnest(k.conkey) with ordinality parts(number, place), pg_attribute a
        where k.conrelid = relation and k.contype = 'p' and a.attrelid = relation and a.attnum = parts.number
        order by place
    )
$$;

-- The columns that are stored and served. A trigger cannot see the value of a virtual generated column.
create function wakeline.columns_of(relation oid, excluded text[]) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp set quote_all_identifiers = off as $$
    select coalesce(jsonb_agg(jsonb_build_object(
        'name', a.attname,
        'number', a.attnum,
        'xmin', a.xmin::text,
        'facts', hashtextextended((a.attname, a.atttypid, a.atttypmod, a.attnotnull, a.atthasdef, a.attacl)::text collate "C", 0)::text,
        'kind', wakeline.kind_of(t.oid),
        'element', case when t.typcategory = 'A' then wakeline.kind_of(t.typelem) end,
        'type', format_type(t.oid, -1),
        'declared_type', format_type(a.atttypid, a.atttypmod),
        'collation', (
            select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation
            where oid = a.attcollation and collname <> 'default'
        ),
        'ordering', wakeline.ordering_of(a.attcollation),
        'monetary', case when 'money'::regtype = any(wakeline.parts_of(array[a.atttypid])) then wakeline.monetary_locale() else 'C' end,
        'deterministic', coalesce((select collisdeterministic from pg_collation where oid = a.attcollation), true),
        'labels', array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder),
        -- From PostgreSQL 18, NOT NULL can be NOT VALID, and then rows may hold NULL in spite of it.
        'nullable', not a.attnotnull or exists (
            select from pg_constraint where conrelid = relation and contype = 'n' and conkey = array[a.attnum] and not convalidated
        ),
        'has_default', a.atthasdef or a.attidentity <> '' or (select typdefault is not null from pg_type where oid = a.atttypid),
        'generated', a.attgenerated <> '' or a.attidentity = 'a'
    ) order by a.attnum), '[]')
    from pg_attribute a join pg_type t on t.oid = wakeline.base_type(a.atttypid)
    where a.attrelid = relation and a.attnum > 0 and not a.attisdropped
        and a.attname <> all(excluded) and a.attgenerated <> 'v'
$$;

-- The names in a list of columns, as columns_of() gives it.
create function wakeline.names_of(columns jsonb) returns text[]
language sql immutable as $$
    select array(select c ->> 'name' from jsonb_array_elements(columns) c)
$$;

-- How the values of a type are stored in an image and shown to clients.
create function wakeline.kind_of(type oid) returns text
language sql stable strict as $$
    select case
        when t.oid in ('int2'::regtype, 'int4'::regtype) then 'integer'
        when t.oid = 'int8'::regtype then 'bigint'
        when t.oid = 'numeric'::regtype then 'decimal'
        when t.oid in ('float4'::regtype, 'float8'::regtype) then 'float'
        when t.oid = 'bool'::regtype then 'boolean'
        when t.oid in ('text'::regtype, 'varchar'::regtype) then 'text'
        when t.oid in ('uuid'::regtype, 'date'::regtype, 'timestamp'::regtype, 'timestamptz'::regtype) then t.typname::text
        when t.typtype = 'e' then 'enum'
        when t.typcategory = 'A' then 'array'
        when t.oid in ('json'::regtype, 'jsonb'::regtype) or t.typtype = 'c'
            or exists (select from pg_cast where castsource = t.oid and casttarget = 'json'::regtype) then 'json'
        else 'other'
    end
    from pg_type t where t.oid = wakeline.base_type(type)
$$;

-- A type without the domains around it.
create function wakeline.base_type(type oid) returns oid
language plpgsql stable strict as $$
begin
    return (select case typtype when 'd' then wakeline.base_type(typbasetype) else oid end from pg_type where oid = type);
end $$;

-- Equal for collations that order texts alike, in any database and any release of Postgres.
create function wakeline.ordering_of("collation" oid) returns text
language plpgsql stable as $$
declare
    facts jsonb;
    actual text;
begin
    if "collation" = 0 then
        return null;
    elsif "collation" <> 100 then
        select to_jsonb(c), pg_collation_actual_version(oid) into facts, actual from pg_collation c where oid = "collation";
        return concat_ws(
            '/', facts ->> 'collprovider', coalesce(facts ->> 'colllocale', facts ->> 'colliculocale', facts ->> 'collcollate'),
            facts ->> 'collicurules', facts ->> 'collversion', actual
        );
    end if;
    select to_jsonb(d) into facts from pg_database d where datname = current_database();
    if facts ? 'datcollversion' then
        actual := pg_database_collation_actual_version((facts ->> 'oid')::oid);
    end if;
    return concat_ws(
        '/', coalesce(facts ->> 'datlocprovider', 'c'), coalesce(facts ->> 'datlocale', facts ->> 'daticulocale', facts ->> 'datcollate'),
        facts ->> 'daticurules', facts ->> 'datcollversion', actual
    );
end $$;

-- The locale in which the database prints money, or 'C' where it prints the same. A session keeps the
-- settings that it began with, so the catalog is asked first: all of a server's connections must agree.
create function wakeline.monetary_locale() returns text
language plpgsql stable set lc_monetary = 'C' as $$
declare
    sample money := '-1234567.89';
    plain text := sample::text;
    locale text;
begin
    locale := set_config('lc_monetary', (
        select substr(setting, length('lc_monetary=') + 1) from pg_db_role_setting, unnest(setconfig) setting
        where setting like 'lc_monetary=%' and setdatabase in (0, (select oid from pg_database where datname = current_database()))
            and setrole in (0, wakeline.own_role())
        order by setrole = 0, setdatabase = 0 limit 1
    ), true);
    return case when sample::text = plain then 'C' else locale end;
end $$;

-- What a column holds in the rows that are older than it, as the text of its JSON. Null where that is not
-- one value that can be stored.
create function wakeline.missing_value(members oid[], name text) returns text
language plpgsql stable set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
begin
    return (
        select case count(distinct value) when 0 then 'null' when 1 then min(value) end
        from pg_attribute a join pg_class c on c.oid = a.attrelid,
            coalesce((to_jsonb(a.attmissingval) -> 0)::text, 'null') value
        where a.attrelid = any(members) and a.attname = name and c.relkind = 'r'
    );
exception when data_exception or program_limit_exceeded then
    return null;
end $$;

-- The types whose definition shapes a table's values, and the relations of the composite ones. Of
-- Postgres's own, that is only money.
create function wakeline.types_of(relation oid) returns oid[]
language sql stable as $$
    select array(
        select own from pg_type t, unnest(array[t.oid, t.typrelid]) own
        where t.oid = any(wakeline.parts_of(array(select atttypid from pg_attribute where attrelid = relation and attnum > 0)))
            and (t.typnamespace <> 'pg_catalog'::regnamespace or t.oid = 'money'::regtype) and own <> 0
        order by 1
    )
$$;

-- These types, and all that they are made of.
create function wakeline.parts_of(types oid[]) returns oid[]
language sql stable as $$
    with recursive used(oid) as (
        select unnest(types)
        union
        select part from used join pg_type t using (oid), lateral (
            values (t.typbasetype), (t.typelem)
            union all select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0
            union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
        ) parts(part)
    )
    select array(select oid from used)
$$;

-- The labels and attribute lists of these types. While none of them goes away, no stored value reads differently.
create function wakeline.type_parts_of(types oid[]) returns text[]
language sql stable as $$
    select array(
        select oid::text || '=' || enumlabel from pg_enum where enumtypid = any(types)
        union all
        select attrelid::text || array_agg((attname, atttypid) order by attnum)::text from pg_attribute
        where attrelid = any(types) and attnum > 0 group by attrelid
    )
$$;
