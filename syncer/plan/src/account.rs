//! `spec.serviceAccounts`: a Share's entry in a ServiceAccount's `imagePullSecrets`, and the mark that says whose it is.

use k8s_openapi::{api::core::v1::ServiceAccount, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use podshare_api::{ShareSpec, StringMap, glob, names};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// What podshare reads and writes of a ServiceAccount.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub namespace: String,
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

impl From<ServiceAccount> for Account {
    fn from(ServiceAccount { metadata, image_pull_secrets, .. }: ServiceAccount) -> Self {
        let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.clone().unwrap_or_default());
        let marks: StringMap = annotation(&metadata, names::PULL_SECRETS).unwrap_or_default();
        let pull_secrets: Vec<_> = image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect();
        // As with a copy, a mark counts only where it says that it stands, and so not in a clone of the account.
        let owner =
            |(secret, marker): (String, String)| Some((secret, names::copy_owner(&marker, &namespace, &name)?.into()));
        let marks = marks
            .into_iter()
            .filter(|(it, _)| !(pull_secrets.contains(it) && is_declared(&metadata, it)))
            .filter_map(owner)
            .collect();
        Self { namespace, name, version: metadata.resource_version.unwrap_or_default(), pull_secrets, marks }
    }
}

fn annotation<T: DeserializeOwned>(metadata: &ObjectMeta, key: &str) -> Option<T> {
    serde_json::from_str(metadata.annotations.as_ref()?.get(key)?).ok()
}

/// Whether somebody has applied a manifest with this entry, which makes it theirs. Server-side, they own the whole list.
fn is_declared(metadata: &ObjectMeta, secret: &str) -> bool {
    let applied = annotation::<ServiceAccount>(metadata, names::LAST_APPLIED).and_then(|it| it.image_pull_secrets);
    let appliers = metadata.managed_fields.iter().flatten().filter(|it| it.operation.as_deref() == Some("Apply"));
    applied.iter().flatten().any(|it| it.name == secret)
        || appliers.flat_map(|it| &it.fields_v1).any(|fields| fields.0["f:imagePullSecrets"].is_object())
}

impl Account {
    /// Whether one of its entries is this Share's.
    pub fn is_marked_by(&self, share: &str) -> bool {
        self.marks.values().any(|owner| owner == share)
    }

    /// Itself as a Share wants it. `wanted` is `None` outside the Share's targets, and after its deletion.
    pub fn after(&self, share: &str, wanted: Option<Wanted<'_>>) -> Self {
        let (mut after, wanted) = (self.clone(), wanted.filter(|it| is_named(it.spec, &self.name)));
        // After a rename, the old entry stays until there is a copy to take its place.
        let is_stale = |name: &String, owner: &mut String| {
            owner == share && wanted.is_none_or(|it| it.has_copy && it.name != name)
        };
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
        let marks = self.marks.iter().map(|(it, share)| (it, names::copy_marker(share, &self.namespace, &self.name)));
        let marks = (!self.marks.is_empty()).then(|| Value::from_iter(marks).to_string());
        json!({
            "metadata": {"resourceVersion": self.version, "annotations": {names::PULL_SECRETS: marks}},
            "imagePullSecrets": self.references(),
        })
    }
}
