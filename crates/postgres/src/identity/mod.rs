//! Supplemental logging, as replica identity.
//!
//! The settings are notes in the log, and the identities follow them: at once when they change, and
//! after DDL, which covers new tables and partitions. No identity is set that would make an update
//! fail, and none is taken away that updates need.

mod leaf;
mod plan;
mod wishes;

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, SupplementalChange, SupplementalLevel};
use rowcast_model::{Error, ErrorKind, Filter, Naming, Result};

use self::plan::Plan;
use self::wishes::Wishes;
use crate::catalog::describe_all;
use crate::wire::Connection;

/// While `ALTER TABLE` waits for its lock, the application's statements on that table wait too.
const ASKED_LOCK_WAIT: Duration = Duration::from_millis(500);
const UNASKED_LOCK_WAIT: Duration = Duration::from_millis(50);
/// Capture waits while identities are changed.
const ASKED_BUDGET: Duration = Duration::from_secs(5);
const UNASKED_BUDGET: Duration = Duration::from_millis(200);
const LOCKED_RETRY: Duration = Duration::from_secs(2);
const REST_FOR_EACH_PLAN: u32 = 10;

pub struct Identities {
    is_due: bool,
    not_before: Instant,
}

impl Identities {
    pub fn new() -> Self {
        Self { is_due: true, not_before: Instant::now() }
    }

    /// Call after DDL.
    pub fn review_soon(&mut self) {
        self.is_due = true;
    }

    pub fn review_if_due(
        &mut self,
        capture: &mut Capture,
        sql: &mut Connection,
        filter: &Filter,
    ) -> Result<()> {
        if !self.is_due || Instant::now() < self.not_before {
            return Ok(());
        }
        self.is_due = false;
        let mut wishes = Wishes::load(capture)?;
        if wishes.are_none() {
            return Ok(());
        }
        let started = Instant::now();
        let tables = describe_all(sql)?;
        wishes.forget_dropped(&tables);
        let captured = Vec::from_iter(tables.iter().filter(|table| filter.passes(&table.name)));
        let mut plan = Plan::make(sql, &captured, &mut wishes)?;
        let rest = started.elapsed() * REST_FOR_EACH_PLAN;
        wishes.save(capture)?;
        plan.shuffle();
        let left = plan.run(sql, UNASKED_LOCK_WAIT, UNASKED_BUDGET)?;
        self.is_due = left.is_out_of_time || !left.locked.is_empty();
        self.not_before = Instant::now() + if left.locked.is_empty() { rest } else { rest.max(LOCKED_RETRY) };
        let denial = plan.denial().map(|error| Finding { fix: error.fix, ..Finding::warning(error.cause) });
        for warning in denial.into_iter().chain(plan.cannot_add).chain(left.failures) {
            capture.warn_once(warning);
        }
        Ok(())
    }

    /// The inner error refuses the change, and leaves the settings as they were.
    pub fn change(
        &mut self,
        capture: &mut Capture,
        sql: &mut Connection,
        filter: &Filter,
        naming: &Naming,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        let mut tables = describe_all(sql)?;
        tables.retain(|table| filter.passes(&table.name));
        let table = match change.find_table(naming, &tables, |table| table.name.clone()) {
            Ok(table) => table,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (before, mut wishes) = (Wishes::load(capture)?, Wishes::load(capture)?);
        let mut findings = Vec::from_iter(wishes.apply(table, change));
        if change.level == SupplementalLevel::Minimal {
            wishes.save(capture)?;
            return Ok(Ok(vec![Finding::ok("with wal_level = logical, PostgreSQL always logs this much")]));
        }

        let concerned = table.map_or_else(|| tables.iter().collect(), |table| vec![table]);
        let plan = Plan::make(sql, &concerned, &mut wishes)?;
        let unsafe_to_add = plan.cannot_add.first().filter(|_| table.is_some() && change.add);
        let unsafe_to_add =
            unsafe_to_add.map(|why| Error { kind: ErrorKind::WrongState, ..why.clone().into() });
        if let Some(refusal) = unsafe_to_add.or_else(|| plan.denial()) {
            return Ok(Err(refusal));
        }
        wishes.save(capture)?;
        let left = plan.run(sql, ASKED_LOCK_WAIT, ASKED_BUDGET)?;
        let locked = |name| format!("{name} is locked by another transaction");
        if table.is_some() && plan.edit_count() == left.locked.len() + left.failures.len() {
            let busy =
                |name| Error::new(ErrorKind::Busy, locked(name)).with_fix("try again when that has ended");
            let refusal =
                left.locked.first().map(busy).or_else(|| left.failures.first().cloned().map(Error::from));
            if let Some(refusal) = refusal {
                before.save(capture)?;
                return Ok(Err(refusal));
            }
        }

        self.review_soon();
        let later = left.locked.iter().map(locked);
        let later = later.chain(left.is_out_of_time.then(|| "there are more tables to alter".to_owned()));
        findings.extend(later.map(|why| Finding::warning(format!("{why}; Rowcast goes on trying"))));
        findings.extend(plan.cannot_add.into_iter().filter(|_| change.add));
        findings.extend(plan.warnings.into_iter().chain(left.failures));
        Ok(Ok(findings))
    }
}
