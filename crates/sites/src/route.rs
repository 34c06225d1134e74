//! The address that a row's own values give it.

use crate::{SiteId, Table, Value};

/// The place of the column that a table is routed by, if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Route(Option<usize>);

impl Table {
    pub(crate) fn route(&self) -> Route {
        Route(self.route_by.as_ref().and_then(|column| self.shape.column(column)))
    }
}

impl Route {
    pub fn address_of(self, row: &[Value]) -> Option<SiteId> {
        address_in(row.get(self.0?)?)
    }
}

fn address_in(value: &Value) -> Option<SiteId> {
    let text = match value {
        Value::Null => return None,
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::Binary(_) | Value::RawText(_) => String::new(),
    };
    // As the triggers read a decimal.
    let whole = text.split_once('.').filter(|(_, zeros)| zeros.trim_end().bytes().all(|digit| digit == b'0'));
    Some(whole.map_or(&*text, |(digits, _)| digits).parse().unwrap_or(SiteId::NOWHERE))
}
