//! The rows of `REPL$CONFLICT`.

use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use crate::engine::{Conflict, Database};
use crate::package::Entry;
use crate::spool::{decode, encode};
use crate::{Policy, SiteId, Table, TableId, row_as_json};

/// The policy has decided, and nothing is left to do.
pub(crate) const SETTLED: &str = "settled";
/// The sites have converged, but a person is to look at it.
pub(crate) const OPEN: &str = "open";
pub(crate) const PARKED: &str = "parked";
/// A person has decided.
pub(crate) const RESOLVED: &str = "resolved";
/// Marks a database that has `REPL$CONFLICT` though it is no site, as it was repaired.
pub(crate) const REPAIRS_NOTE: &str = "repairs";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Conflict,
    Constraint,
    KeyCollision,
    /// A row that `verify --repair` overwrote.
    Repair,
    /// A change that was pending when its table lost its versions.
    Upgrade,
    /// A change that its sender's token does not allow.
    Refused,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Conflict => "conflict",
            Self::Constraint => "constraint",
            Self::KeyCollision => "key_collision",
            Self::Repair => "repair",
            Self::Upgrade => "upgrade",
            Self::Refused => "refused",
        }
    }
}

/// The change that is not in the table, exactly.
#[derive(Serialize, Deserialize)]
pub(crate) struct Loser {
    pub table: TableId,
    /// As the table had them then.
    pub columns: Vec<String>,
    pub entry: Entry,
    pub source: Option<SiteId>,
    /// If the rest of it was merged.
    pub lost_columns: Vec<String>,
}

impl Loser {
    pub fn new(table: &Table, entry: Entry, source: Option<SiteId>) -> Self {
        let columns = table.shape.columns.iter().map(|column| column.name.clone()).collect();
        Self { table: table.id, columns, entry, source, lost_columns: Vec::new() }
    }

    pub fn of(record: &Conflict) -> Result<Self> {
        decode(&record.detail)
    }

    pub fn fits(&self, table: &Table) -> bool {
        self.entry.content.row().is_none()
            || self.columns.iter().eq(table.shape.columns.iter().map(|column| &column.name))
    }

    pub fn into_record(
        self,
        db: &mut dyn Database,
        table: &Table,
        kind: Kind,
        winner: SiteId,
        reason: String,
    ) -> Result<Conflict> {
        let status = match kind {
            Kind::Conflict if table.policy == Policy::Manual => OPEN,
            Kind::Upgrade | Kind::Refused => OPEN,
            Kind::Conflict | Kind::Repair => SETTLED,
            Kind::Constraint | Kind::KeyCollision => PARKED,
        };
        Ok(Conflict {
            id: 0,
            table_name: table.name().to_owned(),
            replid: db.replid_of(table, &self.entry.key)?.0,
            kind: kind.name().into(),
            winner_site: winner,
            loser_site: self.entry.version.stamp.site,
            loser_row: self.entry.content.row().map(|row| row_as_json(&table.shape, row)),
            status: status.into(),
            reason,
            found_micros: db.now().0,
            detail: encode(&self)?,
        })
    }
}
