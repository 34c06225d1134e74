//! A journal row does not say which columns changed. So a site keeps a print of each value, and compares.

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::Step;
use crate::{ColumnDefault, ColumnShape, ColumnType, Plan, Table, Value, canonical};

/// Far enough below `i128` that the sums of any number of sites fit.
const LARGEST_COUNT: i128 = 10_i128.pow(30);

/// Stays the same while other columns come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ColumnId([u8; 4]);

impl ColumnId {
    pub fn of(column: &ColumnShape) -> Self {
        Self(digest(scale_of(column.kind).unwrap_or_default() as u8, column.name.to_lowercase().as_bytes()))
    }

    pub fn all_of(table: &Table) -> Vec<Self> {
        table.shape.columns.iter().map(Self::of).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Print {
    /// In units of the column's last digit.
    Count(i128),
    Hash([u8; 8]),
}

impl Print {
    pub fn of(value: &Value, kind: ColumnType, is_counter: bool) -> Self {
        let value = canonical(value, kind);
        count_of(&value, kind)
            .or_else(|| nearest_count(&value, kind).filter(|_| is_counter))
            .map(Self::Count)
            .unwrap_or_else(|| {
                Self::Hash(match &*value {
                    Value::Null => digest(0, &[]),
                    Value::Integer(number) => digest(1, &number.to_le_bytes()),
                    Value::Float(number) => digest(2, number.to_string().as_bytes()),
                    Value::Text(text) => digest(3, text.as_bytes()),
                    Value::Binary(bytes) => digest(4, bytes),
                    Value::RawText(bytes) => digest(5, bytes),
                })
            })
    }
}

fn digest<const BYTES: usize>(kind: u8, bytes: &[u8]) -> [u8; BYTES] {
    let mut context = Context::new(&SHA256);
    context.update(&[kind]);
    context.update(bytes);
    let digest = context.finish();
    std::array::from_fn(|place| digest.as_ref()[place])
}

/// `None` for a type that cannot be a counter.
fn scale_of(kind: ColumnType) -> Option<usize> {
    match kind {
        ColumnType::Integer { .. } => Some(0),
        ColumnType::Decimal { scale, .. } => scale?.try_into().ok(),
        _ => None,
    }
}

fn count_of(canonical: &Value, kind: ColumnType) -> Option<i128> {
    match (canonical, kind, scale_of(kind)?) {
        (Value::Integer(number), ColumnType::Integer { .. }, _) => Some((*number).into()),
        (Value::Text(text), ColumnType::Decimal { .. }, scale) => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let count = [whole, fraction].concat().parse().ok();
            count.filter(|count| fraction.len() == scale && (-LARGEST_COUNT..LARGEST_COUNT).contains(count))
        }
        _ => None,
    }
}

/// SQLite adds decimals as floats, which leaves 19.9 - 0.1 a hair from 19.8.
fn nearest_count(canonical: &Value, kind: ColumnType) -> Option<i128> {
    const LARGEST_EXACT: f64 = 1e15;
    let (Value::Text(text), ColumnType::Decimal { .. }) = (canonical, kind) else { return None };
    let units = text.parse::<f64>().ok()? * 10_f64.powi(scale_of(kind)?.try_into().ok()?);
    (units.abs() < LARGEST_EXACT && (units - units.round()).abs() < 0.01).then(|| units.round() as i128)
}

/// One that is too large for an integer column is text, which the column refuses.
pub(super) fn value_of(count: i128, kind: ColumnType) -> Value {
    if let (ColumnType::Integer { .. }, Ok(number)) = (kind, count.try_into()) {
        return Value::Integer(number);
    }
    let scale = scale_of(kind).unwrap_or_default();
    let mut text = format!("{:0>1$}", count.unsigned_abs(), scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    Value::Text(if count < 0 { format!("-{text}") } else { text })
}

/// What a column that was added by hand has given the rows.
fn first_value(column: &ColumnShape) -> &Value {
    if let Some(ColumnDefault::Constant(value)) = &column.default { value } else { &Value::Null }
}

/// The row as it was when its version was made or taken. It never travels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Known {
    /// An upgrade's own writes are no changes, so it voids the prints from before it.
    upgrades: u64,
    prints: Vec<(ColumnId, Print)>,
}

impl Known {
    pub fn of(plan: &Plan, table: &Table, columns: &[ColumnId], row: &[Value]) -> Box<Self> {
        let prints = table
            .shape
            .columns
            .iter()
            .zip(row)
            .map(|(column, value)| Print::of(value, column.kind, table.is_counter(&column.name)));
        Box::new(Self { upgrades: plan.upgrades, prints: columns.iter().copied().zip(prints).collect() })
    }

    pub fn can_count(kind: ColumnType) -> bool {
        scale_of(kind).is_some()
    }

    pub fn covers_as_much_as(&self, other: &Self) -> bool {
        self.upgrades == other.upgrades
            && other.prints.iter().all(|(column, _)| self.print(*column).is_some())
    }

    fn print(&self, column: ColumnId) -> Option<Print> {
        self.prints.iter().find(|(known, _)| *known == column).map(|(_, print)| *print)
    }

    /// `None` if that cannot be told.
    pub fn steps_to(&self, now: &Self, table: &Table) -> Option<Vec<(ColumnId, Step)>> {
        let step = |(shape, &(column, print)): (&ColumnShape, _)| match (self.print(column), print) {
            (Some(before), _) if before == print => None,
            (None, _)
                if print == Print::of(first_value(shape), shape.kind, table.is_counter(&shape.name)) =>
            {
                None
            }
            (Some(Print::Count(before)), Print::Count(count)) if table.is_counter(&shape.name) => {
                Some((column, Step::Add(count - before)))
            }
            _ => Some((column, Step::Set)),
        };
        (self.upgrades == now.upgrades)
            .then(|| table.shape.columns.iter().zip(&now.prints).filter_map(step).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_reads_back_and_only_an_exact_number_is_one() {
        let money = ColumnType::Decimal { precision: Some(12), scale: Some(2) };
        for (count, text) in [(0, "0.00"), (-5, "-0.05"), (1990, "19.90")] {
            assert_eq!(value_of(count, money), Value::Text(text.into()));
            assert_eq!(Print::of(&value_of(count, money), money, true), Print::Count(count));
        }
        assert_eq!(Print::of(&Value::Float(19.9 - 0.1), money, true), Print::Count(1980));
        assert!(matches!(Print::of(&Value::Float(19.9 - 0.1), money, false), Print::Hash(_)));
        for value in
            [Value::Null, Value::Text("NaN".into()), Value::Text("0.001".into()), Value::Float(0.005)]
        {
            assert!(matches!(Print::of(&value, money, true), Print::Hash(_)), "{value:?}");
        }
    }
}
