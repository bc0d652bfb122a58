-- By id, how many versions each entity is ahead of the changelog in this snapshot.
create function wakeline.pending_counts(tracked integer) returns jsonb
language plpgsql stable as $$
begin
    return (
        select jsonb_object_agg(id, versions) from (
            select p.id, count(*) as versions from wakeline.tables t, wakeline.pending(tracked, t.key) p
            where t.id = tracked group by p.id
        ) counts
    );
end $$
