//! What the API server refuses at apply. Each rule is CEL where its cost allows, because CEL can name the cure.
//!
//! The length and count limits are what lets the API server bound that cost.

use schemars::Schema;
use serde_json::{Value, json};

pub const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";
const LABEL_KEY: &str = "^([a-z0-9]+((-+|[.])[a-z0-9]+)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
const LABEL_KEY_CURE: &str =
    "a key must be NAME or PREFIX/NAME, with NAME at most 63 letters, digits, '-', '_' and '.'";
const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
/// Before 1.32, Kubernetes rejects a Pod with any other name or prefix.
const VARIABLE: &str = "[_a-zA-Z][-._a-zA-Z0-9]*";
const VARIABLE_CURE: &str = "use letters, digits, '_', '-' and '.', and start with a letter or '_'";
const MOUNTS_CURE: &str = "give each mount a mountPath of its own; only a folder can be mounted inside a folder";
const KEY_CURE: &str = "may hold letters, digits, '-', '_' and '.', at most 253, and may not be '.' or start with '..'";

fn rule(schema: &mut Schema, rule: &str, message: &str) {
    let rules = schema.ensure_object().entry("x-kubernetes-validations").or_insert_with(|| json!([]));
    if let Value::Array(rules) = rules {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

fn set(schema: &mut Schema, keyword: &str, value: impl Into<Value>) {
    schema.insert(keyword.into(), value.into());
}

fn text(schema: &mut Schema, max: usize, pattern: &str, message: &str) {
    set(schema, "maxLength", max);
    rule(schema, &format!("self.matches('^{pattern}$')"), message);
}

fn within(schema: &mut Schema, pointer: &str, change: impl FnOnce(&mut Schema)) {
    if let Some(Ok(inner)) = schema.pointer_mut(pointer).map(<&mut Schema>::try_from) {
        change(inner);
    }
}

pub fn short_name() -> kube::core::Rule {
    kube::core::Rule::new("size(self.metadata.name) <= 63")
        .message("metadata.name becomes a label on each copy; use at most 63 characters")
}

pub fn dns_label(schema: &mut Schema) {
    text(schema, 63, DNS_LABEL, "use lower-case letters, digits and '-', with no '-' at either end");
}

pub fn object_name(schema: &mut Schema) {
    let message = "use lower-case letters, digits, '-' and '.', with a letter or digit at each end and around each '.'";
    text(schema, 253, &format!("{DNS_LABEL}([.]{DNS_LABEL})*"), message);
}

pub fn namespace_pattern(schema: &mut Schema) {
    text(schema, 63, "[-a-z0-9*]+", "use one namespace name: lower-case letters, digits and '-', with '*' as wildcard");
}

pub fn service_accounts(schema: &mut Schema) {
    set(schema, "maxItems", 64);
    let message = "use one ServiceAccount's name: lower-case letters, digits, '-' and '.', with '*' as wildcard";
    within(schema, "/items", |name| text(name, 253, "[-a-z0-9.*]+", message));
}

pub fn label_key(schema: &mut Schema) {
    set(schema, "maxLength", 317);
    rule(schema, &format!("self.matches('{LABEL_KEY}')"), LABEL_KEY_CURE);
}

pub fn annotations(schema: &mut Schema) {
    set(schema, "maxProperties", 64);
    rule(schema, &format!("self.all(key, key.matches('{LABEL_KEY}'))"), LABEL_KEY_CURE);
}

pub fn labels(schema: &mut Schema) {
    annotations(schema);
    let message = "a label value may hold letters, digits, '-', '_' and '.', with a letter or digit at each end";
    within(schema, "/additionalProperties", |value| {
        set(value, "maxLength", 63);
        rule(value, &format!("self.matches('{LABEL_VALUE}')"), message);
    });
}

fn is_data_key(variable: &str) -> String {
    format!("{variable}.matches('^[-._a-zA-Z0-9]{{1,253}}$') && {variable} != '.' && !{variable}.startsWith('..')")
}

pub fn data_key(schema: &mut Schema) {
    set(schema, "maxLength", 253);
    rule(schema, &is_data_key("self"), &format!("a key {KEY_CURE}"));
}

pub fn data<const MAX_KEYS: usize>(schema: &mut Schema) {
    set(schema, "maxProperties", MAX_KEYS);
    rule(schema, &format!("self.all(key, {})", is_data_key("key")), &format!("each key {KEY_CURE}"));
}

pub fn secret_type(schema: &mut Schema) {
    set(schema, "minLength", 1);
    set(schema, "maxLength", 253);
    rule(
        schema,
        "self != 'kubernetes.io/service-account-token' && self != 'bootstrap.kubernetes.io/token'",
        "token Secrets grant access to the cluster and cannot be shared; give each namespace a ServiceAccount",
    );
}

pub fn duration(schema: &mut Schema) {
    *schema = schemars::json_schema!({"type": "string", "description": schema.get("description")});
    text(schema, 32, "([0-9]{1,5}([.][0-9]{1,9})?(ns|us|ms|s|m|h))+", "write a duration such as 30s, 15m or 1h30m");
}

pub fn requirement(schema: &mut Schema) {
    rule(
        schema,
        "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
        "In and NotIn need values; Exists and DoesNotExist take none",
    );
}

/// A client without strict validation turns a misspelt `matchLabel` into an empty selector, which matches everything.
pub fn not_empty_selector(schema: &mut Schema) {
    rule(
        schema,
        "(has(self.matchLabels) && size(self.matchLabels) > 0) \
         || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
        "an empty selector would match everything; give matchLabels or matchExpressions, and check their spelling",
    );
}

/// Declares the other spellings of two fields, since the API server may drop an unknown field silently.
pub fn targets(schema: &mut Schema) {
    let mut alias = schema.pointer("/properties/namespaceLabelSelector").cloned().unwrap_or_default();
    alias["description"] = json!("Another name for namespaceLabelSelector, as in a v1beta1 ResourceDistribution.");
    within(schema, "/properties", |properties| set(properties, "namespaceSelector", alias));
    let cure = "namespaceSelector is another name for namespaceLabelSelector; give only one";
    rule(schema, "!has(self.namespaceSelector) || !has(self.namespaceLabelSelector)", cure);

    // This one is only refused. If it were dropped, a Secret would go to the namespaces that it names.
    let misspelling = json!({
        "description": "Refused: a misspelling of excludedNamespaces.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
    });
    within(schema, "/properties", |properties| set(properties, "excludeNamespaces", misspelling));
    rule(schema, "!has(self.excludeNamespaces)", "excludeNamespaces is misspelt; write excludedNamespaces");
}

/// Helm and Flux take an object with no status to be ready, but wait for one whose status is of another generation.
pub fn status(schema: &mut Schema) {
    set(schema, "default", json!({"observedGeneration": -1}));
}

pub fn inject(schema: &mut Schema) {
    rule(
        schema,
        "has(self.imagePullSecret) || has(self.envFrom) || has(self.volume) \
         || (has(self.env) && size(self.env) > 0) || (has(self.volumeMounts) && size(self.volumeMounts) > 0)",
        "give imagePullSecret, envFrom or volume, or entries in env or volumeMounts; \
         write 'envFrom: {}', since a bare 'envFrom:' is dropped",
    );
    rule(
        schema,
        &format!(
            "!has(self.volume) || !has(self.volumeMounts) || !self.volumeMounts.exists(a, {} || {})",
            blocks("a", "self.volume"),
            blocks("self.volume", "a")
        ),
        MOUNTS_CURE,
    );
}

/// Whether one mount keeps the kubelet from making another: at the same path, or inside it unless both are folders.
fn blocks(outer: &str, inner: &str) -> String {
    let [above, below] =
        [outer, inner].map(|it| format!("({it}.mountPath + ({it}.mountPath.endsWith('/') ? '' : '/'))"));
    let files = [outer, inner].map(|it| format!("(has({it}.subPath) && {it}.subPath != '')")).join(" || ");
    format!("({files} ? {below}.startsWith({above}) : {below} == {above})")
}

fn named_entries(schema: &mut Schema, max: usize) {
    set(schema, "maxItems", max);
    rule(schema, "self.all(a, self.exists_one(b, a.name == b.name))", "give each entry a name of its own");
}

pub fn env(schema: &mut Schema) {
    named_entries(schema, 64);
    within(schema, "/items", |it| rule(it, "has(self.value) != has(self.key)", "give exactly one of value and key"));
}

pub fn volume_mounts(schema: &mut Schema) {
    set(schema, "maxItems", 16);
    rule(schema, &format!("self.all(a, self.exists_one(b, {}))", blocks("a", "b")), MOUNTS_CURE);
}

pub fn registries(schema: &mut Schema) {
    set(schema, "maxItems", 64);
    let message = "give a host such as harbor.example.com, *.azurecr.io or localhost:5000, with no scheme or path";
    within(schema, "/items", |host| text(host, 253, "[-A-Za-z0-9.*]+(:[0-9]+)?", message));
}

pub fn env_prefix(schema: &mut Schema) {
    text(schema, 253, &format!("({VARIABLE})?"), VARIABLE_CURE);
}

pub fn env_name(schema: &mut Schema) {
    text(schema, 253, VARIABLE, VARIABLE_CURE);
}

/// Status repeats each value up to three times, and every Pod once for each container.
pub fn env_value(schema: &mut Schema) {
    text(schema, 4096, r"[^\\x00]*", "a variable cannot hold a NUL character");
}

pub fn mount_path(schema: &mut Schema) {
    text(schema, 4096, "(/|[A-Za-z]:).+", "give an absolute path below the root, such as /etc/app");
}

pub fn sub_path(schema: &mut Schema) {
    text(
        schema,
        253,
        "(([.]?[-_a-zA-Z0-9])[-._a-zA-Z0-9]*)?",
        "give one key of the object, with no '/' and no leading '..'",
    );
}

pub fn pattern(schema: &mut Schema) {
    set(schema, "minLength", 1);
    set(schema, "maxLength", 1024);
    // Either answer will do: what fails the rule is a pattern that cannot be compiled.
    rule(
        schema,
        "''.matches(self) in [true, false]",
        "write a regular expression, without look-around or back-references",
    );
}

pub fn wave_name(schema: &mut Schema) {
    dns_label(schema);
    rule(schema, "self != 'rest' && self != 'all'", "rest and all are reserved; give the wave another name");
}

pub fn query(schema: &mut Schema) {
    set(schema, "minLength", 1);
    set(schema, "maxLength", crate::Wave::LONGEST_QUERY);
    rule(schema, &format!("!self.matches(r'{}')", crate::Wave::BOOL_MODIFIER), crate::Wave::NO_BOOL);
}

pub fn waves(schema: &mut Schema) {
    named_entries(schema, 16);
}

pub fn inline_object(schema: &mut Schema) {
    rule(schema, "!has(self.apiVersion) || self.apiVersion == 'v1'", "apiVersion must be v1");
    rule(
        schema,
        "self.kind == 'Secret' || !(has(self.stringData) || has(self.type))",
        "a ConfigMap has no stringData or type; use data, or kind Secret",
    );
    rule(schema, "self.kind == 'ConfigMap' || !has(self.binaryData)", "a Secret has no binaryData; use data");
}

pub fn share(schema: &mut Schema) {
    let is_secret = |spec: &str| {
        format!(
            "(has({spec}.resource) ? {spec}.resource.kind == 'Secret' : has({spec}.source) && {spec}.source.kind == 'Secret')"
        )
    };
    let (secret, pulls) = (is_secret("self"), "has(self.inject) && has(self.inject.imagePullSecret)");
    rule(schema, "has(self.resource) != has(self.source)", "give exactly one of resource and source");
    rule(schema, &format!("{secret} == {}", is_secret("oldSelf")), "the kind cannot change; make a new Share");
    rule(schema, &format!("{secret} || !({pulls})"), "inject.imagePullSecret needs a Secret; use envFrom or volume");
    rule(
        schema,
        &format!("{secret} || !has(self.serviceAccounts) || size(self.serviceAccounts) == 0"),
        "serviceAccounts lists the copy as a pull secret, so it needs a Secret",
    );
    rule(
        schema,
        &format!("{secret} || !has(self.copy) || !has(self.copy.type)"),
        "copy.type is for Secrets; remove it",
    );
    rule(
        schema,
        &format!("!({pulls} && has(self.copy) && has(self.copy.versioned) && self.copy.versioned)"),
        "running Pods must get a pull secret's new password; remove copy.versioned",
    );
    keeps_immutable_content(schema);
}

fn keeps_immutable_content(schema: &mut Schema) {
    let same = |field: &str| {
        let [new, old] = ["self", "oldSelf"].map(|spec| format!("{spec}.resource.{field}"));
        format!("(has({new}) ? has({old}) && {new} == {old} : !has({old}))")
    };
    let [name, old_name] = ["self", "oldSelf"]
        .map(|it| format!("(has({it}.copy) && has({it}.copy.name) ? {it}.copy.name : {it}.resource.metadata.name)"));
    let ways_out = [
        "!has(self.resource) || !has(oldSelf.resource)".into(),
        "!has(oldSelf.resource.immutable) || !oldSelf.resource.immutable".into(),
        "(has(self.copy) && has(self.copy.versioned) && self.copy.versioned)".into(),
        format!("{name} != {old_name}"),
        format!("({})", ["data", "binaryData", "stringData"].map(same).join(" && ")),
    ];
    let message = "nodes keep an immutable object cached, so new Pods would get the old content; \
                   set copy.versioned, or another copy.name";
    rule(schema, &ways_out.join(" || "), message);
}

pub fn member_share(schema: &mut Schema) {
    rule(
        schema,
        "!has(self.rollout) || !has(self.rollout.pinnedRevision)",
        "members number their revisions themselves; move pinnedRevision to the FleetShare's own rollout",
    );
    // These may hold cluster templates; each member checks the result.
    within(schema, "/properties/copy/properties/labels/additionalProperties", |value| {
        *value = schemars::json_schema!({"type": "string"});
    });
}

pub fn fleet_share(schema: &mut Schema) {
    rule(
        schema,
        "has(self.clusterSelector) != (has(self.allClusters) && self.allClusters)",
        "give exactly one of clusterSelector and 'allClusters: true'",
    );
}

pub fn opaque(schema: &mut Schema) {
    schema.remove("additionalProperties");
    set(schema, "x-kubernetes-preserve-unknown-fields", true);
}
