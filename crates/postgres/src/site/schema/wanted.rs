//! The functions and triggers that a plan calls for, in a form that can be compared with the catalog's.

use ring::digest::{SHA256, digest};
use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::{ColumnType, Journal, SiteId, Table};

use crate::site::books::JournalNames;
use crate::site::link::Link;
use crate::site::relation::{Column, Relation};
use crate::wire::literal;

/// Triggers fire in the order of their names, and capitals come before the application's usual names.
pub const ROW_TRIGGER: &str = "REPL$CHANGE";
pub const TRUNCATE_TRIGGER: &str = "REPL$TRUNCATE";
pub const ARCHIVE_TRIGGER: &str = "REPL$ARCHIVE";

/// What the text of a date, a float, a binary value or money depends on.
const TEXT_SETTINGS: &str = "SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' \
    SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C'";

pub struct Function {
    /// Unquoted, in the site's schema.
    pub name: String,
    /// Its first line is a hash of the whole definition, triggers aside.
    pub body: String,
    pub settings: &'static str,
    /// The owner of a partitioned table needs the right to run it, to add partitions.
    pub grantee: Option<String>,
    pub triggers: Vec<Trigger>,
}

pub struct Trigger {
    pub name: &'static str,
    /// With its schema, and quoted.
    pub table: String,
    /// What comes before and after `ON table`.
    pub events: &'static str,
    pub manner: String,
    pub argument: &'static str,
    pub fires_always: bool,
}

impl Trigger {
    fn new(name: &'static str, table: &str, events: &'static str, manner: &str) -> Self {
        Self { name, table: table.into(), events, manner: manner.into(), argument: "", fires_always: false }
    }
}

impl Function {
    fn new(name: String, body: &str, settings: &'static str, grantee: Option<String>, more: &str) -> Self {
        let hash = digest(&SHA256, format!("{body}{settings}{grantee:?}{more}").as_bytes());
        let hash = hash.as_ref().iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte));
        let header = format!("-- Made by Rowcast: {hash:032x}");
        Self { name, body: format!("{header}\n{body}"), settings, grantee, triggers: Vec::new() }
    }

    pub fn header(&self) -> &str {
        self.body.lines().next().unwrap_or_default()
    }
}

