//! The workloads and bare Pods that use a copy: which they are, how each stands, and which to restart.
//!
//! The [`Index`] groups Pods by workload, for all Shares. For one Share, a [`Current`] describes the copy in a
//! namespace and tells what a Pod holds; from that, each workload gets a [`State`]; and a [`Survey`] keeps the count.

mod case;
mod current;
mod index;
mod metadata;
pub mod missed;
mod pod;
mod recent;
pub mod restart;
mod state;
mod summary;
mod survey;
mod workload;

pub use current::{Current, Holds, Settings};
pub use index::{Consumer, Index, Key, Observed};
pub use metadata::{Mark, MarkEntry, Owner};
pub use pod::{Pod, Readiness, Reference};
pub use state::{Finding, State};
pub use summary::{Counts, Failure, Summary};
pub use survey::Survey;
pub use workload::{Permission, Workload};
