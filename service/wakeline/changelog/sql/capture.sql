-- What runs in a writer's own transaction.

-- The one trigger of a tracked table. Its arguments are the table's id, the names of its key and,
-- where some columns must not be stored, the names of those that may.
--
-- It reads no table, takes no lock that a writer could wait for, and names no column, so neither an
-- isolation level nor a migration can make it fail (G4). It sends no NOTIFY, which would make commits
-- queue for a global lock. It draws from no sequence, which would replace the writer's lastval() (G16).
--
-- A trigger by statement would be cheaper for bulk inserts. But its rows count against the writer's
-- temp_file_limit, and older minor releases of Postgres leave out those that a MERGE inserts beside a CTE.
create function wakeline.capture_row() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
declare
    key text[] := tg_argv[1];
    before jsonb;
    after jsonb;
    id text;
    seq bigint;
begin
    if current_setting('session_replication_role') = 'replica' and wakeline.replicates_inbox() then
        return null;
    end if;
    begin
        seq := pg_current_wal_insert_lsn() - '0/0';
        before := to_jsonb(old);
        after := to_jsonb(new);
        if tg_nargs > 2 then
            before := wakeline.restricted(before, tg_argv[2]::text[]);
            after := wakeline.restricted(after, tg_argv[2]::text[]);
        end if;
    exception when others or assert_failure then
        seq := wakeline.last_seq();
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
    insert into wakeline.inbox (seq, xid, at, table_id, relation, actor, before, after, short_id)
    values (
        seq, pg_current_xact_id()::text::bigint, clock_timestamp(), tg_argv[0]::integer, tg_relid,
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

-- What writes are ordered by: how far the write-ahead log has got. A write that waited for another's commit
-- gets a higher number. Where that may not be read, as is reported of Aurora, the clock stands in.
create function wakeline.last_seq() returns bigint
language plpgsql as $$
begin
    return pg_current_wal_insert_lsn() - '0/0';
exception when others then
    return wakeline.microseconds(clock_timestamp());
end $$;

create function wakeline.microseconds(moment timestamptz) returns bigint
language sql stable as $$
    select (extract(epoch from moment) * 1000000)::bigint
$$;

-- The trigger that release 0.2 installed for inserts, until it is replaced. A dump of one table names it too.
create function wakeline.capture_inserts() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
begin
    insert into wakeline.inbox (seq, xid, at, table_id, relation, actor, after, short_id)
    select wakeline.last_seq(), pg_current_xact_id()::text::bigint, clock_timestamp(), tg_argv[0]::integer, tg_relid,
        nullif(current_setting('wakeline.actor', true), ''), image, wakeline.short_id(wakeline.id_of(image, tg_argv[1]::text[]))
    from (select wakeline.image(inserted.*, coalesce(tg_argv[2], '{}')::text[]) from inserted offset 0) images(image);
    return null;
end $$;

-- Likewise, the trigger of release 0.1. Its arguments are the table's id and the columns that may be stored.
create function wakeline.capture() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
begin
    insert into wakeline.inbox (seq, xid, at, table_id, relation, actor, before, after)
    values (
        wakeline.last_seq(), pg_current_xact_id()::text::bigint, clock_timestamp(), tg_argv[0]::integer, tg_relid,
        nullif(current_setting('wakeline.actor', true), ''),
        case when tg_op <> 'INSERT' then wakeline.image(old, tg_argv[1:]) end,
        case when tg_op <> 'DELETE' then wakeline.image(new, tg_argv[1:]) end
    );
    return null;
end $$;
