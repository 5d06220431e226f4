//! Decides a review: from memory if it can, and otherwise after reading, or waiting for, what memory lacks.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use podshare_api::{Namespace, ObjectRef, Scope};
use podshare_inject::{Found, Pod, Rule, Verdict, inject};
use podshare_runtime::{Client, Process, Resource};
use tokio::time::{Instant, timeout};

use crate::{
    Args,
    index::{Index, View},
    metrics::{Metrics, ReviewOutcome},
    review::Review,
    server::{Handler, Refusal},
    wait::Waiting,
};

/// For each API call of a review, and for the first lists. Together with the wait they fit a timeout of 10 s.
const PATIENCE: Duration = Duration::from_secs(2);

/// The handler of `POST /mutate`.
pub struct Admission {
    index: Arc<Index>,
    client: Client,
    scope: Scope,
    skip_containers: Vec<String>,
    waiting: Waiting,
    metrics: Metrics,
}

/// What a Pod gets.
#[derive(Default)]
struct Decision {
    patch: Option<Vec<u8>>,
    warnings: Vec<String>,
    skipped: usize,
    /// Why the Pod is refused, if it is.
    refusal: Option<String>,
}

/// What one review has read from the API.
#[derive(Default)]
struct Learnt {
    namespace: Option<Namespace>,
    objects: Vec<(Question, Found)>,
}

/// A name in the Pod's namespace, and the Share that cares what stands there.
#[derive(PartialEq)]
struct Question {
    rule: Rule,
    name: String,
}

/// How far memory got.
enum Attempt {
    /// It was enough, but these Shares' copies are still to come.
    Decided(Decision, Vec<Rule>),
    LacksLists,
    LacksNamespace,
    LacksObjects(Vec<Question>),
}

impl Handler for Admission {
    async fn answer(&self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let start = Instant::now();
        let review = Review::parse(body)?;
        let (decision, outcome) = match &review.pod {
            Some(pod) => {
                let decision = self.decide(&review.namespace, pod).await?;
                let outcome = match (&decision.refusal, &decision.patch) {
                    (Some(_), _) => ReviewOutcome::Denied,
                    (_, Some(_)) => ReviewOutcome::Patched,
                    (_, None) => ReviewOutcome::Unchanged,
                };
                (decision, outcome)
            }
            None => (Decision::default(), ReviewOutcome::Ignored),
        };
        tracing::debug!(namespace = &*review.namespace, ?outcome, warnings = ?decision.warnings, "reviewed");
        self.metrics.review(outcome);
        self.metrics.skipped_shares.inc_by(decision.skipped as u64);
        self.metrics.duration.observe(start.elapsed().as_secs_f64());
        Ok(match &decision.refusal {
            Some(why) => review.deny(why),
            None => review.allow(decision.patch.as_deref(), &decision.warnings),
        })
    }

    fn refused(&self, why: &Refusal) {
        if why.status().is_server_error() {
            tracing::warn!("{why}");
            self.metrics.review(ReviewOutcome::Failed);
        } else {
            tracing::debug!("refused a request: {why}");
            self.metrics.review(ReviewOutcome::Refused);
        }
    }
}

impl Admission {
    /// A handler that decides from `index`.
    pub fn new(args: &Args, process: &Process, index: Arc<Index>) -> Self {
        Self {
            index,
            client: process.client.with_deadline(PATIENCE),
            scope: process.scope.clone(),
            skip_containers: args.skip_containers.iter().map(|name| name.trim().to_owned()).collect(),
            waiting: Waiting::new(args.copy_wait, &process.metrics),
            metrics: Metrics::register(&process.metrics),
        }
    }

