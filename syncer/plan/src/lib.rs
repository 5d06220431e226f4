//! Every decision of the syncer, as functions of what it has observed. Nothing here has a client, a clock or an `await`.
//!
//! Start at [`reconcile`], which decides for one Share or FleetShare. [`copy`] and [`consumer`] then plan the writes in
//! a namespace, and [`fleet`] those in a member cluster.

pub mod account;
pub mod approval;
pub mod assignment;
pub mod check;
pub mod consumer;
pub mod copy;
pub mod counts;
pub mod edits;
pub mod event;
pub mod fleet;
pub mod health;
pub mod namespace;
pub mod problem;
pub mod reconcile;
pub mod revision;
pub mod rollout;
pub mod share;
pub mod source;
pub mod status;
