//! Rebuilds tables from events as a consumer would, and checks the rules that all events must obey.
//! It knows nothing of any engine.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde_json::{Map, Value};

use super::events::{brief, text};
use super::process::Output;

type Row = Map<String, Value>;
type Name = (String, String);

/// What to make of an insert of a row that exists, or an update or delete of one that does not, outside a
/// snapshot.
#[derive(Clone, Copy, Default, PartialEq)]
enum Surprise {
    #[default]
    Fails,
    NeedsSnapshot,
    Passes,
}

#[derive(Default)]
pub struct Replay {
    surprise: Surprise,
    tables: BTreeMap<Name, Table>,
    last_position: String,
    last_scn: u64,
    open_scn: Option<u64>,
    /// A hash of each event by position, as a repeat must be the same event.
    seen: HashMap<String, u64>,
    hasher: RandomState,
}

impl Replay {
    /// For tables whose whole history is in the events.
    pub fn strict() -> Self {
        Self::default()
    }

    /// For tables with rows from before the events: a change may miss its row if a snapshot follows.
    pub fn awaiting_snapshots() -> Self {
        Self { surprise: Surprise::NeedsSnapshot, ..Self::default() }
    }

    /// Takes every insert and update as an upsert.
    pub fn lenient() -> Self {
        Self { surprise: Surprise::Passes, ..Self::default() }
    }

    /// Applies the output of one run. What an earlier run delivered is dropped by position.
    #[track_caller]
    pub fn feed(&mut self, output: &Output) -> &mut Self {
        let mut run = Run::default();
        for (index, (event, line)) in output.events.iter().zip(&output.lines).enumerate() {
            if let Err(problem) = self.take(event, line, &mut run) {
                let before: Vec<_> = output.lines[index.saturating_sub(5)..index].iter().map(brief).collect();
                panic!(
                    "{problem}: {}\nafter:\n{}\nstderr:\n{}",
                    brief(line),
                    before.join("\n"),
                    output.stderr
                );
            }
        }
        self
    }

    /// The table's rows as JSON objects, in no useful order. A table with no events is empty.
    #[track_caller]
    pub fn rows(&self, schema: &str, table: &str) -> Vec<Value> {
        let Some(found) = self.tables.get(&(schema.into(), table.into())) else { return Vec::new() };
        assert!(!found.in_snapshot, "the snapshot of {table} never ended");
        assert_eq!(found.unexplained, None, "a change of {table} missed its row, and no snapshot followed");
        found.rows.values().flatten().cloned().map(Value::Object).collect()
    }

    /// Asserts that the table holds exactly these rows, in any order.
    #[track_caller]
    pub fn assert_table(&self, schema: &str, table: &str, expected: &[Value]) {
        let mut surplus = BTreeMap::<String, i64>::new();
        let found = self.rows(schema, table);
        for (rows, step) in [(found.as_slice(), 1), (expected, -1)] {
            rows.iter().for_each(|row| *surplus.entry(row.to_string()).or_default() += step);
        }
        let sample = |sign: i64| -> Vec<_> {
            surplus
                .iter()
                .filter(|(_, count)| count.signum() == sign)
                .take(4)
                .map(|(row, _)| brief(row))
                .collect()
        };
        assert!(
            surplus.values().all(|count| *count == 0),
            "{schema}.{table}: the replay has {} rows, the source {}\nonly in the replay:\n{}\nonly in the source:\n{}",
            found.len(),
            expected.len(),
            sample(1).join("\n"),
            sample(-1).join("\n"),
        );
    }

    /// Asserts that the events so far end between transactions.
    #[track_caller]
    pub fn assert_complete(&self) {
        assert_eq!(self.open_scn, None, "a transaction has no commit");
    }

    fn take(&mut self, event: &Value, line: &str, run: &mut Run) -> Result<(), String> {
        let (op, position) = (text(event, "op"), text(event, "position"));
        let name = (text(event, "schema").to_owned(), text(event, "table").to_owned());
        require(!op.is_empty() && !position.is_empty(), "not an event with a position")?;
        require(position >= run.position.as_str(), "the position goes back")?;
        run.position = position.into();
        match op {
            "heartbeat" => return Ok(()),
            "schema" => {
                run.described.insert(name.clone());
                if position < self.last_position.as_str() {
                    run.repeated_shapes.insert(name, event.clone());
                } else {
                    run.repeated_shapes.remove(&name);
                    self.reshape(name, event);
                }
                return Ok(());
            }
            "insert" | "update" | "delete" | "read" => {
                require(run.described.contains(&name), "no schema came first")?
            }
            _ => {}
        }
        require(position > run.unique_position.as_str(), "the position is not unique")?;
        run.unique_position = position.into();

        let hash = self.hasher.hash_one(line);
        if position <= self.last_position.as_str() {
            return require(self.seen.get(position) == Some(&hash), "a repeat differs from what came first");
        }
        self.seen.insert(position.into(), hash);
        self.last_position = position.into();
        self.check_framing(op, event["scn"].as_u64())?;
        if matches!(op, "begin" | "commit" | "ddl") {
            return Ok(());
        }
        if let Some(shape) = run.repeated_shapes.remove(&name) {
            self.reshape(name.clone(), &shape);
        }
        self.tables.entry(name).or_default().apply(op, event, self.surprise)
    }

