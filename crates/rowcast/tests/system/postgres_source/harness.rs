//! Ties a database, the binary and a replay together.

use rowcast_testkit::{Database, SUPERUSER};
use serde_json::Value;

use crate::support::process::{Launch, Output, rowcast};
use crate::support::wait::wait_until;

/// Makes the server stream any transaction of more than a few hundred rows while it is still open.
pub const STREAM_EARLY: &str = "logical_decoding_work_mem = 64kB";

/// Text that is too long for a row and does not compress, so that it is stored out of line.
pub const TOASTED: &str = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i)";

/// `tail` with no state.
pub fn tail(db: &Database) -> Launch {
    rowcast(["tail", &db.url()])
}

/// A snapshot of all tables, by a reader of its own.
#[track_caller]
pub fn snapshot(db: &Database) -> Output {
    tail(db).args(["--snapshot", "--until-caught-up"]).run().succeeded()
}

/// Has the superuser run the script that `check` prints for the database's role.
pub fn run_superuser_script(db: &Database) {
    let script = rowcast(["check", &db.url(), "--script"]).run().succeeded().stdout();
    db.run_as(SUPERUSER, &script);
}

/// The end of the WAL that is written so far.
pub fn current_lsn(db: &Database) -> String {
    db.value("SELECT pg_current_wal_lsn()")
}

/// Waits until the database's slots have let go of the WAL up to `lsn`.
#[track_caller]
pub fn wait_for_confirmation(db: &Database, lsn: &str) {
    let confirmed = format!(
        "bool_and(confirmed_flush_lsn >= '{lsn}') FROM pg_replication_slots WHERE database = current_database()"
    );
    wait_until("the slot is confirmed", || db.is_true(&confirmed));
}

#[track_caller]
pub fn wait_for_idle_slots(db: &Database) {
    let idle = "count(*) = 0 FROM pg_replication_slots WHERE database = current_database() AND active";
    wait_until("no slot is in use", || db.is_true(idle));
}

/// The table's rows as events should give them. The server does the conversion, so that it shares nothing
/// with the product's. It covers everyday values only.
pub fn source_rows(db: &Database, schema: &str, table: &str) -> Vec<Value> {
    let query = db.value(&format!(
        r#"SELECT format('SELECT jsonb_build_object(%s) FROM %s %I.%I',
               string_agg(format('%L, ' || CASE
                   WHEN base::regtype::text IN ('smallint', 'integer', 'bigint', 'boolean', 'date',
                                                'timestamp without time zone') OR typcategory = 'A' THEN '%I'
                   WHEN base = 'timestamptz'::regtype THEN $$replace(to_jsonb(%I) #>> '{{}}', '+00:00', 'Z')$$
                   WHEN base = 'bytea'::regtype THEN $$replace(encode(%I, 'base64'), E'\n', '')$$
                   ELSE 'CASE WHEN %I IS NOT NULL THEN concat(%2$I) END'
               END, attname, attname), ', '),
               CASE relkind WHEN 'r' THEN 'ONLY' END, nspname, relname)
           FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
           JOIN pg_type t ON t.oid = atttypid, coalesce(nullif(typbasetype, 0), t.oid) base
           WHERE nspname = $name${schema}$name$ AND relname = $name${table}$name$
           GROUP BY relkind, nspname, relname"#
    ));
    db.column(&query).iter().map(|row| serde_json::from_str(row).unwrap()).collect()
}

pub type Consumer<'a> = crate::support::consumer::Consumer<'a, Database>;

impl Consumer<'_> {
    /// Asserts that the copies of these tables of `public` equal the source's.
    #[track_caller]
    pub fn assert_has(&self, tables: &[&str]) {
        for table in tables {
            self.replay.assert_table("public", table, &source_rows(self.db, "public", table));
        }
    }
}
