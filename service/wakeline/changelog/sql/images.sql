-- Rows as jsonb: making them, their ids, and when two are the same.

-- A row as jsonb, with only the kept columns if any are named.
create function wakeline.image(source anyelement, kept text[]) returns jsonb
language plpgsql stable as $$
begin
    return case when cardinality(kept) > 0 then wakeline.restricted(to_jsonb(source), kept) else to_jsonb(source) end;
exception when others or assert_failure then
    return wakeline.image_by_column(source, kept);
end $$;

-- The image of a row that to_jsonb() refuses as a whole.
--
-- An image holds at most 256 MB. A value beyond that is stood in for by its hash, which checked() refuses to
-- read, and the image is marked with the empty name, which no column can have.
create function wakeline.image_by_column(source anyelement, kept text[]) returns jsonb
language plpgsql stable as $$
declare
    built jsonb := '{}';
    name text;
    value jsonb;
    hash bigint;
begin
    for name in
        select a.attname from pg_type t join pg_attribute a on a.attrelid = t.typrelid
        where t.oid = pg_typeof(source) and a.attnum > 0 and not a.attisdropped and (cardinality(kept) = 0 or a.attname = any(kept))
    loop
        begin
            execute format('select wakeline.jsonb_of(($1).%I)', name) into value using source;
        exception when others or assert_failure then
            value := null;
            hash := 0;
        end;
        if hash is not null or pg_column_size(value) > greatest(10000, 250000000 - pg_column_size(built)) then
            begin
                execute format('select hashtextextended(($1).%I::text collate "C", 0)', name) into hash using source;
            exception when others then
                null;
            end;
            value := jsonb_build_object('too large for wakeline', hash);
            built := built || '{"": true}';
            hash := null;
        end if;
        built := built || jsonb_build_object(name, value);
    end loop;
    return built;
end $$;

-- The json type admits values that jsonb does not, such as "\u0000". One of those becomes a string of its text.
create function wakeline.jsonb_of(value anyelement) returns jsonb
language plpgsql stable as $$
begin
    return to_jsonb(value);
exception when data_exception or program_limit_exceeded then
    return to_jsonb(value::text);
end $$;

-- A value as an image would hold it, whatever the caller's settings are.
create function wakeline.spelled(value anyelement) returns jsonb
language sql stable set search_path = pg_catalog, pg_temp
set timezone = 'UTC' set datestyle = 'ISO, YMD' set intervalstyle = 'iso_8601'
set extra_float_digits = 1 set bytea_output = 'hex' set lc_monetary = 'C' as $$
    select wakeline.jsonb_of(value)
$$;

-- A value of the type of `example`, with the money in it written as another locale does. Images use 'C'.
create function wakeline.respelled(value jsonb, example anyelement, source text, target text) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp set lc_monetary = 'C' as $$
declare
    typed record;
begin
    perform set_config('lc_monetary', source, true);
    typed := jsonb_populate_record(row(example), jsonb_build_object('f1', value));
    perform set_config('lc_monetary', target, true);
    return case when value is not null then to_jsonb(typed) -> 'f1' end;
exception when data_exception then
    -- A state in the history may be from when the column had another type.
    if source <> 'C' then
        raise;
    end if;
    return value;
end $$;

-- A text in the type of `example`, with the money in it read as this locale writes it.
create function wakeline.read_in_locale(value text, example anyelement, locale text) returns anyelement
language plpgsql stable set search_path = pg_catalog, pg_temp set lc_monetary = 'C' as $$
begin
    perform set_config('lc_monetary', locale, true);
    example := value;
    return example;
end $$;

-- A text in the type of `example`, in whose arrays NULL is no value, whatever the caller's settings are.
create function wakeline.read_with_nulls(value text, example anyelement) returns anyelement
language plpgsql stable set array_nulls = on as $$
begin
    example := value;
    return example;
end $$;

