//! How a change of content spreads: overlays, versioned copies, restarts and waves.

mod kubelet;
mod leaders;
mod overlays;
mod query;
mod restarts;
mod rig;
mod versions;
mod waves;
