//! Adds tables to the plan, at central.

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result, nearest};

use super::prepare;
use crate::cells::Known;
use crate::engine::{Database, Purpose};
use crate::site::{Site, change};
use crate::{Direction, Journal, Plan, Policy, Table, TableId, TableShape};

/// So that `REPL$NAMECHANGELOGDET_OLD` fits in 31 bytes, which is the least that an engine allows.
const MAX_JOURNAL_NAME: usize = 10;
const MAX_JOURNAL_TABLE_NAME: usize = 27;

#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    pub journal: Option<String>,
    /// Free names for a new journal's table and its ledger.
    pub journal_tables: Option<(String, String)>,
    pub direction: Option<Direction>,
    pub route_by: Option<String>,
    pub own_triggers: bool,
    pub surrogate: bool,
    pub policy: Option<Policy>,
    /// Each as its table and its column. They make that table's policy `merge`.
    pub counters: Vec<(String, String)>,
}

/// With no names, adds every table that is not replicated yet. For a table that is, it changes the policy.
pub fn add_tables(
    db: &mut dyn Database,
    names: Option<&[String]>,
    options: &TableOptions,
) -> Result<Vec<Finding>> {
    if options.own_triggers && options.route_by.is_some() {
        return Err(
            Error::usage("--route-by and --own-triggers are two ways to address rows").with_fix("choose one")
        );
    }
    let mut findings = change(db, Purpose::Manage, |db, site| add(db, site, names, options))?;
    findings.extend(prepare(db)?);
    Ok(findings)
}

fn add(
    db: &mut dyn Database,
    site: &mut Site,
    names: Option<&[String]>,
    options: &TableOptions,
) -> Result<Vec<Finding>> {
    site.require_central("add tables")?;
    let mut plan = (*site.plan).clone();
    let journal = choose_journal(db, &mut plan, options)?;
    let is_bookkeeping =
        |name: &str| plan.journals.iter().flat_map(Journal::tables).any(|own| own.eq_ignore_ascii_case(name));
    let existing: Vec<String> = db.table_names()?.into_iter().filter(|name| !is_bookkeeping(name)).collect();
    let unplanned = existing.iter().filter(|name| plan.tables.iter().all(|table| table.name() != *name));
    let names: Vec<&str> = names.map_or_else(
        || unplanned.map(String::as_str).collect(),
        |names| names.iter().map(String::as_str).collect(),
    );

    let (mut findings, first_new) = (Vec::new(), plan.tables.len());
    for (name, shape) in names.iter().zip(db.describe(&names)?) {
        let shape =
            shape.filter(|shape| existing.contains(&shape.name)).ok_or_else(|| no_table(name, &existing))?;
        match plan.tables.iter_mut().find(|table| table.name() == shape.name) {
            Some(table) => change_policy(table, &journal, options)?,
            None => plan.tables.push(new_table(db, site, shape, &journal, options, &mut findings)?),
        }
    }
    add_counters(&mut plan, options)?;
    if plan == *site.plan {
        return Ok(findings);
    }
    let old = site.plan.clone();
    site.publish(db, plan);
    site.note_merged(&old);
    let plan = site.plan.clone();
    let new: Vec<&Table> = plan.tables[first_new..].iter().collect();
    let mut uncovered = db.cover(&plan, site.id())?;
    uncovered.retain(|name| new.iter().all(|table| table.name() != name));
    findings.extend(site.note_uncovered(uncovered));
    site.identity.unseeded.extend(new.iter().map(|table| table.id));
    findings.extend(db.assign_key_ranges(&new, site.id(), true)?);
    findings.extend(plan.tables.iter().flat_map(|child| reference_warnings(&plan, child, &new)));
    Ok(findings)
}

fn no_table(name: &str, existing: &[String]) -> Error {
    let fix = nearest(name, existing.iter().map(String::as_str))
        .map_or("check the name, or use --all".into(), |meant| format!("did you mean {meant:?}?"));
    Error::new(ErrorKind::NotFound, format!("there is no table {name:?} that can be replicated"))
        .with_fix(fix)
}