    async fn decide(&self, namespace: &str, pod: &Pod<'_>) -> Result<Decision, Refusal> {
        if namespace.is_empty() || self.scope.never_injects(namespace) || pod.exemption().is_some() {
            return Ok(Decision::default());
        }
        let (mut learnt, mut may_wait) = (Learnt::default(), true);
        // The slow paths are boxed, so that the future of the fast one stays small.
        loop {
            let attempt = self.attempt(&self.index.read(), namespace, pod, &learnt);
            match attempt {
                Attempt::Decided(decision, missing) if missing.is_empty() || !may_wait => return Ok(decision),
                Attempt::Decided(_, missing) => {
                    may_wait = false;
                    Box::pin(self.waiting.for_copies(&self.index, namespace, &missing)).await;
                }
                Attempt::LacksLists => {
                    Box::pin(timeout(PATIENCE, self.index.until(View::is_whole))).await.map_err(|_| {
                        Refusal::Unavailable("it has not listed the Shares and their copies; see /readyz".into())
                    })?
                }
                Attempt::LacksNamespace => match Box::pin(self.read_namespace(namespace)).await? {
                    Some(namespace) if self.scope.injects(&namespace) => learnt.namespace = Some(namespace),
                    _ => return Ok(Decision::default()),
                },
                Attempt::LacksObjects(questions) => {
                    let reads = questions.into_iter().map(|question| self.read_object(namespace, question));
                    learnt.objects.extend(Box::pin(join_all(reads)).await);
                }
            }
        }
    }

    fn attempt(&self, view: &View, namespace: &str, pod: &Pod<'_>, learnt: &Learnt) -> Attempt {
        let selected;
        let (known_namespace, rules) = match (view.shares.rules(namespace), &learnt.namespace) {
            _ if !view.is_whole() => return Attempt::LacksLists,
            (_, Some(namespace)) => {
                selected = view.shares.select(namespace);
                (namespace, &selected)
            }
            (Some(known), None) => known,
            (None, None) => return Attempt::LacksNamespace,
        };
        let (mut questions, rules) = (Vec::new(), rules.iter().map(|rule| &**rule));
        let outcome = inject(pod, known_namespace, rules, &self.skip_containers, |rule, name| {
            let known = view.copies.find(namespace, rule, name).or_else(|| learnt.find(rule, name));
            let known = known.or_else(|| view.absent.has_other(&place(namespace, rule, name)).then_some(Found::Other));
            known.unwrap_or_else(|| {
                ask(&mut questions, Question { rule: rule.clone(), name: name.to_owned() });
                Found::Nothing
            })
        });
        if !questions.is_empty() {
            return Attempt::LacksObjects(questions);
        }
        let skipped = outcome.verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Skipped { .. })).count();
        let (refusal, awaited) = (outcome.refusal(), outcome.awaited.into_iter().cloned().collect());
        Attempt::Decided(Decision { patch: outcome.patch, warnings: outcome.warnings, skipped, refusal }, awaited)
    }

    /// The API server's own view said that injection is on, so ours is probably behind.
    async fn read_namespace(&self, name: &str) -> Result<Option<Namespace>, Refusal> {
        self.metrics.api_reads.inc();
        let read = self.client.get(&Resource::NAMESPACE.named(None, name)).await;
        // A guess could give the Pod too little for its whole life, while a failed create is tried again.
        read.map_err(|error| Refusal::Unavailable(error.to_string()))
    }

    async fn read_object(&self, namespace: &str, question: Question) -> (Question, Found) {
        let Question { rule, name } = &question;
        self.metrics.api_reads.inc();
        let found = match self.client.get_metadata(&Resource::from(rule.kind).named(Some(namespace), name)).await {
            Ok(Some(metadata)) => {
                let found = rule.judge(namespace, name, metadata.annotations.as_ref());
                if found == Found::Other {
                    self.index.write().absent.saw_other(place(namespace, rule, name));
                }
                found
            }
            Ok(None) => Found::Nothing,
            Err(error) => {
                tracing::warn!("{error}");
                // In doubt, wait for a copy, and leave alone a reference that only looks like a version.
                if *name == rule.copy_name { Found::Nothing } else { Found::Other }
            }
        };
        (question, found)
    }
}

impl Learnt {
    fn find(&self, rule: &Rule, name: &str) -> Option<Found> {
        let answer = self.objects.iter().find(|(asked, _)| asked.rule.share == rule.share && asked.name == name);
        answer.map(|(_, found)| *found)
    }
}

fn ask(questions: &mut Vec<Question>, question: Question) {
    if !questions.contains(&question) {
        questions.push(question);
    }
}

fn place(namespace: &str, rule: &Rule, name: &str) -> ObjectRef {
    ObjectRef::new(rule.kind, namespace, name)
}
