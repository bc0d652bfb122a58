-- The enums, and the relations of the composite types, whose definitions shape a table's values.
create function wakeline.types_of(relation oid) returns oid[]
language sql stable as $$
    with recursive used(oid) as (
        select atttypid from pg_attribute where attrelid = relation and attnum > 0
        union
        select part from used join pg_type t using (oid), lateral (
            values (t.typbasetype), (t.typelem)
            union all select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0
            union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
        ) parts(part)
    )
    select array(
        select case typtype when 'e' then oid else typrelid end
        from used join pg_type using (oid) where typtype in ('e', 'c') order by 1
    )
$$
