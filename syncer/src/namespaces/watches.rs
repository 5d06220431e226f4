//! Puts news of namespaces, copies and ServiceAccounts into the caches, and queues the keys that it affects.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ServiceAccount;
use podshare_api::{Kind, Namespace, Object, names};
use podshare_plan::{
    account::{self, Account},
    copy::Seen,
};
use podshare_runtime::{Change, FirstLists, Resource};
use tokio::task::JoinSet;

use super::{cache::ShareEntry, queue::Need, state::State};

enum News {
    Namespaces(Change<Namespace>),
    /// With the namespace that its watch covers, if that is not the whole cluster.
    Copies(Kind, Option<String>, Change<(Arc<str>, Seen)>),
    /// With no change if that watch is forbidden.
    Accounts(Option<String>, Option<Change<Account>>),
}

/// Starts the watches, and returns when each has listed.
pub async fn start(state: &Arc<State>, tasks: &mut JoinSet<()>) {
    let context = &state.context;
    let query = Resource::NAMESPACE.all().metadata_only();
    let namespaces = context.client.watch(query, context.health.check("namespaces"), |namespace| namespace);
    let copies = Kind::ALL.map(|kind| {
        let (resource, state) = (Resource::from(kind), state.clone());
        let reduce = move |object: Object| {
            (
                object.metadata.namespace.as_deref().unwrap_or_default().into(),
                state.copies.reduce(kind, object, &state.key.key),
            )
        };
        let (query, check) = (resource.all().labels(names::SHARE), context.health.check(resource.plural));
        let changes = context.client.watch_scoped(&context.scope, query, check, reduce);
        changes.map(move |(within, change)| News::Copies(kind, within, change.unwrap_or_default())).boxed()
    });
    let accounts = context.args.service_accounts.then(|| {
        let reduce = |account: ServiceAccount| account.into();
        let check = context.health.check("serviceaccounts");
        let changes = context.client.watch_optional(&context.scope, Resource::SERVICE_ACCOUNT.all(), check, reduce);
        changes.map(|(within, change)| News::Accounts(within, change)).boxed()
    });
    let scoped = Vec::from_iter(copies.into_iter().chain(accounts));
    let (state, mut lists) = (state.clone(), FirstLists::new(&context.scope, 1, scoped.len()));
    let mut news = stream::select_all(scoped.into_iter().chain([namespaces.map(News::Namespaces).boxed()]));

    // Returns whether every watch has listed by now.
    let mut apply = move |news| {
        match news {
            News::Namespaces(change) => {
                lists.note(Resource::NAMESPACE, None, &change);
                state.namespaces.apply(change).iter().for_each(|name| enqueue(&state, name, Need::Urgent));
            }
            News::Copies(kind, within, change) => {
                lists.note(kind.into(), within.as_deref(), &change);
                copies_changed(&state, kind, within.as_deref(), change);
            }
            News::Accounts(within, change) => {
                lists.note(Resource::SERVICE_ACCOUNT, within.as_deref(), change.as_ref().unwrap_or(&Change::default()));
                accounts_changed(&state, within, change);
            }
        }
        lists.are_complete()
    };
    while news.next().await.is_some_and(|news| !apply(news)) {}
    tasks.spawn(news.map(apply).for_each(async |_| ()));
}

/// Tells of each object that gains or loses a reader, since that decides whether it may be taken or pruned. Never returns.
pub async fn follow_readers(state: &State) {
    loop {
        for source in state.context.index.changed_sources().await {
            if let Some(share) = state.copies.owner_of(&source) {
                state.queue.push(&share.into(), &source.namespace.as_str().into(), Need::Bulk);
            }
            state.context.objects.changed(source);
        }
    }
}

/// Whether a Share may have anything to do in the namespace of this name, which need not exist.
fn concerns(state: &State, share: &ShareEntry, name: &str, namespace: Option<&Namespace>) -> bool {
    let Some(desired) = share.desired() else { return false };
    let targets = &desired.spec().targets;
    namespace.is_some_and(|namespace| targets.selects(namespace, &state.context.scope))
        || targets.is_named(name)
        || share.slot(name).is_some()
        || !state.copies.of_share(name, &share.id.name).is_empty()
}

/// Queues a namespace for each Share that it concerns.
fn enqueue(state: &State, name: &Arc<str>, need: Need) {
    let namespace = state.namespaces.get(name);
    for share in state.shares.all() {
        if concerns(state, &share, name, namespace.as_ref()) {
            // No Pod waits in a namespace that is gone.
            state.queue.push(&share.id.name, name, if namespace.is_some() { need } else { Need::Bulk });
        } else if share.desired().is_some() {
            continue;
        }
        // A Share without an assignment writes nothing, but its status still counts its targets.
        share.recount(Some(name));
    }
    if namespace.is_none() {
        state.copies.forget_if_empty(name);
    }
}

/// The same for each namespace that a watch covers, after it has listed.
fn enqueue_covered(state: &State, within: Option<&str>) {
    let covered = within.map_or_else(|| state.namespaces.names(|_| true), |within| vec![within.into()]);
    covered.iter().for_each(|name| enqueue(state, name, Need::Bulk));
}

fn accounts_changed(state: &State, within: Option<String>, change: Option<Change<Account>>) {
    let (changed, is_list) = match &change {
        Some(Change::Listed(all)) => (all.iter().filter(|it| !it.marks.is_empty()).cloned().collect(), true),
        Some(Change::Applied(one) | Change::Deleted(one)) => (vec![one.clone()], false),
        None => (Vec::new(), true),
    };
    state.accounts.apply(within.clone(), change);
    if is_list {
        enqueue_covered(state, within.as_deref());
    }
    for account in changed {
        let namespace = account.namespace.as_str().into();
        let names_it = |it: &ShareEntry| it.desired().is_some_and(|it| account::is_named(it.spec(), &account.name));
        let naming = state.shares.all().into_iter().filter(|it| names_it(it) && it.slot(&account.namespace).is_some());
        for share in naming.map(|it| it.id.name.clone()).chain(account.marks.values().map(|it| it.as_str().into())) {
            state.queue.push(&share, &namespace, Need::Repair);
        }
    }
}

fn copies_changed(state: &State, kind: Kind, within: Option<&str>, change: Change<(Arc<str>, Seen)>) {
    let ((name, seen), is_gone) = match change {
        Change::Applied(copy) => (copy, false),
        Change::Deleted(copy) => (copy, true),
        Change::Listed(all) => {
            state.copies.listed(kind, within, all);
            state.context.objects.all_changed(kind, within);
            return enqueue_covered(state, within);
        }
    };
    // The cached names are used where they exist, so that slots and copies share their allocations.
    let known = state.namespaces.get(&name).map(|known| known.name);
    let name = known.as_ref().unwrap_or(&name);
    for share in state.copies.watched(name, seen.clone(), is_gone) {
        let share = state.shares.get(&share).map_or_else(|| share.into(), |share| share.id.name.clone());
        state.queue.push(&share, name, Need::Repair);
    }
    // A copy may be a source, or have a name that another Share wants.
    state.context.objects.changed(seen.place(name));
    if known.is_none() {
        state.copies.forget_if_empty(name);
    }
}
