//! The Kubernetes client: calls on single objects here, lists and watches beside it.
//!
//! Calls are generic over serde types alone, so a caller can decode just the fields that it needs.

mod address;
mod error;
mod list;
mod split;
mod tls;
mod transport;
mod watch;

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Preconditions;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    address::{Address, Query, Resource},
    error::ApiError,
    watch::{Change, FirstLists},
};
use self::{
    error::Cause,
    transport::{Call, JSON, Pool},
};
use crate::{ConnectError, election::Claim};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// A client whose every call has a deadline and is tried once. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    deadline: Duration,
    claim: Option<Arc<Claim>>,
}

#[derive(Clone, Copy)]
enum Write {
    Create,
    Replace,
    ReplaceStatus,
    MergePatch,
    JsonPatch,
    Delete,
}

impl Client {
    /// A client for this cluster. It connects at the first call.
    pub fn new(config: kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { pool: Arc::new(Pool::new(config)?), deadline: DEFAULT_DEADLINE, claim: None })
    }

    /// A client for another cluster, which stops sending when this one does. It blocks while a credential plugin runs.
    pub fn for_cluster(&self, config: kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { pool: Arc::new(Pool::new(config)?), ..self.clone() })
    }

    /// The same client, with another deadline than 15 seconds for each call.
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub(crate) fn while_holding(&self, claim: Arc<Claim>) -> Self {
        Self { claim: Some(claim), ..self.clone() }
    }

    /// The client underneath, which has no deadlines and ignores the Lease.
    pub fn kube(&self) -> kube::Client {
        kube::Client::clone(&self.pool.current())
    }

    /// Reads an object; `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, address: &Address) -> Result<Option<T>, ApiError> {
        self.read(address, JSON).await
    }

    /// Reads an object's metadata, without its content crossing the network.
    pub async fn get_metadata(&self, address: &Address) -> Result<Option<ObjectMeta>, ApiError> {
        #[derive(Deserialize)]
        struct Partial {
            metadata: ObjectMeta,
        }
        Ok(self.read::<Partial>(address, METADATA).await?.map(|partial| partial.metadata))
    }

    /// Creates an object. Its name comes from the object; the address's name is for errors.
    pub async fn create<T: DeserializeOwned>(&self, address: &Address, object: &impl Serialize) -> Result<T, ApiError> {
        self.exchange(Write::Create.call(address, serde_json::to_vec(object))?).await
    }

    /// Replaces an object, if it still has the `resourceVersion` that `object` gives.
    pub async fn replace<T: DeserializeOwned>(
        &self,
        address: &Address,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.exchange(Write::Replace.call(address, serde_json::to_vec(object))?).await
    }

    /// Replaces an object's status, if the object is still at this `resourceVersion`.
    ///
    /// It is a patch: a PUT that lacks the labels and annotations makes the API server forget who owns them, and
    /// server-side apply can then never remove one.
    pub async fn replace_status<T: DeserializeOwned>(
        &self,
        address: &Address,
        version: &str,
        status: &impl Serialize,
    ) -> Result<T, ApiError> {
        let patch = serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.exchange(Write::ReplaceStatus.call(address, serde_json::to_vec(&patch))?).await
    }

    /// Applies a JSON merge patch (RFC 7386).
    pub async fn merge_patch<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.exchange(Write::MergePatch.call(address, serde_json::to_vec(patch))?).await
    }

    /// Applies a JSON patch (RFC 6902).
    pub async fn json_patch<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        self.exchange(Write::JsonPatch.call(address, serde_json::to_vec(patch))?).await
    }

    /// Deletes an object if it meets the preconditions. One that is gone already is no error.
    pub async fn delete(&self, address: &Address, preconditions: Preconditions) -> Result<(), ApiError> {
        // With a body, the API server reads a delete's options from there alone.
        let dry_run = address.dry_run.then_some(["All"]);
        let options = serde_json::json!({"preconditions": preconditions, "dryRun": dry_run});
        match self.fetch(&Write::Delete.call(address, serde_json::to_vec(&options))?).await {
            Err(error) if !error.is_absent() => Err(error),
            _ => Ok(()),
        }
    }

    async fn read<T: DeserializeOwned>(&self, address: &Address, accept: &'static str) -> Result<Option<T>, ApiError> {
        let call = Call::get(format!("get {address}"), address.resource, address.path(), accept);
        if address.name.is_empty() {
            return Err(call.error(Cause::Unnamed));
        }
        match self.exchange(call).await {
            Err(error) if error.is_absent() => Ok(None),
            found => found.map(Some),
        }
    }

    async fn exchange<T: DeserializeOwned>(&self, call: Call) -> Result<T, ApiError> {
        serde_json::from_slice(&self.fetch(&call).await?).map_err(|error| call.error(error))
    }
}

impl Write {
    fn call(self, address: &Address, body: serde_json::Result<Vec<u8>>) -> Result<Call, ApiError> {
        const JSON_PATCH: &str = "application/json-patch+json";
        let (verb, method, path, content_type) = match self {
            Self::Create => ("create", Method::POST, address.collection_path(), JSON),
            Self::Replace => ("update", Method::PUT, address.path(), JSON),
            Self::ReplaceStatus => ("patch the status of", Method::PATCH, address.path() + "/status", JSON_PATCH),
            Self::MergePatch => ("patch", Method::PATCH, address.path(), "application/merge-patch+json"),
            Self::JsonPatch => ("patch", Method::PATCH, address.path(), JSON_PATCH),
            Self::Delete => ("delete", Method::DELETE, address.path(), JSON),
        };
        let url = format!("{path}?fieldManager=podshare{}", if address.dry_run { "&dryRun=All" } else { "" });
        let call = Call { method, content_type, ..Call::get(format!("{verb} {address}"), address.resource, url, JSON) };
        match body {
            // Without a name, the URL would be that of the whole collection.
            _ if address.name.is_empty() && !matches!(self, Self::Create) => Err(call.error(Cause::Unnamed)),
            Ok(body) => Ok(Call { body: body.into(), ..call }),
            Err(error) => Err(call.error(error)),
        }
    }
}
