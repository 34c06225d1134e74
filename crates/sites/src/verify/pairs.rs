//! Chooses the tables, and lines up their columns and types.

use rowcast_model::{Error, ErrorKind, Result, nearest};

use super::Both;
use super::standing::Standing;
use crate::{ColumnType, Direction, Journal, Policy, Table, TableId, TableShape};

/// One table in both databases.
pub(super) struct Pair {
    /// The same but for the name, which is each database's own.
    pub tables: [Table; 2],
    /// Both are sites that replicate it, so its rows have versions.
    pub is_replicated: bool,
    pub has_key_in_b: bool,
}

impl Pair {
    pub fn name(&self) -> &str {
        self.tables[0].name()
    }

    pub fn shape(&self) -> &TableShape {
        &self.tables[0].shape
    }
}

/// A pair, or what keeps the two tables from being one.
type Choice = (String, Result<Pair, String>);

pub(super) fn choose(
    dbs: &mut Both<'_, '_>,
    standing: &Standing,
    asked: Option<&[String]>,
) -> Result<Vec<Choice>> {
    let existing = [dbs[0].table_names()?, dbs[1].table_names()?].concat();
    let names: Vec<&str> = match (asked, standing.plan()) {
        (Some(asked), _) => asked.iter().map(String::as_str).collect(),
        (None, Some(plan)) => plan.tables.iter().map(Table::name).collect(),
        (None, None) => existing.iter().map(String::as_str).collect(),
    };
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let shapes = dbs[0].describe(&names)?.into_iter().zip(dbs[1].describe(&names)?);
    let (mut chosen, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for (place, (name, (a, b))) in names.iter().zip(shapes).enumerate() {
        let found_as = [&a, &b].map(|shape| shape.as_ref().map(|shape| shape.name.clone()));
        if found_as != [None, None] && !seen.insert(found_as) {
            continue;
        }
        chosen.push(match (a, b) {
            (Some(a), Some(b)) => (a.name.clone(), pair_up([a, b], standing, place)),
            (Some(a), None) => (a.name, Err("the table is missing in B".into())),
            (None, Some(b)) => (b.name, Err("the table is missing in A".into())),
            (None, None) if asked.is_some() => return Err(no_table(name, &existing)),
            (None, None) => ((*name).into(), Err("the table is missing in both".into())),
        });
    }
    Ok(chosen)
}

fn no_table(name: &str, existing: &[String]) -> Error {
    let fix = nearest(name, existing.iter().map(String::as_str))
        .map_or("check the name".into(), |meant| format!("did you mean {meant:?}?"));
    Error::new(ErrorKind::NotFound, format!("neither database has a table {name:?}")).with_fix(fix)
}

fn columns_lacking(of: &TableShape, other: &TableShape) -> Vec<String> {
    let lacking = of.columns.iter().filter(|column| other.column(&column.name).is_none());
    lacking.map(|column| format!("{:?}", column.name)).collect()
}

fn pair_up(shapes: [TableShape; 2], standing: &Standing, place: usize) -> Result<Pair, String> {
    let [a, b] = &shapes;
    let problems: Vec<_> = [("B", columns_lacking(a, b)), ("A", columns_lacking(b, a))]
        .into_iter()
        .filter(|(_, columns)| !columns.is_empty())
        .map(|(side, columns)| {
            format!(
                "{side} lacks the column{} {}",
                if columns.len() > 1 { "s" } else { "" },
                columns.join(", ")
            )
        })
        .collect();
    if !problems.is_empty() {
        return Err(problems.join("; "));
    }
    let planned = standing.plan().and_then(|plan| plan.table_named(&a.name));
    let table = match planned {
        Some(planned)
            if columns_lacking(&planned.shape, a).is_empty()
                && columns_lacking(a, &planned.shape).is_empty() =>
        {
            planned.clone()
        }
        // Both were changed by hand, and no sync has seen it yet.
        Some(planned) => Table { shape: common_shape(a, b), ..planned.clone() },
        None => unplanned(common_shape(a, b), place),
    };
    let has_key_in_b = !b.key.is_empty();
    let tables = shapes
        .map(|own| Table { shape: TableShape { name: own.name, ..table.shape.clone() }, ..table.clone() });
    Ok(Pair { tables, is_replicated: planned.is_some(), has_key_in_b })
}

/// A's columns, each with the type that says more, and B's key if it has one.
fn common_shape(a: &TableShape, b: &TableShape) -> TableShape {
    // SQLite's types are only hints.
    let is_b_stricter = a.engine == "sqlite" && b.engine != "sqlite";
    let mut shape = a.clone();
    for column in &mut shape.columns {
        let Some(other) = b.column(&column.name).map(|place| b.columns[place].kind) else { continue };
        if is_b_stricter || column.kind == ColumnType::Any {
            column.kind = other;
        }
    }
    if !b.key.is_empty() {
        shape.key = b.key.iter().filter_map(|&place| a.column(&b.columns.get(place)?.name)).collect();
        shape.has_generated_key = b.has_generated_key;
    }
    shape
}

fn unplanned(shape: TableShape, place: usize) -> Table {
    let surrogate = [shape.column("REPLID"), shape.column("REPLGRPID")];
    Table {
        // Above the id of any replicated table.
        id: TableId(u32::MAX - place as u32),
        has_surrogate: shape.key.iter().copied().map(Some).eq(surrogate),
        shape,
        journal: Journal::MAIN.into(),
        direction: Direction::Both,
        route_by: None,
        has_own_triggers: false,
        policy: Policy::Latest,
        counters: Vec::new(),
    }
}
