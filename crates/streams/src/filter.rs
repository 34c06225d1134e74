//! A stream's filter over time. Each entry holds for a span of the log, so a replay sees what the first
//! read saw. The entries stay in the catalog, and a reader looks each table up once.

use std::sync::Arc;

use rowcast_model::{Ddl, NameCase, PerTable, Result, Table, TableName, UnitId};

use crate::catalog::Catalog;
use crate::stream::Stream;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FilterEntry {
    pub schema: String,
    /// `None`: the whole schema.
    pub table: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterSummary {
    All,
    /// With neither, the stream gets nothing.
    Listed {
        tables: u64,
        schemas: u64,
    },
}

/// The units after `from`, up to and including `until`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub from: UnitId,
    pub until: Option<UnitId>,
}

#[inline]
fn covers(spans: &[Span], unit: UnitId) -> bool {
    spans.iter().any(|span| span.from < unit && span.until.is_none_or(|until| unit <= until))
}

pub(crate) struct StreamFilter {
    catalog: Arc<Catalog>,
    stream: Arc<Stream>,
    case: NameCase,
    version: u64,
    known: PerTable<Result<Vec<Span>>>,
}

impl StreamFilter {
    pub fn new(catalog: Arc<Catalog>, stream: Arc<Stream>, case: NameCase) -> Self {
        Self { catalog, stream, case, version: 0, known: PerTable::default() }
    }

    /// Call it after reading events and before asking about them. A change that it does not see
    /// holds only past the log's head, and so for none of those events.
    pub fn refresh(&mut self) {
        let version = *self.stream.filter_version.lock();
        if std::mem::replace(&mut self.version, version) != version {
            self.known = PerTable::default();
        }
    }

    #[inline]
    pub fn passes(&mut self, table: &Arc<Table>, unit: UnitId) -> Result<bool> {
        let look_up =
            |_: Option<&Table>| self.catalog.spans(self.stream.id, &self.case.comparable(&table.name));
        match self.known.get(table, look_up) {
            Ok(spans) => Ok(covers(spans, unit)),
            Err(error) => Err(error.clone()),
        }
    }

    /// A statement about no table passes by its schema, and one about no schema only with no filter.
    pub fn passes_ddl(&self, ddl: &Ddl, unit: UnitId) -> Result<bool> {
        let name =
            TableName::new(ddl.schema.clone().unwrap_or_default(), ddl.table.clone().unwrap_or_default());
        for name in [&name].into_iter().chain(&ddl.former) {
            if covers(&self.spans(name)?, unit) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn passes_from_now_on(&self, name: &TableName) -> Result<bool> {
        Ok(self.spans(name)?.iter().any(|span| span.until.is_none()))
    }

    fn spans(&self, name: &TableName) -> Result<Vec<Span>> {
        self.catalog.spans(self.stream.id, &self.case.comparable(name))
    }
}
