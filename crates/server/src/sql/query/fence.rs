//! What keeps a user's query from reaching anything but the views, and from taking the server's
//! time and memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;

use super::views::{FILTER_VIEW, view_named};
use super::{filter_view, functions};
use crate::sql::error::{Result, SqlError, State};

pub const MAX_QUERY_BYTES: usize = 64 << 10;
pub const MAX_QUERY_TOKENS: usize = 10_000;
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_RUNNING: usize = 4;

/// SQLite has no limit on one connection's memory, so these bound the number and size of its values.
const LIMITS: [(Limit, i32); 7] = [
    (Limit::SQLITE_LIMIT_LENGTH, 32 << 10),
    (Limit::SQLITE_LIMIT_VDBE_OP, 5000),
    (Limit::SQLITE_LIMIT_COLUMN, 200),
    (Limit::SQLITE_LIMIT_EXPR_DEPTH, 100),
    (Limit::SQLITE_LIMIT_COMPOUND_SELECT, 50),
    (Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 500),
    (Limit::SQLITE_LIMIT_ATTACHED, 0),
];

static RUNNING: Mutex<usize> = Mutex::new(0);
static FINISHED: Condvar = Condvar::new();

/// The right to be one of the few queries that run at once.
pub struct Turn(());

impl Turn {
    pub fn wait(deadline: Instant) -> Result<Self> {
        let mut running = RUNNING.lock();
        if FINISHED.wait_while_until(&mut running, |running| *running >= MAX_RUNNING, deadline).timed_out() {
            return Err(timed_out());
        }
        *running += 1;
        Ok(Self(()))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock() -= 1;
        FINISHED.notify_one();
    }
}

pub fn timed_out() -> SqlError {
    let message = format!("the query took longer than {} s", TIME_LIMIT.as_secs());
    SqlError::new(
        State::CANCELLED,
        message,
        "narrow it with WHERE or LIMIT, or try again when fewer queries run",
    )
}

/// An empty database in memory. Sorts that outgrow its cache go to unnamed temporary files.
pub fn open() -> rusqlite::Result<Connection> {
    let database = Connection::open_in_memory()?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    database.execute_batch("PRAGMA temp_store = FILE; PRAGMA case_sensitive_like = ON")?;
    Ok(database)
}

pub fn limit(
    database: &mut Connection,
    deadline: Instant,
    is_cancelled: Arc<AtomicBool>,
) -> rusqlite::Result<()> {
    for (limit, value) in LIMITS {
        database.set_limit(limit, value)?;
    }
    database.progress_handler(
        200,
        Some(move || is_cancelled.load(Ordering::Relaxed) || Instant::now() > deadline),
    )
}

/// From now on, only statements that read the views can be prepared. The flag that it returns is
/// set if one reads `CURRENT_SCN`.
pub fn close(database: &mut Connection) -> rusqlite::Result<Arc<AtomicBool>> {
    let reads_current_scn = Arc::new(AtomicBool::new(false));
    let flag = reads_current_scn.clone();
    database.authorizer(Some(move |context: AuthContext<'_>| {
        if matches!(context.action, AuthAction::Read { column_name: "CURRENT_SCN", .. }) {
            flag.store(true, Ordering::Relaxed);
        }
        if is_allowed(&context) { Authorization::Allow } else { Authorization::Deny }
    }))?;
    Ok(reads_current_scn)
}

pub fn reopen(database: &mut Connection) -> rusqlite::Result<()> {
    database.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)
}

fn is_allowed(context: &AuthContext) -> bool {
    let is_in_view = context.accessor.is_some_and(|view| view.eq_ignore_ascii_case(FILTER_VIEW));
    let is_view_part = |name| is_in_view && filter_view::is_inner_name(name);
    match context.action {
        AuthAction::Select | AuthAction::Recursive => true,
        // With no column it only counts rows, which is also how a WITH table is reported.
        AuthAction::Read { table_name, column_name } => {
            let is_internal =
                ["sqlite_", "pragma_"].iter().any(|prefix| table_name.to_lowercase().starts_with(prefix));
            view_named(table_name).is_some()
                || is_view_part(table_name)
                || (column_name.is_empty() && !is_internal)
        }
        AuthAction::Function { function_name } => {
            functions::returns(function_name).is_some() || is_view_part(function_name)
        }
        _ => false,
    }
}
