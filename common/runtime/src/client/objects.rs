//! Reads and writes single objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{
    params::{DeleteParams, GetParams, Patch, Preconditions},
    request::Error::SerializeBody,
};
use podshare_api::Object;
use serde::{Serialize, de::DeserializeOwned};

use super::{Address, ApiError, Client, address::Built, transport::Call};

impl Client {
    /// Reads an object; `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, address: &Address) -> Result<Option<T>, ApiError> {
        let request = address.collection().get(&address.name, &GetParams::default());
        unless_absent(self.exchange("get", address, request).await)
    }

    /// Reads an object's metadata, without its content crossing the network.
    pub async fn get_metadata(&self, address: &Address) -> Result<Option<ObjectMeta>, ApiError> {
        let request = address.collection().get_metadata(&address.name, &GetParams::default());
        unless_absent(self.exchange("get", address, request).await.map(|object: Object| object.metadata))
    }

    /// Creates an object. Its name comes from the object; the address's name is for errors.
    pub async fn create<T: DeserializeOwned>(&self, address: &Address, object: &impl Serialize) -> Result<T, ApiError> {
        let body = serde_json::to_vec(object).map_err(SerializeBody);
        let request =
            body.and_then(|body| address.validated(address.collection().create(&address.post_params(), body)?));
        self.exchange("create", address, request).await
    }

    /// Replaces an object, if it still has the `resourceVersion` that `object` gives.
    pub async fn replace<T: DeserializeOwned>(
        &self,
        address: &Address,
        object: &impl Serialize,
    ) -> Result<T, ApiError> {
        let body = serde_json::to_vec(object).map_err(SerializeBody);
        let request = body.and_then(|body| {
            address.validated(address.collection().replace(&address.name, &address.post_params(), body)?)
        });
        self.exchange("update", address, request).await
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
        let patch = operations(&serde_json::json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let (name, params) = (&address.name, address.patch_params());
        let request = patch.and_then(|patch| address.collection().patch_subresource("status", name, &params, &patch));
        self.exchange("patch the status of", address, request).await
    }

    /// Applies a JSON merge patch (RFC 7386).
    pub async fn merge_patch<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        let request = address.collection().patch(&address.name, &address.patch_params(), &Patch::Merge(patch));
        self.exchange("patch", address, request).await
    }

    /// Applies a JSON patch (RFC 6902).
    pub async fn json_patch<T: DeserializeOwned>(
        &self,
        address: &Address,
        patch: &impl Serialize,
    ) -> Result<T, ApiError> {
        let (name, params) = (&address.name, address.patch_params());
        let request = operations(patch).and_then(|patch| address.collection().patch(name, &params, &patch));
        self.exchange("patch", address, request).await
    }

    /// Deletes an object if it meets the preconditions. One that is gone already is no error.
    pub async fn delete(&self, address: &Address, preconditions: Preconditions) -> Result<(), ApiError> {
        let params = DeleteParams { dry_run: address.dry_run, ..DeleteParams::default() }.preconditions(preconditions);
        let request = address.collection().delete(&address.name, &params);
        unless_absent(self.exchange::<serde::de::IgnoredAny>("delete", address, request).await).map(drop)
    }

    async fn exchange<T: DeserializeOwned>(&self, verb: &str, to: &Address, request: Built) -> Result<T, ApiError> {
        let call = Call { action: format!("{verb} {to}"), resource: to.resource };
        serde_json::from_slice(&self.fetch(&call, request).await?).map_err(|error| call.error(error))
    }
}

fn operations(patch: &impl Serialize) -> Result<Patch<()>, kube::core::request::Error> {
    serde_json::to_value(patch).and_then(serde_json::from_value).map(Patch::Json).map_err(SerializeBody)
}

fn unless_absent<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_absent() => Ok(None),
        found => found.map(Some),
    }
}
