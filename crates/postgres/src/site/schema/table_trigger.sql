DECLARE
    "new id" text; "new site" bigint; "new address" bigint;
    "old id" text; "old site" bigint; "old address" bigint;
    "has columns" boolean; "row values" text;
BEGIN
    -- The blocks that catch errors write nothing, so they use up no transaction numbers. They fail if a column
    -- has been renamed, dropped or retyped, even in a statement's trigger, where NEW is all NULL.
    IF TG_NAME = 'REPL$INSERT' THEN
        BEGIN
            "has columns" := num_nulls({new_columns}) > 0;
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
        IF "has columns" THEN
            INSERT INTO {journal} (tablename, op, replid, replgrpid, togrpid) SELECT {table_name}, 'I', {inserted} FROM inserted r;
            RETURN NULL;
        END IF;
    ELSIF TG_LEVEL = 'ROW' THEN
        BEGIN
            {assignments}
            "has columns" := true;
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
    END IF;
    IF "has columns" IS NULL THEN
        SELECT format({template}, VARIADIC array_agg(coalesce('r.' || quote_ident(a.attname), 'NULL::bigint') ORDER BY c.place))
        INTO "row values"
        FROM unnest({names}::name[], {numbers}::int2[]) WITH ORDINALITY c (name, number, place)
        LEFT JOIN LATERAL (
            SELECT attname FROM pg_attribute
            WHERE attrelid = coalesce(pg_partition_root(TG_RELID), TG_RELID) AND NOT attisdropped
              AND (attname = c.name OR attnum = c.number)
            ORDER BY attname <> c.name LIMIT 1) a ON true;
        IF TG_LEVEL = 'ROW' THEN
            EXECUTE format('SELECT %s FROM (SELECT ($1).*) r', "row values") INTO "new id", "new site", "new address" USING NEW;
            EXECUTE format('SELECT %s FROM (SELECT ($1).*) r', "row values") INTO "old id", "old site", "old address" USING OLD;
        ELSE
            DECLARE
                source text;
            BEGIN
                FOR source IN
                    SELECT 'inserted' WHERE TG_OP = 'INSERT'
                    UNION ALL
                    -- A partition that is newer than the last sync has no such trigger of its own.
                    SELECT 'ONLY ' || c.oid::regclass FROM pg_class c
                    WHERE TG_OP = 'TRUNCATE' AND c.relkind = 'r'
                      AND c.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(TG_RELID)) || TG_RELID)
                      AND (c.oid = TG_RELID OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = TG_NAME))
                LOOP
                    EXECUTE format('INSERT INTO %s (tablename, op, replid, replgrpid, togrpid) SELECT $1, $2, v.* '
                                   'FROM (SELECT %s FROM %s r) v (id, site, address) WHERE id IS NOT NULL AND site IS NOT NULL',
                                   {journal_text}, "row values", source)
                    USING {table_name}, CASE TG_OP WHEN 'INSERT' THEN 'I' ELSE 'D' END;
                END LOOP;
            END;
            RETURN NULL;
        END IF;
    END IF;
    IF "new id" = "old id" AND "new site" = "old site" THEN
        INSERT INTO {journal} (tablename, op, replid, replgrpid, togrpid) VALUES ({table_name}, 'U', "new id", "new site", "new address");
    ELSE
        IF "old id" IS NOT NULL AND "old site" IS NOT NULL THEN
            INSERT INTO {journal} (tablename, op, replid, replgrpid, togrpid) VALUES ({table_name}, 'D', "old id", "old site", "old address");
            {successor}
        END IF;
        IF "new id" IS NOT NULL AND "new site" IS NOT NULL THEN
            INSERT INTO {journal} (tablename, op, replid, replgrpid, togrpid) VALUES ({table_name}, 'I', "new id", "new site", "new address");
        END IF;
    END IF;
    RETURN NULL;
END
