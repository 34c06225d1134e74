//! `ALTER TABLE`, from just after the name.
//!
//! As in the server, all clauses are read first. Those that drop or change a column go by the old names, and
//! `AFTER` goes by the new ones.

use rowcast_model::TableName;

use super::column::{self, Place, WrittenColumn};
use super::create::charset_option;
use super::keys::{self, Key};
use super::types::length_bytes;
use super::{Context, STRICT, Tokens};
use crate::source::schema::{ColumnDefinition, DataType, Definition, Generated, is_same_name};

/// Rows come or go, and the binlog has only the statement.
const MOVES_ROWS: [&str; 6] = [
    "DROP PARTITION",
    "TRUNCATE PARTITION",
    "EXCHANGE PARTITION",
    "CONVERT PARTITION",
    "CONVERT TABLE",
    "IMPORT",
];
/// They change no column and no row, and a list may follow them.
const ENDINGS: [&str; 12] = [
    "PARTITION BY",
    "REMOVE PARTITIONING",
    "ADD PARTITION",
    "COALESCE PARTITION",
    "REORGANIZE PARTITION",
    "ANALYZE PARTITION",
    "CHECK PARTITION",
    "OPTIMIZE PARTITION",
    "REBUILD PARTITION",
    "REPAIR PARTITION",
    "ORDER BY",
    "DISCARD",
];
const IDLE_CLAUSES: [&str; 11] = [
    "ALTER INDEX",
    "ALTER KEY",
    "ALTER CHECK",
    "ALTER CONSTRAINT",
    "DROP CHECK",
    "DISABLE KEYS",
    "ENABLE KEYS",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "RENAME INDEX",
    "RENAME KEY",
];
/// Options whose `=` may be left out.
const OPTIONS: [&str; 12] = [
    "ENGINE",
    "ALGORITHM",
    "LOCK",
    "AUTO_INCREMENT",
    "COMMENT",
    "ROW_FORMAT",
    "KEY_BLOCK_SIZE",
    "TABLESPACE",
    "COMPRESSION",
    "ENCRYPTION",
    "MAX_ROWS",
    "AVG_ROW_LENGTH",
];

pub struct Altered {
    pub definition: Definition,
    /// How values changed with no row event, as the reason for a snapshot.
    pub rewrite: Option<String>,
}

#[derive(Default)]
struct Plan {
    /// The old columns, less what is dropped, with new names and defaults.
    kept: Vec<Option<ColumnDefinition>>,
    /// Each with the place of the old column that it replaces.
    written: Vec<(Option<usize>, WrittenColumn)>,
    drops_key: bool,
    dropped_constraints: Vec<String>,
    keys: Vec<Key>,
    charset: Option<String>,
    converts: bool,
    rewrite: Option<String>,
}

/// A clause that renames the table is passed over.
pub fn alter(tokens: Tokens<'_>, name: &TableName, old: &Definition) -> Option<Altered> {
    let context = tokens.context;
    let mut plan = Plan { kept: old.columns.iter().cloned().map(Some).collect(), ..Plan::default() };
    // New ranges must cover the old ones. New lists need not, and the server drops the rows that fit none.
    let has_ranges = tokens.all().iter().any(|token| token.is("LESS"));
    for clause in tokens.split() {
        if clause.sees_any(&MOVES_ROWS) || (clause.sees("REORGANIZE PARTITION") && !has_ranges) {
            plan.rewrite = Some("a partition or a tablespace was removed or replaced".into());
            break;
        }
        if clause.sees_any(&ENDINGS) {
            break;
        }
        plan.read(clause, name, old)?;
    }
    plan.apply(name, old, context)
}

impl Plan {
    fn read(&mut self, mut clause: Tokens<'_>, name: &TableName, old: &Definition) -> Option<()> {
        if clause.has("SYSTEM VERSIONING") {
            return None;
        }
        if clause.sees_any(&IDLE_CLAUSES) {
            Some(())
        } else if clause.eat("ADD") {
            self.add(clause, name, old)
        } else if clause.eat("DROP") {
            self.drop(clause, old)
        } else if clause.sees_any(&["CHANGE", "MODIFY"]) {
            let has_old_name = clause.take()?.is("CHANGE");
            clause.eat("COLUMN");
            let Some(place) = existing(&mut clause, old, has_old_name)? else { return Some(()) };
            self.written.push((Some(place), column::parse(clause, &name.schema)?));
            Some(())
        } else if clause.eat("RENAME COLUMN") {
            let Some(place) = existing(&mut clause, old, true)? else { return Some(()) };
            clause.eat("TO");
            self.kept[place].as_mut()?.name = clause.name()?;
            Some(())
        } else if clause.eat("RENAME") {
            Some(())
        } else if clause.eat("ALTER") {
            clause.eat("COLUMN");
            let Some(place) = existing(&mut clause, old, true)? else { return Some(()) };
            let column = self.kept[place].as_mut()?;
            if clause.eat("SET DEFAULT") {
                column.default = column::default(&mut clause, &column.data_type)?;
            } else if clause.eat("DROP DEFAULT") {
                column.default = None;
            }
            Some(())
        } else {
            self.converts |= clause.eat("CONVERT TO");
            self.options(clause)
        }
    }

