//! What a check found, and what the user can do about it.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Grade {
    Pass,
    Warning,
    Failure,
}

#[derive(Serialize)]
pub struct Finding {
    pub result: Grade,
    pub detail: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cure: String,
}

pub fn pass(detail: impl ToString) -> Finding {
    Finding { result: Grade::Pass, detail: detail.to_string(), cure: String::new() }
}

pub fn warning(detail: impl ToString, cure: impl ToString) -> Finding {
    Finding { result: Grade::Warning, cure: cure.to_string(), ..pass(detail) }
}

pub fn failure(detail: impl ToString, cure: impl ToString) -> Finding {
    Finding { result: Grade::Failure, ..warning(detail, cure) }
}

/// The cure when one of the chart's objects is missing. `own` is podshare's namespace.
pub fn reinstall(own: &str) -> String {
    let chart = concat!("dist/podshare-", env!("CARGO_PKG_VERSION"), ".tgz");
    format!("install the chart again: helm upgrade --install podshare {chart} -n {own} --reset-then-reuse-values")
}
