//! What a tree replicates: its tables and journals.

use rowcast_model::Result;
use rowcast_sites::{Direction, Policy, Table, TableOptions, add_tables, inspect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Request;
use crate::{Link, Manager};

pub fn list(manager: &Manager, request: &Request) -> Result<Value> {
    let (plan, mut others) = manager.site(&request.name)?.with(Link::Own, inspect::tables)?;
    let mut tables = Vec::from_iter(&plan.tables);
    tables.sort_unstable_by_key(|table| table.name());
    others.sort_unstable();
    let describe = |table: &Table| {
        let key = Vec::from_iter(table.shape.key.iter().map(|&place| &table.shape.columns[place].name));
        json!({
            "name": table.name(), "key": key, "journal": table.journal, "direction": table.direction,
            "route_by": table.route_by, "own_triggers": table.has_own_triggers, "policy": table.policy,
            "counters": table.counters,
        })
    };
    // Within `json!`, the list would be copied.
    let mut answer = json!({ "others": others, "journals": plan.journals });
    answer["tables"] = tables.into_iter().map(describe).collect();
    Ok(answer)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Addition {
    tables: Vec<String>,
    journal: Option<String>,
    journal_tables: Option<(String, String)>,
    direction: Option<Direction>,
    route_by: Option<String>,
    #[serde(default)]
    own_triggers: bool,
    #[serde(default)]
    surrogate: bool,
    policy: Option<Policy>,
    #[serde(default)]
    counters: Vec<(String, String)>,
}

pub fn add(manager: &Manager, request: &Request) -> Result<Value> {
    let asked: Addition = request.body()?;
    let options = TableOptions {
        journal: asked.journal,
        journal_tables: asked.journal_tables,
        direction: asked.direction,
        route_by: asked.route_by,
        own_triggers: asked.own_triggers,
        surrogate: asked.surrogate,
        policy: asked.policy,
        counters: asked.counters,
    };
    let site = manager.site(&request.name)?.clone();
    manager.jobs.start(request.deed(), move |_| {
        Ok(json!({ "findings": site.with(Link::Own, |db| add_tables(db, Some(&asked.tables), &options))? }))
    })
}
