SELECT json_build_object(
    'oid', l.oid::int8,
    'name', json_build_object('schema', n.nspname, 'table', l.relname),
    'identity', CASE l.relreplident
        WHEN 'd' THEN to_json('default'::text)
        WHEN 'f' THEN to_json('full'::text)
        ELSE coalesce((
            SELECT json_build_object('index', x.relname) FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
            WHERE l.relreplident = 'i' AND i.indrelid = l.oid AND i.indisreplident), to_json('nothing'::text)) END,
    'has_primary_key', EXISTS (
        SELECT FROM pg_index i WHERE i.indrelid = l.oid AND i.indisprimary AND i.indisvalid AND i.indimmediate
           AND NOT EXISTS (
               SELECT FROM pg_attribute a WHERE a.attrelid = l.oid AND a.attnum = ANY (i.indkey) AND a.attgenerated <> '')),
    'key_indexes', ARRAY(
        SELECT x.relname FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
        WHERE i.indrelid = l.oid AND i.indisunique AND i.indisvalid AND i.indimmediate
          AND i.indpred IS NULL AND i.indexprs IS NULL AND NOT EXISTS (
              SELECT FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
              JOIN pg_attribute a ON a.attrelid = l.oid AND a.attnum = k.attnum
              WHERE k.place <= i.indnkeyatts AND (NOT a.attnotnull OR a.attgenerated <> ''))),
    'is_owned', pg_has_role(l.relowner, 'USAGE'),
    -- PostgreSQL refuses an update if a publication of it leaves out a column of the identity, or
    -- filters by one outside it. The columns that tell are not in every version, hence the JSON.
    'listing_publication', published.listing,
    'filtering_publication', published.filtering,
    'unpublished_column', (
        SELECT min(a.attname::text) FROM pg_attribute a
        WHERE a.attrelid = l.oid AND NOT a.attisdropped AND (a.attgenerated = 'v' OR (a.attgenerated = 's' AND EXISTS (
            SELECT FROM pg_publication p WHERE (p.pubupdate OR p.pubdelete) AND to_jsonb(p) ->> 'pubgencols' = 'n')))))
FROM pg_class l
JOIN pg_namespace n ON n.oid = l.relnamespace,
LATERAL (
    SELECT min(p.pubname::text) FILTER (WHERE to_jsonb(r) ->> 'prattrs' IS NOT NULL) AS listing,
           min(p.pubname::text) FILTER (WHERE to_jsonb(r) ->> 'prqual' IS NOT NULL) AS filtering
    FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
    WHERE (p.pubupdate OR p.pubdelete)
      AND r.prrelid = ANY (l.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(l.oid)))) published
WHERE l.oid = ANY (ARRAY{leaves}::oid[])
