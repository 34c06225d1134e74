//! The replica identity that one table or partition should have.

use rowcast_capture::{Finding, SupplementalLogging};
use rowcast_model::{Result, TableName, quote_identifier};
use serde::{Deserialize, Serialize};

use crate::catalog::{Oid, TableFacts};
use crate::wire::Connection;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    Default,
    Nothing,
    Full,
    Index(String),
}

#[derive(Deserialize)]
pub struct Leaf {
    pub oid: Oid,
    pub name: TableName,
    pub identity: Identity,
    pub is_owned: bool,
    has_primary_key: bool,
    /// The indexes that could be its identity.
    key_indexes: Vec<String>,
    listing_publication: Option<String>,
    filtering_publication: Option<String>,
    unpublished_column: Option<String>,
}

pub enum Verdict {
    Keep,
    Change(Identity),
    /// It cannot have a full identity without making the application's updates fail.
    CannotAdd(Finding),
    /// It cannot lose its full identity, for the same reason.
    CannotDrop(Finding),
}

impl Leaf {
    pub fn read_all(sql: &mut Connection, leaves: &[Oid]) -> Result<Vec<Self>> {
        Ok(sql.all(&include_str!("leaves.sql").replace("{leaves}", &format!("{leaves:?}")))?)
    }

    pub fn statement(&self, identity: &Identity) -> String {
        let clause = match identity {
            Identity::Default => "DEFAULT".into(),
            Identity::Nothing => "NOTHING".into(),
            Identity::Full => "FULL".into(),
            Identity::Index(index) => format!("USING INDEX {}", quote_identifier(index)),
        };
        format!("ALTER TABLE {} REPLICA IDENTITY {clause};", self.name.quoted())
    }

    /// `former` is what it had before it was made full, if that is to be undone once nothing asks for it.
    pub fn judge(&self, root: &TableFacts, wish: SupplementalLogging, former: Option<&Identity>) -> Verdict {
        let is_full = self.identity == Identity::Full;
        // DDL since it was made full can have made that harmful.
        let may_be_full = self.listing_publication.is_none() && self.unpublished_column.is_none();
        if is_full && ((wish.all && may_be_full) || former.is_none()) {
            return Verdict::Keep;
        }
        let name = &self.name;
        match (self.by_key(root, former), is_full, &self.filtering_publication) {
            (_, false, _) if wish.all => self.make_full(),
            (_, false, _) if !wish.primary_key => Verdict::Keep,
            (Some(keyed), false, _) if keyed == self.identity => Verdict::Keep,
            (Some(keyed), false, _) | (Some(keyed), true, None) => Verdict::Change(keyed),
            (None, false, _) => self.make_full(),
            (None, true, _) if wish.primary_key => Verdict::Keep,
            (None, true, _) => Verdict::CannotDrop(
                Finding::warning(format!(
                    "{name} keeps REPLICA IDENTITY FULL: it has no key, so its updates and deletes need all old values"
                ))
                .with_fix(format!("ALTER TABLE {name} ADD PRIMARY KEY (...);")),
            ),
            (Some(_), true, Some(publication)) => Verdict::CannotDrop(
                Finding::warning(format!(
                    "{name} keeps REPLICA IDENTITY FULL: the publication {publication:?} filters its rows, and \
                     updates could fail without it"
                ))
                .with_fix("if that filter uses the key alone, change the replica identity yourself"),
            ),
        }
    }

    /// The identity that would tell its rows apart by a key.
    fn by_key(&self, root: &TableFacts, former: Option<&Identity>) -> Option<Identity> {
        let named = if self.identity == Identity::Full { former } else { Some(&self.identity) };
        match named {
            // Partitions' own keys are of no use, as their rows are published as the root's.
            _ if root.is_partitioned && root.key.is_empty() => None,
            Some(Identity::Index(index)) if self.key_indexes.contains(index) => named.cloned(),
            _ => self.has_primary_key.then_some(Identity::Default),
        }
    }

    fn make_full(&self) -> Verdict {
        let (why, fix) = match (&self.listing_publication, &self.unpublished_column) {
            (None, None) => return Verdict::Change(Identity::Full),
            (Some(publication), _) => (
                format!("the publication {publication:?} lists its columns"),
                "take the column list out of that publication",
            ),
            (None, Some(column)) => (
                format!("its generated column {column:?} is not in every publication"),
                "make the column STORED, and give each publication publish_generated_columns = stored",
            ),
        };
        let message =
            format!("{} cannot log all columns: {why}, so PostgreSQL would refuse its updates", self.name);
        Verdict::CannotAdd(Finding::warning(message).with_fix(fix))
    }

    /// Only a primary key still counts as the key under a full identity.
    pub fn key_warning(&self, new: &Identity) -> Option<Finding> {
        let Identity::Index(index) = &self.identity else { return None };
        (*new == Identity::Full && !self.has_primary_key).then(|| {
            Finding::warning(format!(
                "while {} logs all columns, the index {index:?} is not its key, and its events have none",
                self.name
            ))
            .with_fix(format!("ALTER TABLE {} ADD PRIMARY KEY (...);", self.name))
        })
    }
}
