//! Keeps a Share's entries in the ServiceAccounts of one namespace, once its copy there has been seen to.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::ShareSpec;
use podshare_plan::{
    account::{Account, Wanted},
    problem::Problem,
};
use podshare_runtime::{ApiError, Resource, pause_after};

use super::{
    cache::Recent,
    queue::{Key, Retry},
    state::State,
};

/// Writes to one account that come at once: the entry, and two repairs.
const FREE_WRITES: u32 = 3;
/// The pause after each further write doubles, so that a fight with a GitOps tool costs little.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// An account that stays right for this long after its pause starts with a clean count.
const PEACE: Duration = Duration::from_secs(300);
/// Several Shares may write one account at the same moment.
const MOST_CONFLICTS: usize = 16;

/// Makes the writes that are due, and says when to come back for the others.
pub async fn sync(state: &State, key: &Key) -> Option<Retry> {
    let (accounts, namespace) = (state.accounts.within(&key.namespace), state.namespaces.get(&key.namespace));
    let desired = state.shares.get(&key.share).and_then(|share| share.desired());
    let (mut writes, generation) = (state.accounts.writes(key), desired.as_ref().map(|it| it.assignment.generation));
    writes.retain(|name, it| {
        it.generation == generation
            && it.not_before.elapsed() < PEACE
            && accounts.iter().any(|account| account.name == *name)
    });
    // A Share with no assignment changes nothing, and one that is merely missing may be about to be restored.
    let is_deleted = || {
        let index = state.context.index.lock();
        !index.contains(&key.share) && index.deleted(&key.share).is_some()
    };
    let namespace =
        namespace.filter(|it| !it.terminating && !accounts.is_empty() && (desired.is_some() || is_deleted()));
    let Some(namespace) = namespace else {
        state.accounts.set_writes(key, Default::default());
        return None;
    };
    let wanted = desired.as_ref().filter(|it| it.spec().targets.selects(&namespace, &state.context.scope)).map(|it| {
        let recipe = it.assignment.recipe(it.assignment.for_namespace(&namespace));
        let name = &*recipe.exposure.copy_name;
        let has_copy = recipe.source_in_place().is_some_and(|source| *source.namespace == *key.namespace)
            || state.copies.of_share(&key.namespace, &key.share).iter().any(|copy| *copy.name == *name);
        Wanted { spec: it.spec(), name, has_copy }
    });

    for account in accounts {
        let (name, now) = (account.name.clone(), Instant::now());
        if account.after(&key.share, wanted) == account {
            writes.entry(name).and_modify(|recent| recent.problem = None);
            continue;
        }
        let recent =
            writes.entry(name.clone()).or_insert(Recent { generation, count: 0, not_before: now, problem: None });
        if now < recent.not_before {
            let message = format!(
                "something keeps changing the imagePullSecrets of ServiceAccount {}/{name}; have it leave them alone",
                key.namespace
            );
            recent.problem.get_or_insert_with(|| Problem::new("ServiceAccountContested", message).into());
            continue;
        }
        let written = write(state, key, account, wanted).await;
        recent.count += u32::from(!matches!(written, Ok(false)));
        recent.problem = written.err().map(|error| Problem::new("ServiceAccountFailed", error).into());
        let paused = recent.count.checked_sub(if recent.problem.is_some() { 1 } else { FREE_WRITES });
        recent.not_before =
            Instant::now() + paused.map_or(Duration::ZERO, |it| pause_after(it, FIRST_PAUSE, LONGEST_PAUSE));
    }
    let retry =
        writes.values().filter(|it| it.problem.is_some()).map(|it| Retry::At(it.not_before)).min_by_key(Retry::time);
    state.accounts.set_writes(key, writes);
    retry
}

/// Returns whether there was anything to write: the cache may not show an earlier write yet.
async fn write(state: &State, key: &Key, mut account: Account, wanted: Option<Wanted<'_>>) -> Result<bool, ApiError> {
    let (client, address) =
        (&state.context.client, Resource::SERVICE_ACCOUNT.named(Some(&key.namespace), &account.name));
    let mut conflicts = 0;
    loop {
        let after = account.after(&key.share, wanted);
        if after == account {
            return Ok(false);
        }
        match client.merge_patch::<serde::de::IgnoredAny>(&address, &after.patch()).await {
            Err(error) if error.is_passing() && conflicts < MOST_CONFLICTS => conflicts += 1,
            written => return written.map(|_| true),
        }
        let Some(live) = client.get::<ServiceAccount>(&address).await? else { return Ok(false) };
        account = live.into();
    }
}

/// Why the accounts of a namespace are not as a Share wants them.
pub fn problem(state: &State, key: &Key, spec: &ShareSpec, is_target: bool) -> Option<Arc<Problem>> {
    let is_off = !state.context.args.service_accounts || state.accounts.is_forbidden(&key.namespace);
    if is_off && is_target && !spec.service_accounts.is_empty() {
        let message = "spec.serviceAccounts needs the chart value syncer.serviceAccounts, \
                       which sets --service-accounts and grants the right";
        return Some(Problem::new("ServiceAccountsDisabled", message).into());
    }
    state.accounts.writes(key).into_values().find_map(|recent| recent.problem)
}
