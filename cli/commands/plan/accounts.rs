//! What a plan does to ServiceAccounts.

use anyhow::Result;
use podshare_api::{Share, glob};
use podshare_plan::account::Account;

use super::{Plan, Planner};
use crate::{cluster::permitted, model::workload::Accounts, output::some_of};

impl Planner {
    /// Notes the accounts that gain or lose the entry of a Share, which is `None` if it is deleted. Returns all accounts.
    pub(super) async fn accounts(&self, plan: &mut Plan, share: Option<&Share>) -> Result<Accounts> {
        let (name, mut sides) = (plan.edit.after.name(), plan.edit.before.iter().chain([&plan.edit.after]));
        if sides.all(|it| it.spec.share().service_accounts.is_empty()) {
            return Ok(Accounts::new());
        }
        let Some(accounts) = permitted(self.cluster.accounts(None).await)? else {
            plan.notes.push("you may not list ServiceAccounts, so the changes to them are not known".into());
            return Ok(Accounts::new());
        };
        let (mut gaining, mut losing) = (Vec::new(), Vec::new());
        let mut unmatched = Vec::from_iter(share.iter().flat_map(|it| &it.spec.service_accounts));
        for before in accounts.values().cloned().map(Account::from) {
            let namespace = self.world.namespaces.get(&before.namespace);
            let target =
                share.zip(namespace).filter(|(it, namespace)| it.spec.targets.selects(namespace, &self.world.scope));
            unmatched.retain(|pattern| target.is_none() || !glob(pattern, &before.name));
            let after = match target {
                Some((share, namespace)) => {
                    self.world.account_after(std::slice::from_ref(share), namespace, before.clone())
                }
                None => before.after(name, None),
            };
            match [&before, &after].map(|it| it.is_marked_by(name)) {
                [false, true] => gaining.push(format!("{}/{}", before.namespace, before.name)),
                [true, false] => losing.push(format!("{}/{}", before.namespace, before.name)),
                _ => {}
            }
        }
        let notes = [
            ("these ServiceAccounts lose the pull secret", some_of(losing)),
            (
                "if the chart's syncer.serviceAccounts is on, these ServiceAccounts gain the pull secret",
                some_of(gaining),
            ),
            ("no target has a ServiceAccount of this name", some_of(unmatched)),
        ];
        plan.notes.extend(
            notes.iter().filter(|(_, names)| !names.is_empty()).map(|(what, names)| format!("{what}: {names}")),
        );
        Ok(accounts)
    }
}
