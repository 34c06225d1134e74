DECLARE
    lowest bigint;
    highest bigint;
BEGIN
    IF TG_OP = 'INSERT' THEN
        RAISE insufficient_privilege USING MESSAGE = format('only triggers may add rows to %s', TG_TABLE_NAME);
    ELSIF TG_OP = 'TRUNCATE' THEN
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('%s may have rows that this transaction cannot see', TG_TABLE_NAME),
                HINT = 'Use DELETE, or the isolation level READ COMMITTED.';
        END IF;
        EXECUTE format('DELETE FROM %s', TG_RELID::regclass);
    ELSIF TG_ARGV[0] = 'ledger' THEN
        INSERT INTO {old_ledger} (id, replgrpid, dtype, receipid)
        SELECT id, replgrpid, dtype, receipid FROM gone ON CONFLICT DO NOTHING;
    ELSE
        SELECT min(id), max(id) INTO lowest, highest FROM gone;
        IF EXISTS (
            SELECT FROM gone WHERE NOT coalesce((
                SELECT first_id <= id FROM {cuts} WHERE journal = {label} AND last_id >= id ORDER BY last_id LIMIT 1), false))
        THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('%s has changes that Rowcast has not read yet', TG_TABLE_NAME),
                HINT = 'Run "rowcast sync" first, or let "rowcast journal cleanup" delete what has been sent.';
        END IF;
        INSERT INTO {old_changes} ({columns}) SELECT {columns} FROM gone ON CONFLICT DO NOTHING;
        DELETE FROM {ledger} WHERE id = ANY (ARRAY(SELECT id FROM gone));
        DELETE FROM {cuts} WHERE journal = {label} AND last_id >= lowest
           AND last_id <= (SELECT min(last_id) FROM {cuts} WHERE journal = {label} AND last_id >= highest)
           AND NOT EXISTS (SELECT FROM {changes} WHERE id BETWEEN first_id AND last_id OFFSET 0);
    END IF;
    RETURN NULL;
END
