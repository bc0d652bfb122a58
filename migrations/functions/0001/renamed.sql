-- An image after columns were renamed; `renames` maps old names to new ones.
create function wakeline.renamed(image jsonb, renames jsonb) returns jsonb
language sql immutable strict as $$
    select (image - array(select jsonb_object_keys(renames))) || coalesce(jsonb_object_agg(value, image -> key), '{}')
    from jsonb_each_text(renames)
    where image ? key
$$