fn choose_journal(db: &mut dyn Database, plan: &mut Plan, options: &TableOptions) -> Result<String> {
    let name = options.journal.as_deref().unwrap_or(Journal::MAIN).trim().to_ascii_uppercase();
    let is_plain = |text: &str, most: usize| {
        text.len() <= most && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
    };
    if !is_plain(&name, MAX_JOURNAL_NAME) {
        return Err(Error::usage(format!("{name:?} cannot be a journal's name"))
            .with_fix(format!("use up to {MAX_JOURNAL_NAME} letters, digits and underscores")));
    }
    let mut journal = Journal::named(&name);
    if let Some((changes, ledger)) = &options.journal_tables {
        let is_usable = |table: &str| {
            is_plain(table, MAX_JOURNAL_TABLE_NAME) && table.starts_with(|c: char| c.is_ascii_alphabetic())
        };
        if !is_usable(changes) || !is_usable(ledger) || changes.eq_ignore_ascii_case(ledger) {
            return Err(Error::usage(
                "a journal and its ledger need two different names that need no quotes",
            )
            .with_fix(format!(
                "start each with a letter, and use up to {MAX_JOURNAL_TABLE_NAME} letters, digits, _ and $"
            )));
        }
        (journal.changes_table, journal.ledger_table) =
            (changes.to_ascii_uppercase(), ledger.to_ascii_uppercase());
    }
    match plan.journal(&name) {
        Some(known) if options.journal_tables.is_some() && *known != journal => {
            return Err(Error::new(
                ErrorKind::Exists,
                format!("that journal has the table {} already", known.changes_table),
            )
            .with_fix("give a new journal a name of its own with --journal"));
        }
        Some(_) => return Ok(name),
        None => {}
    }
    let tables = journal.tables();
    if let Some(taken) =
        db.describe(&tables.iter().map(String::as_str).collect::<Vec<_>>())?.into_iter().flatten().next()
    {
        return Err(Error::new(ErrorKind::Exists, format!("there is a table {:?} already", taken.name))
            .with_fix("choose another name for the journal"));
    }
    plan.journals.push(journal);
    Ok(name)
}

fn change_policy(table: &mut Table, journal: &str, options: &TableOptions) -> Result<()> {
    let is_same_column =
        |asked: &String| table.route_by.as_ref().is_some_and(|column| column.eq_ignore_ascii_case(asked));
    let is_unchanged = (options.journal.is_none() || table.journal == journal)
        && options.direction.is_none_or(|direction| direction == table.direction)
        && options.route_by.as_ref().is_none_or(is_same_column)
        && (!options.own_triggers || table.has_own_triggers);
    if !is_unchanged {
        return Err(Error::new(
            ErrorKind::Exists,
            format!(
                "the table {:?} is replicated already, with another journal, direction or routing",
                table.name()
            ),
        )
        .with_fix("only --conflict and --counter can be changed afterwards"));
    }
    if let Some(policy) = options.policy {
        (table.policy, table.counters) = (policy, Vec::new());
    }
    Ok(())
}

