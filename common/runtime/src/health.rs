//! Readiness: named checks that must all pass.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// How long a check keeps passing while API calls fail. Otherwise a restart of the API server would make every webhook
/// replica unready at once.
const PATIENCE: Duration = Duration::from_secs(30);

/// The checks behind `/readyz`.
#[derive(Clone, Debug, Default)]
pub struct Health {
    checks: Arc<Mutex<Vec<Weak<Mutex<State>>>>>,
}

/// One condition of readiness. It is removed from `/readyz` when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Check {
    state: Arc<Mutex<State>>,
    health: Health,
}

#[derive(Debug)]
struct State {
    name: String,
    problem: Option<String>,
    errors_since: Option<Instant>,
    logged: Option<String>,
}

impl Health {
    /// Adds a check, which fails until [`Check::ok`].
    pub fn check(&self, name: impl Into<String>) -> Check {
        let state = State { name: name.into(), problem: Some("starting".into()), errors_since: None, logged: None };
        let state = Arc::new(Mutex::new(state));
        let mut checks = self.checks.lock();
        checks.retain(|check| check.strong_count() > 0);
        checks.push(Arc::downgrade(&state));
        Check { state, health: self.clone() }
    }

    /// One line for each failing check; none when the process is ready.
    pub fn problems(&self) -> Vec<String> {
        let checks: Vec<_> = self.checks.lock().iter().filter_map(Weak::upgrade).collect();
        if checks.is_empty() {
            return vec!["starting".into()];
        }
        let line = |state: &State| state.problem.as_ref().map(|problem| format!("{}: {problem}", state.name));
        checks.iter().filter_map(|check| line(&check.lock())).collect()
    }
}

impl Check {
    /// A check that does not affect readiness. Its failures are still logged.
    pub fn detached() -> Self {
        Health::default().check("watch")
    }

    /// Another check of the same name.
    pub(crate) fn sibling(&self) -> Self {
        let name = self.state.lock().name.clone();
        self.health.check(name)
    }

    /// Passes from now on.
    pub fn ok(&self) {
        let mut state = self.state.lock();
        (state.problem, state.errors_since) = (None, None);
        if state.logged.take().is_some() {
            tracing::info!(check = state.name, "recovered");
        }
    }

    /// Passes from now on, but logs a problem that can wait.
    pub fn warn(&self, message: impl Display) {
        let mut state = self.state.lock();
        state.log(message);
        (state.problem, state.errors_since) = (None, None);
    }

    /// Fails from now on, with a message for `/readyz` and the log.
    pub fn fail(&self, message: impl Display) {
        let mut state = self.state.lock();
        state.problem = Some(state.log(message));
    }

    /// Fails at once if the error needs a person, and otherwise if errors go on for a while.
    pub fn report(&self, error: impl Display, needs_person: bool) {
        let mut state = self.state.lock();
        let message = state.log(error);
        let lasting = state.errors_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        if lasting || state.problem.is_some() || needs_person {
            state.problem = Some(message);
        }
    }

    /// Why the check fails, if it does.
    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }
}

impl State {
    /// Logs a message once, however often the retries meet it.
    fn log(&mut self, message: impl Display) -> String {
        let message = message.to_string();
        if self.logged.as_ref() != Some(&message) {
            tracing::warn!(check = self.name, "{message}");
            self.logged = Some(message.clone());
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_only_while_every_living_check_passes() {
        let health = Health::default();
        assert_eq!(health.problems(), ["starting"]);
        let (shares, lease) = (health.check("shares"), health.check("lease"));
        shares.ok();
        assert_eq!(health.problems(), ["lease: starting"]);
        lease.fail("forbidden");
        assert_eq!(health.problems(), ["lease: forbidden"]);
        drop(lease);
        Check::detached().fail("elsewhere");
        assert!(health.problems().is_empty());
    }
}
