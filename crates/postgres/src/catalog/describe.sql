SELECT json_build_object(
    'oid', c.oid::int8,
    'name', json_build_object('schema', n.nspname, 'table', c.relname),
    'is_partitioned', c.relkind = 'p',
    'columns', ARRAY(
        SELECT json_build_object('id', a.attnum, 'name', a.attname, 'type_oid', a.atttypid::int8,
                                 'modifier', a.atttypmod, 'version', a.xmin::text::int8,
                                 'is_required', a.attnotnull,
                                 'default', CASE WHEN a.atthasdef AND a.attgenerated = '' THEN ({default}) END)
        FROM pg_attribute a
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped AND {is_sent}
        ORDER BY a.attnum),
    'key', coalesce(root.key, '{}'),
    'has_identity', coalesce(leaves.have_identity, c.relreplident = 'f' OR root.key IS NOT NULL),
    'has_full_identity', coalesce(leaves.are_full, c.relreplident = 'f'),
    'leaves', coalesce(leaves.list, '[]'),
    'filled_columns', ARRAY(
        SELECT DISTINCT a.attname FROM pg_attribute a WHERE a.attrelid = ANY (leaves.oids) AND a.atthasmissing ORDER BY 1),
    'publications', (
        SELECT coalesce(json_object_agg(p.pubname, coalesce(r.oid::int8, 0)), '{}')
        FROM pg_publication p LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
        WHERE starts_with(p.pubname, 'rowcast_') AND (p.puballtables OR r.oid IS NOT NULL)))
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (SELECT {key of c} AS key OFFSET 0) root,
LATERAL (
    -- Not pg_partition_tree, which waits for locks.
    WITH RECURSIVE tree (oid, link) AS (
        SELECT c.oid, 0::int8
        UNION ALL
        SELECT i.inhrelid, tree.link + i.xmin::text::int8
        FROM tree JOIN pg_inherits i ON i.inhparent = tree.oid WHERE c.relkind = 'p')
    SELECT array_agg(l.oid) AS oids,
           bool_and(l.relreplident = 'f') AS are_full,
           bool_and(CASE l.relreplident
               WHEN 'n' THEN false
               WHEN 'f' THEN NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = l.oid AND a.attgenerated = 'v')
               ELSE coalesce({key of l} = root.key, false) END) AS have_identity,
           json_agg(json_build_object(
               'oid', l.oid::int8,
               'file', l.relfilenode::int8,
               'link', tree.link,
               -- Attaching rewrites the rows of a table's columns, but not those of its system columns.
               'was_born_attached', c.relkind = 'p' AND EXISTS (
                   SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = a.attrelid AND s.attnum = -1
                   WHERE a.attrelid = l.oid AND a.attnum > 0 AND NOT a.attisdropped AND a.xmin = s.xmin AND a.cmin = s.cmin))
               ORDER BY l.oid) AS list
    FROM tree JOIN pg_class l USING (oid)
    WHERE l.relkind = 'r') leaves
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence = 'p'
  AND c.oid >= 16384 AND n.nspname NOT IN ('information_schema', 'rowcast_cluster') AND NOT starts_with(c.relname, 'repl$')
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND starts_with(conname, 'repl$'))
  AND {condition}
