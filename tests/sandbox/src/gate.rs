//! Somebody else's validating webhook, which makes the API server slow over one Share's copies, or refuse them.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::{Router, http::header::CONTENT_TYPE, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{Api, Propagation, pki::Authority, wait_for};

/// It stands before each write of the Share's copies until it is dropped.
pub struct Gate {
    api: Api,
    share: String,
    arrivals: Arc<Mutex<Vec<Instant>>>,
    _runtime: Runtime,
}

impl Gate {
    /// Holds each write for `delay`, and then refuses it with this `Status`, or allows it if that is null.
    pub fn start(api: &Api, share: &str, delay: Duration, status: Value) -> Result<Self> {
        Self::before(api, ("podshare.dev/share", share), delay, status)
    }

    /// The same for the objects that have another label with the Share's name.
    pub fn before(api: &Api, (label, share): (&str, &str), delay: Duration, status: Value) -> Result<Self> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (authority, runtime, arrivals) = (Authority::new()?, Runtime::new()?, Arc::<Mutex<Vec<_>>>::default());
        let (pair, listener) =
            (authority.issue("gate", Ipv4Addr::LOCALHOST.into())?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let (url, noted) = (format!("https://{}/", listener.local_addr()?), arrivals.clone());
        let review = move |body: String| async move {
            let request = serde_json::from_str::<Value>(&body).unwrap_or_default()["request"].take();
            let mut response = json!({"uid": request["uid"], "allowed": status.is_null(), "status": status});
            if request["dryRun"] == true {
                response["allowed"] = false.into();
                response["status"] = json!({"message": "the gate stands"});
            } else {
                noted.lock().unwrap_or_else(PoisonError::into_inner).push(Instant::now());
                tokio::time::sleep(delay).await;
            }
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            ([(CONTENT_TYPE, "application/json")], review.to_string())
        };
        listener.set_nonblocking(true)?;
        runtime.spawn(async move {
            let tls = RustlsConfig::from_pem(pair.certificate.into(), pair.key.into()).await?;
            let router = Router::new().route("/", post(review));
            axum_server::from_tcp_rustls(listener, tls)?.serve(router.into_make_service()).await
        });
        let labels = json!({label: share});
        api.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": share},
            "webhooks": [{
                "name": "gate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority.certificate())},
                "objectSelector": {"matchLabels": labels},
                "rules": [{
                    "apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets", "configmaps"],
                    "operations": ["CREATE", "UPDATE"],
                }],
            }],
        }))?;
        let metadata = json!({"namespace": "default", "name": "probe", "labels": labels});
        wait_for("the gate to stand", || {
            let refusal = api.dry_run(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).err();
            ensure!(refusal.is_some_and(|it| format!("{it:#}").contains("the gate stands")), "it refuses nothing yet");
            Ok(())
        })?;
        Ok(Self { api: api.clone(), share: share.into(), arrivals, _runtime: runtime })
    }

    /// When each write came.
    pub fn arrivals(&self) -> Vec<Instant> {
        self.arrivals.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // It fails only if the cluster is gone.
        let _ = self.api.delete("ValidatingWebhookConfiguration", "", &self.share, Propagation::Background);
    }
}
