//! What a URL says.

/// Finds what is wrong with a URL, and does not connect.
pub fn check_url(_url: &str) -> rowcast_model::Result<()> {
    Err(rowcast_model::Error::usage("not built yet"))
}
