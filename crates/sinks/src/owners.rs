//! Which table of the source each name that was sent stands for, so that two are never mixed under one.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_capture::{Finding, Notices};
use rowcast_model::{Error, Result, Table, TableName};
use serde::{Deserialize, Serialize};

use crate::{Context, Register, Renames};

/// A line of the file. The last for each table holds.
#[derive(Serialize, Deserialize)]
struct Claim {
    table: TableName,
    id: Option<u64>,
    /// `None` once the table is dropped or renamed.
    sent_as: Option<TableName>,
}

pub(crate) struct Owners {
    by_table: HashMap<TableName, Claim>,
    by_name: HashMap<TableName, TableName>,
    /// `None` if the sink keeps no state.
    file: Option<Register>,
    renames: Arc<Renames>,
    observer: Arc<dyn Notices>,
}

impl Owners {
    pub fn open(context: &Context) -> Result<Self> {
        let (renames, observer) = (context.renames.clone(), context.observer.clone());
        let mut owners =
            Self { by_table: HashMap::new(), by_name: HashMap::new(), file: None, renames, observer };
        let Some(path) = context.directory.as_ref().map(|directory| directory.join("names.jsonl")) else {
            return Ok(owners);
        };
        let (mut file, claims) = Register::open(path)?;
        let count = claims.len();
        claims.into_iter().for_each(|claim| owners.note(claim));
        if count != owners.by_table.len() {
            file.replace(owners.by_table.values())?;
        }
        Ok(Self { file: Some(file), ..owners })
    }

    /// Gives the name under which the table is sent.
    pub fn claim(&mut self, table: &Table) -> Result<TableName> {
        let (own, name) = (&table.name, self.renames.table(&table.name));
        let other =
            self.by_name.get(&name).filter(|other| *other != own).and_then(|other| self.by_table.get(other));
        if let Some(Claim { table: other, id, .. }) = other {
            let is_another = id.is_none() || *id != table.id;
            if is_another && self.renames.table(other) == name {
                let cause = format!("the tables {other} and {own} would both be sent as {name}");
                return Err(
                    Error::failed(cause).with_fix("rename them apart, or give each a sink of its own")
                );
            } else if is_another {
                self.warn(format!("{name} has had the changes of {other}, and now gets those of {own}"), own);
            }
        }
        match self.by_table.get(own).map(|claim| (claim.sent_as.as_ref(), claim.id)) {
            Some((Some(before), id)) if *before == name && id == table.id => return Ok(name),
            Some((Some(before), _)) if *before != name => {
                self.warn(format!("{own} was sent as {before}, so {name} gets only its later changes"), own);
            }
            _ => {}
        }
        self.record(Claim { table: own.clone(), id: table.id, sent_as: Some(name.clone()) })?;
        Ok(name)
    }

    pub fn release(&mut self, table: &TableName) -> Result<()> {
        if !self.by_table.contains_key(table) {
            return Ok(());
        }
        self.record(Claim { table: table.clone(), id: None, sent_as: None })
    }

    fn warn(&self, message: String, table: &TableName) {
        self.observer.notice(&Finding::warning(message).with_fix(format!("take a snapshot of {table}")));
    }

    fn record(&mut self, claim: Claim) -> Result<()> {
        if let Some(file) = &mut self.file {
            file.append(&claim)?;
        }
        self.note(claim);
        Ok(())
    }

    fn note(&mut self, claim: Claim) {
        let before = self.by_table.remove(&claim.table).and_then(|before| before.sent_as);
        if let Some(name) = before.filter(|name| self.by_name.get(name) == Some(&claim.table)) {
            self.by_name.remove(&name);
        }
        if let Some(name) = &claim.sent_as {
            let displaced = self.by_name.insert(name.clone(), claim.table.clone());
            displaced.inspect(|table| _ = self.by_table.remove(table));
            self.by_table.insert(claim.table.clone(), claim);
        }
    }
}
