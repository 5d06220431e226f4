//! `spec.serviceAccounts`: a Share's entry in a ServiceAccount's `imagePullSecrets`, and the mark that says whose it is.

use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{ShareSpec, StringMap, glob, names};
use serde_json::{Value, json};

/// What podshare reads and writes of a ServiceAccount.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    version: String,
    pub pull_secrets: Vec<String>,
    /// The Share of each entry that podshare added. The entry itself may have been taken off since.
    pub marks: StringMap,
}

/// What a Share wants of the accounts in one of its targets.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub spec: &'a ShareSpec,
    /// The plain name of the copy there.
    pub name: &'a str,
    /// Whether the copy exists. Until it does, the name may be another object's.
    pub has_copy: bool,
}

/// Whether a Share asks for an entry in the account of this name.
pub fn is_named(spec: &ShareSpec, account: &str) -> bool {
    spec.service_accounts.iter().any(|pattern| glob(pattern, account))
}

/// The marks in the text of their annotation.
pub(crate) fn marks(annotation: Option<&str>) -> StringMap {
    annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl From<ServiceAccount> for Account {
    fn from(ServiceAccount { metadata, image_pull_secrets, .. }: ServiceAccount) -> Self {
        Self {
            marks: marks(
                metadata.annotations.as_ref().and_then(|all| all.get(names::PULL_SECRETS)).map(String::as_str),
            ),
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            pull_secrets: image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect(),
        }
    }
}

impl Account {
    /// Whether one of its entries is this Share's.
    pub fn is_marked_by(&self, share: &str) -> bool {
        self.marks.values().any(|owner| owner == share)
    }

    /// Itself as a Share wants it. `wanted` is `None` outside the Share's targets, and after its deletion.
    pub fn after(&self, share: &str, wanted: Option<Wanted<'_>>) -> Self {
        let (mut after, wanted) = (self.clone(), wanted.filter(|it| is_named(it.spec, &self.name)));
        let is_stale = |name: &String, owner: &mut String| owner == share && wanted.is_none_or(|it| it.name != name);
        for (stale, _) in after.marks.extract_if(.., is_stale) {
            after.pull_secrets.retain(|name| *name != stale);
        }
        if let Some(name) = wanted.filter(|it| it.has_copy).map(|it| it.name.to_owned()) {
            let is_listed = after.pull_secrets.contains(&name);
            // An entry with no mark is the account's own. One with another Share's mark passes on with the copy.
            if !is_listed || after.marks.contains_key(&name) {
                after.marks.insert(name.clone(), share.into());
            }
            after.pull_secrets.extend((!is_listed).then_some(name));
        }
        after
    }

    /// Its `imagePullSecrets`, as Kubernetes writes them.
    pub fn references(&self) -> Vec<Value> {
        self.pull_secrets.iter().map(|name| json!({"name": name})).collect()
    }

    /// The merge patch that stores it. The list is replaced whole, so the patch holds only for the version that was read.
    pub fn patch(&self) -> Value {
        let marks = (!self.marks.is_empty()).then(|| json!(self.marks).to_string());
        json!({
            "metadata": {"resourceVersion": self.version, "annotations": {names::PULL_SECRETS: marks}},
            "imagePullSecrets": self.references(),
        })
    }
}
