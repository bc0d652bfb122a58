-- The changelog folded: each entity's last change, as of a time. A deleted one has no image.
create function wakeline.states(tracked integer, until timestamptz default 'infinity') returns setof wakeline.changes
language sql stable as $$
    select distinct on (entity) * from wakeline.changes
    where table_id = tracked and at <= until
    order by entity desc, version desc
$$
