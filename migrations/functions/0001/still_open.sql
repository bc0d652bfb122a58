-- Those of the transactions whose end this snapshot does not see.
create function wakeline.still_open(xids bigint[]) returns bigint[]
language sql stable as $$
    select array(select xid from unnest(xids) xid where not pg_visible_in_snapshot(xid::text::xid8, pg_current_snapshot()))
$$
