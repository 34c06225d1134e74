-- Run once as a superuser, in the database to capture. `rowcast uninstall` undoes it.
-- It publishes every table from its first row, keeps updates and deletes published only for tables
-- with a replica identity (so that none of the application's ever fails), and reports DDL.
BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;

DO $$
DECLARE
    options text := 'publish_via_partition_root = true' || CASE
        WHEN current_setting('server_version_num')::int >= 180000 THEN ', publish_generated_columns = stored' ELSE '' END;
    publication name;
    token bigint := ('x' || substr(md5(gen_random_uuid()::text), 1, 15))::bit(60)::bigint + 1;
BEGIN
    -- Anyone may write a logical message, so ours carry a token that only readers can learn. It is in
    -- a sequence, as a table would be copied to the subscribers of every publication of all tables.
    IF EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'rowcast_ddl_end') THEN
        token := pg_sequence_last_value('rowcast_capture.token');
    END IF;
    DROP SCHEMA IF EXISTS rowcast_capture CASCADE;
    CREATE SCHEMA rowcast_capture;
    COMMENT ON SCHEMA rowcast_capture IS '{comment}';
    CREATE SEQUENCE rowcast_capture.token;
    PERFORM setval('rowcast_capture.token', token);

    -- Readers that began before this script keep their publications' names.
    FOR publication IN
        SELECT pubname FROM pg_publication WHERE starts_with(pubname, 'rowcast_inserts') UNION SELECT 'rowcast_inserts'
        EXCEPT SELECT pubname FROM pg_publication WHERE puballtables
    LOOP
        EXECUTE format('DROP PUBLICATION IF EXISTS %I', publication);
        EXECUTE format('CREATE PUBLICATION %I FOR ALL TABLES WITH (publish = ''insert, truncate'', %s)', publication, options);
    END LOOP;
    IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = 'rowcast_updates') THEN
        EXECUTE format('CREATE PUBLICATION rowcast_updates WITH (publish = ''update, delete'', %s)', options);
    END IF;
    -- An upgrade of the server leaves them with the options of the old version.
    FOR publication IN SELECT pubname FROM pg_publication WHERE pubname ~ '^rowcast_(inserts|updates)' LOOP
        EXECUTE format('ALTER PUBLICATION %I SET (%s)', publication, options);
    END LOOP;
END $$;

-- Its settings are a reader's, so that both spell a default alike.
CREATE FUNCTION rowcast_capture.describe(target oid) RETURNS json
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET plan_cache_mode = force_generic_plan
SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' SET extra_float_digits = 3
SET bytea_output = hex SET lc_monetary = 'C' SET quote_all_identifiers = off SET standard_conforming_strings = on AS $$
BEGIN
    RETURN ({describe});
END $$;

-- Puts a table in or out of the publications of updates, as its replica identity allows.
CREATE FUNCTION rowcast_capture.publish(target oid, allowed boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
DECLARE
    wanted boolean := allowed AND coalesce((rowcast_capture.describe(target) ->> 'has_identity')::boolean, false);
    publication name;
BEGIN
    FOR publication IN
        SELECT pubname FROM pg_publication p
        WHERE starts_with(pubname, 'rowcast_updates')
          AND wanted <> EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = target)
        ORDER BY 1
    LOOP
        BEGIN
            -- Adding can be left to Rowcast, which then takes a snapshot. Removing cannot wait.
            PERFORM set_config('lock_timeout', CASE WHEN wanted THEN '200ms' ELSE '0' END, true);
            EXECUTE format('ALTER PUBLICATION %I %s TABLE ONLY %s',
                           publication, CASE WHEN wanted THEN 'ADD' ELSE 'DROP' END, target::regclass);
        EXCEPTION WHEN lock_not_available OR deadlock_detected OR duplicate_object OR undefined_object THEN
            NULL;
        END;
    END LOOP;
END $$;

