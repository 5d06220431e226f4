//! Namespaces, and which of them an installation serves and injects into.

use std::sync::Arc;

use serde::Deserialize;

use crate::{Labels, Object, Selector, names};

/// What podshare needs to know of a namespace. It deserialises from the object, or from its metadata alone.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Object")]
pub struct Namespace {
    pub name: Arc<str>,
    pub labels: Labels,
    /// Its annotation `podshare.dev/require`.
    pub requires: Option<Box<str>>,
    pub terminating: bool,
}

impl Namespace {
    /// A live namespace.
    pub fn new(name: &str, labels: Labels) -> Self {
        Self { name: name.into(), labels, requires: None, terminating: false }
    }

    /// The Shares that its Pods must not run without.
    pub fn required_shares(&self) -> impl Iterator<Item = &str> {
        names::listed(self.requires.as_deref().unwrap_or_default())
    }
}

impl From<Object> for Namespace {
    fn from(Object { metadata, .. }: Object) -> Self {
        Self {
            name: metadata.name.unwrap_or_default().into(),
            labels: metadata.labels.unwrap_or_default().into(),
            requires: metadata.annotations.and_then(|mut all| all.remove(names::REQUIRE)).map(Into::into),
            terminating: metadata.deletion_timestamp.is_some(),
        }
    }
}

/// The install-wide settings on which both processes must agree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// `--namespace`.
    pub own_namespace: String,
    /// `--inject-by-default`.
    pub inject_by_default: bool,
    /// `--excluded-namespaces`: injection is never on there.
    pub excluded: Vec<String>,
    /// `--namespace-selector`: injection is on only where it matches.
    pub selector: Selector,
    /// `--watch-namespaces`; empty means the whole cluster.
    pub watched: Vec<String>,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            own_namespace: "podshare-system".into(),
            inject_by_default: false,
            excluded: vec![],
            selector: Selector::default(),
            watched: vec![],
        }
    }
}

impl Scope {
    /// Whether podshare may read and write in this namespace.
    pub fn watches(&self, name: &str) -> bool {
        self.watched.is_empty() || name == self.own_namespace || self.watched.iter().any(|watched| watched == name)
    }

    /// Whether no label can turn injection on for this namespace.
    pub fn never_injects(&self, name: &str) -> bool {
        name == "kube-system"
            || name == self.own_namespace
            || self.excluded.iter().any(|excluded| excluded == name)
            || !self.watches(name)
    }

    /// Whether this namespace's label, or the lack of one, asks for injection.
    pub fn is_asked_by(&self, namespace: &Namespace) -> bool {
        match namespace.labels.get(names::INJECT) {
            Some(names::ENABLED) => true,
            Some(names::DISABLED) => false,
            _ => self.inject_by_default,
        }
    }

    /// Whether injection is on for this namespace.
    pub fn injects(&self, namespace: &Namespace) -> bool {
        self.is_asked_by(namespace) && !self.never_injects(&namespace.name) && self.selector.matches(&namespace.labels)
    }
}
