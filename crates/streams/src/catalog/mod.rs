//! The catalog: users, streams, filters and checkpoints. Its SQL suits both SQLite and PostgreSQL.

mod file;
mod filters;
#[cfg(test)]
mod power;
mod sources;
mod streams;
mod users;

use std::sync::Arc;

use rowcast_cluster::{Cluster, View};
use rowcast_model::Result;
use rowcast_model::sql::Sql;

pub(crate) use self::file::{CatalogFile, private_file};
pub(crate) use self::filters::{FilterChange, copy_filter};
pub(crate) use self::sources::SourceRecord;
pub(crate) use self::streams::{insert_record, read_streams};
pub(crate) use self::users::{insert_account, read_accounts};

pub(crate) enum Catalog {
    File(CatalogFile),
    Shared(Arc<Cluster>),
}

impl Catalog {
    /// Sets the reserve aside again, if it was used and there is room.
    pub fn keep_reserve(&self) {
        if let Self::File(file) = self {
            file.keep_reserve();
        }
    }

    /// Returns whether that freed any space.
    pub fn give_up_reserve(&self) -> bool {
        matches!(self, Self::File(file) if file.give_up_reserve())
    }

    pub fn read<T>(&self, work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        match self {
            Self::File(file) => file.read(work),
            Self::Shared(cluster) => cluster.read(View::Latest, work),
        }
    }

    fn write<T>(&self, work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        match self {
            Self::File(file) => file.write(work),
            Self::Shared(cluster) => cluster.write(work),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }
}