fn add_counters(plan: &mut Plan, options: &TableOptions) -> Result<()> {
    if !options.counters.is_empty() && options.policy.is_some_and(|policy| policy != Policy::Merge) {
        return Err(Error::usage("a counter needs the policy merge").with_fix("use --conflict merge"));
    }
    for (name, column) in &options.counters {
        let id = plan.table_named(name).map(|table| table.id);
        let table = plan.tables.iter_mut().find(|table| Some(table.id) == id).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the table {name:?} of a counter is not replicated"))
                .with_fix("name it among the tables to add")
        })?;
        let place = table.shape.column(column).filter(|place| !table.shape.key.contains(place));
        let counter = place
            .map(|place| &table.shape.columns[place])
            .filter(|column| Known::can_count(column.kind) && table.route_by.as_ref() != Some(&column.name));
        let counter = counter.map(|column| column.name.clone()).ok_or_else(|| {
            Error::usage(format!("the table {name:?} has no column {column:?} that can be a counter"))
                .with_fix("name an integer, or a decimal with a fixed scale, that is neither in the key nor routed by")
        })?;
        table.policy = Policy::Merge;
        if !table.is_counter(&counter) {
            table.counters.push(counter);
        }
    }
    match plan.tables.iter().find(|table| table.policy == Policy::Merge && table.direction == Direction::Down)
    {
        Some(table) => Err(Error::usage(format!(
            "the table {:?} goes only down, so it has nothing to merge",
            table.name()
        ))
        .with_fix("add it in a call of its own, with another policy")),
        None => Ok(()),
    }
}

fn new_table(
    db: &mut dyn Database,
    site: &Site,
    mut shape: TableShape,
    journal: &str,
    options: &TableOptions,
    findings: &mut Vec<Finding>,
) -> Result<Table> {
    let name = shape.name.clone();
    let has_surrogate = shape.key.is_empty();
    if has_surrogate && !options.surrogate {
        return Err(Error::failed(format!("the table {name:?} has no primary key")).with_fix(
            "give it one, or add --surrogate to have Rowcast add the columns REPLID and REPLGRPID",
        ));
    }
    if has_surrogate {
        db.add_surrogate(&name, site.id())?;
        shape = db.describe(&[&name])?.pop().flatten().ok_or_else(|| no_table(&name, &[]))?;
        findings.push(
            Finding::warning(format!("the table {name:?} has two new columns, REPLID and REPLGRPID, so an INSERT with no column list will break"))
                .with_fix("name the columns in each INSERT into it, and leave those two out"),
        );
    }
    let route_by = options.route_by.as_ref().map(|column| {
        shape.column(column).map(|place| shape.columns[place].name.clone()).ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("the table {name:?} has no column {column:?} to route by"),
            )
            .with_fix("name a column that holds a site's id, and add tables without it in another call")
        })
    });
    Ok(Table {
        id: new_table_id(db),
        route_by: route_by.transpose()?,
        shape,
        journal: journal.to_owned(),
        direction: options.direction.unwrap_or_default(),
        has_own_triggers: options.own_triggers,
        has_surrogate,
        policy: options.policy.unwrap_or_default(),
        counters: Vec::new(),
    })
}

/// It fits an `INTEGER` column.
pub(super) fn new_table_id(db: &mut dyn Database) -> TableId {
    TableId((db.random() >> 33) as u32)
}

fn reference_warnings(plan: &Plan, child: &Table, new: &[&Table]) -> Vec<Finding> {
    let is_new = |table: &Table| new.iter().any(|new| new.id == table.id);
    let warning = |parent_name: &str| {
        let parent = plan.table_named(parent_name);
        let problem = match parent {
            None => "is not replicated",
            Some(parent) if parent.id == child.id => return None,
            Some(parent) if parent.journal != child.journal => {
                "uses another journal, and so may arrive later"
            }
            Some(parent) if ![Direction::Both, child.direction].contains(&parent.direction) => {
                "goes only one way, and so may reach fewer sites"
            }
            Some(parent) if parent.is_routed() => "is routed, and so may reach fewer sites",
            Some(_) => return None,
        };
        (is_new(child) || parent.is_some_and(is_new)).then(|| {
            Finding::warning(format!("{:?} has a foreign key to the table {parent_name:?}, which {problem}", child.name()))
                .with_fix("make sure that each parent row reaches every site that its children do; a child without one is parked")
        })
    };
    let mut parents: Vec<_> =
        child.shape.foreign_keys.iter().map(|reference| reference.parent.as_str()).collect();
    parents.sort_unstable();
    parents.dedup();
    parents.into_iter().filter_map(warning).collect()
}