    fn check_framing(&mut self, op: &str, scn: Option<u64>) -> Result<(), String> {
        match op {
            "begin" => {
                require(self.open_scn.is_none(), "begin inside a transaction")?;
                require(scn > Some(self.last_scn), "the SCN does not grow")?;
                self.last_scn = scn.unwrap_or_default();
                self.open_scn = scn;
                Ok(())
            }
            "snapshot_begin" | "read" | "snapshot_end" => {
                require(self.open_scn.is_none(), "inside a transaction")
            }
            "insert" | "update" | "delete" | "truncate" | "ddl" | "commit" => {
                require(scn.is_some() && self.open_scn == scn, "outside its transaction")?;
                self.open_scn = self.open_scn.filter(|_| op != "commit");
                Ok(())
            }
            _ => Err("unknown op".into()),
        }
    }

    fn reshape(&mut self, name: Name, shape: &Value) {
        let id = &shape["table_id"];
        let renamed = self.tables.iter().find(|(_, table)| !id.is_null() && table.id == *id);
        let old_name = renamed.map_or(&name, |(old, _)| old).clone();
        let mut table = self.tables.remove(&old_name).unwrap_or_default();
        if !table.id.is_null() && table.id != *id {
            // Another table has taken the name.
            table = Table::default();
        }
        table.reshape(shape);
        self.tables.insert(name, table);
    }
}

/// What holds for one run of the binary only.
#[derive(Default)]
struct Run {
    position: String,
    unique_position: String,
    described: HashSet<Name>,
    /// Shapes among repeated events may be out of date, so they count only once a new row follows.
    repeated_shapes: HashMap<Name, Value>,
}

#[derive(Default)]
struct Table {
    id: Value,
    /// Each column's id and name.
    columns: Vec<(Value, String)>,
    key: Option<Vec<String>>,
    /// By key; without one, by the whole row, of which there may be several.
    rows: BTreeMap<String, Vec<Row>>,
    in_snapshot: bool,
    unexplained: Option<String>,
}

impl Table {
    fn reshape(&mut self, shape: &Value) {
        let column = |column: &Value| {
            let id = if column["id"].is_null() { &column["name"] } else { &column["id"] };
            (id.clone(), text(column, "name").to_owned())
        };
        let columns = shape["columns"].as_array().expect("a schema has columns").iter().map(column).collect();
        let old_columns = std::mem::replace(&mut self.columns, columns);
        self.key = serde_json::from_value(shape["key"].clone()).expect("a key is null or a list of names");
        self.id = shape["table_id"].clone();
        for mut old in std::mem::take(&mut self.rows).into_values().flatten() {
            let carry =
                |(id, name): &(Value, String)| match old_columns.iter().find(|(old_id, _)| old_id == id) {
                    Some((_, old_name)) => old.remove(old_name).map(|value| (name.clone(), value)),
                    None => Some((name.clone(), Value::Null)),
                };
            let row: Row = self.columns.iter().filter_map(carry).collect();
            self.rows.entry(self.identity(&row).unwrap_or_default()).or_default().push(row);
        }
    }

    fn apply(&mut self, op: &str, event: &Value, surprise: Surprise) -> Result<(), String> {
        let as_expected = match op {
            "snapshot_begin" => {
                (self.in_snapshot, self.unexplained) = (true, None);
                self.rows.clear();
                true
            }
            "snapshot_end" => {
                require(std::mem::take(&mut self.in_snapshot), "no snapshot_begin came first")?;
                true
            }
            "truncate" => {
                self.rows.clear();
                true
            }
            "read" => {
                require(self.in_snapshot, "outside a snapshot")?;
                self.put(event, None)?
            }
            "insert" => self.put(event, None)?,
            "update" => {
                let old = self.remove(event);
                let existed = old.is_some();
                self.put(event, old)? && existed
            }
            _ => self.remove(event).is_some(),
        };
        if !as_expected && !self.in_snapshot {
            require(surprise != Surprise::Fails, "the row is missing, or is there already")?;
            if surprise == Surprise::NeedsSnapshot {
                self.unexplained.get_or_insert_with(|| brief(event));
            }
        }
        Ok(())
    }

    /// Stores the event's new row, and says whether its key was free.
    fn put(&mut self, event: &Value, mut old: Option<Row>) -> Result<bool, String> {
        let mut row = event["after"].as_object().ok_or("no new row")?.clone();
        let unchanged: Vec<_> =
            event["unchanged"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        for (_, name) in &self.columns {
            let ways = usize::from(row.contains_key(name)) + usize::from(unchanged.contains(&name.as_str()));
            require(ways == 1, &format!("column {name} must be in either `after` or `unchanged`"))?;
        }
        require(row.len() + unchanged.len() == self.columns.len(), "a column is not in the schema")?;
        row.extend(unchanged.iter().filter_map(|name| old.as_mut()?.remove_entry(*name)));

        let identity = match event["key"].as_object() {
            Some(key) => {
                let agrees = key.iter().all(|(name, value)| row.get(name).is_none_or(|found| found == value));
                require(self.key.is_some() && agrees, "the key disagrees with the schema or the row")?;
                self.identity(key)
            }
            None => self.identity(&row).filter(|_| self.key.is_none()),
        };
        let same = self.rows.entry(identity.ok_or("the row has no whole key")?).or_default();
        let replaced = self.key.is_some() && same.pop().is_some();
        same.push(row);
        Ok(!replaced)
    }

    fn remove(&mut self, event: &Value) -> Option<Row> {
        let identity = ["before", "key"].iter().find_map(|field| self.identity(event[field].as_object()?))?;
        self.rows.get_mut(&identity)?.pop()
    }

    fn identity(&self, row: &Row) -> Option<String> {
        let values: Option<Vec<_>> = match &self.key {
            Some(key) => key.iter().map(|name| row.get(name)).collect(),
            None => self.columns.iter().map(|(_, name)| row.get(name)).collect(),
        };
        serde_json::to_string(&values?).ok()
    }
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}
