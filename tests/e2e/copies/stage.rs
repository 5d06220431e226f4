//! A cluster that one test has to itself, with a syncer that it may stop. Tests take turns, which saves start-ups.

use std::{ops::Deref, sync::Mutex};

use super::*;

static IDLE: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());

/// It has no webhook and no Share, but may have the namespaces of earlier tests.
pub struct Stage {
    syncer: Replica,
    cluster: Option<Cluster>,
}

impl Stage {
    pub fn new(syncer_flags: &[&str]) -> Self {
        let idle = IDLE.lock().unwrap().pop();
        let cluster = idle.unwrap_or_else(|| Cluster::own().audit().without_webhook().without_syncer().start());
        let syncer = cluster.spawn_syncer(syncer_flags);
        ok(syncer.wait_ready());
        Self { syncer, cluster: Some(cluster) }
    }

    pub fn syncer(&self) -> &Replica {
        &self.syncer
    }

    /// Kills the syncer, and frees its Lease so that the next need not wait.
    pub fn stop_syncer(&self) {
        self.syncer.kill();
        if self.exists("Lease", NAMESPACE, "podshare") {
            self.delete("Lease", NAMESPACE, "podshare");
        }
    }

    pub fn start_syncer(&self) {
        ok(self.syncer.restart());
    }

    /// Makes changes that the syncer does not see happen.
    pub fn while_down(&self, changes: impl FnOnce()) {
        self.stop_syncer();
        changes();
        self.start_syncer();
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.stop_syncer();
        for share in self.list("Share", "", "") {
            self.delete("Share", "", name(&share));
        }
        // Or the next test's syncer would prune their copies, and those writes would count as its own.
        for record in self.list("Secret", NAMESPACE, "podshare.dev/prune-record-of") {
            self.delete("Secret", NAMESPACE, name(&record));
        }
        IDLE.lock().unwrap().extend(self.cluster.take());
    }
}
