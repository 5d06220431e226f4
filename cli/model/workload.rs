//! Pods, and the kinds that make them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::StringMap;
use podshare_plan::account::Account;
use podshare_runtime::Resource;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::json::{items_at, text_at};

/// ServiceAccounts, by namespace and name.
pub type Accounts = BTreeMap<(String, String), ServiceAccount>;

/// A Pod's among them.
pub fn find_account<'a>(accounts: &'a Accounts, pod: &Value) -> Option<&'a ServiceAccount> {
    accounts.get(&(text_at(pod, "/metadata/namespace").into(), account_of(pod).into()))
}

/// The Shares whose `serviceAccounts` give a template's Pods a pull secret, by the name of each entry.
pub fn inherited(template: &Value, account: Option<&ServiceAccount>) -> StringMap {
    let account = account.filter(|_| items_at(template, "/spec/imagePullSecrets").is_empty());
    account.cloned().map(Account::from).unwrap_or_default().marks
}

/// The name of a Pod's ServiceAccount.
pub fn account_of(pod: &Value) -> &str {
    pod["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
}

/// Kubernetes gives a Pod with no pull secret those of its ServiceAccount, before any webhook sees it.
pub fn with_pull_secrets(mut pod: Value, account: &Account) -> Value {
    if items_at(&pod, "/spec/imagePullSecrets").is_empty() && !account.pull_secrets.is_empty() {
        pod["spec"]["imagePullSecrets"] = account.references().into();
    }
    pod
}

/// One of podshare's annotations on a Pod; `None` if it is absent or was tampered with.
pub fn record<T: DeserializeOwned>(pod: &Value, annotation: &str) -> Option<T> {
    serde_json::from_str(pod["metadata"]["annotations"][annotation].as_str()?).ok()
}

/// A kind that is, or holds the template of, a Pod.
pub struct Kind {
    pub resource: Resource,
    short: &'static str,
    /// A JSON pointer to the template.
    pub template: &'static str,
}

const TEMPLATE: &str = "/spec/template";

/// The Pod, and then the others.
pub static KINDS: [Kind; 8] = [
    Kind { resource: Resource::POD, short: "po", template: "" },
    Kind { resource: Resource::DEPLOYMENT, short: "deploy", template: TEMPLATE },
    Kind { resource: Resource::STATEFUL_SET, short: "sts", template: TEMPLATE },
    Kind { resource: Resource::DAEMON_SET, short: "ds", template: TEMPLATE },
    Kind { resource: Resource::REPLICA_SET, short: "rs", template: TEMPLATE },
    Kind { resource: Resource::REPLICATION_CONTROLLER, short: "rc", template: TEMPLATE },
    Kind { resource: Resource::JOB, short: "job", template: TEMPLATE },
    Kind { resource: Resource::CRON_JOB, short: "cj", template: "/spec/jobTemplate/spec/template" },
];

impl Kind {
    /// The kind of a manifest.
    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        KINDS.iter().find(|it| it.resource.api_version == api_version && it.resource.kind == kind)
    }

    /// The kind that kubectl knows by this word, as in `deploy`, `deployments` or `deployment.apps`.
    pub fn called(word: &str) -> Option<&'static Self> {
        let word = word.split('.').next()?;
        let names = |it: &Self| [it.resource.kind, it.resource.plural, it.short];
        KINDS.iter().find(|it| names(it).iter().any(|name| name.eq_ignore_ascii_case(word)))
    }

    /// Whether this is the Pod itself.
    pub fn is_pod(&self) -> bool {
        self.template.is_empty()
    }

    /// The Pod that `object` is, or would make. A workload's Pod gets the workload's name.
    pub fn pod(&self, object: &Value) -> Value {
        let template = object.pointer(self.template).unwrap_or(&Value::Null);
        let mut metadata = json!({});
        let own = ["name", "generateName", "namespace"].map(|field| (field, &object["metadata"][field]));
        let given = ["labels", "annotations"].map(|field| (field, &template["metadata"][field]));
        for (field, value) in own.into_iter().chain(given).filter(|(_, value)| !value.is_null()) {
            metadata[field] = value.clone();
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    }
}