-- A value of an image, unless it only stands in for one that was too large to store.
create function wakeline.checked(value jsonb) returns jsonb
language plpgsql immutable strict as $$
begin
    if jsonb_typeof(value) = 'object' and value ? 'too large for wakeline' then
        raise exception 'A row holds a value of over 250 MB, which the changelog does not store.' using errcode = 'program_limit_exceeded';
    end if;
    return value;
end $$;

-- An image with only the named columns.
create function wakeline.restricted(image jsonb, kept text[]) returns jsonb
language plpgsql immutable strict as $$
begin
    return image - array(select jsonb_object_keys(image - kept));
end $$;

-- The image before an update, without the long values that the image after it has too. unabridged() undoes it.
create function wakeline.abridged(before jsonb, after jsonb, kept text[]) returns jsonb
language plpgsql immutable as $$
begin
    return before - array(
        select key from jsonb_each(before) where pg_column_size(value) > 100 and key <> all(kept) and wakeline.same(value, after -> key)
    );
end $$;

create function wakeline.unabridged(before jsonb, after jsonb) returns jsonb
language sql immutable as $$
    select coalesce(after || before, before)
$$;

-- Whether a write changed anything. For a small image, @> settles most cases at a fraction of the cost. For a
-- large one it can take quadratic time, or run out of stack.
create function wakeline.is_change(before jsonb, after jsonb) returns boolean
language sql stable as $$
    select case
        when before is null or after is null then true
        when case when pg_column_size(before) < 1000 and pg_column_compression(before) is null then not after @> before end then true
        else not wakeline.same(wakeline.unabridged(before, after), after)
    end
$$;

-- The id of the entity in an image. Null when the image lacks a column of the key.
create function wakeline.id_of(image jsonb, key text[]) returns text
language sql immutable as $$
    select case cardinality(key) when 1 then image ->> key[1] else wakeline.joined_id(image, key) end
$$;

-- The id of a row with a composite key: its parts joined by _, with ~ written ~0 and _ written ~1.
create function wakeline.joined_id(image jsonb, key text[]) returns text
language plpgsql immutable strict as $$
declare
    name text;
    id text := '';
begin
    foreach name in array key loop
        id := id || '_' || replace(replace(image ->> name, '~', '~0'), '_', '~1');
    end loop;
    return substr(id, 2);
end $$;

-- Whether two images are the same byte for byte. Their = takes 1.0 for 1.00, and their texts can be too long to make.
create function wakeline.same(a jsonb, b jsonb) returns boolean
language sql immutable as $$
    select record_image_eq(row(a), row(b))
$$;

-- Equal for images that are the same. A number such as 1e131071 is small until it is written out, so a value
-- that holds one is hashed as it is stored, which takes no notice of trailing zeros.
create function wakeline.digest(image jsonb) returns bigint
language plpgsql immutable strict as $$
declare
    extreme constant jsonpath := 'strict $.** ? (@.type() == "number") ? (@.abs() > 1e400 || @ != 0 && @.abs() < 1e-400)';
    plain jsonb := image;
begin
    if image @? extreme then
        plain := image - array(select key from jsonb_each(image) where value @? extreme);
        return jsonb_hash_extended(image, hashtextextended(plain::text collate "C", 0));
    end if;
    return hashtextextended(plain::text collate "C", 0);
exception when program_limit_exceeded or out_of_memory or internal_error then
    return jsonb_hash_extended(image, 0);
end $$;

-- A stored value as clients see it, for a column of this kind or an array of it.
create function wakeline.presented(value jsonb, kind text) returns jsonb
language plpgsql immutable strict as $$
begin
    if kind not in ('bigint', 'decimal', 'timestamp') then
        return value;
    elsif jsonb_typeof(value) = 'array' then
        return (
            select coalesce(jsonb_agg(wakeline.presented(item, kind) order by place), '[]')
            from jsonb_array_elements(value) with ordinality items(item, place)
        );
    elsif kind = 'timestamp' then
        return coalesce(to_jsonb(regexp_replace(value #>> '{}', '(T[0-9:.]+)($| BC)', E'\\1+00:00\\2')), value);
    end if;
    return case jsonb_typeof(value) when 'number' then to_jsonb(value::text) else value end;
end $$;
