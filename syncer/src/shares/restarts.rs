//! Watches Pods and workloads while some Share restarts them, and makes the restarts that are planned.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use podshare_api::{Namespace, Phase, Timestamp, names};
use podshare_plan::restart::{self, Action, Claim, Current, Mark, Owner, Pod, Tenant, Workload};
use podshare_runtime::{ApiError, Change, EventType, Preconditions, Resource, scope_watch_count};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Engine,
    state::{Order, Outcome, Served, State},
};
use crate::keeper::tell;

const WORKLOADS: [Resource; 3] = [Resource::DEPLOYMENT, Resource::STATEFUL_SET, Resource::DAEMON_SET];
const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// The webhooks must have heard of the copy, or the new Pods would be stale too.
const SHORTEST_SETTLE: Duration = Duration::from_millis(500);
/// If a GitOps tool takes the mark off while old Pods remain, it goes back on after this long, doubling each time.
const FIRST_REPEAT: Duration = Duration::from_secs(60);
const MOST_DOUBLINGS: u32 = 6;

impl Order {
    /// Whether a change of content restarts workloads.
    pub fn restarts(&self) -> bool {
        restart::applies(self.spec(), &self.assignment.candidate.base)
    }
}

impl State {
    /// A Share's say in the restarts of a namespace, if it has one now.
    pub fn claim<'a>(&'a self, served: &'a Served, namespace: &'a Namespace) -> Option<Claim<'a>> {
        let order = served.order.as_ref().filter(|order| order.restarts())?;
        let (assignment, settings) = (&order.assignment, order.spec().rollout.as_ref()?);
        let tenant = self.tenants.as_ref()?.get(&*namespace.name)?;
        let slot =
            served.slots.get(&namespace.name).filter(|it| it.revision == assignment.revision_for(&namespace.labels))?;
        let Outcome::Holds(held) = slot.outcome else { return None };
        let mut copies = self.copies.in_namespace(&namespace.name).iter();
        let plain = copies.find(|copy| order.goal.owns(copy) && *copy.name == order.goal.name);

        let rollout = &assignment.rollout;
        let started = rollout.progress.started_at.as_ref().filter(|_| rollout.phase != Phase::RolledBack);
        // Outside a wave, a restart counts as under way for as long as a wave would wait for it.
        let recently = || Timestamp::now().saturating_sub(settings.policy.deadline()).unwrap_or_default();
        let copy = Current {
            share: &order.goal.share,
            digest: held.digest,
            version: plain.map_or("", |copy| &copy.version),
            stable: if slot.revision == rollout.stable_revision { held.digest } else { held.stable },
            versioned: order.goal.versioned,
            since: started.map_or_else(recently, |started| started.0),
        };
        Some(Claim {
            namespace: &namespace.name,
            tenant,
            copy,
            limit: (!matches!(rollout.phase, Phase::Paused | Phase::Halted)).then(|| settings.restart_limit()),
            settled: plain.is_some()
                && held.since.max(assignment.revised).elapsed() >= settings.settle().max(SHORTEST_SETTLE),
        })
    }
}

pub async fn run(engine: Arc<Engine>) {
    let (mut watching, mut repeats) = (None::<AbortOnDropHandle<()>>, Repeats::default());
    loop {
        let wanted = engine.state.lock().shares.values().any(|it| it.order.as_ref().is_some_and(|it| it.restarts()));
        if wanted {
            watching.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(watch(engine.clone()))));
        } else if let Some(task) = watching.take() {
            task.abort();
            let _cancelled = task.await;
            engine.state.lock().tenants = None;
        }
        let again = pass(&engine, &mut repeats).await;
        tokio::time::sleep(PACE).await;
        tokio::select! {
            () = engine.restarts.notified() => {}
            () = tokio::time::sleep(again.unwrap_or_default()), if again.is_some() => {}
        }
    }
}