/// Fills in each `{name}` of the template, and none that a value happens to hold.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split('{');
    let mut filled = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or_default();
        match values.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => filled.extend([*value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

/// `is_open`: any role may insert, as the user's own triggers must.
pub fn journal_function(link: &Link, journal: &Journal, site: SiteId, is_open: bool) -> Function {
    let JournalNames { changes, ledger, old_changes, old_ledger, cuts, label, .. } = link.journal(journal);
    let columns = "id, tablename, replid, replgrpid, op, modifydate, owngrpid, fromgrpid, togrpid";
    let names = [
        ("changes", &changes[..]),
        ("ledger", &ledger),
        ("old_changes", &old_changes),
        ("old_ledger", &old_ledger),
        ("cuts", &cuts),
        ("label", &label),
        ("columns", columns),
    ];
    let body = fill(include_str!("archive_trigger.sql"), &names);
    let name = format!("repl$archive_{}", journal.name.to_ascii_lowercase());
    let mut function = Function::new(
        name,
        &body,
        "SET enable_seqscan = off SET jit = off",
        None,
        &format!("{site} {is_open}"),
    );
    for (table, argument) in [(&changes, ""), (&ledger, "'ledger'")] {
        let archive = Trigger::new(ARCHIVE_TRIGGER, table, "AFTER DELETE", "REFERENCING OLD TABLE AS gone");
        let truncate = Trigger::new(TRUNCATE_TRIGGER, table, "BEFORE TRUNCATE", "");
        function.triggers.extend([archive, truncate].map(|trigger| Trigger {
            argument,
            fires_always: true,
            ..trigger
        }));
    }
    if is_open {
        let may_update = format!("pg_catalog.has_table_privilege({}::regclass, 'UPDATE')", literal(&changes));
        let when = format!("WHEN (pg_catalog.pg_trigger_depth() = 0 AND NOT {may_update})");
        function.triggers.push(Trigger::new("REPL$GUARD", &changes, "BEFORE INSERT", &when));
    }
    function
}

pub fn table_function_name(table: &Table) -> String {
    format!("repl$table_{}", table.id.0)
}

pub fn table_function(table: &Table, relation: &Relation, journal: &JournalNames) -> Result<Function> {
    let key =
        table.shape.key.iter().filter_map(|&index| table.shape.columns.get(index)).map(|column| &column.name);
    let column = |name: &String| {
        relation.column(name).ok_or_else(|| {
            Error::failed(format!("the table {:?} has no column {name:?}", table.name()))
                .with_fix("undo that change, and make it for all sites with `rowcast site upgrade`")
        })
    };
    let columns: Vec<&Column> = key.chain(&table.route_by).map(column).collect::<Result<_>>()?;
    let values = |reference: &dyn Fn(usize, &Column) -> String| {
        let references: Vec<String> =
            columns.iter().enumerate().map(|(n, column)| reference(n, column)).collect();
        journal_values(table, &columns, &references)
    };
    let of_row = |row: &str| values(&|_, column| format!("{row}.{}", column.quoted()));
    let mut assignments = String::new();
    for row in ["new", "old"] {
        for (variable, value) in
            ["id", "site", "address"].iter().zip(of_row(row)).filter(|(_, value)| value != NO_ADDRESS)
        {
            assignments += &format!("\"{row} {variable}\" := {value}; ");
        }
    }
    let new_columns: Vec<String> = columns.iter().map(|column| format!("new.{}", column.quoted())).collect();
    let array = |item: &dyn Fn(&Column) -> String| {
        format!("ARRAY[{}]", columns.iter().map(|column| item(column)).collect::<Vec<_>>().join(", "))
    };
    let names = [
        ("assignments", assignments.trim_end()),
        ("new_columns", &new_columns.join(", ")),
        ("inserted", &of_row("r").join(", ")),
        ("template", &literal(values(&|n, _| format!("%{}$s", n + 1)).join(", "))),
        ("names", &array(&|column| literal(&column.name))),
        ("numbers", &array(&|column| column.number.to_string())),
        ("journal", &journal.changes),
        ("journal_text", &literal(&journal.changes)),
        ("table_name", &literal(table.name())),
    ];
    let settings = if columns.iter().all(|column| has_plain_text(column)) { "" } else { TEXT_SETTINGS };
    let grantee = relation.is_partitioned.then(|| relation.owner.clone());
    let body = fill(include_str!("table_trigger.sql"), &names);
    let mut function = Function::new(table_function_name(table), &body, settings, grantee, "");

    // A statement's trigger comes last, when other triggers may have changed a row's address.
    let name = &relation.name;
    if relation.has_relatives || table.route_by.is_some() {
        function.triggers.push(Trigger::new(
            ROW_TRIGGER,
            name,
            "AFTER INSERT OR UPDATE OR DELETE",
            "FOR EACH ROW",
        ));
    } else {
        function.triggers.push(Trigger::new(ROW_TRIGGER, name, "AFTER UPDATE OR DELETE", "FOR EACH ROW"));
        function.triggers.push(Trigger::new(
            "REPL$INSERT",
            name,
            "AFTER INSERT",
            "REFERENCING NEW TABLE AS inserted",
        ));
    }
    let truncatable = std::iter::once(name).chain(relation.partitions.iter().map(|(_, partition)| partition));
    function
        .triggers
        .extend(truncatable.map(|table| Trigger::new(TRUNCATE_TRIGGER, table, "BEFORE TRUNCATE", "")));
    Ok(function)
}

const NO_ADDRESS: &str = "NULL::bigint";

fn has_plain_text(column: &Column) -> bool {
    use ColumnType::{Boolean, Decimal, Integer, Text, Uuid};
    column.is_enum || matches!(column.kind(), Boolean | Decimal { .. } | Integer { .. } | Text { .. } | Uuid)
}

/// `REPLID`, `REPLGRPID` and `TOGRPID`, from references to the key's columns and then the route's.
/// `REPLID` is NULL for a row that is all NULL.
fn journal_values(table: &Table, columns: &[&Column], references: &[String]) -> [String; 3] {
    let is_integer = |column: &Column| matches!(column.kind(), ColumnType::Integer { .. });
    // A cast to text may differ from the text that we read, as for `inet`. That of `concat` never does.
    let text = |reference: &String| format!("concat({reference})");
    let (key, route) = references.split_at(table.shape.key.len().min(references.len()));
    let address = route.first().map_or(NO_ADDRESS.into(), |route| {
        let number = format!("{}::numeric", text(route));
        format!(
            "CASE WHEN num_nulls({route}) = 1 THEN NULL WHEN {} COLLATE \"C\" !~ '^ *[0-9]{{1,10}}([.]0{{0,40}})? *$' THEN 0 \
             WHEN {number} <= {} THEN {number}::bigint ELSE 0 END",
            text(route),
            SiteId::MAX
        )
    });
    let (id, site) = match key {
        [id, site] if table.has_surrogate => (text(id), format!("{site}::bigint")),
        [only] if columns.first().is_some_and(|column| is_integer(column)) => {
            return [format!("{only}::text"), "0".into(), address];
        }
        [only] => (text(only), "0".into()),
        _ => {
            let element = |(reference, column): (&String, &&Column)| match is_integer(column) {
                true => reference.clone(),
                false => format!("to_json({})", text(reference)),
            };
            let elements: Vec<String> = key.iter().zip(columns).map(element).collect();
            (format!("concat('[', {}, ']')", elements.join(", ',', ")), "0".into())
        }
    };
    [format!("CASE WHEN num_nulls({}) = 0 THEN {id} END", key.join(", ")), site, address]
}

impl Trigger {
    pub fn definition(&self, function: &str) -> String {
        let Self { table, events, manner, argument, .. } = self;
        let name = quote_identifier(self.name);
        let create = format!(
            "CREATE TRIGGER {name} {events} ON {table} {manner} EXECUTE FUNCTION {function}({argument});"
        );
        if self.fires_always {
            format!("{create} ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name};")
        } else {
            create
        }
    }
}
