use std::sync::Arc;

use rowcast_model::{PerTable, Table};

/// Remembers which shapes one reader has been told.
#[derive(Default)]
pub struct Announcements(PerTable<()>);

impl Announcements {
    /// Whether the reader needs a `schema` line for this shape. It counts as told from now on.
    #[inline]
    pub fn is_news(&mut self, table: &Arc<Table>) -> bool {
        let mut is_news = false;
        self.0.get(table, |told| is_news = !told.is_some_and(|told| told.has_outline_of(table)));
        is_news
    }
}