/// Returns when to look again, if time alone can change the answer.
async fn pass(engine: &Engine, repeats: &mut Repeats) -> Option<Duration> {
    let (actions, settling) = {
        let state = engine.state.lock();
        let tenants = state.tenants.iter().flatten().filter_map(|(name, _)| state.namespaces.get(&**name));
        let restarting: Vec<_> =
            state.shares.values().filter(|it| it.order.as_ref().is_some_and(|it| it.restarts())).collect();
        let claims: Vec<_> =
            tenants.flat_map(|it| restarting.iter().filter_map(|served| state.claim(served, it))).collect();
        let actions =
            restart::plan(&claims, |namespace, owner, mark| repeats.allows(namespace, owner, mark), Timestamp::now());
        (actions, claims.iter().any(|claim| !claim.settled))
    };
    let mut failed = false;
    for action in actions {
        match act(engine, action, repeats).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => {
                tracing::warn!("{error}");
                failed = true;
            }
            Ok(()) => {}
        }
    }
    repeats.expire();
    [(settling, PACE), (failed, RETRY), (!repeats.0.is_empty(), FIRST_REPEAT)]
        .into_iter()
        .find_map(|(is, wait)| is.then_some(wait))
}

async fn act(engine: &Engine, action: Action, repeats: &mut Repeats) -> Result<(), ApiError> {
    let client = &engine.context.client;
    let announce = |share: &str, kind, reason: &str, message: &str| {
        let order = engine.state.lock().shares.get(share).and_then(|served| served.order.clone());
        order.inspect(|order| tell(&engine.context, &order.assignment.object.identity, kind, reason, message));
    };
    match action {
        Action::Restart { namespace, owner, version, mark, shares } => {
            let Some(resource) = WORKLOADS.into_iter().find(|resource| *resource.kind == *owner.kind) else {
                return Ok(());
            };
            let annotations = json!({names::RESTARTED: json!(mark).to_string()});
            let patch = json!({
                // With a view that lags, this is what keeps a workload from being rolled twice.
                "metadata": {"resourceVersion": version},
                "spec": {"template": {"metadata": {"annotations": annotations}}},
            });
            let patched = client.merge_patch::<Workload>(&resource.named(Some(&namespace), &owner.name), &patch).await;
            for share in &shares {
                match &patched {
                    Ok(_) => {
                        announce(share, EventType::Normal, "Restarted", &format!("restarted {owner} in {namespace}"))
                    }
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    Err(error) => announce(share, EventType::Warning, "RestartFailed", &error.to_string()),
                }
            }
            let workload = patched?;
            engine.context.metrics.restarts.inc();
            // The next pass must count it against the cap, even if its watch is slow.
            let mut state = engine.state.lock();
            let known =
                state.tenants.as_mut().and_then(|all| all.get_mut(namespace.as_str())?.workloads.get_mut(&owner));
            known.filter(|known| *known.version == version).into_iter().for_each(|known| known.clone_from(&workload));
            repeats.record(namespace, owner, mark);
        }
        Action::Delete { namespace, pod, uid, share } => {
            let preconditions = Preconditions { uid: Some(uid), resource_version: None };
            client.delete(&Resource::POD.named(Some(&namespace), &pod), preconditions).await?;
            let message = format!("deleted Pod {pod} in {namespace}, which was stuck on abandoned content");
            announce(&share, EventType::Normal, "PodDeleted", &message);
        }
    }
    Ok(())
}

/// The last restart of each workload: its mark, how often that was repeated, and when it may be again.
#[derive(Default)]
struct Repeats(HashMap<(String, Owner), (Mark, u32, Instant)>);

impl Repeats {
    fn earlier(&self, namespace: &str, owner: &Owner, mark: &Mark) -> Option<(u32, Instant)> {
        let (last, repeats, not_before) = self.0.get(&(namespace.to_owned(), owner.clone()))?;
        let copies =
            |mark: &Mark| mark.shares.values().map(|it| (it.digest, it.copy_version.clone())).collect::<Vec<_>>();
        (copies(last) == copies(mark)).then_some((*repeats, *not_before))
    }

    fn allows(&self, namespace: &str, owner: &Owner, mark: &Mark) -> bool {
        self.earlier(namespace, owner, mark).is_none_or(|(_, not_before)| Instant::now() >= not_before)
    }

