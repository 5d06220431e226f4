//! Sorts documents into the kinds that the commands need, and refuses what the API server would.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use anyhow::{Error, Result, bail, ensure};
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use podshare_api::{Content, Digest, FleetShare, Kind, Namespace, Object, ObjectRef, Share, ShareSpec, names};
use serde_json::{Value, json};

use crate::{
    cluster::Tracked,
    input::{
        Document, Files,
        schema::{NAME_RULE, Schema},
    },
    json::text_at,
    model::{self, workload},
};

/// An object, with the document that it came from.
pub struct Written<T> {
    pub object: T,
    pub document: Document,
}

/// The objects of some files.
#[derive(Default)]
pub struct Manifests {
    /// Shares by name, and then FleetShares.
    pub shares: Vec<Written<Tracked>>,
    pub namespaces: Vec<Namespace>,
    /// Secrets and ConfigMaps, as the API server would store them.
    pub objects: BTreeMap<ObjectRef, Object>,
    /// Each Pod, and the Pod that each workload would make.
    pub pods: Vec<Written<Value>>,
    /// By namespace and name.
    pub accounts: workload::Accounts,
    /// OpenKruise's ResourceDistributions, which only `migrate` looks into.
    pub distributions: Vec<Document>,
    /// The kinds that mean nothing to a running podshare.
    pub skipped: BTreeSet<String>,
}

/// Several errors, each to be told on a line of its own.
#[derive(Debug, derive_more::Display)]
#[display("{}", _0.iter().map(|error| format!("{error:#}; ")).collect::<String>())]
pub struct Errors(pub Vec<Error>);

impl std::error::Error for Errors {}

impl Manifests {
    /// Reads, sorts and checks the objects of some files. `namespace` is for those that name none.
    pub fn read(files: &Files, namespace: &str) -> Result<Self> {
        let schemas: [LazyCell<Schema>; 2] =
            [LazyCell::new(Schema::of::<Share>), LazyCell::new(Schema::of::<FleetShare>)];
        let (mut manifests, mut places, mut errors) = (Self::default(), BTreeMap::new(), Vec::new());
        files.read(&mut |mut document| {
            let added = role(&document).and_then(|role| {
                let Some(role) = role else {
                    manifests.skipped.insert(document.type_meta().1.to_owned());
                    return Ok(());
                };
                let namespace = settle_namespace(&mut document, role, namespace)?;
                if is_repeated(&document, &namespace, &mut places)? {
                    return Ok(());
                }
                manifests.add(role, document, namespace, &schemas)
            });
            errors.extend(added.err());
        })?;
        ensure!(errors.is_empty(), Errors(errors));
        manifests.shares.sort_by_cached_key(|it| (it.object.spec.fleet().is_some(), it.object.name().to_owned()));
        Ok(manifests)
    }

    /// The spec of each Share, and that which each FleetShare gives its members.
    pub fn specs(&self) -> impl Iterator<Item = &ShareSpec> {
        self.shares.iter().map(|share| share.object.spec.share())
    }

