//! Makes the tables that a site lacks.

use rowcast_capture::Finding;
use rowcast_model::{ErrorKind, Result, quote_identifier};
use rowcast_sites::{
    ColumnDefault, ColumnShape, ColumnType, ForeignKey, ReferentialAction, Table, TableShape,
};

use super::describe::Native;
use super::surrogate;
use crate::catalog::{Column, FieldType};
use crate::names::{Fold, derived, folding, literal, name_list, usable};
use crate::site::FirebirdSite;
use crate::types::{Types, Wish};
use crate::values::Codec;
use crate::wire::Datum;

const BY_HAND: &str = "add it by hand if this site needs it";

/// A statement that the table can do without, and what it makes.
struct Extra {
    sql: String,
    what: String,
}

#[derive(Default)]
struct Script {
    tables: Vec<String>,
    extras: Vec<Extra>,
    /// Last, as they need their parents' keys.
    references: Vec<Extra>,
    findings: Vec<Finding>,
}

fn list(names: &[String], fold: Fold) -> String {
    name_list(names.iter().map(|name| fold(name)))
}

fn not_carried(what: &str, why: &str) -> Finding {
    Finding::warning(format!("{what} is not made here{why}")).with_fix(BY_HAND)
}

fn key_width(shape: &TableShape, place: usize) -> usize {
    let uniques = shape.indexes.iter().filter(|index| index.is_unique).map(|index| &index.columns);
    let keys = uniques.chain(shape.foreign_keys.iter().map(|reference| &reference.columns));
    let widths = keys.filter(|columns| columns.contains(&shape.columns[place].name)).map(Vec::len);
    widths.chain(shape.key.contains(&place).then_some(shape.key.len())).max().unwrap_or(0)
}

fn default_sql(planned: &ColumnShape, codec: &Codec) -> Option<String> {
    Some(match planned.default.as_ref()? {
        // The present time is local here, and the column holds UTC.
        ColumnDefault::Now
            if planned.kind == ColumnType::TimestampWithZone && codec.column.kind == FieldType::Timestamp =>
        {
            return None;
        }
        ColumnDefault::Now => match (codec.column.kind, planned.kind) {
            (FieldType::Timestamp, ColumnType::Date) => "'TODAY'".into(),
            (FieldType::Date, _) => "CURRENT_DATE".into(),
            (FieldType::Time, _) => "CURRENT_TIME".into(),
            (FieldType::Timestamp | FieldType::TimestampWithZone, _) => "CURRENT_TIMESTAMP".into(),
            _ => return None,
        },
        ColumnDefault::Constant(value) => match codec.encode(value)? {
            Datum::Null => "NULL".into(),
            Datum::Text(text) if codec.column.has_no_charset() && !text.is_ascii() => return None,
            datum @ (Datum::Binary(_) | Datum::RawText(_)) => format!("x'{datum}'"),
            datum @ (Datum::Boolean(_) | Datum::Number { .. } | Datum::Float(_) | Datum::Double(_)) => {
                datum.to_string()
            }
            datum => literal(&datum.to_string()),
        },
    })
}

fn reference_sql(table: &str, reference: &ForeignKey, fold: Fold) -> String {
    let rule = |action: ReferentialAction| {
        if action == ReferentialAction::Restrict { "NO ACTION" } else { action.sql() }
    };
    format!(
        "ALTER TABLE {table} ADD FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {} ON UPDATE {}",
        list(&reference.columns, fold),
        quote_identifier(&fold(&reference.parent)),
        list(&reference.parent_columns, fold),
        rule(reference.on_delete),
        rule(reference.on_update)
    )
}

impl FirebirdSite {
    fn column_definitions(
        &mut self,
        table: &Table,
        types: &Types,
        native: &Native,
        findings: &mut Vec<Finding>,
    ) -> Result<Vec<String>> {
        let (shape, mut definitions) = (&table.shape, Vec::new());
        let wish = |(place, column): (usize, &ColumnShape)| Wish {
            kind: column.kind,
            key_width: key_width(shape, place),
            is_generated: shape.has_generated_key && shape.key == [place],
        };
        let wishes = Vec::from_iter(shape.columns.iter().enumerate().map(wish));
        for (place, (planned, kind)) in shape.columns.iter().zip(types.choose_all(&wishes)).enumerate() {
            let (name, about) = (
                usable(&self.connection, &planned.name)?,
                format!("the column {:?} of {:?}", planned.name, shape.name),
            );
            let mut column = match native.columns.get(place).filter(|column| types.allows(column.kind)) {
                Some(column) => column.clone(),
                None => {
                    let is_surrogate = table.has_surrogate && shape.key.contains(&place);
                    let kind =
                        if is_surrogate && !types.allows(FieldType::Date) { FieldType::Double } else { kind };
                    let mut column = types.column(&name, kind);
                    column.generator = wishes[place].is_generated.then(String::new);
                    column.default =
                        default_sql(planned, &Codec::new(&column, planned.kind, self.connection.charset)?);
                    if planned.default.is_some() && column.default.is_none() {
                        findings.push(not_carried(&format!("the default of {about}"), ""));
                    }
                    let shortfall = Types::shortfall(planned.kind, kind).filter(|_| !is_surrogate);
                    findings.extend(shortfall.map(|lack| Finding::warning(format!("{about} {lack}"))));
                    column
                }
            };
            let can_count = matches!(
                column.kind,
                FieldType::Integer { bits: ..=64 } | FieldType::Decimal { bits: ..=64, scale: 0, .. }
            );
            if column.generator.take_if(|_| !can_count).is_some() {
                findings.push(not_carried(&format!("the generator of {about}"), ""));
            }
            let is_required = !planned.is_nullable || shape.key.contains(&place);
            definitions.push(Column { name, is_required, ..column }.definition());
        }
        Ok(definitions)
    }

