-- What the catalog says of a table. Whatever changes its values without firing the trigger changes
-- one of the two: `layout` follows its columns, `storage` its files, partitions, triggers and types.
create function wakeline.fingerprint(t wakeline.tables, out layout bytea, out storage bytea)
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    relation oid := wakeline.relation_of(t);
    members oid[] := wakeline.tree(relation);
begin
    select
        sha256(convert_to(array(select xmin from pg_attribute where attrelid = relation and attnum > 0 order by attnum)::text, 'UTF8')),
        sha256(convert_to(concat(
            array(select (oid, relfilenode, relrowsecurity, relforcerowsecurity) from pg_class where oid = any(members) order by oid),
            array(
                select (oid, xmin) from pg_trigger
                where tgrelid = any(members) and tgfoid = 'wakeline.capture'::regproc order by oid
            ),
            array(select oid from pg_constraint where conrelid = relation and contype = 'p'),
            array(select (oid, enumlabel) from pg_enum where enumtypid = any(t.types) order by oid),
            array(select xmin from pg_attribute where attrelid = any(t.types) order by attrelid, attnum)
        ), 'UTF8'))
    into layout, storage;
end $$
