//! The management language and the SQL port, through the real binary and real clients.

mod arguments;
mod drivers;
mod harness;
mod limits;
mod login;
mod prepared;
mod raw;
mod rights;
mod scripts;
mod states;
mod views;
