//! What we read of the MutatingWebhookConfiguration, and the one field that we write.

use std::net::IpAddr;

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig},
};
use serde_json::{Value, json};

use crate::schedule::Names;

/// The MutatingWebhookConfiguration whose names the certificate is for.
pub const CONFIGURATION: &str = "podshare";

#[derive(Default, serde::Deserialize)]
pub struct Configuration(MutatingWebhookConfiguration);

impl Configuration {
    /// The names that the API server expects in the certificate.
    pub fn names(&self) -> Names {
        let name = |client: &WebhookClientConfig| match &client.service {
            Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
            None => host(client.url.as_ref()?),
        };
        self.clients().filter_map(name).collect()
    }

    /// Each webhook's `caBundle`.
    pub fn bundles(&self) -> impl Iterator<Item = &[u8]> {
        self.clients().map(|client| client.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }

    /// The JSON patch that sets every `caBundle`, if one differs. It fails if the configuration changed meanwhile.
    pub fn patch(&self, bundle: &str) -> Option<Vec<Value>> {
        let value = ByteString(bundle.into());
        let stale = self.bundles().enumerate().filter(|(_, held)| *held != value.0);
        let mut patch: Vec<_> = stale
            .map(|(index, _)| json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": value}))
            .collect();
        if patch.is_empty() {
            return None;
        }
        patch.push(
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": self.0.metadata.resource_version}),
        );
        Some(patch)
    }

    fn clients(&self) -> impl Iterator<Item = &WebhookClientConfig> {
        self.0.webhooks.iter().flatten().map(|webhook| &webhook.client_config)
    }
}

/// A URL's host, spelt as it reads back from a certificate.
fn host(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    let host = url.host()?.trim_matches(['[', ']']).trim_end_matches('.');
    Some(host.parse::<IpAddr>().map_or_else(|_| host.to_ascii_lowercase(), |address| address.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_from_services_and_urls() {
        let clients = [
            json!({"service": {"name": "podshare", "namespace": "infra"}}),
            json!({"url": "https://Hook.Example.com:8443/mutate"}),
            json!({"url": "https://[0:0::1]:8443/mutate"}),
        ];
        let webhooks = clients.map(|client| json!({"clientConfig": client}));
        let configuration: Configuration = serde_json::from_value(json!({"webhooks": webhooks})).unwrap();
        assert_eq!(Vec::from_iter(configuration.names()), ["::1", "hook.example.com", "podshare.infra.svc"]);
    }
}
