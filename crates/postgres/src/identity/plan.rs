//! The statements that bring replica identities in line with the settings, and running them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result, TableName};

use super::leaf::{Identity, Leaf, Verdict};
use super::wishes::Wishes;
use crate::catalog::{Oid, TableFacts};
use crate::wire::Connection;
use crate::wire::error::{DEADLOCK, LOCK_NOT_AVAILABLE};

const STATEMENTS_IN_A_FIX: usize = 5;

struct Edit {
    leaf: Leaf,
    to: Identity,
}

#[derive(Default)]
pub struct Plan {
    edits: Vec<Edit>,
    pub cannot_add: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

/// What running a plan left undone.
#[derive(Default)]
pub struct Leftovers {
    pub locked: Vec<TableName>,
    pub is_out_of_time: bool,
    pub failures: Vec<Finding>,
}

impl Plan {
    /// Also notes in `wishes` what each leaf that is to be made full has now.
    pub fn make(sql: &mut Connection, tables: &[&TableFacts], wishes: &mut Wishes) -> Result<Self> {
        let roots: HashMap<Oid, &TableFacts> =
            tables.iter().flat_map(|root| root.leaves.iter().map(move |leaf| (leaf.oid, *root))).collect();
        let mut plan = Self::default();
        for leaf in Leaf::read_all(sql, &Vec::from_iter(roots.keys().copied()))? {
            let Some(root) = roots.get(&leaf.oid) else { continue };
            if leaf.identity != Identity::Full {
                wishes.former.remove(&leaf.oid);
            }
            match leaf.judge(root, wishes.of(root.oid), wishes.former.get(&leaf.oid)) {
                Verdict::Keep => {}
                Verdict::CannotAdd(finding) => plan.cannot_add.push(finding),
                Verdict::CannotDrop(finding) => plan.warnings.push(finding),
                Verdict::Change(to) => {
                    if to == Identity::Full && leaf.is_owned {
                        wishes.former.insert(leaf.oid, leaf.identity.clone());
                    }
                    plan.warnings.extend(leaf.key_warning(&to));
                    plan.edits.push(Edit { leaf, to });
                }
            }
        }
        Ok(plan)
    }

    /// An error if the role may not run all of it.
    pub fn denial(&self) -> Option<Error> {
        let denied: Vec<&Edit> = self.edits.iter().filter(|edit| !edit.leaf.is_owned).collect();
        let first = &denied.first()?.leaf.name;
        let statements = denied.iter().take(STATEMENTS_IN_A_FIX).map(|edit| edit.leaf.statement(&edit.to));
        let statements = Vec::from_iter(statements).join(" ");
        let others = if denied.len() > 1 { format!(" and {} more", denied.len() - 1) } else { String::new() };
        let rest = if denied.len() > STATEMENTS_IN_A_FIX { " and the same for the others" } else { "" };
        let cause = format!("only its owner can change the replica identity of {first}{others}");
        let fix = format!("have the owner run in PostgreSQL: {statements}{rest}");
        Some(Error::new(ErrorKind::Denied, cause).with_fix(fix))
    }

    /// Each statement is a transaction of its own. It holds no lock while it waits for one, so it can
    /// make no transaction of the application's the victim of a deadlock.
    pub fn run(&self, sql: &mut Connection, lock_wait: Duration, budget: Duration) -> Result<Leftovers> {
        let (started, mut left) = (Instant::now(), Leftovers::default());
        for Edit { leaf, to } in self.edits.iter().filter(|edit| edit.leaf.is_owned) {
            if started.elapsed() > budget {
                left.is_out_of_time = true;
                break;
            }
            let statement = leaf.statement(to);
            match sql.execute(&format!("SET LOCAL lock_timeout = {}; {statement}", lock_wait.as_millis())) {
                Ok(()) => {}
                Err(error) if error.is(&[LOCK_NOT_AVAILABLE, DEADLOCK]) => {
                    left.locked.push(leaf.name.clone())
                }
                Err(error) if !error.is_refusal() => {
                    return Err(error.into());
                }
                // The table has gone, say, or an event trigger of the application's forbids DDL.
                Err(error) => left.failures.push(
                    Finding::warning(format!("cannot alter {}: {}", leaf.name, error.error.cause))
                        .with_fix(format!("run in PostgreSQL: {statement}")),
                ),
            }
        }
        Ok(left)
    }

    pub fn edit_count(&self) -> usize {
        self.edits.len()
    }

    /// So that tables which stay locked cannot use up the time of every run.
    pub fn shuffle(&mut self) {
        fastrand::shuffle(&mut self.edits);
    }
}
