//! Observed state in, planned writes out. Nothing here has a client, a clock or an `await`.

pub mod copy;
pub mod fleet;
pub mod restart;
pub mod rollout;
pub mod status;
