//! The ServiceAccounts, with `--service-accounts`, and what has come of each Share's writes to them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use podshare_plan::{account::Account, problem::Problem};
use podshare_runtime::Change;

use crate::namespaces::queue::Key;

#[derive(Default)]
pub struct AccountCache(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    /// By namespace.
    all: HashMap<Arc<str>, Vec<Account>>,
    /// The watches that are forbidden, by the namespace that each covers.
    forbidden: BTreeSet<Option<String>>,
    writes: BTreeMap<Key, Writes>,
}

/// By account, one Share's recent writes in one namespace.
pub type Writes = BTreeMap<String, Recent>;

#[derive(Clone)]
pub struct Recent {
    /// Of the spec that they were for.
    pub generation: Option<i64>,
    /// Writes in a row, whether they failed or were undone.
    pub count: u32,
    pub not_before: Instant,
    /// Why the account is not as it should be.
    pub problem: Option<Arc<Problem>>,
}

impl AccountCache {
    pub fn within(&self, namespace: &str) -> Vec<Account> {
        self.0.lock().all.get(namespace).cloned().unwrap_or_default()
    }

    /// The namespaces in which an account has an entry of this Share.
    pub fn holders(&self, share: &str) -> Vec<Arc<str>> {
        let all = &self.0.lock().all;
        all.iter()
            .filter(|(_, all)| all.iter().any(|it| it.is_marked_by(share)))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn is_forbidden(&self, namespace: &str) -> bool {
        self.0.lock().forbidden.iter().any(|covered| covered.as_deref().is_none_or(|it| it == namespace))
    }

    pub fn writes(&self, key: &Key) -> Writes {
        self.0.lock().writes.get(key).cloned().unwrap_or_default()
    }

    pub fn set_writes(&self, key: &Key, writes: Writes) {
        let all = &mut self.0.lock().writes;
        all.remove(key);
        all.extend((!writes.is_empty()).then(|| (key.clone(), writes)));
    }

    /// Takes news from the watch that covers one namespace, or all. `None` says that the watch is forbidden.
    pub fn apply(&self, covered: Option<String>, change: Option<Change<Account>>) {
        let Accounts { all, forbidden, .. } = &mut *self.0.lock();
        forbidden.remove(&covered);
        forbidden.extend(change.is_none().then(|| covered.clone()));
        let change = change.unwrap_or_default();
        match &change {
            Change::Listed(_) => all.retain(|name, _| covered.as_deref().is_some_and(|it| *it != **name)),
            Change::Applied(account) | Change::Deleted(account) => {
                let mut others = all.remove(&*account.namespace).unwrap_or_default();
                others.retain(|other| other.name != account.name);
                all.extend((!others.is_empty()).then(|| (account.namespace.as_str().into(), others)));
            }
        }
        let present = match change {
            Change::Listed(listed) => listed,
            Change::Applied(one) => vec![one],
            Change::Deleted(_) => Vec::new(),
        };
        for account in present {
            let accounts = all.entry(account.namespace.as_str().into()).or_default();
            // Most namespaces have one account, and a Vec would start with room for four.
            accounts.reserve_exact(1);
            accounts.push(account);
        }
    }
}
