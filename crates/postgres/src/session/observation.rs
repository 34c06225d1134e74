//! A look at the catalog, and what the stream has done since.

use std::collections::HashSet;

use rowcast_model::Result;

use crate::catalog::{EnumLabels, Oid, TableFacts, Visibility, Xid, describe_all};
use crate::wire::Connection;

/// The catalog at one moment.
pub struct Observation {
    pub tables: Vec<TableFacts>,
    pub enum_labels: EnumLabels,
    /// Tables that logged transactions changed after that moment.
    pub altered_since: HashSet<Oid>,
    pub written_since: HashSet<Oid>,
    visibility: Visibility,
}

impl Observation {
    pub fn read(sql: &mut Connection) -> Result<Self> {
        let (visibility, enum_labels) = sql.one(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
             SELECT json_build_array({}, coalesce(json_object_agg(oid, json_build_array(enumtypid::int8, enumlabel, enumsortorder)), '{{}}'))
             FROM pg_enum",
            Visibility::SQL
        ))?;
        let tables = describe_all(sql)?;
        sql.execute("COMMIT")?;
        Ok(Self {
            tables,
            enum_labels,
            altered_since: HashSet::new(),
            written_since: HashSet::new(),
            visibility,
        })
    }

    pub fn note(&mut self, logged: &Logged) {
        if !self.visibility.sees(logged.xid) {
            self.altered_since.extend(&logged.altered);
            self.written_since.extend(&logged.written);
        }
    }
}

/// A logged transaction. A commit reaches the stream a little before queries can see it.
pub struct Logged {
    pub xid: Xid,
    pub written: Vec<Oid>,
    pub altered: Vec<Oid>,
}
