//! Keys, and other lists of values, as the parameters of one statement.

use rowcast_model::Result;
use rowcast_sites::{ColumnType, Key, Value};

use crate::site::link::{Access, Link};
use crate::site::relation::Mapped;
use crate::site::values::{Codec, Encoded};
use crate::wire::{Format, Parameter};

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

/// Picks the rows of the table, `t`, that have some keys.
pub struct Selection {
    /// What the table is joined to, if anything.
    partner: Option<String>,
    condition: String,
    pub parameters: Vec<Parameter>,
}

impl Selection {
    pub fn new(link: &mut Link, table: &Mapped, keys: &[&Key]) -> Result<Self> {
        // The commonest key needs no casts, and walks the index in order.
        if let [codec] = table.key_columns().collect::<Vec<_>>()[..]
            && matches!(codec.kind, ColumnType::Integer { .. })
            && let Ok(numbers) = keys.iter().map(|key| key.as_str().parse()).collect::<Result<Vec<i64>, _>>()
        {
            let condition = format!("t.{} = ANY ($1)", codec.column.quoted());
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
