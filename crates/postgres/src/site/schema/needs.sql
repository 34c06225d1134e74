-- What must exist before the table `c` can, deepest first. An object brings its parts, such as a domain's
-- checks, and so what they need.
WITH RECURSIVE needed (class, id, depth) AS (
    SELECT 'pg_class'::regclass::oid, oid, 0 FROM unnest(family.oids) oid
    UNION
    SELECT d.refclassid, d.refobjid, depth + 1
    FROM needed, LATERAL (
        SELECT class, id
        UNION ALL
        SELECT p.classid, p.objid FROM pg_depend p
        WHERE p.refclassid = class AND p.refobjid = id AND p.deptype IN ('a', 'i')
          AND p.classid IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass, 'pg_class'::regclass)) part (class, id),
    LATERAL (SELECT * FROM pg_depend WHERE classid = part.class AND objid = part.id OFFSET 0) d
    WHERE depth < 12 AND d.refobjid >= 16384 AND (d.refclassid, d.refobjid) <> (needed.class, needed.id)
      AND (d.refclassid <> 'pg_class'::regclass OR EXISTS (
          SELECT FROM pg_sequence WHERE seqrelid = d.refobjid AND d.classid <> 'pg_class'::regclass)))
SELECT coalesce(json_agg(json_build_array(what, sql) ORDER BY class <> 'pg_namespace'::regclass, depth DESC, what), '[]')
FROM (SELECT class, id, max(depth) AS depth FROM needed WHERE depth > 0 GROUP BY 1, 2) n,
LATERAL (SELECT 'the ' || pg_describe_object(class, id, 0), CASE
    WHEN EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND deptype = 'e') THEN NULL
    WHEN class = 'pg_namespace'::regclass THEN (
        SELECT format('CREATE SCHEMA %I', nspname) FROM pg_namespace WHERE oid = id AND nspname <> {schema})
    WHEN class = 'pg_extension'::regclass THEN (
        SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s CASCADE', extname, extnamespace::regnamespace) FROM pg_extension WHERE oid = id)
    WHEN class = 'pg_class'::regclass THEN (
        SELECT format('CREATE SEQUENCE %s AS %s %s', id::regclass, seqtypid::regtype, {sequence_options})
        FROM pg_sequence WHERE seqrelid = id AND strpos(id::regclass::text, 'repl$') = 0)
    WHEN class = 'pg_proc'::regclass THEN (
        SELECT regexp_replace(pg_get_functiondef(oid), '^CREATE OR REPLACE', 'CREATE') FROM pg_proc WHERE oid = id AND prokind = 'f')
    WHEN class = 'pg_collation'::regclass THEN (
        SELECT format('CREATE COLLATION %s (provider = %s, locale = %L, deterministic = %s)', id::regcollation,
                      CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                      coalesce(to_jsonb(k) ->> 'colllocale', to_jsonb(k) ->> 'colliculocale', collcollate::text), collisdeterministic::text)
        FROM pg_collation k WHERE oid = id)
    WHEN class = 'pg_type'::regclass THEN (
        SELECT CASE t.typtype
            WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', id::regtype, (
                SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = id))
            WHEN 'd' THEN concat_ws(' ', 'CREATE DOMAIN', id::regtype, format_type(t.typbasetype, t.typtypmod),
                'COLLATE ' || nullif(nullif(t.typcollation, 0), 100)::regcollation, 'DEFAULT ' || pg_get_expr(t.typdefaultbin, 0),
                CASE WHEN t.typnotnull THEN 'NOT NULL' END, (
                    SELECT string_agg(format('CONSTRAINT %I CHECK (%s)', conname, pg_get_expr(conbin, 0)), ' ' ORDER BY conname)
                    FROM pg_constraint WHERE contypid = id AND contype = 'c' AND convalidated))
            WHEN 'c' THEN (
                SELECT format('CREATE TYPE %s AS (%s)', id::regtype,
                              string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum))
                FROM pg_attribute JOIN pg_class r ON r.oid = attrelid
                WHERE attrelid = t.typrelid AND r.relkind = 'c' AND attnum > 0 AND NOT attisdropped HAVING count(*) > 0)
            WHEN 'r' THEN (
                SELECT format('CREATE TYPE %s AS RANGE (subtype = %s)', id::regtype, rngsubtype::regtype) FROM pg_range WHERE rngtypid = id)
            END
        FROM pg_type t WHERE t.oid = id)
    END OFFSET 0) made (what, sql)
WHERE sql IS NOT NULL
