-- Whether the changelog is known to account for the table as this snapshot sees it.
create function wakeline.is_settled(t wakeline.tables) returns boolean
language plpgsql stable as $$
declare
    present record := wakeline.fingerprint(t);
begin
    return coalesce((present.layout, present.storage, present.definitions) = (t.layout, t.storage, t.definitions), false)
        and (t.stragglers = '{}' or t.stragglers = wakeline.still_open(t.stragglers));
end $$
