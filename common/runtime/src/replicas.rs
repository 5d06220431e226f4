//! Keeps a webhook ready while the syncer beside it crashes whenever it leads, as when it runs out of memory.
//!
//! A Pod is unready while any of its containers is down. If each standby took over in turn, each would crash in turn,
//! and no Pod could be created anywhere. So the last ready replica does not follow a leader that has crashed.

use serde_json::Value;

use crate::{ApiError, Client, Resource};

/// One of the chart's Pods that serve the webhook.
pub struct Replica {
    name: String,
    is_ready: bool,
    is_syncer_down: bool,
}

pub async fn list(client: &Client, namespace: &str) -> Result<Vec<Replica>, ApiError> {
    let query =
        Resource::POD.within(namespace).labels("app.kubernetes.io/name=podshare,app.kubernetes.io/component=webhook");
    client.list(&query, |pod: Value| Replica::new(&pod)).await
}

impl Replica {
    fn new(pod: &Value) -> Self {
        let status = |list: &str| pod["status"][list].as_array().into_iter().flatten();
        let stays = pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] == "Running";
        let is_down = |container: &Value| container["name"] == "syncer" && container["state"]["running"].is_null();
        Self {
            name: pod["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
            is_ready: stays && status("conditions").any(|it| it["type"] == "Ready" && it["status"] == "True"),
            is_syncer_down: stays && status("containerStatuses").any(is_down),
        }
    }
}

/// Whether the replica `own` must not take over from `holder`: the holder's syncer has crashed, and no other replica is
/// ready. A holder whose node was lost has not crashed, so even the last replica takes over from it.
pub fn must_stand_by(replicas: &[Replica], own: &str, holder: &str) -> bool {
    let others = || replicas.iter().filter(|replica| replica.name != own);
    others().any(|replica| replica.name == holder && replica.is_syncer_down)
        && !others().any(|replica| replica.is_ready)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replica(name: &str, ready: &str, syncer: &str) -> Replica {
        Replica::new(&json!({"metadata": {"name": name}, "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": ready}],
            "containerStatuses": [{"name": "syncer", "state": {syncer: {}}}],
        }}))
    }

    #[test]
    fn only_the_last_ready_replica_stands_by_and_only_after_a_crash() {
        let (ready, crashed) = (|name| replica(name, "True", "running"), |name| replica(name, "False", "waiting"));
        assert!(must_stand_by(&[crashed("a"), ready("b")], "b", "a"));
        assert!(!must_stand_by(&[crashed("a"), ready("b"), ready("c")], "b", "a"), "another is ready");
        assert!(!must_stand_by(&[ready("a"), ready("b")], "b", "a"), "the holder is back");
        assert!(!must_stand_by(&[replica("a", "False", "running"), ready("b")], "b", "a"), "its node is lost");
        assert!(!must_stand_by(&[ready("b")], "b", "a"), "its Pod is gone");
        assert!(!must_stand_by(&[crashed("a")], "a", "a"), "a lone replica follows itself");
    }
}
