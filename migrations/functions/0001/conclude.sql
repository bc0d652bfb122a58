-- Ends a seal of the changes after `start`: indexes them for selective feeds, and records the seal
-- under a random stamp, by which a token recognises this history. `seen` is the snapshot up to which
-- the inbox was emptied, if it was. `superseded` is at least the position of any change that these follow
-- in their entity's history.
create function wakeline.conclude(t wakeline.tables, start bigint, head bigint, seen text, superseded bigint)
returns void language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if t.lookups <> '{}' then
        insert into wakeline.lookups (table_id, position, lookup)
        select t.id, c.position, wakeline.lookup_of(t.id, name, value)
        from wakeline.changes c
            left join lateral (
                select p.image from wakeline.changes p
                where c.version > 1 and p.entity = c.entity and p.version = c.version - 1 limit 1
            ) previous on true,
            jsonb_object_keys(t.lookups) name,
            lateral (values (c.image ->> name), (nullif(previous.image ->> name, c.image ->> name))) held(value)
        where c.table_id = t.id and c.position > start and value is not null;
    end if;
    insert into wakeline.seals (table_id, position, stamp, at, snapshot, boot, superseded)
    values (
        t.id, head, hashtextextended(gen_random_uuid()::text, 0), clock_timestamp(), seen, wakeline.boot(),
        greatest(conclude.superseded, (select s.superseded from wakeline.seals s where s.table_id = t.id and s.position = start))
    )
    on conflict (table_id, position) do update set snapshot = excluded.snapshot, boot = excluded.boot;
end $$
