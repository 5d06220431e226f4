//! What the cache holds, and how a change from each watch alters it.

use podshare_api::{Kind, Namespace, Scope};
use podshare_inject::{Found, Rule};
use podshare_runtime::{Change, FirstLists};

use super::{
    copies::{Copies, Namespaced},
    missing::Missing,
    shares::{CachedShare, Rules, Shares},
};

pub struct State {
    shares: Shares,
    copies: Copies,
    pub missing: Missing,
    pub lists: FirstLists,
}

/// One namespace's part of the cache, at one instant.
pub struct NamespaceView<'a> {
    pub namespace: &'a Namespace,
    rules: Rules,
    state: &'a State,
}

impl NamespaceView<'_> {
    /// The Shares that target the namespace, in their order.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|rule| &**rule)
    }

    /// What stands under this name. `None` if only a read from the API server can tell.
    pub fn find(&self, rule: &Rule, name: &str) -> Option<Found> {
        self.state.copies.find(&self.namespace.name, rule, name)
    }

    /// Whether a Share's plain copy is known to lack a key.
    pub fn lacks_key(&self, rule: &Rule, key: &str) -> bool {
        self.state.copies.lacks_key(&self.namespace.name, rule, key)
    }
}

impl State {
    pub fn new(scope: Scope, lists: FirstLists) -> Self {
        Self { shares: Shares::new(scope), copies: Copies::default(), missing: Missing::default(), lists }
    }

    pub fn view<'a>(&'a self, name: &str, uncached: Option<&'a Namespace>) -> Option<NamespaceView<'a>> {
        let selected = uncached.map(|namespace| (namespace, self.shares.select(namespace)));
        let (namespace, rules) = selected.or_else(|| self.shares.rules(name))?;
        Some(NamespaceView { namespace, rules, state: self })
    }

    /// Whether this copy, or a key of it, is still missing, and can still come.
    pub fn awaits(&self, namespace: &str, rule: &Rule) -> bool {
        self.shares.may_write(namespace, rule) && self.copies.lacks(namespace, rule)
    }

    pub fn change_share(&mut self, change: Change<CachedShare>) {
        // A remembered object may be a source that stands in for its copy. The webhook does not watch sources, so the
        // only sign of its deletion is a change of its Share's status.
        self.missing.reads.clear();
        if self.shares.change_share(change) {
            self.missing.retain_waits(None, |namespace, rule| self.shares.may_write(namespace, rule));
        }
    }

    pub fn change_namespace(&mut self, change: Change<Namespace>) {
        let within = single(&change).map(|namespace| namespace.name.clone());
        self.shares.change_namespace(change);
        self.missing.retain_waits(within.as_deref(), |namespace, _| self.shares.injects(namespace));
    }

    pub fn change_copy(&mut self, kind: Kind, covered: Option<&str>, change: Change<Namespaced>) {
        self.missing.stalled &= !matches!(change, Change::Applied(_));
        let within = single(&change).map(|copy| copy.0.clone());
        self.copies.change(kind, covered, change);
        self.missing.retain_waits(within.as_deref(), |namespace, rule| self.copies.lacks(namespace, rule));
    }
}

fn single<U>(change: &Change<U>) -> Option<&U> {
    match change {
        Change::Applied(object) | Change::Deleted(object) => Some(object),
        Change::Listed(_) => None,
    }
}
