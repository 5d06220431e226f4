//! The webhook's metrics. Every label has a few fixed values, and each series exists from the start.

use podshare_runtime::Metrics as Registry;
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};

/// How a request to the admission port ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewOutcome {
    /// A Pod was allowed with a patch.
    Patched,
    /// A Pod was allowed as it was.
    Unchanged,
    /// A Pod lacked a Share that it requires.
    Denied,
    /// The review was not of a Pod's creation.
    Ignored,
    /// A 4xx: it was no review, too large or too slow.
    Refused,
    /// A 5xx: we could not decide, and the failure policy applies.
    Failed,
}

/// The series, resolved once so that counting costs no lookup.
pub struct Metrics {
    reviews: [Counter; 6],
    pub duration: Histogram,
    pub skipped_shares: Counter,
    pub api_reads: Counter,
}

impl Metrics {
    /// Makes the series, and serves them.
    pub fn register(registry: &Registry) -> Self {
        let reviews = ["patched", "unchanged", "denied", "ignored", "refused", "failed"];
        let duration = Histogram::new(exponential_buckets(0.000_125, 2.0, 17));
        let counter = |name, help| registry.register(name, help, Counter::default());
        Self {
            reviews: outcomes(registry, "admission_reviews", "Requests to the admission port", reviews),
            duration: registry.register("admission_duration_seconds", "Time to decide, waits included", duration),
            skipped_shares: counter("admission_skipped_shares", "Shares that a Pod had to skip"),
            api_reads: counter("admission_api_reads", "API calls made during reviews"),
        }
    }

    /// Counts a request.
    pub fn review(&self, outcome: ReviewOutcome) {
        self.reviews[outcome as usize].inc();
    }
}

/// Serves a counter with the label `outcome`, and gives one series for each value.
pub fn outcomes<const N: usize>(
    registry: &Registry,
    name: &str,
    help: &str,
    values: [&'static str; N],
) -> [Counter; N] {
    let family = registry.register(name, help, Family::<[(&str, &str); 1], Counter>::default());
    values.map(|value| family.get_or_create(&[("outcome", value)]).clone())
}
