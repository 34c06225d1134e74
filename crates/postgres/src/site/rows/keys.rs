//! Keys, and other lists of values, as the parameters of one statement.

use rowcast_model::Result;
use rowcast_sites::{ColumnType, Key, Value};

use crate::site::books::runs_of;
use crate::site::link::{Access, Link};
use crate::site::relation::Mapped;
use crate::site::values::{Codec, Encoded};
use crate::wire::{Format, Parameter};

const SHORTEST_WORTHWHILE_RUN: usize = 3;

/// The parameters as rows of text: `u.v1`, `u.v2` and so on, numbered from 1 by `u.n`.
pub fn unnested(columns: usize) -> String {
    let list = |item: fn(usize) -> String| (1..=columns).map(item).collect::<Vec<_>>().join(", ");
    let (arrays, names) = (list(|n| format!("pg_catalog.unnest(${n})")), list(|n| format!("v{n}")));
    format!("ROWS FROM ({arrays}) WITH ORDINALITY AS u ({names}, n)")
}

/// The value of the parameter at `index` in `unnested`.
pub fn typed(index: usize, codec: &Codec) -> String {
    format!("u.v{}::{}", index + 1, codec.column.base_type)
}

/// One array for each column.
pub fn by_column<'a>(
    rows: impl Iterator<Item = &'a [Encoded<'a>]> + Clone,
    columns: usize,
) -> Vec<Parameter> {
    let column =
        |index| Parameter::optional_texts(rows.clone().map(|row| row.get(index).and_then(Option::as_ref)));
    (0..columns).map(column).collect()
}

/// Those of some lists of values that the columns could hold.
pub struct Tuples {
    /// Where each was among those given.
    pub places: Vec<usize>,
    pub parameters: Vec<Parameter>,
}

impl Tuples {
    pub fn of_keys(link: &mut Link, table: &Mapped, keys: &[&Key]) -> Result<Self> {
        let values = keys.iter().map(|key| key.values()).collect::<Result<Vec<_>>>()?;
        Self::new(link, &table.key_columns().collect::<Vec<_>>(), &values)
    }

    pub fn new(link: &mut Link, codecs: &[&Codec], tuples: &[Vec<Value>]) -> Result<Self> {
        let mut encoded: Vec<(usize, Vec<Encoded<'_>>)> = Vec::with_capacity(tuples.len());
        for (place, tuple) in tuples.iter().enumerate().filter(|(_, tuple)| tuple.len() == codecs.len()) {
            let texts = codecs.iter().zip(tuple).map(|(codec, value)| codec.encode(value));
            encoded.extend(texts.collect::<Result<_, _>>().ok().map(|texts| (place, texts)));
        }
        if !codecs.iter().all(|codec| codec.is_predictable()) {
            let casts =
                codecs.iter().enumerate().map(|(index, codec)| format!("count({})", typed(index, codec)));
            let query =
                format!("SELECT {} FROM {}", casts.collect::<Vec<_>>().join(", "), unnested(codecs.len()));
            let refused = link.sift(encoded.len(), |link, run| {
                let parameters = by_column(encoded[run].iter().map(|(_, texts)| &texts[..]), codecs.len());
                link.query(Access::ByKey, &query, &parameters, Format::Binary, |_| Ok(()))
            })?;
            refused.iter().rev().for_each(|(index, _)| drop(encoded.remove(*index)));
        }
        Ok(Self {
            parameters: by_column(encoded.iter().map(|(_, texts)| &texts[..]), codecs.len()),
            places: encoded.iter().map(|(place, _)| *place).collect(),
        })
    }

    /// Where the tuple with that `u.n` was.
    pub fn place(&self, ordinal: i64) -> Option<usize> {
        self.places.get(usize::try_from(ordinal - 1).ok()?).copied()
    }
}

/// Joins the table, `t`, to keys that are the first columns of `unnested`.
pub fn key_condition(table: &Mapped) -> String {
    let equal = |(index, codec): (usize, &Codec)| {
        format!("t.{} {} {}", codec.column.quoted(), codec.column.equals(), typed(index, codec))
    };
    table.key_columns().enumerate().map(equal).collect::<Vec<_>>().join(" AND ")
}

/// The key's column, quoted, and the keys, if they are one integer each.
fn as_integers(table: &Mapped, keys: &[&Key]) -> Option<(String, Vec<i64>)> {
    let [codec] = table.key_columns().collect::<Vec<_>>()[..] else { return None };
    let is_integer = matches!(codec.kind, ColumnType::Integer { .. });
    let numbers = keys.iter().map(|key| key.as_str().parse().ok().filter(|_| is_integer));
    Some((codec.column.quoted(), numbers.collect::<Option<_>>()?))
}

/// Picks the rows of the table, `t`, that have some keys.
pub struct Selection {
    /// What the table is joined to, if anything.
    partner: Option<String>,
    condition: String,
    pub parameters: Vec<Parameter>,
}

impl Selection {
    /// For `query` alone. Keys that come in runs cost one descent of the index for each run.
    pub fn to_read(link: &mut Link, table: &Mapped, keys: &[&Key]) -> Result<Self> {
        if let Some((column, mut numbers)) = as_integers(table, keys) {
            numbers.sort_unstable();
            numbers.dedup();
            let (firsts, lasts): (Vec<_>, Vec<_>) = runs_of(numbers).into_iter().unzip();
            if firsts.len() * SHORTEST_WORTHWHILE_RUN <= keys.len() {
                return Ok(Self {
                    partner: Some("ROWS FROM (unnest($1), unnest($2)) u (first, last)".into()),
                    condition: format!("t.{column} BETWEEN u.first AND u.last"),
                    parameters: vec![Parameter::integers(firsts), Parameter::integers(lasts)],
                });
            }
        }
        Self::new(link, table, keys)
    }

    pub fn new(link: &mut Link, table: &Mapped, keys: &[&Key]) -> Result<Self> {
        // The commonest key needs no casts, and walks the index in order.
        if let Some((column, numbers)) = as_integers(table, keys) {
            let condition = format!("t.{column} = ANY ($1)");
            return Ok(Self { partner: None, condition, parameters: vec![Parameter::integers(numbers)] });
        }
        Ok(Self {
            partner: Some(unnested(table.key.len())),
            condition: key_condition(table),
            parameters: Tuples::of_keys(link, table, keys)?.parameters,
        })
    }

    /// A query for `columns`, with `ending` after its condition. The keys lead, whatever the statistics say.
    pub fn query(&self, table: &Mapped, columns: &str, ending: &str) -> String {
        let rows = format!("SELECT {columns} FROM {} t WHERE {}", table.relation.own_rows(), self.condition);
        match &self.partner {
            Some(keys) => format!("SELECT found.* FROM {keys}, LATERAL ({rows} OFFSET 0 {ending}) found"),
            None => format!("{rows} {ending}"),
        }
    }

    pub fn deletion(&self, table: &Mapped) -> String {
        let using = self.partner.as_ref().map(|keys| format!("USING {keys}")).unwrap_or_default();
        format!("DELETE FROM {} t {using} WHERE {}", table.relation.own_rows(), self.condition)
    }
}
