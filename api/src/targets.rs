//! Which namespaces get a Share's copy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Namespace, Scope, Selector, StringMap, is_default, schema};

/// The union of the four including rules, less excludedNamespaces.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = schema::targets)]
pub struct Targets {
    /// Every namespace where injection is on.
    pub injected_namespaces: bool,
    /// Every namespace, system ones too.
    pub all_namespaces: bool,
    /// Namespaces by name. One that is missing counts as failed until it appears.
    pub included_namespaces: NamespaceList,
    /// Namespaces by label. An empty selector adds nothing.
    pub namespace_label_selector: Selector,
    /// Namespaces that get no copy, whatever the other rules say.
    pub excluded_namespaces: NamespaceList,
    /// Creates the included namespaces that are missing. podshare never deletes one.
    pub create_namespaces: Option<CreateNamespaces>,
}

/// Namespaces by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceList {
    /// The names.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 10_000))]
    pub list: Vec<NamespaceName>,
}

/// One name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceName {
    /// A namespace's name, in which * stands for any run of characters.
    #[schemars(transform = schema::namespace_pattern)]
    pub name: String,
}

/// How to create missing namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CreateNamespaces {
    /// Labels for the new namespaces.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(transform = schema::labels)]
    pub labels: StringMap,
}

impl Targets {
    /// Whether this namespace should hold a copy.
    pub fn selects(&self, namespace: &Namespace, scope: &Scope) -> bool {
        let selector = &self.namespace_label_selector;
        let included = self.all_namespaces
            || (self.injected_namespaces && scope.injects(namespace))
            || (!selector.is_empty() && selector.matches(&namespace.labels))
            || self.included_namespaces.contains(&namespace.name);
        included
            && !namespace.terminating
            && scope.watches(&namespace.name)
            && !self.excluded_namespaces.contains(&namespace.name)
    }

    /// The namespaces that are included by their exact name and not excluded, and so must exist.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        let names = self.included_namespaces.list.iter().map(|entry| entry.name.as_str());
        names.filter(|name| !name.contains('*') && !self.excluded_namespaces.contains(name))
    }
}

impl NamespaceList {
    /// Whether a name or pattern in the list matches.
    pub fn contains(&self, name: &str) -> bool {
        self.list.iter().any(|entry| glob(&entry.name, name))
    }
}

fn glob(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
