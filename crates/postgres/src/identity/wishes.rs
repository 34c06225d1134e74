//! The settings of supplemental logging, and what undoing them takes.

use std::collections::{BTreeMap, HashSet};

use rowcast_capture::{Capture, Finding, SupplementalChange, SupplementalLevel, SupplementalLogging};
use rowcast_model::Result;

use super::leaf::Identity;
use crate::catalog::{Oid, TableFacts};

const TABLES_NOTE: &str = "postgres/supplemental-tables";
const FORMER_NOTE: &str = "postgres/former-identities";

pub struct Wishes {
    database: SupplementalLogging,
    tables: BTreeMap<Oid, SupplementalLogging>,
    /// What each leaf had before we made it full.
    pub former: BTreeMap<Oid, Identity>,
}

impl Wishes {
    pub fn load(capture: &Capture) -> Result<Self> {
        Ok(Self {
            database: capture.supplemental_logging()?,
            tables: capture.load(TABLES_NOTE)?.unwrap_or_default(),
            former: capture.load(FORMER_NOTE)?.unwrap_or_default(),
        })
    }

    /// Durably, as an identity must not change before we are sure to remember what it was.
    pub fn save(&self, capture: &mut Capture) -> Result<()> {
        capture.store_supplemental_logging(self.database)?;
        capture.store(TABLES_NOTE, &self.tables)?;
        capture.store(FORMER_NOTE, &self.former)?;
        capture.writer.sync()
    }

    pub fn of(&self, table: Oid) -> SupplementalLogging {
        let (own, all) = (self.tables.get(&table).copied().unwrap_or_default(), self.database);
        SupplementalLogging {
            primary_key: own.primary_key || all.primary_key,
            all: own.all || all.all,
            ..all
        }
    }

    pub fn are_none(&self) -> bool {
        !self.database.all && !self.database.primary_key && self.tables.is_empty() && self.former.is_empty()
    }

    pub fn forget_dropped(&mut self, present: &[TableFacts]) {
        let roots: HashSet<Oid> = present.iter().map(|table| table.oid).collect();
        let leaves: HashSet<Oid> = present.iter().flat_map(TableFacts::leaf_oids).collect();
        self.tables.retain(|table, wish| roots.contains(table) && (wish.all || wish.primary_key));
        self.former.retain(|leaf, _| leaves.contains(leaf));
    }

    /// Returns a warning if the change has no effect for now.
    pub fn apply(&mut self, table: Option<&TableFacts>, change: &SupplementalChange) -> Option<Finding> {
        let Some(table) = table else {
            self.database = self.database.after(change);
            return None;
        };
        let own = self.tables.entry(table.oid).or_default();
        *own = own.after(change);
        if change.add || change.level != SupplementalLevel::All {
            return None;
        }
        // For a table that is named, a full identity goes whoever set it.
        table.leaves.iter().for_each(|leaf| _ = self.former.entry(leaf.oid).or_insert(Identity::Default));
        self.database.all.then(|| {
            Finding::warning(format!("{} still logs all columns, as the whole database does", table.name))
                .with_fix("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS")
        })
    }
}