    fn add(
        &mut self,
        role: Role,
        document: Document,
        namespace: String,
        schemas: &[LazyCell<Schema>; 2],
    ) -> Result<()> {
        let name = document.name().to_owned();
        match role {
            Role::Share => self.shares.push(admitted(document, &schemas[0])?),
            Role::FleetShare => self.shares.push(admitted(document, &schemas[1])?),
            Role::Namespace => {
                let labels = metadata(&document)?.labels.unwrap_or_default();
                self.namespaces
                    .push(Namespace { labels: model::namespace(&name, labels).labels, ..document.decode()? });
            }
            Role::Object(kind) => {
                self.objects.insert(ObjectRef { kind, namespace, name }, stored(kind, document)?);
            }
            Role::ServiceAccount => {
                self.accounts.insert((namespace, name), document.decode()?);
            }
            Role::Distribution => {
                self.skipped.insert(document.type_meta().1.to_owned());
                self.distributions.push(document);
            }
            Role::Workload(kind) => {
                let pod = kind.pod(&document.value);
                check_pod(&document, kind, &pod)?;
                self.pods.push(Written { object: pod, document });
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Role {
    Share,
    FleetShare,
    Namespace,
    Object(Kind),
    ServiceAccount,
    Distribution,
    Workload(&'static workload::Kind),
}

fn role(document: &Document) -> Result<Option<Role>> {
    let (api_version, kind) = document.type_meta();
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    // Another project's kind Share is skipped. Kubernetes' own groups and OpenKruise have no such kind, so there the
    // user has converted a manifest and forgotten its apiVersion.
    let is_misplaced = kind.ends_with("Share") && (!group.contains('.') || group == "apps.kruise.io");
    Ok(Some(match (api_version, kind) {
        (names::API_VERSION, "Share") => Role::Share,
        (names::API_VERSION, "FleetShare") => Role::FleetShare,
        (names::API_VERSION, _) => return Err(document.error("kind", "must be Share or FleetShare")),
        _ if is_misplaced || api_version.to_lowercase().contains("podshare") => {
            return Err(document.error("apiVersion", format!("must be {}", names::API_VERSION)));
        }
        ("v1", "Namespace") => Role::Namespace,
        ("v1", "ConfigMap") => Role::Object(Kind::ConfigMap),
        ("v1", "Secret") => Role::Object(Kind::Secret),
        ("v1", "ServiceAccount") => Role::ServiceAccount,
        (_, "ResourceDistribution") if group == "apps.kruise.io" => Role::Distribution,
        _ if let Some(known) = workload::Kind::of(api_version, kind) => Role::Workload(known),
        _ if !group.contains('.') && is_misspelt(kind) => {
            return Err(document.error("kind", format!("{api_version} has no such kind; check the spelling of both")));
        }
        _ => return Ok(None),
    }))
}

/// Whether a kind that Kubernetes' own groups lack is no name at all, or one that is read here in another case or group.
fn is_misspelt(kind: &str) -> bool {
    let workloads = workload::KINDS.iter().map(|it| it.resource.kind);
    let mut known = ["Namespace", "ConfigMap", "Secret", "ServiceAccount"].into_iter().chain(workloads);
    kind.contains(|c: char| !c.is_ascii_alphanumeric()) || known.any(|it| it.eq_ignore_ascii_case(kind))
}

/// Gives a namespaced object its namespace, and returns that.
fn settle_namespace(document: &mut Document, role: Role, default: &str) -> Result<String> {
    let has_name = !document.name().is_empty() || !text_at(&document.value, "/metadata/generateName").is_empty();
    ensure!(has_name, document.error("metadata.name", "is required, and must be a string"));
    for field in ["name", "namespace"] {
        let name = document.value["metadata"][field].as_str().unwrap_or_default();
        let is_valid = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        ensure!(is_valid, document.error(&format!("metadata.{field}"), NAME_RULE));
    }
    if matches!(role, Role::Share | Role::FleetShare | Role::Namespace | Role::Distribution) {
        return Ok(String::new());
    }
    let stated = &document.value["metadata"]["namespace"];
    let is_text = stated.is_string() || stated.is_null();
    ensure!(is_text, document.error("metadata.namespace", "must be a string; put it in quotes"));
    let namespace = stated.as_str().filter(|name| !name.is_empty()).unwrap_or(default).to_owned();
    document.value["metadata"]["namespace"] = namespace.as_str().into();
    Ok(namespace)
}

/// Whether the same object was read before. Two versions that differ are an error: which one won would depend on the
/// files' names.
fn is_repeated(document: &Document, namespace: &str, seen: &mut BTreeMap<String, (String, Digest)>) -> Result<bool> {
    let key = format!("{}/{namespace}/{}", document.type_meta().1, document.name());
    let digest = Digest::of_json(&document.value);
    match seen.insert(key, (document.place(""), digest)) {
        Some((_, earlier)) if earlier == digest => Ok(true),
        Some((place, _)) if !document.name().is_empty() => {
            Err(document.error("", format!("is also given, differently, at {place}; remove one")))
        }
        _ => Ok(false),
    }
}

fn admitted(mut document: Document, schema: &Schema) -> Result<Written<Tracked>> {
    let violations = schema.admit(&mut document.value);
    let errors: Vec<_> =
        violations.iter().map(|violation| document.error(&violation.field, &violation.cause)).collect();
    ensure!(errors.is_empty(), Errors(errors));
    Ok(Written { object: document.decode()?, document })
}

/// An object's metadata. As for kubectl, an unknown field is an error: `lables` would be read as no labels.
fn metadata(document: &Document) -> Result<ObjectMeta> {
    let metadata: ObjectMeta = document.decode_at("/metadata")?;
    let (known, mut written) = (json!(metadata), document.value["metadata"].as_object().into_iter().flatten());
    match written.find(|(field, value)| !value.is_null() && known[field].is_null()) {
        Some((field, _)) => Err(document.error(&format!("metadata.{field}"), "is no field; check its spelling")),
        None => Ok(metadata),
    }
}

fn stored(kind: Kind, mut document: Document) -> Result<Object> {
    metadata(&document)?;
    for field in ["data", "binaryData", "stringData"] {
        if let Some(key) = document.value[field].as_object().and_then(|it| it.keys().find(|key| !model::is_key(key))) {
            let (place, name) = (document.place(&format!("{field}.{key}")), document.name());
            bail!("{place}: {kind} {name}: {field}: {}; does a ':' lack the space after it?", model::KEY_RULE);
        }
        let entries = document.value.get_mut(field).and_then(Value::as_object_mut);
        entries.into_iter().flatten().filter(|(_, value)| value.is_null()).for_each(|(_, value)| *value = "".into());
    }
    let object: Object = document.decode()?;
    let content = Content::written(kind, &object).map_err(|error| document.error("", error))?;
    Ok(Object { immutable: object.immutable, ..content.to_object(object.metadata) })
}

fn check_pod(document: &Document, kind: &workload::Kind, pod: &Value) -> Result<()> {
    let containers = format!("{}.spec.containers", kind.template.replace('/', "."));
    let has_containers = pod["spec"]["containers"].as_array().is_some_and(|list| !list.is_empty());
    ensure!(has_containers, document.error(containers.trim_start_matches('.'), "must list a container"));
    document.decode_at::<core::PodTemplateSpec>(kind.template).map(drop)
}
