//! Firebird.

mod database;
mod server;
mod session;

pub use database::FirebirdDatabase;
pub use server::{FIREBIRD_ADMIN, FirebirdServer};
pub use session::FirebirdSession;
