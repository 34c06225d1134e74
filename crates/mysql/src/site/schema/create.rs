//! Makes the tables that a site lacks.

use data_encoding::HEXLOWER;
use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::{
    ColumnDefault, ColumnShape, ColumnType, ForeignKey, ReferentialAction, Table, TableShape, Value,
};

use super::SURROGATE_DEFAULT;
use super::describe::Native;
use crate::site::{ENGINE, MysqlSite};
use crate::store::types::{self, WIDEST_DECIMAL, Wanted, check_name};
use crate::store::undo::{SURROGATE_INDEX, Step};
use crate::store::{joined, name_list};
use crate::wire::{SqlError, literal, quote_name};

const LONGEST_PREFIX: u32 = 191;

fn left_out(table: &Table, what: &str) -> Finding {
    Finding::warning(format!("{what} of the table {:?} was not carried to MySQL", table.name()))
        .with_fix("add it by hand, if this site needs it")
}

/// The server's reason, if it has refused the statement itself.
fn objection(outcome: Result<(), SqlError>) -> Result<Option<String>> {
    match outcome {
        Err(failure) if failure.code != 0 && failure.error.kind == ErrorKind::Failed => {
            Ok(Some(failure.error.cause))
        }
        outcome => Ok(outcome.map(|()| None)?),
    }
}

fn places(shape: &TableShape, names: &[String]) -> Vec<usize> {
    names.iter().filter_map(|name| shape.column(name)).collect()
}

impl MysqlSite {
    pub(super) fn create_all(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let (mut findings, mut copied) = (Vec::new(), Vec::new());
        // Tables may refer to each other in a circle.
        self.link.run("SET foreign_key_checks = 0")?;
        for table in tables {
            let shape = &table.shape;
            shape
                .columns
                .iter()
                .map(|column| &column.name)
                .chain([&shape.name])
                .try_for_each(|name| check_name(name))?;
            self.announce(Step::Created(shape.name.clone()))?;
            let native = serde_json::from_value::<Native>(shape.native.clone()).ok();
            let native = native.filter(|native| {
                shape.engine == ENGINE && native.is_mariadb == self.link.sql.server.is_mariadb
            });
            let is_copied = match native {
                Some(native) => objection(self.define(&native.definition))?.is_none(),
                None => false,
            };
            if !is_copied {
                findings.extend(
                    self.create_from_shape(table)
                        .map_err(|error| error.during(format_args!("cannot make {:?}", shape.name)))?,
                );
            }
            copied.push(is_copied);
        }
        for (table, is_copied) in tables.iter().zip(copied) {
            if is_copied {
                findings.extend(self.drop_dangling_keys(table)?);
                continue;
            }
            for key in &table.shape.foreign_keys {
                let warning = |why| left_out(table, &format!("the foreign key to {:?} ({why})", key.parent));
                findings.extend(self.add_foreign_key(table, key)?.map(warning));
            }
        }
        self.link.run("SET foreign_key_checks = 1")?;
        Ok(findings)
    }

    fn create_from_shape(&mut self, table: &Table) -> Result<Vec<Finding>> {
        let (shape, name) = (&table.shape, quote_name(table.name()));
        let mut findings = Vec::from_iter(shape.not_portable.iter().map(|what| left_out(table, what)));
        let wanted = Vec::from_iter(shape.columns.iter().map(|column| Wanted {
            kind: column.kind,
            native: (shape.engine == ENGINE).then_some(&column.native_type),
            is_lax: shape.engine == "sqlite",
        }));
        let uniques = shape.indexes.iter().filter(|index| index.is_unique).map(|index| &index.columns);
        let keys = uniques
            .chain(shape.foreign_keys.iter().map(|key| &key.columns))
            .map(|names| places(shape, names));
        let keys = Vec::from_iter(keys.chain([shape.key.clone()]));
        let types = types::column_types(&wanted, &keys, self.link.sql.server.is_mariadb);

        let counts = (shape.has_generated_key || table.has_surrogate).then(|| shape.key.first()).flatten();
        let definition = |(place, column): (usize, &ColumnShape)| {
            let nulls = if column.is_nullable && !shape.key.contains(&place) { "NULL" } else { "NOT NULL" };
            let counter = match counts == Some(&place) && types[place].contains("int") {
                true if table.has_surrogate => SURROGATE_DEFAULT,
                true => "AUTO_INCREMENT",
                false => "",
            };
            format!("{} {} {nulls} {counter}", quote_name(&column.name), types[place])
        };
        let definitions = Vec::from_iter(shape.columns.iter().enumerate().map(definition));
        let key =
            if table.has_surrogate { format!("UNIQUE KEY {SURROGATE_INDEX}") } else { "PRIMARY KEY".into() };
        let key = format!("{key} ({})", name_list(shape.key.iter().map(|&place| &shape.columns[place].name)));
        self.define(&format!(
            "CREATE TABLE {name} ({}, {key}) {}",
            definitions.join(", "),
            self.link.table_options()
        ))?;

        // One by one, so that what the server objects to costs only itself.
        for (place, column) in shape.columns.iter().enumerate() {
            if let Some(default) = column.default.as_ref().filter(|_| counts != Some(&place)) {
                let statement = format!(
                    "ALTER TABLE {name} MODIFY {} DEFAULT {}",
                    definitions[place],
                    default_sql(default, column.kind, &types[place])
                );
                findings.extend(
                    objection(self.define(&statement))?
                        .map(|_| left_out(table, &format!("the default of {:?}", column.name))),
                );
            }
            if wanted[place].is_too_wide() {
                let message = format!(
                    "the column {:?} of {:?} is {WIDEST_DECIMAL} here, and a row with more digits is parked",
                    column.name, shape.name
                );
                findings.push(
                    Finding::warning(message)
                        .with_fix("give it a precision of at most 65 and a scale of at most 30"),
                );
            }
        }
        for index in &shape.indexes {
            let places = places(shape, &index.columns);
            let prefix = types::share_of_index(&wanted, &places).min(LONGEST_PREFIX);
            let part = |&place: &usize| {
                let length = types[place]
                    .strip_prefix("varchar(")
                    .and_then(|rest| rest.trim_end_matches(')').parse::<u32>().ok());
                let is_long = types[place].ends_with("text")
                    || types[place].ends_with("blob")
                    || length.is_some_and(|length| length > prefix);
                quote_name(&shape.columns[place].name)
                    + &if is_long && !index.is_unique { format!("({prefix})") } else { String::new() }
            };
            let own_name =
                if check_name(&index.name).is_ok() { quote_name(&index.name) } else { String::new() };
            let kind = if index.is_unique { "UNIQUE" } else { "INDEX" };
            let statement = format!(
                "ALTER TABLE {name} ADD {kind} {own_name} ({})",
                joined(places.iter().map(part), ", ")
            );
            findings.extend(
                objection(self.define(&statement))?
                    .map(|why| left_out(table, &format!("the index {:?} ({why})", index.name))),
            );
        }
        Ok(findings)
    }

