//! Tables and columns that are left out at the source.

mod columns;
mod tables;
