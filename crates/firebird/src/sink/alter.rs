//! Follows a change of columns or of the key, in one commit.

use rowcast_apply::{Alteration, Failure, Layout, Outcome};
use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use rowcast_sites::ColumnType;

use super::FirebirdTarget;
use super::books::Step;

use crate::catalog::{Column, FieldType, Relation};
use crate::constraints;
use crate::names::{digest, find, joined, name_list, usable};
use crate::types::{Types, Wish};
use crate::wire::code;

/// A column as it will be, and as it is now unless it is new.
struct Planned {
    column: Column,
    was: Option<Column>,
    /// Firebird cannot convert it, so it is dropped and added again.
    is_remade: bool,
}

fn is_widening(from: FieldType, to: FieldType) -> bool {
    use FieldType::{Decimal, Integer, Varchar};
    match (from, to) {
        (Varchar { chars: from }, Varchar { chars: to }) => from <= to,
        (Integer { bits: from }, Integer { bits: to }) => from <= to,
        (Decimal { precision: from, scale: old, .. }, Decimal { precision: to, scale: new, .. }) => {
            from <= to && old == new
        }
        _ => false,
    }
}

/// A source may take no snapshot for such a change, so the rows must stay where they are.
fn may_keep_values(from: ColumnType, to: ColumnType) -> bool {
    use ColumnType::{Decimal, Text};
    match (from, to) {
        (Text { .. }, Text { .. }) | (Decimal { .. }, Decimal { scale: None, .. }) => true,
        (Decimal { scale: old, .. }, Decimal { scale: new, .. }) => old == new,
        _ => false,
    }
}

fn place_of(planned: &[Planned], name: &str) -> Result<usize> {
    find(name, planned.iter().map(|planned| planned.column.name.as_str()))
        .ok_or_else(|| Error::failed(format!("the column {name:?} is gone")))
}

fn refused(cause: &str) -> Failure {
    Failure::Refused(Error::failed(cause))
}

impl FirebirdTarget {
    pub(super) fn alter_table(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        let relation = self.existing(&layout.name.table)?;
        let outline = Vec::from_iter(
            layout
                .fields
                .iter()
                .map(|field| (&field.name, field.kind, field.source.as_ref().map(|source| source.id))),
        );
        let layout_digest = digest(serde_json::json!((outline, &layout.key)).to_string().as_bytes());
        let step = Step::Altered { table: relation.name.clone(), layout_digest };
        // Twice, two columns that swap their names would swap them back.
        if self.steps.contains(&step) {
            return Ok(());
        }
        let (planned, key) = self.plan_columns(&relation, layout, alteration)?;
        let keeps_key = key.len() == relation.key.len()
            && key.iter().all(|&place| {
                relation.key.iter().any(|&part| Some(&relation.columns[part]) == planned[place].was.as_ref())
            });
        self.require_fit(&relation.name, &planned, if keeps_key { &[] } else { &key })?;
        let statements = self.alterations(&relation, &planned, &key, keeps_key)?;
        // A table that was just emptied must be so for the new key too.
        self.checkpoint()?;
        for sql in statements {
            self.connection.patiently(|connection| connection.run(&sql)).map_err(Error::from)?;
        }
        self.record(step)?;
        match self.connection.patiently(|connection| connection.end_retaining(true)) {
            // A new primary key is refused for NULLs even in old versions of rows. Our own lock keeps those too.
            Err(error) if error.is(&[code::NOT_VALID]) => {
                let cause =
                    format!("the new key of {} must wait for older transactions to end", relation.name);
                Err(Error::new(ErrorKind::Busy, cause).into())
            }
            outcome => Ok(outcome.map_err(Error::from)?),
        }
    }

    /// The columns, and the places of the key's among them.
    fn plan_columns(
        &mut self,
        relation: &Relation,
        layout: &Layout,
        alteration: &Alteration,
    ) -> Result<(Vec<Planned>, Vec<usize>)> {
        let (wanted, types) = (self.columns_for(layout)?, Types::of(&mut self.connection)?);
        let kept =
            |column: &Column| Planned { column: column.clone(), was: Some(column.clone()), is_remade: false };
        let mut planned = Vec::from_iter(relation.columns.iter().map(kept));
        for name in &alteration.dropped {
            planned.remove(place_of(&planned, name)?);
        }
        for (from, to) in &alteration.renamed {
            let place = place_of(&planned, from)?;
            planned[place].column.name = usable(&self.connection, to)?;
        }
        planned.extend(alteration.added.iter().map(|&field| Planned {
            column: wanted[field].clone(),
            was: None,
            is_remade: false,
        }));
        let was_in_key = |planned: &Planned| {
            relation.key.iter().any(|&part| Some(&relation.columns[part]) == planned.was.as_ref())
        };
        let retype = |planned: &mut Planned, to: &Column| {
            planned.is_remade = planned.was.is_some()
                && planned.column.kind != to.kind
                && !is_widening(planned.column.kind, to.kind);
            planned.column.kind = to.kind;
            if planned.is_remade {
                planned.column = Column { name: planned.column.name.clone(), ..to.clone() };
            }
        };
        for (field, former) in &alteration.retyped {
            let place = place_of(&planned, &layout.fields[*field].name)?;
            let key_width = if was_in_key(&planned[place]) { relation.key.len() } else { 0 };
            let kind = planned[place].column.kind;
            let is_ours = kind == types.choose(Wish { kind: former.kind, key_width, is_generated: false });
            let must_stay = may_keep_values(former.kind, layout.fields[*field].kind)
                && !is_widening(kind, wanted[*field].kind);
            if is_ours && !must_stay {
                retype(&mut planned[place], &wanted[*field]);
            }
        }
        if !alteration.is_rekeyed {
            let key = relation.key.iter().map(|&part| {
                planned.iter().position(|own| own.was.as_ref() == Some(&relation.columns[part]))
            });
            let key = key.collect::<Option<_>>().unwrap_or_default();
            return Ok((planned, key));
        }
        planned
            .iter_mut()
            .filter(|planned| was_in_key(planned))
            .for_each(|planned| planned.column.is_required = false);
        let mut key = Vec::new();
        for &field in &layout.key {
            let place = place_of(&planned, &layout.fields[field].name)?;
            if planned[place].column.kind.is_blob() {
                retype(&mut planned[place], &wanted[field]);
            }
            planned[place].column.is_required = true;
            key.push(place);
        }
        Ok((planned, key))
    }

