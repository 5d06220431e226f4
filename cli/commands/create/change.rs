//! The flags that say how a change is checked, and how it spreads.

use podshare_api::{Approval, Format, OnFailure, Selector, Validation};
use serde_json::{Value, json};

use super::value::{key_value, one_of};

#[derive(clap::Args)]
pub struct Checks {
    /// These keys must exist, and not be empty
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    validate_key: Vec<String>,

    /// A key must parse as JSON, YAML or PEM
    #[arg(long, value_name = "KEY=FORMAT", value_delimiter = ',', value_parser = key_format)]
    validate_format: Vec<(String, Format)>,

    /// A key must match as a whole; may be repeated
    #[arg(long, value_name = "KEY=REGEX", value_parser = key_value)]
    validate_pattern: Vec<(String, String)>,
}

#[derive(clap::Args)]
pub struct Rollout {
    /// Restart workloads when the content changes
    #[arg(long)]
    restart: bool,

    /// How many workloads may be rolling at once [default: 5]
    #[arg(long, value_name = "NUMBER")]
    max_concurrent_restarts: Option<u32>,

    /// How many workloads may fail in a wave [default: 0]
    #[arg(long, value_name = "NUMBER")]
    max_unhealthy: Option<u32>,

    /// A wave of namespaces, or of a FleetShare's clusters, such as canary:ring=canary; repeat it in their order
    #[arg(long, value_name = "NAME:SELECTOR", value_parser = wave)]
    wave: Vec<(String, Selector)>,

    /// How long each wave must stay healthy [default: 1m]
    #[arg(long, value_name = "DURATION", requires = "wave")]
    soak: Option<String>,

    /// With Manual, each wave waits for podshare rollout approve [default: Automatic]
    #[arg(long, value_name = "MODE", requires = "wave", ignore_case = true)]
    #[arg(value_parser = one_of::<Approval>(&["Automatic", "Manual"]))]
    approval: Option<Approval>,

    /// How long a wave may be unhealthy without progress [default: 10m]
    #[arg(long, value_name = "DURATION")]
    progress_deadline: Option<String>,

    /// What happens past that deadline [default: Halt]
    #[arg(long, value_name = "ACTION", ignore_case = true, value_parser = one_of::<OnFailure>(&["Halt", "Rollback"]))]
    on_failure: Option<OnFailure>,
}

impl Checks {
    /// The spec's `validations`.
    pub fn spec(self) -> Vec<Validation> {
        let of = |key| Validation { key, ..Validation::default() };
        let formats = self.validate_format.into_iter().map(|(key, it)| Validation { format: Some(it), ..of(key) });
        let patterns = self.validate_pattern.into_iter().map(|(key, it)| Validation { pattern: Some(it), ..of(key) });
        self.validate_key.into_iter().map(of).chain(formats).chain(patterns).collect()
    }
}

impl Rollout {
    /// Adds the fields to a manifest's `spec`. That is done in JSON, since the typed spec would print `15m` in seconds.
    pub fn add_to(self, spec: &mut Value) {
        let wave = |(name, selector)| json!({"name": name, "selector": selector, "soak": self.soak, "approval": self.approval});
        let waves = (!self.wave.is_empty()).then(|| Value::from_iter(self.wave.into_iter().map(wave)));
        let order = json!({"waves": waves, "progressDeadline": self.progress_deadline, "onFailure": self.on_failure});
        let restarts = json!({
            "restart": self.restart.then_some(true),
            "maxConcurrentRestarts": self.max_concurrent_restarts,
            "maxUnhealthy": self.max_unhealthy,
        });
        let add = |spec: &mut Value, fields: Value| {
            if fields.as_object().is_some_and(|fields| !fields.values().all(Value::is_null)) {
                json_patch::merge(&mut spec["rollout"], &fields);
            }
        };
        add(spec, order);
        add(if spec["share"].is_null() { spec } else { &mut spec["share"] }, restarts);
    }
}

fn key_format(text: &str) -> Result<(String, Format), &'static str> {
    let (key, format) = key_value(text)?;
    Ok((key, serde_json::from_value(format.to_uppercase().into()).or(Err("FORMAT is JSON, YAML or PEM"))?))
}

fn wave(text: &str) -> Result<(String, Selector), &'static str> {
    let (name, selector) = text.split_once(':').ok_or("write NAME:SELECTOR, such as canary:ring=canary")?;
    Ok((name.into(), selector.parse()?))
}
