create function wakeline.unreadable(tracked integer) returns text
language plpgsql as $$
begin
    raise exception 'A row of % cannot be stored as jsonb, whose limit is 256 MB. Shrink it, or track the table with --exclude.',
        (select format('%I.%I', schema_name, table_name) from wakeline.tables where id = tracked) using errcode = 'WK001';
end $$
