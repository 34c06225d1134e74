SELECT json_build_object(
    'oid', c.oid::int8,
    'name', format('%I.%I', n.nspname, c.relname),
    'owner', c.relowner::regrole::text,
    'is_partitioned', c.relkind = 'p',
    'has_relatives', c.relkind = 'p' OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
        OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
    'hides_rows', row_security_active(c.oid),
    'partitions', CASE WHEN c.relkind <> 'p' THEN '[]' ELSE (
        SELECT coalesce(json_agg(json_build_array(p.oid::int8, p.oid::regclass::text) ORDER BY p.oid), '[]')
        FROM pg_partition_tree(c.oid) t JOIN pg_class p ON p.oid = t.relid
        WHERE t.level > 0 AND p.relkind IN ('r', 'p')) END,
    'has_deferrable_key', coalesce(NOT k.indimmediate, false),
    'primary_key', coalesce((k.indkey::int2[])[0:k.indnkeyatts - 1], '{}'),
    'columns', ARRAY(
        SELECT json_build_object(
            'name', a.attname,
            'number', a.attnum,
            'declared_type', format_type(a.atttypid, a.atttypmod),
            'base_type', format_type(base.oid, -1),
            'base_oid', base.oid::int8,
            'element_oid', base.typelem::int8,
            'is_enum', base.typtype = 'e',
            'modifier', base.modifier,
            'is_nullable', NOT a.attnotnull,
            'is_computed', a.attgenerated <> '',
            'is_always_identity', a.attidentity = 'a',
            'operator_schema', (
                SELECT o.opcnamespace::regnamespace::text FROM pg_opclass o
                WHERE o.oid = k.indclass[array_position(k.indkey::int2[], a.attnum)] AND o.opcintype >= 16384),
            'sequence', CASE WHEN a.attidentity <> '' OR a.atthasdef THEN (
                SELECT json_build_object('name', s.seqrelid::regclass::text, 'max', s.seqmax, 'step', s.seqincrement)
                FROM pg_sequence s
                WHERE s.seqrelid = (SELECT CASE WHEN a.attidentity <> ''
                    THEN pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass::oid
                    ELSE (SELECT min(refobjid) FILTER (WHERE refclassid = 'pg_class'::regclass AND refobjid <> c.oid)
                          FROM pg_depend WHERE classid = 'pg_attrdef'::regclass
                           AND objid = (SELECT oid FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum)) END)) END)
        FROM pg_attribute a, LATERAL (
            WITH RECURSIVE under AS (
                SELECT oid, typtype, typelem, typbasetype, typtypmod, a.atttypmod AS modifier FROM pg_type WHERE oid = a.atttypid
                UNION ALL
                SELECT t.oid, t.typtype, t.typelem, t.typbasetype, t.typtypmod, under.typtypmod
                FROM under, LATERAL (SELECT * FROM pg_type WHERE oid = under.typbasetype OFFSET 0) t WHERE under.typtype = 'd')
            SELECT * FROM under WHERE typtype <> 'd') base
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        ORDER BY a.attnum))
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary
WHERE c.oid = ANY ({oids})