    fn record(&mut self, namespace: String, owner: Owner, mark: Mark) {
        let repeats = self.earlier(&namespace, &owner, &mark).map_or(0, |(repeats, _)| MOST_DOUBLINGS.min(repeats + 1));
        self.0.insert((namespace, owner), (mark, repeats, Instant::now() + FIRST_REPEAT * (1 << repeats)));
    }

    fn expire(&mut self) {
        self.0.retain(|_, (.., not_before)| not_before.elapsed() < FIRST_REPEAT * 3);
    }
}

enum Item {
    Pod(Pod),
    Workload(Workload),
}

/// Keeps `State::tenants`, which appears when every watch has listed.
async fn watch(engine: Arc<Engine>) {
    let (client, scope, health) = (&engine.context.client, &engine.context.scope, &engine.context.health);
    let pods = Resource::POD.all().labels(format!("{}=true", names::INJECTED));
    let pods = (Resource::POD, client.watch_scoped(scope, pods, health.check("pods"), Item::Pod));
    let workloads =
        WORKLOADS.map(|it| (it, client.watch_scoped(scope, it.all(), health.check(it.plural), Item::Workload)));
    let tagged = workloads.into_iter().chain([pods]).map(|(it, changes)| changes.map(move |change| (it.kind, change)));
    let mut changes = stream::select_all(tagged);

    let (mut listed, mut early) = (HashSet::new(), Some(HashMap::new()));
    while let Some((kind, (within, change))) = changes.next().await {
        if matches!(change, Change::Listed(_)) {
            listed.insert((kind, within.clone()));
        }
        let state = &mut *engine.state.lock();
        let touched =
            early.as_mut().or(state.tenants.as_mut()).and_then(|all| absorb(all, kind, within.as_deref(), change));
        if let Some(all) = early.take_if(|_| listed.len() == (WORKLOADS.len() + 1) * scope_watch_count(scope)) {
            state.tenants = Some(all);
        }
        let concerned =
            |served: &&Served| touched.as_ref().is_none_or(|namespace| served.slots.contains_key(&**namespace));
        for served in
            state.shares.values().filter(|it| it.order.as_ref().is_some_and(|it| it.restarts())).filter(concerned)
        {
            served.changed.notify_one();
            engine.restarts.notify_one();
        }
    }
}

/// Returns the namespace that changed, unless all may have.
fn absorb(
    all: &mut HashMap<Box<str>, Tenant>,
    kind: &str,
    within: Option<&str>,
    change: Change<Item>,
) -> Option<Box<str>> {
    let (item, gone) = match change {
        Change::Applied(item) => (item, false),
        Change::Deleted(item) => (item, true),
        Change::Listed(items) => {
            for (_, tenant) in all.iter_mut().filter(|(name, _)| within.is_none_or(|within| within == &***name)) {
                tenant.pods.retain(|_, _| kind != Resource::POD.kind);
                tenant.workloads.retain(|owner, _| *owner.kind != *kind);
            }
            items.into_iter().for_each(|item| drop(absorb(all, kind, within, Change::Applied(item))));
            return None;
        }
    };
    let (Item::Pod(Pod { namespace, .. }) | Item::Workload(Workload { namespace, .. })) = &item;
    let namespace = namespace.clone();
    let tenant = all.entry(namespace.clone()).or_default();
    let owner = |workload: &Workload| Owner { kind: kind.into(), name: workload.name.clone() };
    match item {
        Item::Pod(pod) if gone => drop(tenant.pods.remove(&pod.name)),
        Item::Pod(pod) => drop(tenant.pods.insert(pod.name.clone(), pod)),
        Item::Workload(workload) if gone => drop(tenant.workloads.remove(&owner(&workload))),
        Item::Workload(workload) => drop(tenant.workloads.insert(owner(&workload), workload)),
    }
    if tenant.pods.is_empty() && tenant.workloads.is_empty() {
        all.remove(&namespace);
    }
    Some(namespace)
}