-- The one function for readers: brings the given tables' publishing up to date, and gives the token.
CREATE FUNCTION rowcast_capture.refresh(targets oid[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_roles
        WHERE (rolname = session_user AND (rolsuper OR rolreplication))
           OR (rolname = 'rds_replication' AND pg_has_role(session_user, oid, 'MEMBER')))
    THEN
        RAISE insufficient_privilege USING MESSAGE = 'only roles with REPLICATION may call this';
    END IF;
    PERFORM rowcast_capture.publish(target) FROM unnest(targets) target;
    RETURN (SELECT last_value FROM rowcast_capture.token);
END $$;

CREATE FUNCTION rowcast_capture.report(event text, tag text, caller_path text, context text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET standard_conforming_strings = on AS $$
DECLARE
    nested text := substring(context FROM '\nSQL statement "((?:(?!"\nPL/pgSQL function ).)*)"\nPL/pgSQL function ');
    query text := coalesce(nested, current_query());
    stamp text := extract(epoch FROM statement_timestamp())::text;
    verb text := split_part(tag, ' ', 1) || ' ' || split_part(tag, ' ', 2);
    counts jsonb := coalesce(nullif(current_setting('rowcast.counts', true), ''), '{}');
    kinds text[] := '{table, table column, table constraint, index, type, composite type, domain, schema, sequence, view}';
    is_read boolean := EXISTS (
        SELECT FROM pg_replication_slots WHERE starts_with(slot_name, 'rowcast_') AND database = current_database());
    unlogging oid[];
    ordinal int := 0;
    is_repeat boolean;
    objects json;
    touched oid[] := '{}';
    roots oid[] := '{}';
    created oid[] := '{}';
    dropped oid[] := '{}';
    types oid[];
BEGIN
    -- A published table cannot be made unlogged, and before the statement only its text names the table.
    IF tag = 'ALTER TABLE' AND query ~* 'set\s+unlogged' THEN
        unlogging := ARRAY(
            SELECT c.oid FROM regexp_matches(query, 'alter\s+table([^;]*)set\s+unlogged', 'gi') mention, pg_class c
            WHERE c.relkind = 'r' AND pg_has_role(session_user, c.relowner, 'MEMBER')
              AND (c.relname = ANY (regexp_split_to_array(lower(mention[1]), '[^[:alnum:]_$]+'))
                   OR strpos(mention[1], '"' || replace(c.relname, '"', '""') || '"') > 0));
    END IF;
    IF event = 'ddl_command_start' THEN
        -- Only an event trigger can call these, which keeps anyone else from calling this function.
        PERFORM FROM pg_event_trigger_ddl_commands();
        PERFORM rowcast_capture.publish(target, false) FROM unnest(unlogging) target;
        -- Marks where the statement began, as it may run for long.
        PERFORM pg_logical_emit_message(true, 'rowcast', '') WHERE is_read;
        RETURN;
    END IF;

    -- A query may hold many statements. Counting them lets Rowcast tell which one this is.
    IF nested IS NULL THEN
        counts := CASE WHEN counts ->> 'stamp' = stamp THEN counts ELSE jsonb_build_object('stamp', stamp) END;
        ordinal := coalesce((counts ->> verb)::int, 0);
        IF event = 'ddl_command_end' THEN
            PERFORM set_config('rowcast.counts', (counts || jsonb_build_object(verb, ordinal + 1))::text, false);
        END IF;
    END IF;

    IF event = 'sql_drop' THEN
        SELECT json_agg(json_build_object(
                   'schema', coalesce(schema_name, object_name),
                   'name', object_name,
                   'table', CASE object_type WHEN 'table' THEN object_name END))
                   FILTER (WHERE starts_with(tag, 'DROP') AND (original OR object_type = 'table')),
               coalesce(array_agg(objid) FILTER (WHERE object_type = 'table'), '{}'),
               -- An index or column that goes with something else may have been a table's identity.
               CASE WHEN tag NOT IN ('ALTER TABLE', 'DROP TABLE') AND bool_or(object_type IN ('index', 'table column'))
               THEN ARRAY(
                   SELECT DISTINCT c.oid FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
                   WHERE c.relkind = 'p' OR (c.relreplident <> 'f' AND NOT EXISTS (
                       SELECT FROM pg_index WHERE indrelid = c.oid
                          AND CASE c.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END))) END
        INTO objects, dropped, touched
        FROM pg_event_trigger_dropped_objects()
        WHERE NOT is_temporary AND object_type = ANY (kinds) AND strpos(object_identity, '."repl$') = 0;
    ELSE
        SELECT json_agg(DISTINCT jsonb_build_object(
                   'schema', coalesce(n.nspname, d.schema_name, (parse_ident(d.object_identity, false))[1]),
                   'name', t.relname,
                   'table', coalesce(root.relname, t.relname)))
                   FILTER (WHERE d.command_tag = tag AND NOT d.in_extension),
               array_agg(DISTINCT t.oid) FILTER (WHERE t.oid IS NOT NULL AND tag <> 'COMMENT'),
               coalesce(array_agg(t.oid) FILTER (WHERE d.command_tag IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO')), '{}'),
               array_agg(d.objid) FILTER (WHERE d.object_type = 'type')
        INTO objects, touched, created, types
        FROM pg_event_trigger_ddl_commands() d
        LEFT JOIN pg_index i ON d.classid = 'pg_class'::regclass AND i.indexrelid = d.objid
        LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
        LEFT JOIN pg_class t ON t.relkind IN ('r', 'p')
             AND t.oid = coalesce(i.indrelid, k.conrelid, CASE WHEN d.classid = 'pg_class'::regclass THEN d.objid END)
        LEFT JOIN pg_class root ON root.oid = pg_partition_root(t.oid)
        LEFT JOIN pg_namespace n ON n.oid = coalesce(root.relnamespace, t.relnamespace)
        WHERE d.object_type = ANY (kinds) AND coalesce(d.schema_name, '') NOT IN ('pg_temp', 'rowcast_capture')
          AND strpos(d.object_identity, '."repl$') = 0
          AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND contype = 'p' AND starts_with(conname, 'repl$'));
    END IF;
    IF objects IS NULL AND touched IS NULL THEN
        RETURN;
    END IF;

    -- A change reaches inheritance children, and a partition's concerns its root.
    WITH RECURSIVE family (oid) AS (
        SELECT unnest(touched || unlogging) UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid)
    SELECT coalesce(array_agg(DISTINCT coalesce(pg_partition_root(oid)::oid, oid)), '{}') INTO roots FROM family;
    PERFORM rowcast_capture.publish(target) FROM (
        SELECT unnest(roots)
        UNION
        SELECT prrelid FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
        WHERE tag = 'ALTER TABLE' AND query ~* 'attach' AND c.relispartition) AS targets (target);

    IF NOT is_read THEN
        RETURN;
    END IF;
    -- A script of many statements is written once for each transaction, not once for each statement.
    is_repeat := nested IS NULL AND current_setting('rowcast.reported', true) IS NOT DISTINCT FROM stamp;
    PERFORM set_config('rowcast.reported', stamp, true) WHERE nested IS NULL;
    IF is_repeat OR octet_length(query) > 4194304 THEN
        query := NULL;
    ELSIF query ~* '\m(role|user|subscription|server|group)\M' THEN
        query := regexp_replace(query, '(\m(password|connection)\s+)e?''([^'']|'''')*''', '\1''***''', 'gi');
    END IF;
    PERFORM pg_logical_emit_message(true, 'rowcast:' || (SELECT last_value FROM rowcast_capture.token), json_build_object(
        'version', 1, 'command', tag, 'search_path', caller_path, 'objects', coalesce(objects, '[]'),
        'query', query, 'is_nested', nested IS NOT NULL, 'is_repeat', is_repeat, 'ordinal', ordinal,
        'changes', json_build_object(
            'tables', ARRAY(SELECT facts FROM unnest(roots) root, rowcast_capture.describe(root) facts WHERE facts IS NOT NULL),
            'created', created::int8[], 'dropped', dropped::int8[],
            'unlogged', ARRAY(SELECT oid::int8 FROM pg_class WHERE oid = ANY (roots) AND relpersistence = 'u'),
            'enum_labels', (
                SELECT coalesce(json_object_agg(oid, json_build_array(enumtypid::int8, enumlabel, enumsortorder)), '{}')
                FROM pg_enum WHERE enumtypid = ANY (types)),
            'empty_leaves', ARRAY(
                SELECT inhrelid::int8 FROM pg_inherits
                WHERE CASE WHEN inhparent = ANY (touched) AND age(xmin) <= 0 THEN pg_relation_size(inhrelid) = 0 END)))::text);
    -- A message is sorted by where it ends, so it would tie with a row written right after it.
    PERFORM pg_logical_emit_message(true, 'rowcast', '');
END $$;

-- This runs as the application's role, so as to see its search path, and lets no error of ours through.
CREATE FUNCTION rowcast_capture.on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE
    context pg_catalog.text;
BEGIN
    GET DIAGNOSTICS context = PG_CONTEXT;
    PERFORM rowcast_capture.report(TG_EVENT, TG_TAG, pg_catalog.current_setting('search_path'), context);
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'Rowcast could not follow this statement: %', SQLERRM;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA rowcast_capture FROM PUBLIC;
GRANT USAGE ON SCHEMA rowcast_capture TO PUBLIC;
GRANT EXECUTE ON FUNCTION rowcast_capture.report, rowcast_capture.refresh TO PUBLIC;

CREATE EVENT TRIGGER rowcast_ddl_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION rowcast_capture.on_ddl();
CREATE EVENT TRIGGER rowcast_ddl_drop ON sql_drop EXECUTE FUNCTION rowcast_capture.on_ddl();
CREATE EVENT TRIGGER rowcast_ddl_end ON ddl_command_end EXECUTE FUNCTION rowcast_capture.on_ddl();
ALTER EVENT TRIGGER rowcast_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER rowcast_ddl_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER rowcast_ddl_end ENABLE ALWAYS;
COMMIT;
