//! Pods created without a pause while something else happens.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use super::*;

const WORKERS: usize = 2;

/// Creates Pods in a namespace that [`env_share`] covers.
pub struct Load {
    /// The workers stop when this, the only strong reference, is dropped.
    attempts: Arc<AtomicUsize>,
    workers: Vec<JoinHandle<Vec<String>>>,
}

impl Load {
    pub fn start(c: &Client, namespace: &str) -> Self {
        wait_injected(c, namespace);
        let attempts = Arc::new(AtomicUsize::new(0));
        let worker = |_| {
            let (c, namespace, attempts) = (c.clone(), namespace.to_owned(), Arc::downgrade(&attempts));
            thread::spawn(move || {
                let mut failures = Vec::new();
                while attempts.upgrade().map(|attempts| attempts.fetch_add(1, SeqCst)).is_some() {
                    match c.try_create(pod(&namespace, &unique("load"))) {
                        Ok(reply) if has_env(&reply.object) => {}
                        Ok(reply) => failures.push(format!("not injected: {:?}", reply.warnings)),
                        Err(error) => failures.push(error),
                    }
                    // Leaves some processor time to the tests that run beside this one.
                    thread::sleep(Duration::from_millis(20));
                }
                failures
            })
        };
        Self { workers: (0..WORKERS).map(worker).collect(), attempts }
    }

    /// Waits for some more Pods, so that the present state has met the load.
    pub fn let_run(&self) {
        let wanted = self.attempts.load(SeqCst) + 4 * WORKERS;
        eventually("more Pods", || self.attempts.load(SeqCst), |attempts| *attempts >= wanted);
    }

    /// Stops, and asserts that every Pod was created and injected.
    #[track_caller]
    pub fn finish(self) {
        self.let_run();
        drop(self.attempts);
        let failures: Vec<_> = self.workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();
        assert!(failures.is_empty(), "{failures:#?}");
    }
}
