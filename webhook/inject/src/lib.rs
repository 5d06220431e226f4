//! Pod and Shares in, JSON patch out. It has no client, clock or `await`, so a preview cannot disagree with admission.
//!
//! Take from [`ShareRules`] the [`Rule`] of each Share that targets the Pod's namespace, sort them, and call [`inject`]. Whether injection
//! is on for that namespace is the caller's question, which [`Scope::injects`](podshare_api::Scope::injects) answers.

mod choice;
mod decide;
mod eject;
mod entries;
mod lists;
mod mounts;
mod outcome;
mod patch;
mod pod;
mod record;
mod references;
mod registry;
mod require;
mod rule;
mod rules;
mod skip;
mod subject;
mod variables;

pub use decide::inject;
pub use eject::eject;
pub use lists::{Addition, Additions, Earlier, List};
pub use outcome::{Lack, NotWanted, Outcome, Verdict};
pub use pod::{Exemption, Place, Pod};
pub use rule::{Failures, Found, Rule};
pub use rules::ShareRules;
pub use skip::Skip;

/// The default of `--skip-containers`: the containers of Istio and Linkerd, whose proxies read their environment.
pub const MESH_CONTAINERS: [&str; 7] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "linkerd-debug",
];
