//! What every engine must do alike, and all four together.

mod capture;
mod memory;
mod sql;
mod tree;
