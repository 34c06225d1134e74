-- The casts of `conparentid` keep the planner from its index, in which nearly every entry is 0.
SELECT json_build_object(
    'oid', c.oid::int8,
    'defaults', (
        SELECT coalesce(json_object_agg(a.attname, pg_get_expr(d.adbin, d.adrelid)), '{}')
        FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
        WHERE d.adrelid = c.oid AND a.attgenerated = ''),
    'indexes', ARRAY(
        SELECT json_build_object('name', x.relname, 'is_unique', i.indisunique, 'columns',
            CASE WHEN i.indexprs IS NULL AND i.indpred IS NULL AND NOT i.indisexclusion AND x.relam = 403 THEN ARRAY(
                SELECT (SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = i.indkey[n])
                FROM generate_series(0, i.indnkeyatts - 1) n) ELSE '{}' END)
        FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
        WHERE i.indrelid = c.oid AND NOT i.indisprimary AND (i.indisvalid OR c.relkind = 'p') AND NOT starts_with(x.relname, 'repl$')
        ORDER BY x.relname),
    'foreign_keys', ARRAY(
        SELECT json_build_object(
            'parent', (SELECT CASE nspname WHEN {schema} THEN '' ELSE nspname || '.' END || relname
                       FROM pg_class p JOIN pg_namespace s ON s.oid = p.relnamespace WHERE p.oid = k.confrelid),
            'columns', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = n) FROM unnest(k.conkey) n),
            'parent_columns', ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = n) FROM unnest(k.confkey) n),
            'on_delete', {actions} ->> k.confdeltype::text,
            'on_update', {actions} ->> k.confupdtype::text,
            'is_deferred', k.condeferred)
        FROM pg_constraint k WHERE k.conrelid = c.oid AND k.contype = 'f' AND k.conparentid::int8 = 0 ORDER BY k.conname),
    'checks', ARRAY(SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' ORDER BY 1),
    'native', json_build_object(
        'site_schema', quote_ident({schema}),
        'name', c.oid::regclass::text,
        'needs', ({needs}),
        'table', format('CREATE %sTABLE %s (%s)%s', CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, c.oid::regclass, concat_ws(', ',
            (SELECT string_agg(concat_ws(' ', quote_ident(a.attname), format_type(a.atttypid, a.atttypmod),
                        CASE WHEN a.attcollation <> t.typcollation THEN 'COLLATE ' || a.attcollation::regcollation END,
                        CASE WHEN a.attnotnull THEN 'NOT NULL' END,
                        CASE WHEN a.attgenerated <> '' THEN (
                            SELECT format('GENERATED ALWAYS AS (%s) STORED', pg_get_expr(adbin, adrelid))
                            FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
                        CASE WHEN a.attidentity <> '' THEN (
                            SELECT format('GENERATED %s AS IDENTITY (%s)', CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, {sequence_options})
                            FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass) END),
                    ', ' ORDER BY a.attnum)
             FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
            (SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')),
            ' PARTITION BY ' || pg_get_partkeydef(c.oid)),
        'parts', ARRAY(
            SELECT json_build_array(what, sql) FROM (
                SELECT 1, format('the default of "%s"', a.attname),
                       format('ALTER TABLE %s ALTER %I SET DEFAULT %s', c.oid::regclass, a.attname, pg_get_expr(d.adbin, d.adrelid))
                FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
                WHERE d.adrelid = c.oid AND a.attgenerated = ''
                  AND NOT (a.attname IN ('replid', 'replgrpid') AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))
                UNION ALL
                SELECT 1, format('the owner of the sequence %s', d.objid::regclass),
                       format('ALTER SEQUENCE %s OWNED BY %s.%I', d.objid::regclass, c.oid::regclass, a.attname)
                FROM pg_depend d JOIN pg_sequence ON seqrelid = d.objid JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.refobjsubid
                WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid AND d.deptype = 'a'
                UNION ALL
                SELECT 2 + 2 * tree.level, format('the constraint "%s"', k.conname),
                       format('ALTER TABLE %s ADD CONSTRAINT %I %s', k.conrelid::regclass, k.conname, pg_get_constraintdef(k.oid))
                FROM unnest(family.oids, family.levels) tree (oid, level) JOIN pg_constraint k ON k.conrelid = tree.oid
                WHERE (k.contype IN ('c', 'u', 'x') OR (k.contype = 'p' AND tree.level > 0)) AND (tree.level = 0 OR k.coninhcount = 0)
                UNION ALL
                SELECT 2 + 2 * tree.level, format('the index "%s"', x.relname), pg_get_indexdef(x.oid)
                FROM unnest(family.oids, family.levels) tree (oid, level)
                JOIN pg_index i ON i.indrelid = tree.oid JOIN pg_class x ON x.oid = i.indexrelid
                WHERE NOT x.relispartition AND (i.indisvalid OR x.relkind = 'I') AND NOT starts_with(x.relname, 'repl$')
                  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = tree.oid AND conindid = x.oid AND contype IN ('p', 'u', 'x'))
                UNION ALL
                SELECT 1 + 2 * tree.level, format('the partition %s', p.oid::regclass),
                       format('CREATE TABLE %s PARTITION OF %s %s%s', p.oid::regclass, h.inhparent::regclass,
                              pg_get_expr(p.relpartbound, p.oid), ' PARTITION BY ' || pg_get_partkeydef(p.oid))
                FROM unnest(family.oids, family.levels) tree (oid, level)
                JOIN pg_class p ON p.oid = tree.oid JOIN pg_inherits h ON h.inhrelid = p.oid WHERE tree.level > 0
            ) parts (step, what, sql) ORDER BY step, what),
        'foreign_keys', ARRAY(
            SELECT json_build_array(format('the foreign key "%s"', conname),
                                    format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)))
            FROM pg_constraint WHERE conrelid = ANY (family.oids) AND contype = 'f' AND conparentid::int8 = 0 ORDER BY conname),
        'left_out', ARRAY(
            SELECT format('the trigger "%s"', tgname) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND NOT starts_with(tgname, 'REPL$')
            UNION ALL SELECT format('the rule "%s"', rulename) FROM pg_rewrite WHERE ev_class = c.oid
            UNION ALL SELECT 'row-level security' WHERE c.relrowsecurity
            UNION ALL SELECT format('the inheritance from %s', inhparent::regclass) FROM pg_inherits WHERE inhrelid = c.oid
            ORDER BY 1)))
FROM pg_class c, LATERAL (
    SELECT coalesce(array_agg(relid::oid), ARRAY[c.oid]) AS oids, coalesce(array_agg(level), '{0}') AS levels
    FROM pg_partition_tree(c.oid) OFFSET 0) family
WHERE c.oid = ANY ({oids})
