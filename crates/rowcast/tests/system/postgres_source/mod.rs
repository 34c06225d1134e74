//! PostgreSQL as a source, on private servers.
