//! The revisions of a Share or FleetShare: which there are, and how each is stored.

mod format;
mod history;

pub use format::{Entries, Head};
pub use history::{History, Stored};
