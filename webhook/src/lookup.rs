//! Reads what the cache lacks: a namespace, or what stands under a copy's name. Pods share each read of an object.

use std::time::Duration;

use podshare_api::{Namespace, ObjectRef, StringMap, names};
use podshare_inject::{Found, Rule};
use podshare_runtime::{ApiError, Client, Resource};
use prometheus_client::metrics::counter::Counter;
use tokio::{sync::Semaphore, time::timeout};

use crate::{cache::Cache, refusal::Refusal};

/// For the cache's first sync, and for each read of a review. With `--copy-wait` they fit a webhook timeout of 10 s.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(2);
/// Each read of an object that is under way takes a connection.
const MOST_READS: usize = 32;

pub struct Reader {
    client: Client,
    turns: Semaphore,
    reads: Counter,
}

impl Reader {
    pub fn new(client: &Client, reads: Counter) -> Self {
        Self { client: client.with_deadline(STEP_TIMEOUT), turns: Semaphore::new(MOST_READS), reads }
    }

    /// The API server calls us only for namespaces with injection on, so a cache that lacks one is probably behind.
    pub async fn namespace(&self, name: &str) -> Result<Option<Namespace>, Refusal> {
        // A Pod admitted on a guess could lack its Shares for life, while a failed create is tried again.
        self.read(self.client.get(&Resource::NAMESPACE.named(None, name))).await.map_err(Refusal::Unavailable)
    }

    /// What stands under a name, for one Share.
    pub async fn find(&self, cache: &Cache, namespace: &str, rule: &Rule, name: &str) -> Found {
        match self.marks(cache, namespace, rule, name).await {
            Some(marks) => rule.judge(namespace, name, Some(&marks)),
            None if name == rule.copy_name => Found::Nothing,
            None => {
                rule.judge_missing(namespace, name, self.marks(cache, namespace, rule, &rule.copy_name).await.as_ref())
            }
        }
    }

    /// podshare's own annotations on an object, if it exists.
    ///
    /// An error counts as no object, which is the safe side: the Pod waits for a copy, and its reference to a name that
    /// looks like a version is not rewritten.
    async fn marks(&self, cache: &Cache, namespace: &str, rule: &Rule, name: &str) -> Option<StringMap> {
        let place = ObjectRef::new(rule.kind, namespace, name);
        let read = async || {
            let call = async {
                let _turn = self.turns.acquire().await;
                self.client.get_metadata(&(&place).into()).await
            };
            let read = self.read(call).await;
            // What a read finds of a copy is soon outdated, and a version's name may be given to another object.
            let is_lasting = read.as_ref().is_ok_and(|found| match found {
                Some(found) => names::copy_claim(found.annotations.as_ref(), namespace, name).is_none(),
                None => name == rule.copy_name,
            });
            if !is_lasting {
                cache.forget_read(&place);
            }
            let mut marks = read.inspect_err(|why| tracing::warn!("{why}")).ok()??.annotations.unwrap_or_default();
            marks.retain(|key, _| names::COPY_MARKS.contains(&key.as_str()));
            Some(marks)
        };
        cache.shared_read(&place).get_or_init(read).await.clone()
    }

    /// The time limit also covers the wait for a turn, and a pause that the API server asks for.
    async fn read<T>(&self, call: impl Future<Output = Result<T, ApiError>>) -> Result<T, String> {
        self.reads.inc();
        // The client's own deadline comes first, since it also replaces connections that have gone silent.
        let read = timeout(STEP_TIMEOUT + STEP_TIMEOUT / 10, call).await;
        read.map_err(|_| format!("the API server did not answer within {STEP_TIMEOUT:?}"))?.map_err(|it| it.to_string())
    }
}
