-- The statements that would leave a table with exactly one capture trigger, current and always firing.
create function wakeline.trigger_ddl(t wakeline.tables, new_name text) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    target regclass := wakeline.relation_of(t);
    wanted text[] := t.id::text || wakeline.kept_of(t);
    present record;
    statements text[];
begin
    select * into present from wakeline.triggers_of(t.id) where relation = target order by name limit 1;
    -- Those left on a table that was swapped out, or doubled by a restore.
    statements := array(
        select format('drop trigger %I on %s', name, relation::regclass) from wakeline.triggers_of(t.id)
        where not cloned and (relation <> target or name <> present.name)
    );
    if present.arguments is distinct from (
        select string_agg(convert_to(argument, getdatabaseencoding()) || '\x00'::bytea, '' order by place)
        from unnest(wanted) with ordinality arguments(argument, place)
    ) then
        statements := statements || format(
            'create %s trigger %I after insert or update or delete on %s for each row execute function wakeline.capture(%s)',
            case when present.name is not null then 'or replace' end, coalesce(present.name, new_name), target,
            (select string_agg(quote_literal(argument), ', ') from unnest(wanted) argument)
        );
    end if;
    -- ENABLE TRIGGER leaves it silent under session_replication_role = replica.
    if cardinality(statements) > 0 or exists (select from wakeline.triggers_of(t.id) where enabled <> 'A') then
        statements := statements || format('alter table %s enable always trigger %I', target, coalesce(present.name, new_name));
    end if;
    return statements;
end $$
