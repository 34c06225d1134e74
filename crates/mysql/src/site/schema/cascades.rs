//! InnoDB fires no trigger for the rows that a foreign key deletes or changes. So a trigger on the table
//! where a cascade starts follows each path of keys before it, and journals the rows that it will reach.

use std::collections::HashMap;

use rowcast_sites::ReferentialAction::{Cascade, SetNull};

use super::triggers::{Journalled, Wanted, is_unchanged};
use crate::store::catalog::{Reference, Relation};
use crate::store::column::Column;
use crate::store::{APPLYING, fingerprint, joined};
use crate::wire::quote_name;

/// InnoDB refuses a deeper cascade.
const MOST_LEVELS: usize = 15;
/// Of one trigger. A table that refers to itself twice has thousands.
pub const MOST_PATHS: usize = 200;

pub struct Graph<'a> {
    pub references: &'a [Reference],
    pub journalled: &'a [Journalled],
}

#[derive(Clone)]
enum Effect {
    Deleted,
    /// The SQL for the new value of each column that may change, by its name in lower case.
    Changed(HashMap<String, String>),
}

/// The rows that the keys in `path` lead to.
struct Node<'a> {
    path: Vec<&'a Reference>,
    effect: Effect,
    parent: Option<usize>,
}

impl Node<'_> {
    fn mark(&self) -> String {
        let steps = Vec::from_iter(self.path.iter().map(|step| (&step.child, &step.key.columns)));
        format!("repl$path_{}", fingerprint(&format!("{steps:?} {}", matches!(self.effect, Effect::Deleted))))
    }
}

pub fn has_effect(reference: &Reference) -> bool {
    !reference.leads_outside
        && [reference.key.on_delete, reference.key.on_update]
            .iter()
            .any(|action| matches!(action, Cascade | SetNull))
}

fn effect_through(reference: &Reference, cause: &Effect, level: usize) -> Option<Effect> {
    let key = &reference.key;
    let changed = |value: &dyn Fn(&String) -> String| {
        Some(Effect::Changed(
            key.columns
                .iter()
                .zip(&key.parent_columns)
                .map(|(own, parents)| (own.to_lowercase(), value(parents)))
                .collect(),
        ))
    };
    match (cause, key.on_delete, key.on_update) {
        (Effect::Deleted, Cascade, _) => Some(Effect::Deleted),
        (Effect::Changed(new), ..)
            if !key.parent_columns.iter().any(|name| new.contains_key(&name.to_lowercase())) =>
        {
            None
        }
        (Effect::Deleted, SetNull, _) | (Effect::Changed(_), _, SetNull) => changed(&|_| "NULL".into()),
        (Effect::Changed(new), _, Cascade) => changed(&|name| {
            new.get(&name.to_lowercase()).cloned().unwrap_or_else(|| format!("t{level}.{}", quote_name(name)))
        }),
        _ => None,
    }
}

impl<'a> Graph<'a> {
    /// Also says whether they follow every path.
    pub fn triggers(&self, root: &Relation) -> (Vec<Wanted>, bool) {
        let new =
            root.columns.iter().map(|column| (column.name.to_lowercase(), format!("NEW.{}", column.quoted)));
        let (mut triggers, mut is_complete) = (Vec::new(), true);
        for (event, cause) in
            [("BEFORE DELETE", Effect::Deleted), ("BEFORE UPDATE", Effect::Changed(new.collect()))]
        {
            let nodes = self.nodes(root, cause);
            is_complete &= nodes.len() <= MOST_PATHS;
            let nodes = &nodes[..nodes.len().min(MOST_PATHS)];
            let blocks = self.blocks(root, nodes, 0);
            if !blocks.is_empty() {
                let body = format!("IF {APPLYING} IS NULL AND @@foreign_key_checks THEN\n{blocks}END IF");
                let paths =
                    nodes.iter().filter_map(|node| Some((node.path.last()?.child.clone(), node.mark())));
                let paths = paths.filter(|(_, mark)| body.contains(mark)).collect();
                triggers.push(Wanted { paths, ..Wanted::new(&root.name, event, &body) });
            }
        }
        (triggers, is_complete)
    }

