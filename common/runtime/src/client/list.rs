//! Lists in pages, decoding each object as it arrives.

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    ApiError, Client, Query,
    error::Cause,
    split::Splitter,
    transport::{Call, JSON},
};

const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// The API server holds a page in memory, so its length follows the size of the objects met so far.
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
        let (mut limit, mut token) = (FIRST_PAGE, String::new());
        loop {
            let (mut count, mut bytes) = (0, 1);
            let mut measure = |item: &[u8]| {
                (count, bytes) = (count + 1, bytes + item.len());
                each(item);
            };
            let page = self.page(query, limit, &token, &mut measure).await?;
            if page.r#continue.is_empty() {
                return Ok(page.resource_version);
            }
            limit = (PAGE_BYTES * count / bytes).clamp(FIRST_PAGE / 4, LONGEST_PAGE);
            token = page.r#continue;
        }
    }

    async fn page(
        &self,
        query: &Query,
        limit: usize,
        token: &str,
        each: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Metadata, ApiError> {
        let url = query.url(&[("limit", &limit.to_string()), ("continue", token)]);
        let accept = if query.metadata_only { METADATA_LIST } else { JSON };
        let mut answer = self.open(Call::get(format!("list {query}"), query.resource, url, accept)).await?;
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
