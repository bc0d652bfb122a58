-- What runs in a writer's own transaction.

-- The row trigger of every tracked table. Its arguments are the table's id, the names of its key and,
-- where some columns must not be stored, the names of those that may.
--
-- It reads no table, takes no lock that a writer could wait for, and names no column, so neither an
-- isolation level nor a migration can make it fail (G4). It sends no NOTIFY, which would make commits
-- queue for a global lock.
create function wakeline.capture_row() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
    key text[] := tg_argv[1];
    before jsonb;
    after jsonb;
    id text;
begin
    if current_setting('session_replication_role') = 'replica' and wakeline.replicates_inbox() then
        return null;
    end if;
    begin
        before := to_jsonb(old);
        after := to_jsonb(new);
        if tg_nargs > 2 then
            before := wakeline.restricted(before, tg_argv[2]::text[]);
            after := wakeline.restricted(after, tg_argv[2]::text[]);
        end if;
    exception when others then
        before := case when tg_op <> 'INSERT' then wakeline.image(old, coalesce(tg_argv[2], '{}')::text[]) end;
        after := case when tg_op <> 'DELETE' then wakeline.image(new, coalesce(tg_argv[2], '{}')::text[]) end;
    end;
    -- Postgres prepares each expression anew in each transaction, so the usual case has a short one.
    if cardinality(key) = 1 and before ->> key[1] = after ->> key[1] then
        id := after ->> key[1];
    elsif (wakeline.id_of(before, key) <> wakeline.id_of(after, key)) is not true then
        id := wakeline.id_of(coalesce(after, before), key);
    end if;
    if pg_column_size(before) > 1000 and after is not null and id is not null then
        before := wakeline.abridged(before, after, key);
    end if;
    insert into wakeline.inbox (xid, at, table_id, relation, actor, before, after, short_id)
    values (
        pg_current_xact_id()::text::bigint, clock_timestamp(), tg_argv[0]::integer, tg_relid,
        nullif(current_setting('wakeline.actor', true), ''), before, after, wakeline.short_id(id)
    );
    return null;
end $$;

-- Whether this session applies a subscription that also brings the publisher's changelog. Its writes were
-- captured there. A second capture would replay them after the cut-over, forgotten ones too.
create function wakeline.replicates_inbox() returns boolean
language plpgsql stable as $$
begin
    return exists (
        select from pg_subscription_rel r
        where r.srrelid = 'wakeline.inbox'::regclass
            and r.srsubid in (select subid from pg_stat_get_subscription(null) where pid = pg_backend_pid())
    );
end $$;

-- What the inbox is indexed by, so that an entity's writes can be found, and a large transaction be sealed
-- a range of entities at a time. It is null there if a write changed the key, or its name was not known.
create function wakeline.short_id(id text) returns text
language sql immutable as $$
    select substr(id, 1, 250)
$$;

-- The number of the newest write to any tracked table, committed or not.
create function wakeline.last_seq() returns bigint
language sql as $$
    select last_value from wakeline.inbox_seq_seq
$$;

-- What capture_row() does, for all rows of one INSERT or COPY at once.
--
-- A write inside an exception block takes a subtransaction id, and a transaction with many of those slows
-- every session down. So the first rows are guarded one by one, and only the rest of a large statement at once.
create function wakeline.capture_inserts() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
#variable_conflict use_variable
declare
    tracked integer := tg_argv[0];
    key text[] := tg_argv[1];
    kept text[] := coalesce(tg_argv[2], '{}');
    own bigint := pg_current_xact_id_if_assigned()::text;
    moment timestamptz := clock_timestamp();
    who text := nullif(current_setting('wakeline.actor', true), '');
    guarded bigint;
begin
    insert into wakeline.inbox (xid, at, table_id, relation, actor, after, short_id)
    select own, moment, tracked, tg_relid, who, image, wakeline.short_id(wakeline.id_of(image, key))
    from (select wakeline.image(inserted.*, kept) from inserted limit 1000) images(image);
    get diagnostics guarded = row_count;
    if guarded < 1000 then
        return null;
    elsif kept = '{}' then
        begin
            insert into wakeline.inbox (xid, at, table_id, relation, actor, after, short_id)
            select own, moment, tracked, tg_relid, who, image, wakeline.short_id(wakeline.id_of(image, key))
            from (select to_jsonb(inserted.*) from inserted offset 1000) images(image);
            return null;
        exception when others then
            null;
        end;
    end if;
    insert into wakeline.inbox (xid, at, table_id, relation, actor, after, short_id)
    select own, moment, tracked, tg_relid, who, image, wakeline.short_id(wakeline.id_of(image, key))
    from (select wakeline.image(inserted.*, kept) from inserted offset 1000) images(image);
    return null;
end $$;

-- The row trigger that release 0.1 installed, until a server replaces it. A dump of one table names it too.
create function wakeline.capture() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
    before jsonb;
    after jsonb;
begin
    begin
        before := to_jsonb(old);
        after := to_jsonb(new);
    exception when others then
        before := case when tg_op <> 'INSERT' then wakeline.image(old, tg_argv[1:]) end;
        after := case when tg_op <> 'DELETE' then wakeline.image(new, tg_argv[1:]) end;
        if tg_op = 'UPDATE' and (before is null or after is null) then
            before := null;
            after := null;
        end if;
    end;
    if tg_nargs > 1 then
        before := wakeline.restricted(before, tg_argv[1:]);
        after := wakeline.restricted(after, tg_argv[1:]);
    end if;
    -- No NOTIFY: it would make commits queue for a global lock.
    insert into wakeline.inbox (xid, at, table_id, relation, actor, before, after)
    values (
        pg_current_xact_id()::text::bigint, clock_timestamp(), tg_argv[0]::integer, tg_relid,
        nullif(current_setting('wakeline.actor', true), ''), before, after
    );
    return null;
end $$;
