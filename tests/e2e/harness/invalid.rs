//! The cases of `tests/fixtures/invalid-shares.yaml`.

use super::*;

/// A Share or FleetShare that must be refused.
pub struct Invalid {
    pub case: String,
    pub manifest: Value,
    /// The field that the refusal must name.
    pub field: String,
    /// Words that the refusal must hold.
    pub cure: String,
}

/// The Share, or the FleetShare, that the cases spoil.
pub fn valid_share(fleet: bool) -> Value {
    let spec = json!({
        "resource": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "env"}, "data": {"A": "b"}},
        "targets": {"injectedNamespaces": true},
    });
    if fleet {
        merged(share("valid", json!({"allClusters": true, "share": spec})), "kind: FleetShare")
    } else {
        share("valid", spec)
    }
}

/// Every case.
pub fn invalid_shares() -> Vec<Invalid> {
    let invalid = |entry: &Value| {
        let name = entry["name"].as_str().unwrap_or("invalid");
        let patch = json!({"metadata": {"name": name}, "spec": entry.get("spec").unwrap_or(&json!({}))});
        let [case, field, cure] = ["case", "field", "cure"].map(|key| entry[key].as_str().expect(key).to_owned());
        Invalid { case, manifest: merged(valid_share(entry["fleet"] == true), patch), field, cure }
    };
    include_str!("../../fixtures/invalid-shares.yaml").value().as_array().unwrap().iter().map(invalid).collect()
}
