//! Words for decisions that the pure rules have already made.

use podshare_api::{Inject, Namespace, Scope, Targets, names};
use podshare_inject::Verdict;

use crate::output::{Line, Tone, some_of};

/// Why injection is off for a namespace, and the cure; `None` if it is on.
pub fn injection_off(scope: &Scope, namespace: &Namespace) -> Option<String> {
    let name = &namespace.name;
    match namespace.labels.get(names::INJECT) {
        _ if scope.injects(namespace) => None,
        _ if !scope.watches(name) => Some(format!("namespace {name} is not in the chart's watchNamespaces")),
        _ if scope.never_injects(name) => Some(format!("namespace {name} is a system or excluded namespace")),
        _ if scope.is_asked_by(namespace) => {
            Some(format!("namespace {name} does not match the webhook's namespaceSelector, {}", scope.selector))
        }
        Some(value) => {
            Some(format!("namespace {name} has the label {}={value}, not {}", names::INJECT, names::ENABLED))
        }
        None => Some(format!("namespace {name} lacks the label {}={}", names::INJECT, names::ENABLED)),
    }
}

/// Why a namespace is no target; `None` if it is one.
pub fn no_target(targets: &Targets, scope: &Scope, namespace: &Namespace) -> Option<String> {
    let name = &namespace.name;
    if targets.selects(namespace, scope) {
        None
    } else if namespace.terminating {
        Some(format!("namespace {name} is being deleted"))
    } else if !scope.watches(name) {
        injection_off(scope, namespace)
    } else if targets.excluded_namespaces.contains(name) {
        Some(format!("targets.excludedNamespaces names {name}"))
    } else {
        Some(format!("{name} is no target; the targets are {}", self::targets(targets)))
    }
}

/// A Share's targets, as a phrase.
pub fn targets(targets: &Targets) -> String {
    let [included, excluded] =
        [&targets.included_namespaces, &targets.excluded_namespaces].map(|names| some_of(names.iter()));
    let labels = targets.namespace_label_selector.to_string();
    let parts = [
        targets.all_namespaces.then(|| "all namespaces".to_owned()),
        targets.injected_namespaces.then(|| "namespaces with injection on".to_owned()),
        (!labels.is_empty()).then(|| format!("namespaces with {labels}")),
        (!included.is_empty()).then_some(included),
    ];
    match parts.into_iter().flatten().collect::<Vec<_>>().join(" and ") {
        nothing if nothing.is_empty() => "none".into(),
        included if excluded.is_empty() => included,
        included => format!("{included}, except {excluded}"),
    }
}

/// What a Share adds to Pods, as a phrase; empty if it only distributes.
pub fn injects(inject: Option<&Inject>) -> String {
    let Some(inject) = inject else { return String::new() };
    let parts = [
        inject.image_pull_secret.as_ref().map(|_| "imagePullSecret".to_owned()),
        (!inject.env.is_empty()).then(|| format!("env {}", some_of(inject.env.iter().map(|it| &it.name)))),
        inject.env_from.as_ref().map(|_| "envFrom".to_owned()),
        inject.mounts().next().map(|_| format!("volume at {}", some_of(inject.mounts().map(|it| &it.mount_path)))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The sign for a Share that a Pod uses.
pub fn yes() -> Line {
    Tone::Good.of("✓ ")
}

/// The sign for a Share that is not meant for a Pod.
pub fn no() -> Line {
    Tone::Faint.of("- ")
}

/// The sign for something that is missing or wrong.
pub fn alert() -> Line {
    Tone::Warning.of("! ")
}

/// The line for the targets that fail for one cause.
pub fn failure(reason: &str, targets: String, message: &str) -> Line {
    Tone::Bad.of(format!("! {reason}")) + format!(" in {targets}: {message}")
}

/// A table's row for one Share's verdict on a Pod.
pub fn verdict(share: &str, verdict: &Verdict) -> [Line; 2] {
    let sign = match verdict {
        Verdict::Injected(_) | Verdict::OwnReference(_) => yes(),
        Verdict::NotWanted(_) => no(),
        Verdict::Skipped { .. } => alert(),
    };
    [sign + share, verdict.into()]
}
