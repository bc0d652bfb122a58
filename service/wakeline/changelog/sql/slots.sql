-- The names under which images hold their values, which outlive a rename.

-- By a column's name, the name that it has in images. That never changes, so a rename rewrites nothing.
create function wakeline.slots_of(columns jsonb) returns jsonb
language plpgsql immutable as $$
begin
    return (select coalesce(jsonb_object_agg(c ->> 'name', c -> 'slot'), '{}') from jsonb_array_elements(columns) c);
end $$;

-- The slots for an image that lacks today's columns or has others. What is gone or excluded has none.
create function wakeline.earlier_slots_of(t wakeline.tables) returns jsonb
language plpgsql immutable as $$
declare
    slots jsonb := wakeline.slots_of(t.columns);
begin
    return (
        select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each_text((t.former_slots || slots || t.previous_slots) - t.excluded)
        where value in (select value from jsonb_each_text(slots))
    );
end $$;

create function wakeline.has_renames(slots jsonb) returns boolean
language plpgsql immutable as $$
begin
    return exists (select from jsonb_each_text(slots) where key <> value);
end $$;

-- An image with each value under its slot, and without those that have none.
create function wakeline.in_slots(image jsonb, slots jsonb) returns jsonb
language plpgsql immutable strict as $$
begin
    return (select coalesce(jsonb_object_agg(coalesce(slots ->> key, ''), value), '{}') from jsonb_each(image) where slots ? key or key = '');
end $$;

-- Whether an image has these columns and no other.
create function wakeline.has_columns(image jsonb, names text[]) returns boolean
language sql immutable as $$
    select image ?& names and image - names = '{}'
$$;

-- The id in an image from before a column of the key was renamed.
create function wakeline.id_by_earlier_names(t wakeline.tables, image jsonb) returns text
language plpgsql immutable strict as $$
begin
    return wakeline.id_of(
        wakeline.in_slots(image, wakeline.earlier_slots_of(t)),
        array(select wakeline.slots_of(t.columns) ->> name from unnest(t.key) name)
    );
end $$;

-- By slot, what an image holds that is older than the column.
create function wakeline.missing_of(columns jsonb) returns jsonb
language plpgsql immutable as $$
begin
    return (select coalesce(jsonb_object_agg(c ->> 'slot', (c ->> 'missing')::jsonb), '{}') from jsonb_array_elements(columns) c);
end $$;

create function wakeline.text_in(image jsonb, slot text, missing jsonb) returns text
language sql immutable as $$
    select case image ? slot when true then image ->> slot when false then missing ->> slot end
$$;
