-- Makes the changelog fold into the table again.
--
-- A column that a migration rewrote is set in each entity's last image, with no new version, so that
-- feeds which do not use it send nothing (G9); the caller expires the tokens that do use it. Those are
-- the `redefined` columns, and the `suspects` in which any value differs. Every other difference is
-- appended as a change.
create function wakeline.repair(
    t wakeline.tables, names text[], suspects text[], inout redefined text[], out appended bigint
) language plpgsql set jit = off as $$
declare
    start bigint := wakeline.head(t.id);
    time_of_change timestamptz := case when t.revision is null then t.tracked_at else clock_timestamp() end;
begin
    -- Columns that came and went, or were excluded, before the changelog had learnt of them.
    update wakeline.changes set image = wakeline.restricted(image, names) where table_id = t.id and image - names <> '{}';

    with differences as materialized (
        select * from wakeline.differences(t.id)
    ), verdict as materialized (
        select rewritten, array(select unnest(names) except select unnest(rewritten)) as untouched
        from (
            select redefined || array(
                select name from unnest(suspects) name
                where exists (
                    select from differences
                    where logged is not null and actual is not null and (logged -> name)::text is distinct from (actual -> name)::text
                )
            )
        ) found(rewritten)
    ), judged as materialized (
        select d.*, coalesce(wakeline.restricted(logged, untouched)::text = wakeline.restricted(actual, untouched)::text, false) as in_place
        from differences d, verdict
    ), rewritten as (
        update wakeline.changes c set image = actual from judged d
        where in_place and c.table_id = t.id and c.position = d.position
    ), inserted as (
        insert into wakeline.changes (table_id, position, id, entity, version, at, image)
        select t.id, start + row_number() over (), id, wakeline.entity_of(t.id, id), coalesce(version, 0) + 1, time_of_change, actual
        from judged where not in_place
        returning 1
    )
    select verdict.rewritten, (select count(*) from inserted) into redefined, appended from verdict;
    perform wakeline.conclude(t, start, start + appended, null, start);
end $$
