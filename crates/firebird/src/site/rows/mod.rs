//! The application's rows.

mod backlog;
mod read;
mod write;

use rowcast_model::Result;
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table};

pub use self::backlog::Backlog;
use super::FirebirdSite;
use super::mapping::Rules;

impl Rules {
    /// Otherwise the order in which rows are written cannot matter.
    fn span_rows(&self) -> bool {
        !(self.uniques.is_empty() && self.parents.is_empty() && self.children.is_empty())
    }
}

impl FirebirdSite {
    /// Whether an update of a parent can change the table's rows. Primary keys are never updated.
    fn follows_updates(&mut self, rules: &Rules) -> Result<bool> {
        for reference in
            rules.parents.iter().filter(|key| !["RESTRICT", "NO ACTION"].contains(&key.on_update.as_str()))
        {
            let parent = self.existing_relation(&reference.parent)?;
            let is_in_key = |name: &String| parent.key.iter().any(|&part| parent.columns[part].name == *name);
            if !reference.parent_columns.iter().all(is_in_key) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Rows for FirebirdSite {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        let table = self.mapped(table)?;
        self.lock(&table, keys)
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.with_rows(|site| {
            let table = site.mapped(table)?;
            // Two keys that differ only in case or in trailing spaces may find one row, in two statements.
            let has_text_key = table.key_columns().any(|codec| codec.column.kind.is_text());
            let mut seen = std::collections::HashSet::new();
            site.find_rows(&table, &Vec::from_iter(0..table.columns.len()), "", keys, |row| {
                let is_repeated =
                    has_text_key && !seen.insert(Key::of(table.key.iter().map(|&place| &row[place])));
                if is_repeated { Ok(()) } else { visit(row) }
            })
        })
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.with_rows(|site| {
            let table = site.mapped(table)?;
            site.scan(&table, &Vec::from_iter(0..table.columns.len()), visit)
        })
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        let writer = self.writer(table)?;
        let blocked = self.delete_unreferenced(&writer, keys)?;
        blocked.into_iter().try_for_each(|place| self.transaction.backlog.hold_delete(&writer, keys[place]))
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        let (writer, mut refusals) = (self.writer(table)?, Vec::new());
        let backlog = &mut self.transaction.backlog;
        // A row whose delete has to wait is still there.
        let (updates, inserts): (Vec<usize>, Vec<usize>) = (0..rows.len())
            .partition(|&index| write == Write::Update || backlog.cancel_delete(&writer, rows[index]));
        for (write, indexes) in [(Write::Update, updates), (Write::Insert, inserts)] {
            let due = Vec::from_iter(indexes.iter().map(|&index| rows[index]));
            for (place, obstacle) in self.put(&writer, write, &due)? {
                if obstacle.may_pass && writer.rules.span_rows() {
                    self.transaction.backlog.hold_row(&writer, write, due[place])?;
                } else {
                    let (index, reason) = (indexes[place], obstacle.reason);
                    refusals.push(Refusal { index, is_duplicate: obstacle.may_pass, reason });
                }
            }
        }
        self.advance_generators(table, write, rows)?;
        refusals.sort_by_key(|refusal| refusal.index);
        if self.follows_updates(&writer.rules)? {
            for (index, row) in rows.iter().enumerate() {
                if refusals.binary_search_by_key(&index, |refusal| refusal.index).is_err() {
                    self.transaction.backlog.hold_exposed(&writer, row)?;
                }
            }
        }
        Ok(refusals)
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        let table = self.mapped(table)?;
        let rules = self.rules(&table.name)?;
        Ok(References { has_deferred_checks: rules.span_rows(), is_referred_to: !rules.children.is_empty() })
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        let table = self.mapped(table)?;
        self.work_off_backlog()?;
        Ok(self.transaction.backlog.refusals(&table, keys.iter().map(|&key| key.clone())))
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        let keys = Vec::from_iter(former_rows.iter().map(|row| table.shape.key_of(row)));
        self.find_violations(table, &Vec::from_iter(&keys))
    }
}
