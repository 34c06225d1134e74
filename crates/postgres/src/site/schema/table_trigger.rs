//! The function and triggers that journal one table.

use rowcast_model::{Error, Result};
use rowcast_sites::{ColumnType, SiteId, Table};

use super::wanted::{Function, ROW_TRIGGER, TRUNCATE_TRIGGER, Trigger, fill};
use crate::site::books::JournalNames;
use crate::site::relation::{Column, Relation};
use crate::wire::literal;

/// What the text of a date, a float, a binary value or money depends on.
const TEXT_SETTINGS: &str = "SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' \
    SET extra_float_digits = 3 SET bytea_output = hex SET lc_monetary = 'C'";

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
        ("successor", &successor(table, relation, journal, &of_row("r").join(", "))),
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

/// Under a deferrable key, another row may have taken a key before the first gives it up. The journal
/// must not end with a delete of a row that is there.
fn successor(table: &Table, relation: &Relation, journal: &JournalNames, values: &str) -> String {
    let Some(key) = relation.primary_key().filter(|_| relation.has_deferrable_key) else {
        return String::new();
    };
    let is_same =
        |column: &&Column| format!("r.{name} {} ($1).{name}", column.equals(), name = column.quoted());
    let insert = format!(
        "INSERT INTO {} (tablename, op, replid, replgrpid, togrpid) SELECT {}, 'I', {values} FROM ONLY ",
        journal.changes,
        literal(table.name())
    );
    let condition = format!(" r WHERE {}", key.iter().map(is_same).collect::<Vec<_>>().join(" AND "));
    format!(
        r#"IF "has columns" THEN EXECUTE {} || TG_RELID::regclass || {} USING OLD; END IF;"#,
        literal(insert),
        literal(condition)
    )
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
