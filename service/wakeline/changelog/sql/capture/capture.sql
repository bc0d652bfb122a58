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
end $$
