//! Decides a review: from the cache if it can, and otherwise after reading, or waiting for, what the cache lacks.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use json_patch::Patch;
use podshare_api::{Namespace, Scope, StringMap};
use podshare_inject::{Found, Pod, Rule, Verdict, inject};
use podshare_runtime::{Client, Process, Resource};
use tokio::time::{Instant, timeout};

use crate::{
    Args,
    cache::{Cache, NamespaceView},
    metrics::{Metrics, ReviewOutcome},
    refusal::Refusal,
    review::Review,
    wait::Waiting,
};

/// For the cache's first sync, and for each API call of a review. With `--copy-wait` they fit a webhook timeout of 10 s.
const STEP_TIMEOUT: Duration = Duration::from_secs(2);

/// Answers AdmissionReviews.
pub struct Admission {
    cache: Arc<Cache>,
    client: Client,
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
}

/// An object to read from the API server: its name in the Pod's namespace, and the Share that asks about it.
#[derive(PartialEq)]
struct Lookup {
    rule: Rule,
    name: String,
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
        Self {
            cache,
            client: process.client.with_deadline(STEP_TIMEOUT),
            scope: process.scope.clone(),
            skip_containers: args.skip_containers.iter().map(|name| name.trim().to_owned()).collect(),
            waiting: Waiting::new(args.copy_wait, &process.metrics),
            metrics: Metrics::register(&process.metrics),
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
            match self.cache.view(namespace, uncached.as_ref(), |view| self.attempt(view, pod, &fetched)) {
                Some(Attempt::Decided(decision, missing)) if missing.is_empty() || !may_wait => return Ok(decision),
                Some(Attempt::Decided(_, missing)) => {
                    may_wait = false;
                    Box::pin(self.waiting.for_copies(&self.cache, namespace, &missing)).await;
                }
                Some(Attempt::Needs(lookups)) => {
                    let reads = lookups.into_iter().map(|lookup| self.read_object(namespace, lookup));
                    fetched.extend(Box::pin(join_all(reads)).await);
                }
                None => match Box::pin(self.read_namespace(namespace)).await? {
                    Some(namespace) if self.scope.injects(&namespace) => uncached = Some(namespace),
                    _ => return Ok(Decision::default()),
                },
            }
        }
    }

    /// Runs injection on what the cache holds, and on what this review has `fetched` so far.
    fn attempt(&self, view: &NamespaceView<'_>, pod: &Pod<'_>, fetched: &[(Lookup, Found)]) -> Attempt {
        let mut lookups = Vec::new();
        let find = |rule: &Rule, name: &str| {
            let read = fetched.iter().find(|(lookup, _)| lookup.rule.share == rule.share && lookup.name == name);
            view.find(rule, name).or(read.map(|(_, found)| *found)).unwrap_or_else(|| {
                let lookup = Lookup { rule: rule.clone(), name: name.to_owned() };
                if !lookups.contains(&lookup) {
                    lookups.push(lookup);
                }
                Found::Nothing
            })
        };
        let lacks_key = |rule: &Rule, key: &str| view.lacks_key(rule, key);
        let outcome = inject(pod, view.namespace, view.rules(), &self.skip_containers, find, lacks_key);
        if !lookups.is_empty() {
            return Attempt::Needs(lookups);
        }
        let skipped = outcome.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Skipped { .. })).count();
        let (denial, awaited) = (outcome.refusal(), outcome.awaited.into_iter().cloned().collect());
        Attempt::Decided(Decision { patch: outcome.patch, warnings: outcome.warnings, skipped, denial }, awaited)
    }

    /// The API server calls us only for namespaces with injection on, so a cache that lacks one is probably behind.
    async fn read_namespace(&self, name: &str) -> Result<Option<Namespace>, Refusal> {
        self.metrics.api_reads.inc();
        let read = self.client.get(&Resource::NAMESPACE.named(None, name)).await;
        // A Pod admitted on a guess could lack its Shares for life, while a failed create is tried again.
        read.map_err(|error| Refusal::Unavailable(error.to_string()))
    }

    async fn read_object(&self, namespace: &str, lookup: Lookup) -> (Lookup, Found) {
        let Lookup { rule, name } = &lookup;
        // An error counts as no object, which is the safe side: the Pod waits for a copy, and its reference to a name
        // that looks like a version is not rewritten.
        let found = match self.read_annotations(namespace, rule, name).await {
            Some(annotations) => rule.judge(namespace, name, Some(&annotations)),
            None if *name == rule.copy_name => Found::Nothing,
            None => {
                let plain = self.read_annotations(namespace, rule, &rule.copy_name).await;
                rule.judge_missing(namespace, name, plain.as_ref())
            }
        };
        if found == Found::Other {
            self.cache.remember_other(namespace, rule.kind, name);
        }
        (lookup, found)
    }

    async fn read_annotations(&self, namespace: &str, rule: &Rule, name: &str) -> Option<StringMap> {
        self.metrics.api_reads.inc();
        let read = self.client.get_metadata(&Resource::from(rule.kind).named(Some(namespace), name)).await;
        Some(read.inspect_err(|error| tracing::warn!("{error}")).ok()??.annotations.unwrap_or_default())
    }
}
