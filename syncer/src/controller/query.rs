//! Asks a wave's `healthyQuery`, no more often than is useful.

use std::time::{Duration, Instant};

use crate::prometheus::Prometheus;

const INTERVAL: Duration = Duration::from_secs(2);

/// The last answer.
#[derive(Default)]
pub struct Query(Option<Answer>);

struct Answer {
    query: String,
    at: Instant,
    failure: Option<String>,
}

impl Query {
    /// Why the query does not hold, if it does not.
    pub async fn failure(&mut self, prometheus: Option<&Prometheus>, query: &str) -> Option<&str> {
        if self.0.as_ref().is_none_or(|answer| answer.query != query || answer.at.elapsed() > INTERVAL) {
            let failure = match prometheus {
                Some(prometheus) => prometheus.check(query).await.err().map(|error| format!("{error:#}")),
                None => Some("the syncer has no --prometheus-url".into()),
            };
            self.0 = Some(Answer { query: query.into(), at: Instant::now(), failure });
        }
        self.0.as_ref()?.failure.as_deref()
    }

    /// Drops the answer: one from before the targets were done says nothing about the revision.
    pub fn forget(&mut self) {
        self.0 = None;
    }
}