    fn require_fit(&mut self, table: &str, planned: &[Planned], new_key: &[usize]) -> Outcome {
        let is_new = |&place: &usize| planned[place].was.is_none();
        if (planned.iter().any(|planned| planned.is_remade) || new_key.iter().any(is_new))
            && self.has_row(table, "1 = 1")?
        {
            return Err(refused("Firebird cannot convert the table's rows to the new type or key"));
        }
        let names =
            Vec::from_iter(new_key.iter().filter_map(|&place| {
                Some(&planned[place].was.as_ref().filter(|was| !was.kind.is_blob())?.name)
            }));
        if names.is_empty() {
            return Ok(());
        }
        let has_null = joined(names.iter().map(|name| format!("{} IS NULL", quote_identifier(name))), " OR ");
        let repeats = format!("1 = 1 GROUP BY {} HAVING COUNT(*) > 1", name_list(names));
        if self.has_row(table, &has_null)? || self.has_row(table, &repeats)? {
            return Err(refused("a row has NULL in the new key, or shares it with another"));
        }
        Ok(())
    }

    fn alterations(
        &mut self,
        relation: &Relation,
        planned: &[Planned],
        key: &[usize],
        keeps_key: bool,
    ) -> Result<Vec<String>> {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        let alter = |clause: String| format!("ALTER TABLE {} {clause}", quote_identifier(&relation.name));
        let fate = |name: &String| {
            planned.iter().find(|planned| planned.was.as_ref().is_some_and(|was| was.name == *name))
        };
        let is_touched = |name: &String| fate(name).is_none_or(|own| own.was.as_ref() != Some(&own.column));
        let mut has_key = false;
        for index in constraints::indexes(&mut self.connection, &relation.name)? {
            if !index.columns.iter().any(is_touched) && (keeps_key || !index.is_primary) {
                has_key |= index.is_primary;
                continue;
            }
            before.push(match &index.constraint {
                Some(name) => alter(format!("DROP CONSTRAINT {}", quote_identifier(name))),
                None => format!("DROP INDEX {}", quote_identifier(&index.name)),
            });
            let now = index
                .columns
                .iter()
                .map(|name| Some(fate(name).filter(|own| !own.column.kind.is_blob())?.column.name.clone()));
            let Some(columns) = now.collect::<Option<Vec<_>>>().filter(|_| !index.is_primary) else {
                continue;
            };
            after.push(match index.constraint {
                Some(_) => alter(format!("ADD UNIQUE ({})", name_list(&columns))),
                None => format!(
                    "CREATE {}INDEX {} ON {} ({})",
                    if index.is_unique { "UNIQUE " } else { "" },
                    quote_identifier(&index.name),
                    quote_identifier(&relation.name),
                    name_list(&columns)
                ),
            });
        }
        if !has_key && !key.is_empty() {
            after.push(alter(format!(
                "ADD PRIMARY KEY ({})",
                name_list(key.iter().map(|&place| &planned[place].column.name))
            )));
        }

        let going =
            relation.columns.iter().filter(|column| fate(&column.name).is_none_or(|own| own.is_remade));
        let mut clauses =
            Vec::from_iter(going.map(|column| format!("DROP {}", quote_identifier(&column.name))));
        let staying = || {
            planned
                .iter()
                .filter(|own| !own.is_remade)
                .filter_map(|own| Some((own.was.as_ref()?, &own.column)))
        };
        // By way of other names, as two may swap theirs.
        let renamed = || staying().filter(|(was, column)| was.name != column.name).enumerate();
        clauses.extend(
            renamed()
                .map(|(n, (was, _))| format!("ALTER {} TO REPL$RENAMED_{n}", quote_identifier(&was.name))),
        );
        clauses.extend(
            renamed().map(|(n, (_, column))| {
                format!("ALTER REPL$RENAMED_{n} TO {}", quote_identifier(&column.name))
            }),
        );
        for (was, column) in staying() {
            let name = quote_identifier(&column.name);
            clauses.extend(
                (was.kind != column.kind).then(|| format!("ALTER {name} TYPE {}", column.type_sql())),
            );
            let verb = if column.is_required { "SET" } else { "DROP" };
            clauses.extend(
                (was.is_required != column.is_required).then(|| format!("ALTER {name} {verb} NOT NULL")),
            );
        }
        for (place, own) in planned.iter().enumerate().filter(|(_, own)| own.was.is_none() || own.is_remade) {
            clauses.push(format!("ADD {}", own.column.definition()));
            clauses.extend(
                own.is_remade
                    .then(|| format!("ALTER {} POSITION {}", quote_identifier(&own.column.name), place + 1)),
            );
        }
        Ok(before.into_iter().chain(clauses.into_iter().map(alter)).chain(after).collect())
    }
}
