//! Makes the restarts that are planned. Pods and workloads are watched only while some Share follows its consumers.

mod missed;
mod repeats;
mod watch;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::Timestamp;
use podshare_plan::{
    consumer::{
        Key, Observed,
        restart::{self, Deletion, Plan, Restart},
    },
    event::Event,
};
use podshare_runtime::ApiError;
use tokio_util::task::AbortOnDropHandle;

pub use self::missed::{Missed, mend};
use self::repeats::Repeats;
use super::{cache::Consumers, state::State};
use crate::{consumers, events::Subject};

const PACE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(state: Arc<State>) {
    let (mut watching, mut repeats) = (None::<AbortOnDropHandle<()>>, Repeats::default());
    loop {
        if !state.shares.following().is_empty() {
            watching.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(watch::run(state.clone()))));
        } else if let Some(task) = watching.take() {
            task.abort();
            let _cancelled = task.await;
            *state.consumers.lock() = Consumers::default();
        }
        warn_of_unknown_values(&state);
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
    let (start, now) = (Instant::now(), Timestamp::now());
    let Plan { restarts, deletions, again } = {
        let Consumers { index, surveys, .. } = &*state.consumers.lock();
        restart::plan(&Vec::from_iter(surveys.values()), index, |restart| repeats.allows(restart, start), now)
    };
    let mut again = vec![again.map(|time| start + Duration::try_from(now.duration_until(time)).unwrap_or_default())];
    for planned in restarts {
        if has_changed(state, &planned.key, planned.shares.iter().map(|(share, _)| share)) {
            return Some(start);
        }
        let outcome = match make(state, &planned).await {
            Err(error) if error.is_passing() => {
                again.push(Some(start));
                continue;
            }
            outcome => outcome,
        };
        repeats.record(&planned, outcome.is_ok(), Instant::now());
        again.push(outcome.is_err().then_some(start));
        let mut consumers = state.consumers.lock();
        let known = consumers.index.get(&planned.key).and_then(|consumer| consumer.workload.as_ref());
        match outcome {
            // The next pass must count it against the cap, even if its watch is slow.
            Ok(patched) if known.is_some_and(|it| *it.version == planned.version) => {
                drop(consumers.index.insert(patched, now))
            }
            Err(error) if error.is_refusal() => consumers.index.deny(&planned.key),
            _ => {}
        }
        let news = consumers.update(&[planned.key], false);
        drop(consumers);
        watch::tell(state, news);
    }
    for deletion in deletions {
        let is_done = !has_changed(state, &deletion.key, [&deletion.share])
            && delete(state, &deletion, "stuck on abandoned content").await;
        again.push((!is_done).then_some(start + RETRY));
    }
    again.into_iter().chain([repeats.next_after(start)]).flatten().min()
}

/// Whether a copy of one of these Shares has changed since the workload was judged. The survey then has the news.
fn has_changed<'a>(state: &State, key: &Key, shares: impl IntoIterator<Item = &'a String>) -> bool {
    let mut shares = shares.into_iter().map(|share| state.shares.get(share));
    shares.any(|share| share.is_none_or(|share| state.survey(&share, &state.view(&share, &key.namespace))))
}

/// Makes a restart, and tells the workload and the Shares.
async fn make(state: &State, restart: &Restart) -> Result<Observed, ApiError> {
    let outcome = consumers::restart(&state.context.client, restart).await;
    let event = match &outcome {
        Err(error) if error.is_passing() => return outcome,
        Err(error) => Event::warning("RestartFailed", format!("{}: {error}", restart.key)),
        Ok(_) => {
            state.context.metrics.restarts.inc();
            state.context.events.publish(Subject::workload(&restart.key, &restart.uid), &restart.event());
            Event::normal("Restarted", format!("restarted {}", restart.key))
        }
    };
    restart.shares.iter().for_each(|(share, _)| announce(state, share, &event));
    outcome
}

/// Returns whether the Pod is gone.
async fn delete(state: &State, deletion: &Deletion, why: &str) -> bool {
    let Deletion { key, pod, share, .. } = deletion;
    let event = match consumers::delete(&state.context.client, deletion).await {
        Err(error) if error.is_conflict() => return true,
        Err(error) if error.is_throttled() => return false,
        Err(error) => Event::warning("RestartFailed", error),
        Ok(()) => Event::normal("PodDeleted", format!("deleted Pod {pod} in {}, {why}", key.namespace)),
    };
    announce(state, share, &event);
    !event.is_warning
}

fn warn_of_unknown_values(state: &State) {
    let mut warnings = BTreeSet::new();
    let mut consumers = state.consumers.lock();
    let Consumers { index, surveys, .. } = &mut *consumers;
    for (share, survey) in surveys {
        for key in std::mem::take(&mut survey.unwarned) {
            let uid = index.get(&key).and_then(|it| Some(it.workload.as_ref()?.uid.clone()));
            let value = survey.finding(&key).and_then(|finding| finding.unknown_value.clone());
            warnings.extend(uid.zip(value).map(|(uid, value)| (share.clone(), key, uid, value)));
        }
    }
    drop(consumers);
    warnings.iter().for_each(|(share, key, uid, value)| warn_of_unknown_value(state, share, key, uid, value));
}

fn warn_of_unknown_value(state: &State, share: &str, key: &Key, uid: &str, value: &str) {
    let event = restart::unknown_value(key, value);
    state.context.events.publish(Subject::workload(key, uid), &event);
    announce(state, share, &event);
}

fn announce(state: &State, share: &str, event: &Event) {
    state.shares.get(share).inspect(|share| state.context.events.publish(&share.id, event));
}
