//! What to do about one Share in one namespace.
//!
//! [`Goal::serve`] gives one write at a time. The caller makes it, updates what it has seen, and asks again.
//! [`Goal::unwanted`] gives the copies that may go.

mod goal;
mod index;
mod metadata;
mod prune_record;
pub(crate) mod references;
mod seen;
mod serve;
mod unwanted;

pub use goal::{Goal, Rendered};
pub use index::{OwnerOf, ReadBy, Reader, ShareIndex};
pub use prune_record::PruneRecord;
pub use references::{References, is_over};
pub use seen::{Seen, Shape};
pub use serve::{How, Next, Target, Write};
pub use unwanted::Disposal;