    /// Says why not, if it cannot be done.
    fn add_foreign_key(&mut self, table: &Table, key: &ForeignKey) -> Result<Option<String>> {
        let Some(parent) = self.find(&key.parent)? else {
            return Ok(Some("this site has no such table".into()));
        };
        if [key.on_delete, key.on_update].contains(&ReferentialAction::SetDefault) {
            return Ok(Some("InnoDB has no SET DEFAULT".into()));
        }
        let statement = format!(
            "ALTER TABLE {} ADD FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {} ON UPDATE {}",
            quote_name(table.name()),
            name_list(&key.columns),
            parent.quoted,
            name_list(&key.parent_columns),
            key.on_delete.sql(),
            key.on_update.sql()
        );
        objection(self.define(&statement))
    }

    /// A key to a table that is not here would refuse every row.
    fn drop_dangling_keys(&mut self, table: &Table) -> Result<Vec<Finding>> {
        let (relation, mut findings) = (self.relation(table.name())?, Vec::new());
        for reference in self.foreign_keys()?.iter().filter(|reference| reference.child == relation.name) {
            if self.find(&reference.key.parent)?.is_none() {
                self.define(&format!(
                    "ALTER TABLE {} DROP FOREIGN KEY {}",
                    relation.quoted,
                    quote_name(&reference.name)
                ))
                .map_err(Error::from)?;
                findings.push(left_out(
                    table,
                    &format!("the foreign key to {:?} (this site has no such table)", reference.key.parent),
                ));
            }
        }
        Ok(findings)
    }
}

fn default_sql(default: &ColumnDefault, kind: ColumnType, made_type: &str) -> String {
    let constant = match (default, kind) {
        (ColumnDefault::Now, ColumnType::Date) => return "(CURRENT_DATE)".into(),
        (ColumnDefault::Now, ColumnType::Time) => return "(CURRENT_TIME(6))".into(),
        (ColumnDefault::Now, ColumnType::TimestampWithZone) if made_type.starts_with("datetime") => {
            return "(UTC_TIMESTAMP(6))".into();
        }
        (ColumnDefault::Now, _) => {
            return format!(
                "(CURRENT_TIMESTAMP{})",
                made_type.find('(').map_or("", |start| &made_type[start..])
            );
        }
        (ColumnDefault::Constant(Value::Null), _) => return "NULL".into(),
        (ColumnDefault::Constant(Value::Integer(number)), _) => number.to_string(),
        (ColumnDefault::Constant(Value::Float(number)), _) => format!("{number:?}"),
        (ColumnDefault::Constant(Value::Text(text)), ColumnType::TimestampWithZone) => {
            literal(text.trim_end_matches("+00:00"))
        }
        (ColumnDefault::Constant(Value::Text(text)), _) => literal(text),
        (ColumnDefault::Constant(Value::Binary(bytes) | Value::RawText(bytes)), _) => {
            format!("x'{}'", HEXLOWER.encode(bytes))
        }
    };
    // MySQL takes only an expression for these.
    if made_type.ends_with("text") || made_type.ends_with("blob") {
        format!("({constant})")
    } else {
        constant
    }
}
