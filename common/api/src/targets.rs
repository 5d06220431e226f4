//! Which namespaces get a Share's copy.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Namespace, Scope, Selector, StringMap, is_default, schema};

/// The union of the four including rules, less excludedNamespaces.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    #[serde(alias = "namespaceSelector")]
    pub namespace_label_selector: Selector,
    /// Namespaces that get no copy, whatever the other rules say.
    pub excluded_namespaces: NamespaceList,
    /// Creates the included namespaces that are missing. podshare never deletes one.
    pub create_namespaces: Option<CreateNamespaces>,
}

/// Namespaces by name or pattern. Names are looked up, not scanned: there may be as many as there are namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "WireList", into = "WireList")]
pub struct NamespaceList {
    names: BTreeSet<String>,
    patterns: BTreeSet<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct WireList {
    /// The names.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 10_000))]
    list: Vec<WireName>,
}

/// One name.
#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct WireName {
    /// A namespace's name, in which * stands for any run of characters.
    #[schemars(transform = schema::namespace_pattern)]
    name: String,
}

impl FromIterator<String> for NamespaceList {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let (patterns, names) = names.into_iter().partition(|name| name.contains('*'));
        Self { names, patterns }
    }
}

impl Extend<String> for NamespaceList {
    fn extend<I: IntoIterator<Item = String>>(&mut self, names: I) {
        let Self { names, patterns } = names.into_iter().collect();
        self.names.extend(names);
        self.patterns.extend(patterns);
    }
}

impl From<WireList> for NamespaceList {
    fn from(wire: WireList) -> Self {
        wire.list.into_iter().map(|entry| entry.name).collect()
    }
}

impl From<NamespaceList> for WireList {
    fn from(NamespaceList { names, patterns }: NamespaceList) -> Self {
        Self { list: names.into_iter().chain(patterns).map(|name| WireName { name }).collect() }
    }
}

/// How to create missing namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

    /// These, less the namespaces that `other` excludes.
    pub fn without_excluded(mut self, other: &Self) -> Self {
        self.excluded_namespaces.extend(other.excluded_namespaces.iter().cloned());
        self
    }

    /// Whether a namespace is one of those that [`named`](Self::named) gives.
    pub fn is_named(&self, name: &str) -> bool {
        self.included_namespaces.names.contains(name) && !self.excluded_namespaces.contains(name)
    }

    /// The namespaces that are included by their exact name and not excluded, and so must exist.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        let names = self.included_namespaces.names.iter().map(String::as_str);
        names.filter(|name| !self.excluded_namespaces.contains(name))
    }
}

impl NamespaceList {
    /// The names, and then the patterns.
    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.names.iter().chain(&self.patterns)
    }

    /// Whether a name or pattern in the list matches.
    pub fn contains(&self, name: &str) -> bool {
        self.names.contains(name) || self.patterns.iter().any(|pattern| glob(pattern, name))
    }
}

/// Whether a name fits a pattern, in which `*` stands for any text.
pub fn glob(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}
