//! Carries out Shares: a work queue keyed by (Share, namespace), fed by watches and by each Share's assignment.
//!
//! Whoever changes a cache queues the keys that this affects afterwards, and a worker reads the caches only once it has
//! taken its key. So no change is missed, though each cache has a lock of its own.

mod accounts;
mod cache;
mod deletion;
mod desired;
mod prune;
mod queue;
mod restarts;
mod state;
mod targets;
mod watches;
mod worker;
mod writer;

use std::sync::Arc;

use tokio::task::JoinSet;

use self::{queue::Lane, state::State};
use crate::{context::Context, controller, digest_key::StoredKey, store::Histories};

/// The urgent lane has slots of its own, so that no fan-out keeps a new namespace waiting.
const SLOTS: [(Lane, usize); 2] = [(Lane::Urgent, 16), (Lane::Bulk, 64)];

/// Serves every Share until it is dropped.
pub async fn run(context: Arc<Context>, key: StoredKey, histories: Histories) {
    let (state, mut tasks) = (Arc::new(State::new(context.clone(), key)), JoinSet::new());
    // Nothing is planned from a partial view.
    watches::start(&state, &mut tasks).await;
    let own = state.clone();
    state.queue.start(&mut tasks, SLOTS, move |key, lane| worker::run(own.clone(), key, lane));
    tasks.spawn(restarts::run(state.clone()));
    tasks.spawn(restarts::mend(state.clone()));
    prune::start(&state, &mut tasks);
    tokio::join!(watches::follow_readers(&state), controller::run(context, state.clone(), histories));
}
