SELECT json_build_object(
    'needs', ({needs}),
    'columns', ARRAY(
        SELECT json_build_object(
            'id', a.attnum,
            'name', a.attname,
            'type_name', format_type(a.atttypid, a.atttypmod),
            'collation', CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text END,
            'default', CASE WHEN a.attgenerated = '' THEN pg_get_expr(d.adbin, d.adrelid) END,
            'generation', CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, d.adrelid) END,
            'identity', (
                SELECT format('GENERATED %s AS IDENTITY (%s)', CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, {sequence_options})
                FROM pg_sequence WHERE a.attidentity <> '' AND seqrelid = owned.objid),
            'owned_sequence', CASE WHEN a.attidentity = '' THEN owned.objid::regclass::text END)
        FROM pg_attribute a
        JOIN pg_type t ON t.oid = a.atttypid
        LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
        LEFT JOIN LATERAL (
            SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
            WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid
              AND refobjsubid = a.attnum AND deptype IN ('a', 'i') LIMIT 1) owned ON true
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum))
FROM pg_class c, LATERAL (SELECT ARRAY[c.oid] AS oids) family
WHERE c.oid = {oid}
