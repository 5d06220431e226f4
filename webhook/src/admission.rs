//! Decides a review: from the cache if it can, and otherwise after reading, or waiting for, what the cache lacks.

use std::sync::Arc;

use futures::future::join_all;
use json_patch::Patch;
use podshare_api::Scope;
use podshare_inject::{Found, Pod, Rule, Verdict, inject};
use podshare_runtime::Process;
use tokio::time::{Instant, timeout};

use crate::{
    Args,
    cache::{Cache, NamespaceView},
    lookup::{Reader, STEP_TIMEOUT},
    memory::Claim,
    metrics::{Metrics, ReviewOutcome},
    refusal::Refusal,
    review::Review,
    wait::Waiting,
};

/// Answers AdmissionReviews.
pub struct Admission {
    cache: Arc<Cache>,
    reader: Reader,
    scope: Scope,
    skip_containers: Vec<String>,
    waiting: Waiting,
    metrics: Metrics,
}

/// What a Pod gets.
#[derive(Default)]
struct Decision {
    patch: Patch,
    warnings: Vec<String>,
    skipped: usize,
    /// Why the Pod is denied, if it is.
    denial: Option<String>,
    _memory: Claim,
}

/// An object to read from the API server: its name in the Pod's namespace, and the Share that asks about it.
struct Lookup {
    rule: Rule,
    name: String,
}

impl Lookup {
    fn is(&self, rule: &Rule, name: &str) -> bool {
        self.rule.share == rule.share && self.name == name
    }
}

/// The result of trying to decide without another API call.
enum Attempt {
    /// A decision, and the Shares whose copies are still to come and would change it.
    Decided(Decision, Vec<Rule>),
    Needs(Vec<Lookup>),
}

impl Admission {
    /// Decides from `cache`.
    pub fn new(args: &Args, process: &Process, cache: Arc<Cache>) -> Self {
        let metrics = Metrics::register(&process.metrics);
        Self {
            cache,
            reader: Reader::new(&process.client, metrics.api_reads.clone()),
            scope: process.scope.clone(),
            skip_containers: args.skip_containers.iter().map(|name| name.trim().to_owned()).collect(),
            waiting: Waiting::new(args.copy_wait, &process.metrics),
            metrics,
        }
    }

    /// The AdmissionReview that answers the one in `body`.
    pub async fn review(&self, body: &[u8]) -> Result<String, Refusal> {
        let start = Instant::now();
        let review = Review::parse(body)?;
        let decision = match &review.pod {
            Some(pod) => self.decide(&review.namespace, pod).await?,
            None => Decision::default(),
        };
        let outcome = match decision.denial {
            Some(_) => ReviewOutcome::Denied,
            None if review.pod.is_none() => ReviewOutcome::Ignored,
            None if decision.patch.is_empty() => ReviewOutcome::Unchanged,
            None => ReviewOutcome::Patched,
        };
        tracing::debug!(namespace = &*review.namespace, ?outcome, warnings = ?decision.warnings, "reviewed");
        self.metrics.review(outcome);
        self.metrics.skipped_shares.inc_by(decision.skipped as u64);
        self.metrics.duration.observe(start.elapsed().as_secs_f64());
        Ok(match &decision.denial {
            Some(why) => review.deny(why),
            None => review.allow(&decision.patch, &decision.warnings),
        })
    }

    /// Logs and counts a request that gets an HTTP error.
    pub fn report_refusal(&self, why: &Refusal) {
        if why.status().is_server_error() {
            tracing::warn!("{why}");
            self.metrics.review(ReviewOutcome::Failed);
        } else {
            tracing::debug!("refused a request: {why}");
            self.metrics.review(ReviewOutcome::Refused);
        }
    }

    async fn decide(&self, namespace: &str, pod: &Pod<'_>) -> Result<Decision, Refusal> {
        if namespace.is_empty() || self.scope.never_injects(namespace) || pod.exemption().is_some() {
            return Ok(Decision::default());
        }
        timeout(STEP_TIMEOUT, self.cache.synced())
            .await
            .map_err(|_| Refusal::Unavailable("it has not listed the Shares and their copies; see /readyz".into()))?;
        let (mut uncached, mut fetched, mut may_wait) = (None, Vec::new(), true);
        // Reads and waits are rare. They are boxed so that the future of an ordinary review stays small.
        loop {
            match self.cache.view(namespace, uncached.as_ref(), |view| self.attempt(view, pod, &fetched)).transpose()? {
                Some(Attempt::Decided(decision, missing)) if missing.is_empty() || !may_wait => return Ok(decision),
                Some(Attempt::Decided(outdated, missing)) => {
                    drop(outdated);
                    may_wait = false;
                    Box::pin(self.waiting.for_copies(&self.cache, namespace, &missing)).await;
                }
                Some(Attempt::Needs(lookups)) => {
                    let reads = lookups.into_iter().map(|lookup| self.read_object(namespace, lookup));
                    fetched.extend(Box::pin(join_all(reads)).await);
                }
                None => match Box::pin(self.reader.namespace(namespace)).await? {
                    Some(namespace) if self.scope.injects(&namespace) => uncached = Some(namespace),
                    _ => return Ok(Decision::default()),
                },
            }
        }
    }

    /// Runs injection on what the cache holds, and on what this review has `fetched` so far.
    fn attempt(
        &self,
        view: &NamespaceView<'_>,
        pod: &Pod<'_>,
        fetched: &[(Lookup, Found)],
    ) -> Result<Attempt, Refusal> {
        let _memory = Claim::for_entries(pod.most_entries(view.rules()))?;
        let mut lookups = Vec::new();
        let find = |rule: &Rule, name: &str| {
            let read = fetched.iter().find(|(lookup, _)| lookup.is(rule, name));
            view.find(rule, name).or(read.map(|(_, found)| *found)).unwrap_or_else(|| {
                if !lookups.iter().any(|other: &Lookup| other.is(rule, name)) {
                    lookups.push(Lookup { rule: rule.clone(), name: name.to_owned() });
                }
                Found::Nothing
            })
        };
        let lacks_key = |rule: &Rule, key: &str| view.lacks_key(rule, key);
        let outcome = inject(pod, view.namespace, view.rules(), &self.skip_containers, find, lacks_key);
        if !lookups.is_empty() {
            return Ok(Attempt::Needs(lookups));
        }
        let skipped = outcome.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Skipped { .. })).count();
        let (denial, awaited) = (outcome.refusal(), outcome.awaited.into_iter().cloned().collect());
        Ok(Attempt::Decided(
            Decision { patch: outcome.patch, warnings: outcome.warnings, skipped, denial, _memory },
            awaited,
        ))
    }

    async fn read_object(&self, namespace: &str, lookup: Lookup) -> (Lookup, Found) {
        let found = self.reader.find(&self.cache, namespace, &lookup.rule, &lookup.name).await;
        (lookup, found)
    }
}