    /// The nearest first, and the root before all.
    fn nodes(&self, root: &Relation, cause: Effect) -> Vec<Node<'a>> {
        let (mut nodes, mut next) = (vec![Node { path: Vec::new(), effect: cause, parent: None }], 0);
        while next < nodes.len() && nodes.len() <= MOST_PATHS && nodes[next].path.len() < MOST_LEVELS {
            let (path, cause) = (nodes[next].path.clone(), nodes[next].effect.clone());
            let table = path.last().map_or(&root.name, |last| &last.child);
            for reference in self
                .references
                .iter()
                .filter(|reference| reference.key.parent == *table && has_effect(reference))
            {
                let effect = effect_through(reference, &cause, path.len());
                nodes.extend(effect.map(|effect| Node {
                    path: [&path[..], &[reference]].concat(),
                    effect,
                    parent: Some(next),
                }));
            }
            next += 1;
        }
        nodes
    }

    fn blocks(&self, root: &Relation, nodes: &[Node<'_>], parent: usize) -> String {
        let block = |(place, node): (usize, &Node<'_>)| {
            let (first, last) = (node.path.first()?, node.path.last()?);
            let own = self.journalled.iter().find(|table| table.relation.name == last.child);
            let below = self.blocks(root, nodes, place);
            let block =
                if own.is_none() && below.is_empty() { return None } else { block(node, own, &below) };
            Some(match nodes[parent].effect {
                Effect::Changed(_) if parent == 0 => {
                    let columns = first.key.parent_columns.iter().filter_map(|name| root.column(name));
                    format!(
                        "BEGIN DECLARE EXIT HANDLER FOR 1054 BEGIN END; IF NOT ({}) THEN {block} END IF; END;\n",
                        is_unchanged(columns)
                    )
                }
                _ => block,
            })
        };
        nodes.iter().enumerate().filter(|(_, node)| node.parent == Some(parent)).filter_map(block).collect()
    }
}

/// The read is a locking one, as the cascade does not go by the application's snapshot. `FOR UPDATE` would
/// be refused whenever the application's statement reads the same table.
fn block(node: &Node<'_>, table: Option<&Journalled>, below: &str) -> String {
    let (level, mark) = (node.path.len(), node.mark());
    let tables = node
        .path
        .iter()
        .zip(1..)
        .map(|(reference, level)| format!("{} t{level}", quote_name(&reference.child)));
    let links = node.path.iter().zip(1..).flat_map(|(reference, level)| {
        let parent = if level == 1 { "OLD".into() } else { format!("t{}", level - 1) };
        let pairs = reference.key.columns.iter().zip(&reference.key.parent_columns);
        pairs.map(move |(own, parents)| {
            format!("t{level}.{} = {parent}.{}", quote_name(own), quote_name(parents))
        })
    });
    let variables = |row: &str| ["id", "site", "address"].map(|part| format!("repl${row}_{part}"));
    let (old, new) = (variables("old"), variables("new"));
    let stored = |column: &Column| format!("t{level}.{}", column.quoted);
    let (selected, targets, entries) = match (table, &node.effect) {
        (None, _) => ("0".into(), old[1].clone(), String::new()),
        (Some(table), Effect::Deleted) => {
            (table.values(stored).join(", "), old.join(", "), table.entry('D', &old))
        }
        (Some(table), Effect::Changed(values)) => {
            let changed = table.values(|column| {
                values.get(&column.name.to_lowercase()).cloned().unwrap_or_else(|| stored(column))
            });
            let entries = format!(
                "IF CAST({} AS BINARY) <=> CAST({} AS BINARY) THEN {} ELSE {} {} END IF;",
                old[0],
                new[0],
                table.entry('U', &new),
                table.entry('D', &old),
                table.entry('I', &new)
            );
            ([table.values(stored), changed].concat().join(", "), [old, new].concat().join(", "), entries)
        }
    };
    let below = if below.is_empty() { String::new() } else { format!("IF repl$any THEN\n{below}END IF;") };
    format!(
        "BEGIN DECLARE repl$old_id, repl$new_id longtext CHARACTER SET utf8mb4;
DECLARE repl$old_site, repl$new_site, repl$old_address, repl$new_address, repl$any, repl$done, {mark} bigint DEFAULT 0;
DECLARE repl$rows CURSOR FOR SELECT STRAIGHT_JOIN {selected} FROM {} WHERE {} LOCK IN SHARE MODE;
DECLARE CONTINUE HANDLER FOR NOT FOUND SET repl$done = 1; DECLARE EXIT HANDLER FOR 1146 BEGIN END; {}
OPEN repl$rows; FETCH repl$rows INTO {targets};
WHILE NOT repl$done DO SET repl$any = 1; {entries} FETCH repl$rows INTO {targets}; END WHILE;
CLOSE repl$rows; {below} END;\n",
        joined(tables, ", "),
        joined(links, " AND "),
        table.map_or("DECLARE EXIT HANDLER FOR 1054 BEGIN END;".into(), Journalled::handler)
    )
}
