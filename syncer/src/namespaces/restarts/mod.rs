//! Makes the restarts that are planned. Pods and workloads are watched only while some Share restarts them.

mod claim;
mod repeats;
mod watch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Timestamp, names};
use podshare_plan::restart::{self, Action, Mark, Owner, Workload};
use podshare_runtime::{ApiError, EventType, Preconditions, Resource};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use self::repeats::Repeats;
use super::Engine;
use crate::controller::tell;

const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(engine: Arc<Engine>) {
    let (mut watching, mut repeats) = (None::<AbortOnDropHandle<()>>, Repeats::default());
    loop {
        let wanted = engine.state.lock().restarting().next().is_some();
        if wanted {
            watching.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(watch::run(engine.clone()))));
        } else if let Some(task) = watching.take() {
            task.abort();
            let _cancelled = task.await;
            engine.state.lock().tenants = None;
        }
        let again = pass(&engine, &mut repeats).await;
        tokio::time::sleep(PACE).await;
        tokio::select! {
            () = engine.restarts.notified() => {}
            () = tokio::time::sleep_until(again.unwrap_or_else(Instant::now).into()), if again.is_some() => {}
        }
    }
}

/// Returns when to look again, if time alone can change the answer.
async fn pass(engine: &Engine, repeats: &mut Repeats) -> Option<Instant> {
    let start = Instant::now();
    let (actions, settling) = {
        let state = engine.state.lock();
        let claims = state.claims();
        let may_restart = |namespace: &str, owner: &Owner, mark: &Mark| repeats.allows(namespace, owner, mark, start);
        (restart::plan(&claims, may_restart, Timestamp::now()), claims.iter().any(|claim| !claim.settled))
    };
    let mut again = vec![settling.then_some(start)];
    for action in actions {
        match action {
            Action::Restart { namespace, owner, version, mark, shares } => {
                let outcome = match restart(engine, &namespace, &owner, &version, &mark).await {
                    // The workload has changed, and its watch is about to say so.
                    Err(error) if error.is_conflict() || error.is_not_found() => continue,
                    outcome => outcome.map(|()| format!("restarted {owner} in {namespace}")),
                };
                shares.iter().for_each(|share| announce(engine, share, "Restarted", &outcome));
                repeats.record(namespace, owner, &mark, outcome.is_ok(), Instant::now());
                again.push(outcome.is_err().then_some(start));
            }
            Action::Delete { namespace, pod, uid, share } => {
                let outcome = match delete(engine, &namespace, &pod, uid).await {
                    Err(error) if error.is_conflict() => continue,
                    outcome => {
                        outcome.map(|()| format!("deleted Pod {pod} in {namespace}, stuck on abandoned content"))
                    }
                };
                announce(engine, &share, "PodDeleted", &outcome);
                again.push(outcome.is_err().then_some(start + RETRY));
            }
        }
    }
    again.into_iter().chain([repeats.next_after(start)]).flatten().min()
}

async fn restart(engine: &Engine, namespace: &str, owner: &Owner, version: &str, mark: &Mark) -> Result<(), ApiError> {
    let Some(resource) = Resource::WORKLOADS.into_iter().find(|resource| *resource.kind == *owner.kind) else {
        return Ok(());
    };
    let patch = json!({
        // With a view that lags, this is what keeps a workload from being rolled twice.
        "metadata": {"resourceVersion": version},
        "spec": {"template": {"metadata": {"annotations": {names::RESTARTED: json!(mark).to_string()}}}},
    });
    let address = resource.named(Some(namespace), &owner.name);
    let patched: Workload = engine.context.client.merge_patch(&address, &patch).await?;
    engine.context.metrics.restarts.inc();
    // The next pass must count it against the cap, even if its watch is slow.
    let mut state = engine.state.lock();
    let known = state.tenants.as_mut().and_then(|all| all.get_mut(namespace)?.workloads.get_mut(owner));
    if let Some(known) = known.filter(|known| *known.version == *version) {
        *known = patched;
    }
    Ok(())
}

async fn delete(engine: &Engine, namespace: &str, pod: &str, uid: String) -> Result<(), ApiError> {
    let preconditions = Preconditions { uid: Some(uid), resource_version: None };
    engine.context.client.delete(&Resource::POD.named(Some(namespace), pod), preconditions).await
}

fn announce(engine: &Engine, share: &str, reason: &str, outcome: &Result<String, ApiError>) {
    let Some(order) = engine.state.lock().shares.get(share).and_then(|served| served.order.clone()) else { return };
    let (context, identity) = (&engine.context, &order.assignment.object.identity);
    match outcome {
        Ok(message) => tell(context, identity, EventType::Normal, reason, message),
        Err(error) => tell(context, identity, EventType::Warning, "RestartFailed", &error.to_string()),
    }
}
