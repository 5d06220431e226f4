//! How a change of content spreads: overlays, versioned copies, restarts, waves and checks.

mod checks;
mod consumers;
mod injection;
pub mod kubelet;
mod leaders;
mod missed;
mod order;
mod outcomes;
mod overlays;
mod pods;
mod proof;
mod query;
mod restarts;
mod rig;
mod tenants;
mod versions;
mod waves;
