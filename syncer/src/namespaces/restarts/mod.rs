//! Makes the restarts that are planned. Pods and workloads are watched only while some Share restarts them.

mod repeats;
mod watch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Timestamp, names};
use podshare_plan::{
    event::Event,
    namespace::NamespaceView,
    restart::{self, Action, Claim, Mark, Owner},
};
use podshare_runtime::{ApiError, Preconditions, Resource};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use self::repeats::Repeats;
use super::state::State;

const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(state: Arc<State>) {
    let (mut watching, mut repeats) = (None::<AbortOnDropHandle<()>>, Repeats::default());
    loop {
        let wanted = !state.shares.restarting().is_empty();
        if wanted {
            watching.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(watch::run(state.clone()))));
        } else if let Some(task) = watching.take() {
            task.abort();
            let _cancelled = task.await;
            state.consumers.clear();
        }
        let again = pass(&state, &mut repeats).await;
        tokio::time::sleep(PACE).await;
        tokio::select! {
            () = state.restarts.notified() => {}
            () = tokio::time::sleep_until(again.unwrap_or_else(Instant::now).into()), if again.is_some() => {}
        }
    }
}

/// Returns when to look again, if time alone can change the answer.
async fn pass(state: &State, repeats: &mut Repeats) -> Option<Instant> {
    let start = Instant::now();
    let (actions, settling) = {
        let busy = busy_namespaces(state);
        let claims: Vec<_> = busy.iter().filter_map(NamespaceView::claim).collect();
        let may_restart = |namespace: &str, owner: &Owner, mark: &Mark| repeats.allows(namespace, owner, mark, start);
        (restart::plan(&claims, may_restart, Timestamp::now()), claims.iter().any(|claim| !claim.settled))
    };
    let mut again = vec![settling.then_some(start)];
    for action in actions {
        match action {
            Action::Restart { namespace, owner, version, mark, shares } => {
                let outcome = match restart(state, &namespace, &owner, &version, &mark).await {
                    // The workload has changed, and its watch is about to say so.
                    Err(error) if error.is_conflict() || error.is_not_found() => continue,
                    outcome => outcome.map(|()| format!("restarted {owner} in {namespace}")),
                };
                shares.iter().for_each(|share| announce(state, share, "Restarted", &outcome));
                repeats.record(namespace, owner, &mark, outcome.is_ok(), Instant::now());
                again.push(outcome.is_err().then_some(start));
            }
            Action::Delete { namespace, pod, uid, share } => {
                let outcome = match delete(state, &namespace, &pod, uid).await {
                    Err(error) if error.is_conflict() => continue,
                    outcome => {
                        outcome.map(|()| format!("deleted Pod {pod} in {namespace}, stuck on abandoned content"))
                    }
                };
                announce(state, &share, "PodDeleted", &outcome);
                again.push(outcome.is_err().then_some(start + RETRY));
            }
        }
    }
    again.into_iter().chain([repeats.next_after(start)]).flatten().min()
}

/// Every restarting Share in each namespace that has work, so that memory follows the work and not the cluster.
fn busy_namespaces(state: &State) -> Vec<NamespaceView> {
    let (shares, mut busy) = (state.shares.restarting(), Vec::new());
    for name in state.consumers.namespaces() {
        let here: Vec<_> = shares.iter().map(|share| state.view(share, &name)).collect();
        if here.iter().any(|view| view.claim().as_ref().is_some_and(Claim::is_busy)) {
            busy.extend(here);
        }
    }
    busy
}

async fn restart(state: &State, namespace: &str, owner: &Owner, version: &str, mark: &Mark) -> Result<(), ApiError> {
    let Some(resource) = Resource::WORKLOADS.into_iter().find(|resource| *resource.kind == *owner.kind) else {
        return Ok(());
    };
    let patch = json!({
        // If the cache lags, this precondition keeps the workload from being rolled twice.
        "metadata": {"resourceVersion": version},
        "spec": {"template": {"metadata": {"annotations": {names::RESTARTED: json!(mark).to_string()}}}},
    });
    let address = resource.named(Some(namespace), &owner.name);
    let patched = state.context.client.merge_patch(&address, &patch).await?;
    state.context.metrics.restarts.inc();
    // The next pass must count it against the cap, even if its watch is slow.
    state.consumers.patched(owner, version, patched);
    Ok(())
}

async fn delete(state: &State, namespace: &str, pod: &str, uid: String) -> Result<(), ApiError> {
    let preconditions = Preconditions { uid: Some(uid), resource_version: None };
    state.context.client.delete(&Resource::POD.named(Some(namespace), pod), preconditions).await
}

fn announce(state: &State, share: &str, reason: &str, outcome: &Result<String, ApiError>) {
    let event = match outcome {
        Ok(message) => Event::normal(reason, message),
        Err(error) => Event::warning("RestartFailed", error),
    };
    state.shares.get(share).inspect(|share| state.context.events.publish(&share.id, &event));
}
