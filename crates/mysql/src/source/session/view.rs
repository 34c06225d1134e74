//! A state of one table that can be read, and its place in the binlog.
//!
//! The table's definition is locked before the view is opened, so all its DDL lies before that place.

use rowcast_model::{Error, TableName};

use crate::source::binlog::Place;
use crate::source::ddl::Storage;
use crate::source::describe::DENIED;
use crate::source::schema::Definition;
use crate::source::server::{Server, quoted};
use crate::wire::{Connection, SqlError, quote_name, unexpected};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// MariaDB says which place a transaction's view has.
    Told,
    /// MySQL does not. The view is at most as far as the binlog's end, and the rows that change between where
    /// capture is and there are brought up to date. That takes a key, and proof that the view has all
    /// that was captured before: the server sends a transaction a moment before it commits it.
    Window,
    /// Writers are kept out for the moment in which the view is opened. They do not wait while we wait.
    BriefLock,
    /// The table has no transactions, so writers are kept out while it is read.
    HeldLock,
}

pub struct View {
    pub method: Method,
    pub place: Place,
    pub definition: Definition,
    pub storage: Storage,
}

impl Method {
    /// With no GTIDs, the proof for a window comes only from other writes, so that is for a table that `is_busy`.
    pub fn of(server: &Server, definition: &Definition, storage: &Storage, is_busy: bool) -> Self {
        let has_proof = server.has_gtids() || (is_busy && server.variable("binlog_order_commits") == "ON");
        match () {
            () if storage.engine != "innodb" => Self::HeldLock,
            () if server.is_mariadb() => Self::Told,
            () if has_proof && !definition.key.is_empty() => Self::Window,
            () => Self::BriefLock,
        }
    }
}

impl View {
    /// `None` if the table is gone. Whatever the outcome, `close` must follow on `reader`.
    pub fn open(
        server: &mut Server,
        reader: &mut Connection,
        name: &TableName,
        known: &Definition,
        method: Method,
    ) -> Result<Option<Self>, SqlError> {
        let view = Self::open_guarded(server, reader, name, known, method);
        close(&mut server.sql)?;
        view
    }

    fn open_guarded(
        server: &mut Server,
        reader: &mut Connection,
        name: &TableName,
        known: &Definition,
        method: Method,
    ) -> Result<Option<Self>, SqlError> {
        let touch = format!("SELECT 1 FROM {} LIMIT 0", quoted(name));
        let lock = format!("LOCK TABLES {} READ", quoted(name));
        let locked = match method {
            Method::Told | Method::Window => server.sql.execute(format!("START TRANSACTION; {touch}")),
            Method::BriefLock => server.sql.execute(lock),
            Method::HeldLock => reader.execute(lock),
        };
        match locked {
            Err(error) if error.is(&DENIED) && matches!(method, Method::BriefLock | Method::HeldLock) => {
                let (user, database) = (&server.user, quote_name(&name.schema));
                let cause =
                    format!("a snapshot of {name} takes a short lock, and the account {user} may not");
                return Err(Error::failed(cause)
                    .with_fix(format!("GRANT SELECT, LOCK TABLES ON {database}.* TO {user};"))
                    .into());
            }
            locked => locked?,
        };
        if method != Method::HeldLock {
            reader.execute(format!("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; {touch}"))?;
        }
        let place = if method == Method::Told { told_place(reader)? } else { server.end()? };
        // The reader holds the definition now.
        close(&mut server.sql)?;
        Ok(server.describe(name, Some(known))?.map(|(definition, storage)| Self {
            method,
            place,
            definition,
            storage,
        }))
    }
}

pub fn close(connection: &mut Connection) -> Result<(), SqlError> {
    connection.execute("ROLLBACK; UNLOCK TABLES")
}

fn told_place(reader: &mut Connection) -> Result<Place, SqlError> {
    let rows = reader.texts("SHOW SESSION STATUS LIKE 'binlog_snapshot_%'")?;
    let value =
        |name: &str| rows.iter().find(|row| row.first().is_some_and(|own| own.ends_with(name)))?.get(1);
    let place = || Some(Place::parse(value("file")?, value("position")?.parse().ok()?)?.1);
    Ok(place().ok_or_else(|| unexpected("a snapshot's place"))?)
}
