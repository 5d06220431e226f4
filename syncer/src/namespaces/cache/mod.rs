//! What the leader knows of the cluster. Each cache locks its own data, and gives out copies of it.

mod consumers;
mod copies;
mod namespaces;
mod shares;
mod unwanted;

pub use consumers::{Consumer, ConsumerCache};
pub use copies::CopyCache;
pub use namespaces::NamespaceCache;
pub use shares::{Retries, ShareCache, ShareEntry, Slot};
pub use unwanted::{Leftover, Leftovers, UnwantedCache};
