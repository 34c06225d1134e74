CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    has_capture INTEGER NOT NULL,
    salt BLOB NOT NULL,
    iterations INTEGER NOT NULL,
    stored_key BLOB NOT NULL,
    server_key BLOB NOT NULL
) STRICT;

CREATE TABLE sources (
    name TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    log_id INTEGER
) STRICT;

CREATE TABLE streams (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    audience INTEGER NOT NULL,
    connect_user TEXT,
    created_micros INTEGER NOT NULL,
    state TEXT NOT NULL,
    start_position TEXT NOT NULL,
    applied_position TEXT,
    parameters TEXT NOT NULL,
    -- Both NULL with no filter.
    listed_tables INTEGER,
    listed_schemas INTEGER,
    failure TEXT
) STRICT;

-- An empty table_name is the whole schema; with an empty schema_name too, everything.
-- A unit is its SCN (8 bytes) and step (4), big-endian.
CREATE TABLE filter_spans (
    stream_id INTEGER NOT NULL,
    schema_name TEXT NOT NULL,
    table_name TEXT NOT NULL,
    from_unit BLOB NOT NULL,
    until_unit BLOB,
    PRIMARY KEY (stream_id, schema_name, table_name, from_unit)
) STRICT, WITHOUT ROWID;
