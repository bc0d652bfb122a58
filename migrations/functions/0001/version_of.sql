-- The VERSION of one entity in this snapshot, counting the caller's own writes.
create function wakeline.version_of(tracked integer, wanted text) returns bigint
language plpgsql stable set enable_seqscan = off as $$
declare
    sealed bigint;
begin
    select c.version into sealed from wakeline.changes c
    where c.entity = wakeline.entity_of(tracked, wanted) collate "C" order by c.version desc limit 1;
    if not wakeline.has_unsealed(tracked) then
        return coalesce(sealed, 1);
    end if;
    return (
        select greatest(1, coalesce(sealed, 0) + count(*))
        from wakeline.tables t, wakeline.pending(tracked, t.key, wanted)
        where t.id = tracked
    );
end $$
