//! What the leader knows of the cluster. Each cache locks its own data.

mod accounts;
mod consumers;
mod copies;
mod namespaces;
mod shares;
mod unwanted;

pub use accounts::{AccountCache, Recent};
pub use consumers::{ConsumerCache, Consumers, News};
pub use copies::CopyCache;
pub use namespaces::NamespaceCache;
pub use shares::{Retries, ShareCache, ShareEntry, Slot};
pub use unwanted::{Leftover, Leftovers, UnwantedCache};
