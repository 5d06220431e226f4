//! What a hub decides: which clusters there are, what each is sent, and what to make of the Share that it holds.

mod cluster;
mod consumers;
mod delivery;
mod member;
mod target;

pub use cluster::{Cluster, Format, Seniority};
pub use consumers::FleetWave;
pub use delivery::Delivery;
pub use member::{Claim, Health, MemberConsumers, MemberShare, Writer};
pub use target::{Action, Desired, MemberView, Report};