    fn add(&mut self, mut clause: Tokens<'_>, name: &TableName, old: &Definition) -> Option<()> {
        clause.eat("COLUMN");
        let may_exist = clause.eat("IF NOT EXISTS");
        for item in clause.group().map_or_else(|| vec![clause], Tokens::split) {
            if keys::is_next(&item) {
                self.keys.push(keys::parse(item, &name.schema)?);
                continue;
            }
            let mut written = column::parse(item, &name.schema)?;
            let is_it =
                |(_, other): &(_, WrittenColumn)| is_same_name(&other.column.name, &written.column.name);
            if !(may_exist
                && (old.position(&written.column.name).is_some() || self.written.iter().any(is_it)))
            {
                self.keys.extend(written.foreign_key.take().map(Key::Foreign));
                self.written.push((None, written));
            }
        }
        Some(())
    }

    fn drop(&mut self, mut clause: Tokens<'_>, old: &Definition) -> Option<()> {
        if clause.eat("PRIMARY KEY") {
            self.drops_key = true;
        } else if clause.sees_any(&["FOREIGN KEY", "CONSTRAINT", "INDEX", "KEY"]) {
            let is_constraint = !clause.eat_any(&["INDEX", "KEY"]);
            clause.eat_any(&["FOREIGN KEY", "CONSTRAINT"]);
            clause.eat("IF EXISTS");
            let name = clause.name()?;
            self.drops_key |= name.eq_ignore_ascii_case("PRIMARY");
            self.dropped_constraints.extend(is_constraint.then_some(name));
        } else if !clause.sees_any(&["PERIOD FOR", "PERIOD IF"]) {
            clause.eat("COLUMN");
            existing(&mut clause, old, true)?.into_iter().for_each(|place| self.kept[place] = None);
        }
        Some(())
    }

    fn options(&mut self, mut clause: Tokens<'_>) -> Option<()> {
        while !clause.is_at_end() && !clause.sees_any(&ENDINGS) {
            if clause.eat_any(&["DEFAULT", "FORCE"]) || charset_option(&mut clause, &mut self.charset)? {
                continue;
            }
            let is_known = clause.sees_any(&OPTIONS);
            (!clause.take()?.is("SEQUENCE") && (clause.eat_symbol('=') || is_known)).then_some(())?;
            clause.skip();
        }
        Some(())
    }

    fn apply(mut self, name: &TableName, old: &Definition, context: Context<'_>) -> Option<Altered> {
        let mut new = Definition { columns: Vec::new(), key: Vec::new(), ..old.clone() };
        new.charset = self.charset.take().unwrap_or(new.charset);
        // Servers differ in what a conversion does to a column that the same statement defines.
        if new.charset == "default"
            || (self.converts && (new.charset == "binary" || !self.written.is_empty()))
        {
            return None;
        }
        for (place, written) in self.written.iter().filter_map(|(place, written)| Some(((*place)?, written)))
        {
            let id = self.kept[place].as_ref()?.id;
            self.kept[place] = Some(ColumnDefinition { id, ..written.finish(&new.charset, context)? });
        }
        if self.converts {
            self.kept.iter_mut().flatten().try_for_each(|column| convert(column, &new.charset, context))?;
        }
        let new_name = |column: &String| Some(self.kept[old.position(column)?].as_ref()?.name.clone());
        let kept_key = Vec::from_iter(old.key.iter().filter_map(new_name));
        new.key = if self.drops_key { Vec::new() } else { kept_key.clone() };
        new.cascades.retain(|key| !self.dropped_constraints.iter().any(|name| is_same_name(name, &key.name)));
        for key in &mut new.cascades {
            key.columns = key.columns.iter().filter_map(new_name).collect();
        }
        new.columns.extend(self.kept.into_iter().flatten());
        for (old_place, written) in self.written {
            if is_computed_anew(&written, old_place.map(|place| &old.columns[place])) {
                self.rewrite = Some(format!("the server has computed the column {:?}", written.column.name));
            }
            place(&mut new, old_place.is_some(), &written, context)?;
            if written.is_key {
                new.key = vec![written.column.name.clone()];
            }
            new.hash_columns +=
                usize::from(context.is_mariadb && written.is_unique && keys::needs_hash(&written.column));
            self.keys.extend(written.foreign_key.map(Key::Foreign));
        }
        let mut foreign_keys = Vec::new();
        for key in self.keys {
            match key {
                Key::Primary(parts) => new.key = parts.into_iter().map(|part| part.column).collect(),
                Key::Unique { parts, uses_hash } => {
                    new.hash_columns +=
                        usize::from(context.is_mariadb && keys::is_hash(&new, &parts, uses_hash))
                }
                Key::Foreign(key) => foreign_keys.push(key),
                Key::Other => {}
            }
        }
        new.cascades.extend(keys::named(foreign_keys, name, &old.cascades));
        new.settle_key()?;
        let is_rekeyed = new.key != kept_key || kept_key.len() != old.key.len();
        let rewrite = self.rewrite.or_else(|| is_rekeyed.then(|| "its key changed".into()));
        let rewrite =
            rewrite.or_else(|| new.captured_columns().find_map(|column| rewritten(column, old, context)));
        Some(Altered { definition: new, rewrite })
    }
}

