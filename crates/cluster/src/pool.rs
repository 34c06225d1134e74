//! A few connections to the catalog's database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rowcast_model::sql::{Sql, SqlServer};
use rowcast_model::{Error, ErrorKind, Result};

type Connection = Box<dyn Sql + Send>;

/// A connection that fails sooner than this was closed while it was idle.
const AT_ONCE: Duration = Duration::from_millis(500);

pub(crate) struct Pool {
    server: Arc<dyn SqlServer>,
    patience: Duration,
    /// One entry for each connection that is not in use, made or not.
    free: Mutex<Vec<Option<Connection>>>,
    freed: Condvar,
}

impl Pool {
    pub fn new(server: Arc<dyn SqlServer>, size: usize, patience: Duration) -> Self {
        Self { server, patience, free: Mutex::new((0..size).map(|_| None).collect()), freed: Condvar::new() }
    }

    pub fn name(&self) -> String {
        self.server.name()
    }

    /// For work that must not be done twice.
    pub fn run<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.run_after("", work)
    }

    /// For work that may be done twice.
    pub fn read<T>(&self, mut work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let began = Instant::now();
        match self.run(&mut work) {
            Err(error) if is_stale(&error, began) => self.run(work),
            outcome => outcome,
        }
    }

    /// `opening` begins the transaction.
    pub fn transaction<T>(&self, opening: &str, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.run_after(opening, |sql| {
            work(sql).and_then(|outcome| sql.execute("COMMIT", &[]).map(|()| outcome))
        })
    }

    fn run_after<T>(&self, opening: &str, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let mut lent = self.lend()?;
        let mut connection = self.open(lent.connection.take(), opening)?;
        // After an error the connection is closed, which also rolls back.
        let outcome = work(&mut *connection).inspect_err(|error| self.close_idle_after(error))?;
        lent.connection = Some(connection);
        Ok(outcome)
    }

    fn open(&self, idle: Option<Connection>, opening: &str) -> Result<Connection> {
        let begin = |mut sql: Connection| {
            if opening.is_empty() { Ok(sql) } else { sql.execute(opening, &[]).map(|()| sql) }
        };
        let began = Instant::now();
        match idle.map(begin) {
            Some(Err(error)) if is_stale(&error, began) => {}
            Some(outcome) => return outcome.inspect_err(|error| self.close_idle_after(error)),
            None => {}
        }
        let mut connection = self.server.connect(self.patience)?;
        // A frozen instance must not keep its locks, and what the catalog has confirmed must not be lost.
        let setting_up = format!(
            "SET search_path = rowcast_cluster; SET bytea_output = hex; SET default_transaction_isolation = 'read committed';
             SET idle_in_transaction_session_timeout = {}; SET lock_timeout = {};
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') IN ('off', 'local')",
            self.patience.as_millis() / 2,
            self.patience.as_millis()
        );
        connection.execute(&setting_up, &[])?;
        begin(connection)
    }

    fn close_idle_after(&self, error: &Error) {
        if error.kind == ErrorKind::Unreachable {
            self.free.lock().fill_with(|| None);
        }
    }

    fn lend(&self) -> Result<Lent<'_>> {
        let mut free = self.free.lock();
        self.freed.wait_while_for(&mut free, |free| free.is_empty(), self.patience);
        let busy = || Error::new(ErrorKind::Busy, "every connection to the cluster's catalog is busy");
        Ok(Lent { connection: free.pop().ok_or_else(busy)?, pool: self })
    }
}

fn is_stale(error: &Error, began: Instant) -> bool {
    error.kind == ErrorKind::Unreachable && began.elapsed() < AT_ONCE
}

struct Lent<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let mut free = self.pool.free.lock();
        // Those that are made are taken first.
        let place = if self.connection.is_some() { free.len() } else { 0 };
        free.insert(place, self.connection.take());
        self.pool.freed.notify_one();
    }
}
