//! The reasons for a snapshot that readers tell apart. Any other says which changes were missed.

pub const REQUESTED: &str = "requested";
pub const MADE_UNCOVERED: &str = "it was made before Rowcast could cover it";
pub const WRITTEN_UNCOVERED: &str = "it had rows or changes before Rowcast could cover it";

/// Whether a reader may hold rows of the table that have gone with no event.
pub fn missed_changes(reason: &str) -> bool {
    ![REQUESTED, MADE_UNCOVERED, WRITTEN_UNCOVERED].contains(&reason)
}
