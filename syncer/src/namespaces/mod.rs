//! Carries out Shares: a loop keyed by (Share, namespace), fed by watches and by each Share's keeper.

mod audience;
mod budget;
mod copies;
mod prune;
mod queue;
mod restarts;
mod shares;
mod state;
mod unwanted;
mod watches;
mod worker;
mod writer;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use self::{
    budget::Budget,
    prune::Pruner,
    queue::{Lane, Queue},
    state::State,
};
use crate::{
    Context,
    controller::{self, Inventories},
    digest_key::StoredKey,
};

/// Writes in flight. The urgent lane has slots of its own, so that no fan-out keeps a new namespace waiting.
const SLOTS: [(Lane, usize); 2] = [(Lane::Urgent, 8), (Lane::Bulk, 32)];

/// What the tasks of this module share.
struct Engine {
    context: Arc<Context>,
    key: StoredKey,
    state: Mutex<State>,
    queue: Queue,
    pruner: Pruner,
    budget: Mutex<Budget>,
    /// Notified when there may be a workload to restart.
    restarts: Notify,
}

/// Serves every Share until it is dropped.
pub async fn run(context: Arc<Context>, key: StoredKey, inventories: Inventories) {
    let engine = Arc::new(Engine {
        key,
        state: Mutex::default(),
        queue: Queue::new(&context.metrics),
        pruner: Pruner::default(),
        budget: Mutex::new(Budget::new(context.args.write_budget)),
        restarts: Notify::new(),
        context: context.clone(),
    });
    let mut tasks = JoinSet::new();
    // Nothing is planned from a partial view.
    watches::start(&engine, &mut tasks).await;
    for (lane, slots) in SLOTS {
        for _ in 0..slots {
            tasks.spawn(worker::run(engine.clone(), lane));
        }
    }
    tasks.spawn(restarts::run(engine.clone()));
    prune::start(&engine, &mut tasks);
    tokio::join!(
        engine.queue.run_timers(),
        engine.follow_sources(),
        controller::supervise(context, engine.clone(), inventories)
    );
}
