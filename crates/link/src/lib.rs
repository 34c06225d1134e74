//! A child dials its parent's server. `docs/site-links.md` is the manual.
//!
//! ```text
//!  sync ─▶ Link ── pieces of a call ──▶ Gate ─▶ a worker ─▶ the parent's database
//!            ◀── pieces of its answer ──┘ ▲
//!  Listener ──────── waits for news ──────┘
//! ```
//!
//! Calls and answers are sealed by `rowcast_sites`. Here they are only bytes.

mod dialler;
mod gate;
mod link;
mod listener;
mod pace;
mod protocol;

pub use gate::{Caller, Gate, ParentDatabase, PendingCall};
pub use link::{Link, LinkSettings};
pub use listener::Listener;
pub use protocol::{LENGTH_HEADER, MAX_PIECE_BYTES, Piece, Progress, Proof, RECEIVED_HEADER, Wait};
