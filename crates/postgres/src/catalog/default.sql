SELECT CASE
    -- With no table named it takes no lock. It would fail on a type or function that has just been dropped.
    WHEN length(d.adbin::text) < 20000 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid AND deptype = 'n')
    THEN pg_get_expr(d.adbin, 0)
    ELSE coalesce((
        SELECT '''' || replace(e.enumlabel, '''', '''''') || ''''
        FROM regexp_match(d.adbin::text, '^[{]CONST .* :constvalue [48] [[] ([-0-9]+) ([-0-9]+) ([-0-9]+) ([-0-9]+) ') byte,
             pg_enum e
        WHERE e.enumtypid = a.atttypid
          AND e.oid::int8 = (SELECT sum((byte[i]::int8 & 255) << 8 * (i - 1)) FROM generate_series(1, 4) i)), '?') END
FROM pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum
