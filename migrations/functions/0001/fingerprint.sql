-- What the catalog says of a table. Whatever changes its values without firing the trigger changes one
-- of the three: `layout` follows its columns, `storage` its files, partitions and triggers, and
-- `definitions` the labels and attributes of its types. A catalog row's xmin, unlike its content, also
-- tells of a change that was undone.
create function wakeline.fingerprint(t wakeline.tables, out layout bytea, out storage bytea, out definitions bytea)
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan as $$
declare
    relation oid := wakeline.relation_of(t);
    members oid[] := wakeline.tree(relation);
begin
    select
        sha256(convert_to(concat(
            -- Statements name types and collations. Postgres's own have oids below 16384, and keep their names.
            array(
                select (xmin, case when attcollation >= 16384 then pg_identify_object('pg_collation'::regclass, attcollation, 0) end)
                from pg_attribute where attrelid = relation and attnum > 0 order by attnum
            ),
            array(select (xmin, typnamespace::regnamespace) from pg_type where oid = any(t.types) order by oid)
        ), 'UTF8')),
        sha256(convert_to(concat(
            -- Two restores into new clusters can end up with all the same oids and transaction ids.
            wakeline.origin_of(relation),
            array(select (oid, relfilenode, relrowsecurity, relforcerowsecurity) from pg_class where oid = any(members) order by oid),
            array(
                select (oid, xmin) from pg_trigger
                where tgrelid = any(members) and tgfoid = 'wakeline.capture'::regproc order by oid
            ),
            array(select oid from pg_constraint where conrelid = relation and contype = 'p')
        ), 'UTF8')),
        sha256(convert_to(concat(
            array(select (oid, xmin) from pg_enum where enumtypid = any(t.types) order by oid),
            array(select xmin from pg_attribute where attrelid = any(t.types) order by attrelid, attnum)
        ), 'UTF8'))
    into layout, storage, definitions;
end $$
