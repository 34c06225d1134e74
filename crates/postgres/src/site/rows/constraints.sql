WITH rules AS (
    SELECT c.*, to_jsonb(c) AS all_fields FROM pg_constraint c
    WHERE (c.conrelid = ANY ({oids}) OR c.confrelid = ANY ({oids})) AND c.conparentid = 0
      AND (c.contype = 'f' OR (c.contype IN ('p', 'u', 'x') AND c.condeferrable)))
SELECT json_build_object(
    'foreign_keys', ARRAY(
        SELECT json_build_object(
            'name', c.conname,
            'child_name', child.relname,
            'child', CASE child.relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || c.conrelid::regclass,
            'parent', CASE parent.relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || c.confrelid::regclass,
            'is_outgoing', c.conrelid = ANY ({oids}),
            'is_incoming', c.confrelid = ANY ({oids}),
            'matches_in_full', c.confmatchtype = 'f',
            'pairs', ARRAY(
                SELECT json_build_object(
                    'child', f.attname,
                    'parent', p.attname,
                    'equals', (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = k.operator),
                    'collation', CASE WHEN p.attcollation IN (0, f.attcollation) THEN '' ELSE ' COLLATE ' || p.attcollation::regcollation END)
                FROM unnest(c.conkey, c.confkey, c.conpfeqop) k (child, parent, operator)
                JOIN pg_attribute f ON f.attrelid = c.conrelid AND f.attnum = k.child
                JOIN pg_attribute p ON p.attrelid = c.confrelid AND p.attnum = k.parent))
        FROM rules c JOIN pg_class child ON child.oid = c.conrelid JOIN pg_class parent ON parent.oid = c.confrelid
        WHERE c.all_fields ->> 'conenforced' IS DISTINCT FROM 'false' AND c.all_fields ->> 'conperiod' IS DISTINCT FROM 'true'
        ORDER BY c.conname),
    'deferrable', ARRAY(
        SELECT json_build_object(
            'name', c.conname,
            'table', CASE t.relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || c.conrelid::regclass,
            'predicate', coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'),
            'nulls_are_equal', coalesce(to_jsonb(i) ->> 'indnullsnotdistinct', '') = 'true',
            'parts', ARRAY(
                SELECT json_build_array(pg_get_indexdef(i.indexrelid, n, false), format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname))
                FROM generate_series(1, i.indnkeyatts) n
                JOIN pg_opclass k ON k.oid = i.indclass[n - 1]
                JOIN pg_operator o ON o.oid = coalesce(c.conexclop[n], (
                    SELECT amopopr FROM pg_amop
                    WHERE amopfamily = k.opcfamily AND amoplefttype = k.opcintype AND amoprighttype = k.opcintype AND amopstrategy = 3))))
        FROM rules c JOIN pg_index i ON i.indexrelid = c.conindid JOIN pg_class t ON t.oid = c.conrelid
        WHERE c.contype <> 'f'
        ORDER BY c.conname))
