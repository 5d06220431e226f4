//! Lists in pages, decoding each object as it arrives.
//!
//! Written by hand because kube holds a whole page in memory, twice, before it decodes any of it, and a page of large
//! Secrets is many times our memory request. `cargo bench -- unrelated` shows the need, with 500 copies of 300 KB.

use serde::{Deserialize, de::DeserializeOwned};

use super::{ApiError, Client, Query, error::Cause, split::Splitter, transport::Call};

/// The size that a page aims at, since the API server holds it in memory. The objects so far tell how many that is.
const PAGE_BYTES: usize = 8 << 20;
const FIRST_PAGE: usize = 32;
const LONGEST_PAGE: usize = 2000;

/// What we read of any list or object, whatever its kind.
#[derive(Default, Deserialize)]
pub(super) struct Head {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    namespace: String,
    name: String,
    pub resource_version: String,
    r#continue: String,
}

impl Client {
    /// What `keep` makes of each object. One that does not decode as `T` is skipped, with a warning.
    pub async fn list<T: DeserializeOwned, U: Send>(
        &self,
        query: &Query,
        mut keep: impl FnMut(T) -> U + Send,
    ) -> Result<Vec<U>, ApiError> {
        let mut kept = Vec::new();
        self.each_item(query, &mut |item| kept.extend(decode(query, item).map(&mut keep))).await?;
        Ok(kept)
    }

    /// Calls `each` with the JSON of every object, and gives the version of the list.
    pub(super) async fn each_item(
        &self,
        query: &Query,
        each: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<String, ApiError> {
        let (mut limit, mut token) = (FIRST_PAGE, None);
        loop {
            let (mut count, mut bytes) = (0, 1);
            let mut measure = |item: &[u8]| {
                (count, bytes) = (count + 1, bytes + item.len());
                each(item);
            };
            let page = self.page(query, limit, token, &mut measure).await?;
            if page.r#continue.is_empty() {
                return Ok(page.resource_version);
            }
            limit = (PAGE_BYTES * count / bytes).clamp(FIRST_PAGE / 4, LONGEST_PAGE);
            token = Some(page.r#continue);
        }
    }

    /// The version that a list would have now.
    pub(super) async fn current_version(&self, query: &Query) -> Result<String, ApiError> {
        Ok(self.page(&query.cheapest(), 1, None, &mut |_| {}).await?.resource_version)
    }

    async fn page(
        &self,
        query: &Query,
        limit: usize,
        token: Option<String>,
        each: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Metadata, ApiError> {
        let call = Call { action: format!("list {query}"), resource: query.resource };
        let mut answer = self.open(call, query.list(limit as u32, token)).await?;
        let mut splitter = Splitter::default();
        while let Some(chunk) = answer.chunk(self.deadline).await? {
            splitter.push(&chunk, each);
        }
        let head: Head =
            serde_json::from_slice(splitter.envelope()).map_err(|_| answer.call.error(Cause::Truncated))?;
        Ok(head.metadata)
    }
}

/// Decodes one object, or warns without quoting it.
pub(super) fn decode<T: DeserializeOwned>(query: &Query, item: &[u8]) -> Option<T> {
    serde_json::from_slice(item).map_err(|error| warn_undecodable(query, item, error.into())).ok()
}

fn warn_undecodable(query: &Query, item: &[u8], cause: Cause) {
    let Metadata { namespace, name, .. } = serde_json::from_slice::<Head>(item).unwrap_or_default().metadata;
    let object = query.resource.named(Some(namespace.as_str()).filter(|namespace| !namespace.is_empty()), &name);
    tracing::warn!("skipped {object}, which cannot be decoded: {cause}");
}