    fn plan_table(&mut self, table: &Table, types: &Types, script: &mut Script) -> Result<()> {
        let (shape, stored) = (&table.shape, usable(&self.connection, table.name())?);
        let (quoted, of_table) =
            (quote_identifier(&stored), |what: &str| format!("{what} of {:?}", shape.name));
        let native = serde_json::from_value::<Native>(shape.native.clone())
            .ok()
            .filter(|_| shape.engine == "firebird");
        let (is_native, native) = (native.is_some(), native.unwrap_or_default());
        let fold = folding(&self.connection);
        let mut parts = self.column_definitions(table, types, &native, &mut script.findings)?;
        let key = Vec::from_iter(shape.key.iter().map(|&place| shape.columns[place].name.clone()));
        parts.extend((!table.has_surrogate).then(|| format!("PRIMARY KEY ({})", list(&key, fold))));
        script.tables.push(format!("CREATE TABLE {quoted} ({})", parts.join(", ")));
        script.tables.extend(table.has_surrogate.then(|| surrogate::index_sql(&stored)));

        for what in shape.not_portable.iter().filter(|what| !(is_native && what.starts_with("the default"))) {
            match native.extras.iter().find(|(name, _)| name == what).and_then(|(_, sql)| sql.as_ref()) {
                Some(sql) => script
                    .extras
                    .push(Extra { sql: format!("ALTER TABLE {quoted} ADD {sql}"), what: of_table(what) }),
                None => script.findings.push(not_carried(&of_table(what), "")),
            }
        }
        for index in shape.indexes.iter().filter(|index| !(table.has_surrogate && index.columns == key)) {
            let (what, columns) =
                (of_table(&format!("the index {:?}", index.name)), list(&index.columns, fold));
            let name = quote_identifier(&derived("IX_", &format!("{}_{}", index.name, shape.name)));
            // Only a constraint can be what a foreign key refers to.
            let sql = match index.is_unique {
                true => format!("ALTER TABLE {quoted} ADD CONSTRAINT {name} UNIQUE ({columns})"),
                false => format!("CREATE INDEX {name} ON {quoted} ({columns})"),
            };
            script.extras.push(Extra { sql, what });
        }
        for reference in &shape.foreign_keys {
            let what = of_table(&format!("the foreign key ({})", reference.columns.join(", ")));
            script.findings.extend(reference.is_deferred.then(|| {
                Finding::warning(format!("{what} is checked at once here, as Firebird cannot defer it"))
            }));
            script.references.push(Extra { sql: reference_sql(&quoted, reference, fold), what });
        }
        Ok(())
    }

    /// All of them or none.
    fn try_ddl<'a>(&mut self, mut statements: impl Iterator<Item = &'a String>) -> Result<()> {
        let outcome = statements.try_for_each(|sql| self.run_ddl(sql)).and_then(|()| self.checkpoint());
        if outcome.is_err() && self.connection.is_open() {
            self.connection.end_retaining(false)?;
        }
        outcome
    }

    pub(super) fn create(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let (types, mut script) = (Types::of(&mut self.connection)?, Script::default());
        for table in tables {
            self.plan_table(table, &types, &mut script)
                .map_err(|error| error.during(format_args!("cannot make {:?}", table.name())))?;
        }
        let has_text = |table: &&Table| {
            table.shape.engine != "firebird"
                && table.shape.columns.iter().any(|c| matches!(c.kind, ColumnType::Text { .. }))
        };
        if types.charset != "UTF8" && tables.iter().any(has_text) {
            let message = format!(
                "text columns are made in the database's character set {}, so other characters are parked",
                types.charset
            );
            script.findings.push(Finding::warning(message));
        }
        self.checkpoint()?;
        self.forget_catalog();
        let extras = || script.extras.iter().chain(&script.references);
        // In one commit if they can, so that a crash leaves no table without its keys.
        match self.try_ddl(script.tables.iter().chain(extras().map(|extra| &extra.sql))) {
            Err(error) if error.kind == ErrorKind::Failed => {}
            outcome => return outcome.map(|()| script.findings),
        }
        self.try_ddl(script.tables.iter()).map_err(|error| error.during("cannot make the missing tables"))?;
        let mut findings = script.findings.clone();
        for Extra { sql, what } in extras() {
            match self.try_ddl([sql].into_iter()) {
                Err(error) if matches!(error.kind, ErrorKind::Failed | ErrorKind::Busy) => {
                    findings.push(not_carried(what, &format!(": {}", error.cause)));
                }
                outcome => outcome?,
            }
        }
        Ok(findings)
    }
}
