//! A connection through a client that is not the product's.

use rsfbclient_core::{
    Column, Dialect, FbError, FirebirdClientDbOps, FirebirdClientSqlOps, FreeStmtOp, SqlType, StmtType,
    TrDataAccessMode, TrIsolationLevel, TrLockResolution, TrOp, TrRecordVersion, TransactionConfiguration,
};
use rsfbclient_rust::{DbHandle, RustFbClient, RustFbClientAttachmentConfig, TrHandle};

use super::database::FirebirdDatabase;
use crate::rows::{self, Rows};
use crate::server::PASSWORD;
use crate::sql;

const READ_COMMITTED: TrIsolationLevel = TrIsolationLevel::ReadCommited(TrRecordVersion::RecordVersion);

/// In UTF8, and in the database's dialect. A statement is a snapshot transaction of its own, unless it stands
/// between `BEGIN` (or `BEGIN READ COMMITTED`) and `COMMIT` or `ROLLBACK`. DDL is read committed, as in `isql`.
///
/// The client reads NUMERIC through a float, gives TIME today's date, and fails on OCTETS: cast the first two
/// to VARCHAR and the last to BLOB. A DATE, and a TIMESTAMP at midnight, are given with no time.
pub struct FirebirdSession {
    client: RustFbClient,
    database: DbHandle,
    dialect: Dialect,
    transaction: Option<TrHandle>,
}

impl FirebirdSession {
    pub(super) fn open(database: &FirebirdDatabase, user: &str) -> Result<Self, String> {
        let config = RustFbClientAttachmentConfig {
            host: "127.0.0.1".into(),
            port: database.server.port(),
            db_name: database.path().display().to_string(),
            user: user.into(),
            pass: PASSWORD.into(),
            role_name: None,
        };
        let dialect = if database.dialect == 1 { Dialect::D1 } else { Dialect::D3 };
        let mut client = RustFbClient::new(rsfbclient_core::charset::UTF_8);
        let database = client.attach_database(&config, dialect, false).map_err(|error| error.to_string())?;
        Ok(Self { client, database, dialect, transaction: None })
    }

    /// Runs any number of statements, and gives the rows of them all. PSQL needs no `SET TERM`.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        let mut all = Rows::new();
        for statement in sql::statements(sql) {
            all.extend(
                self.statement(statement, Vec::new())
                    .map_err(|error| format!("{error}\nat: {statement:.500}"))?,
            );
        }
        Ok(all)
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Rows {
        rows::expect(self.try_rows(sql), sql)
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// One statement, with a blob for each `?`.
    #[track_caller]
    pub fn run_with_blobs(&mut self, sql: &str, blobs: &[&[u8]]) {
        let blobs = blobs.iter().map(|blob| SqlType::Binary(blob.to_vec())).collect();
        rows::expect(self.statement(sql, blobs).map_err(|error| error.to_string()), sql);
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    fn statement(&mut self, sql: &str, parameters: Vec<SqlType>) -> Result<Rows, FbError> {
        let is = |words: &str| sql.eq_ignore_ascii_case(words);
        if is("BEGIN") {
            self.begin(TrIsolationLevel::Concurrency)?;
        } else if is("BEGIN READ COMMITTED") {
            self.begin(READ_COMMITTED)?;
        } else if is("COMMIT") || is("ROLLBACK") {
            self.end(if is("COMMIT") { TrOp::Commit } else { TrOp::Rollback })?;
        } else if self.is_in_transaction() {
            return self.execute(sql, parameters);
        } else {
            let is_ddl = ["CREATE", "ALTER", "DROP"].iter().any(|word| sql.starts_with(word));
            self.begin(if is_ddl { READ_COMMITTED } else { TrIsolationLevel::Concurrency })?;
            let rows = self.execute(sql, parameters);
            self.end(if rows.is_ok() { TrOp::Commit } else { TrOp::Rollback })?;
            return rows;
        }
        Ok(Rows::new())
    }

    fn begin(&mut self, isolation: TrIsolationLevel) -> Result<(), FbError> {
        assert!(!self.is_in_transaction(), "a transaction is open");
        // A statement that the product blocks fails its test, and does not hang it.
        let (data_access, lock_resolution) = (TrDataAccessMode::ReadWrite, TrLockResolution::Wait(Some(60)));
        let options = TransactionConfiguration { data_access, isolation, lock_resolution };
        self.transaction = Some(self.client.begin_transaction(&mut self.database, options)?);
        Ok(())
    }

    fn end(&mut self, how: TrOp) -> Result<(), FbError> {
        let Some(mut transaction) = self.transaction.take() else { return Ok(()) };
        // DDL can fail at its commit, which leaves the transaction open.
        self.client.transaction_operation(&mut transaction, how).inspect_err(|_| {
            let _ = self.client.transaction_operation(&mut transaction, TrOp::Rollback);
        })
    }

    fn execute(&mut self, sql: &str, parameters: Vec<SqlType>) -> Result<Rows, FbError> {
        let Self { client, database, dialect, transaction } = self;
        let transaction = transaction.as_mut().expect("a transaction is open");
        let (kind, mut statement) = client.prepare_statement(database, transaction, *dialect, sql)?;
        let mut all = Rows::new();
        let outcome = client.execute(database, transaction, &mut statement, parameters).and_then(|_| {
            while matches!(kind, StmtType::Select | StmtType::SelectForUpd)
                && let Some(row) = client.fetch(database, transaction, &mut statement)?
            {
                all.push(row.into_iter().map(text).collect());
            }
            Ok(all)
        });
        client.free_statement(&mut statement, FreeStmtOp::Drop)?;
        outcome
    }
}

impl Drop for FirebirdSession {
    fn drop(&mut self) {
        let _ = (self.end(TrOp::Rollback), self.client.detach_database(&mut self.database));
    }
}

fn text(column: Column) -> Option<String> {
    Some(match column.value {
        SqlType::Null => return None,
        SqlType::Text(text) => text,
        SqlType::Integer(number) => number.to_string(),
        SqlType::Int128(number) => number.to_string(),
        SqlType::Floating(number) => number.to_string(),
        SqlType::Timestamp(time) => time.to_string().trim_end_matches(" 00:00:00").into(),
        SqlType::Binary(bytes) => rows::hex(&bytes),
        SqlType::Boolean(is_true) => if is_true { "t" } else { "f" }.into(),
    })
}
