//! The SQL port and the HTTP port of a Rowcast server.
