-- The entities whose last change is not the table's row, in one snapshot. One with an unsealed change
-- is left out: that change carries its whole row, so sealing sets it right.
create function wakeline.differences(tracked integer)
returns table (id text, "position" bigint, version bigint, logged jsonb, actual jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C'
set row_security = off set jit = off set enable_nestloop = off set work_mem = '64MB' as $$
declare
    t wakeline.tables := (select o from wakeline.tables o where o.id = tracked);
begin
    return query execute format($query$
        with actual as (
            select coalesce(wakeline.id_of(image, $2), wakeline.unreadable($1)) collate "C" as id, image
            from (select wakeline.image(r.*, $3) as image, row_number() over () as n from %I.%I r offset 0) rows
            where case when n %% 10000 = 0 then wakeline.progress(n) else true end
        )
        select id collate "default", logged.position, logged.version, logged.image, actual.image
        from wakeline.states($1) logged full join actual using (id)
        where logged.image::text is distinct from actual.image::text
            and not exists (select from wakeline.pending($1, $2) p where p.id = coalesce(logged.id, actual.id))
    $query$, t.schema_name, t.table_name) using tracked, t.key, wakeline.kept_of(t);
end $$