/// The place of the column that is named next. The inner `None` is one that `IF EXISTS` lets be missing.
fn existing(clause: &mut Tokens<'_>, old: &Definition, takes_name: bool) -> Option<Option<usize>> {
    let may_be_missing = clause.eat("IF EXISTS");
    let name = if takes_name { clause.name() } else { clause.clone().name() };
    let place = old.position(&name?);
    (place.is_some() || may_be_missing).then_some(place)
}

fn place(new: &mut Definition, is_there: bool, written: &WrittenColumn, context: Context<'_>) -> Option<()> {
    let column = match (is_there, &written.place) {
        (true, None) => return Some(()),
        (true, Some(_)) => new.columns.remove(new.position(&written.column.name)?),
        (false, _) => written.finish(&new.charset, context)?,
    };
    let place = match &written.place {
        None => new.columns.len(),
        Some(Place::First) => 0,
        Some(Place::After(other)) => new.position(other)? + 1,
    };
    new.columns.insert(place, column);
    Some(())
}

/// A text type grows if it must, to hold as many characters as before.
fn convert(column: &mut ColumnDefinition, charset: &str, context: Context<'_>) -> Option<()> {
    let Some(old) = column.charset.as_mut().filter(|old| *old != "binary") else { return Some(()) };
    if let DataType::Text(size) = &mut column.data_type {
        let characters = ((1_u64 << (8 * *size)) - 1) / u64::from(*context.widths.get(old)?).max(1);
        *size = length_bytes(characters * u64::from(*context.widths.get(charset)?));
    }
    *old = charset.into();
    Some(())
}

fn rewritten(column: &ColumnDefinition, old: &Definition, context: Context<'_>) -> Option<String> {
    let name = &column.name;
    let Some(was) = old.captured_columns().find(|was| was.id.is_some() && was.id == column.id) else {
        let has_values = column.is_required || column.default.is_some() || column.generated.is_some();
        return has_values.then(|| format!("the column {name:?} was added with a value in every row"));
    };
    let keeps_characters = was.charset == column.charset
        || (column.charset.as_deref() == Some("utf8mb4") && was.charset.as_deref() == Some("utf8mb3"));
    let is_kept = was.data_type.survives_in(&column.data_type)
        && keeps_characters
        // Outside strict mode, NULL becomes a zero.
        && (was.is_required || !column.is_required || context.has_mode(STRICT));
    (!is_kept).then(|| format!("the column {name:?} changed its type"))
}

/// An expression is not kept, so any may be a new one. With `explicit_defaults_for_timestamp` off, a
/// `TIMESTAMP` is filled unasked.
fn is_computed_anew(written: &WrittenColumn, old: Option<&ColumnDefinition>) -> bool {
    let column = &written.column;
    let may_be_filled = matches!(column.data_type, DataType::Timestamp(_)) && !written.says_null;
    match old {
        None => may_be_filled,
        Some(old) => {
            column.generated == Some(Generated::Stored)
                || (written.is_counted && old.default != column.default)
                || (may_be_filled && !old.is_required)
        }
    }
}
