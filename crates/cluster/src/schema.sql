CREATE SCHEMA IF NOT EXISTS rowcast_cluster;

-- One row. Every change of a stream or a user locks it, so those happen one at a time.
CREATE TABLE cluster (
    id text PRIMARY KEY,
    format int NOT NULL,
    has_store int NOT NULL DEFAULT 0,
    revision bigint NOT NULL DEFAULT 1,
    users_revision bigint NOT NULL DEFAULT 1
);

CREATE TABLE instances (
    name text PRIMARY KEY,
    role text NOT NULL,
    url text NOT NULL,
    version text NOT NULL,
    started_micros bigint NOT NULL,
    activity text
);

CREATE TABLE leases (
    epoch bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    instance text NOT NULL UNIQUE,
    expires timestamptz NOT NULL
);

-- The lock keeps the lease from being removed until the transaction ends, and lets it be renewed.
CREATE FUNCTION fence(held bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leases WHERE epoch = held FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'the lease of this instance has ended' USING ERRCODE = 'object_in_use';
    END IF;
END $$;

-- One with no epoch has been handed back.
CREATE TABLE duties (
    name text PRIMARY KEY,
    epoch bigint REFERENCES leases ON DELETE CASCADE
);
CREATE INDEX ON duties (epoch);

-- A term is one opening of the log for writing. The version counts the changes of the row and its segments.
CREATE TABLE logs (
    source text PRIMARY KEY,
    version bigint NOT NULL DEFAULT 1,
    term bigint NOT NULL DEFAULT 0,
    log_id bigint,
    tip text,
    status text,
    status_epoch bigint
);

CREATE TABLE segments (
    source text,
    sequence bigint,
    description text NOT NULL,
    PRIMARY KEY (source, sequence)
);

CREATE TABLE errands (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    asker bigint NOT NULL REFERENCES leases ON DELETE CASCADE,
    source text NOT NULL,
    request text NOT NULL,
    answer text
);

CREATE TABLE files (
    folder text,
    name text,
    content bytea NOT NULL,
    PRIMARY KEY (folder, name)
);

-- The rest is as in a single instance's catalog, but for the last two columns of streams.

CREATE TABLE users (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    has_capture int NOT NULL,
    salt bytea NOT NULL,
    iterations int NOT NULL,
    stored_key bytea NOT NULL,
    server_key bytea NOT NULL
);

CREATE TABLE streams (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    source text NOT NULL,
    audience bigint NOT NULL,
    connect_user text,
    created_micros bigint NOT NULL,
    state text NOT NULL,
    start_position text NOT NULL,
    applied_position text,
    parameters text NOT NULL,
    listed_tables bigint,
    listed_schemas bigint,
    failure text,
    instance text,
    revision bigint NOT NULL DEFAULT 0
);

CREATE TABLE filter_spans (
    stream_id bigint,
    schema_name text COLLATE "C",
    table_name text COLLATE "C",
    from_unit bytea,
    until_unit bytea,
    PRIMARY KEY (stream_id, schema_name, table_name, from_unit)
);
