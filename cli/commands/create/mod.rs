//! `podshare create`: prints a Share made from flags, and the Secret that holds its values.

mod change;
mod data;
mod inject;
mod value;

use std::{process::ExitCode, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{
    Content, CopySpec, CreateNamespaces, Entry, FleetShare, FleetShareSpec, InlineMetadata, InlineObject, KeyMapping,
    Kind, ObjectRef, OnConflict, Prune, Recipe, Revision, Scope, Selector, Share, ShareSpec, Targets, names,
};
use podshare_plan::{problem::Problem, share::Spec};
use serde_json::json;

use self::value::{key_value, object_ref, one_of, renamed};
use crate::{
    cluster::Flags,
    input::schema::Schema,
    model::{self, Checked},
    output::{self, Format},
};

const EXAMPLES: &str = "\
Examples:
  # Variables for every Pod in the labelled namespaces
  podshare create common-env --from-env-file common.env --env-from | kubectl apply -f -

  # A password: a Secret in infra, and a Share that follows it
  podshare create db --secret --from-literal PASSWORD=changeme -n infra --to shop

  # A pull secret that follows an existing Secret
  podshare create harbor --from secret/infra/harbor --pull-secret --registries harbor.example.com

  # A CA bundle that must parse, as a file and a variable that names it
  podshare create ca --from cm/infra/ca --validate-format ca.crt=PEM --mount ca.crt=/etc/ca.crt --env SSL_CERT_FILE=/etc/ca.crt

  # A password whose changes restart the canary first, and are rolled back if it fails
  podshare create db --from secret/infra/db --env-key DB_PASSWORD=password --restart --wave canary:ring=canary --on-failure Rollback

  # A file, mounted in the teams' namespaces of every production cluster
  podshare create logging --from-file log.xml --mount /etc/app --to 'team-*' --clusters tier=production";

/// Print a Share, ready for kubectl apply
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The Share's name
    name: String,

    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten, next_help_heading = "Content")]
    object: Object,

    #[command(flatten, next_help_heading = "Targets (by default, the namespaces where injection is on)")]
    targets: Where,

    #[command(flatten, next_help_heading = "Injection (by default, none)")]
    injection: inject::Injection,

    #[command(flatten, next_help_heading = "Checks (a change that fails one reaches no target)")]
    checks: change::Checks,

    #[command(flatten, next_help_heading = "Rollout (by default, everywhere at once and with no restart)")]
    rollout: change::Rollout,
}

#[derive(clap::Args)]
struct Object {
    /// Follow an existing object: secret/NAMESPACE/NAME or configmap/NAMESPACE/NAME
    #[arg(long, value_name = "OBJECT", value_parser = object_ref, conflicts_with_all = ["data", "secret"])]
    from: Option<ObjectRef>,

    #[command(flatten)]
    data: data::Sources,

    /// Print the values as a Secret in the namespace of -n [default: podshare-system], which the Share follows
    #[arg(long)]
    secret: bool,

    /// The Secret's type; implies --secret
    #[arg(long = "type", value_name = "TYPE")]
    secret_type: Option<String>,

    /// The name of the copies [default: NAME, or that of --from]
    #[arg(long, value_name = "NAME")]
    copy_name: Option<String>,

    /// Give Pods an immutable copy with a hashed name
    #[arg(long)]
    versioned: bool,

    /// Copy only these keys, each under its own name or NAME
    #[arg(long, value_name = "[NAME=]KEY", value_delimiter = ',', value_parser = renamed, alias = "key")]
    keys: Vec<(Option<String>, String)>,

    /// Labels for the copies
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = key_value)]
    copy_labels: Vec<(String, String)>,

    /// What to do with another object of the copy's name [default: Skip]
    #[arg(long, value_name = "ACTION", ignore_case = true)]
    #[arg(value_parser = one_of::<OnConflict>(&["Skip", "AdoptIfIdentical", "Overwrite"]))]
    on_conflict: Option<OnConflict>,

    /// When a copy is deleted that is no longer wanted [default: WhenUnused]
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    #[arg(value_parser = one_of::<Prune>(&["WhenUnused", "Immediately", "Never"]))]
    prune: Option<Prune>,
}

#[derive(clap::Args)]
struct Where {
    /// These namespaces; * is a wildcard
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    to: Vec<String>,

    /// Namespaces with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Every namespace, system ones too
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// Also the namespaces where injection is on
    #[arg(long)]
    injected_namespaces: bool,

    /// Never these namespaces; * is a wildcard
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude: Vec<String>,

    /// Create the namespaces of --to that are missing
    #[arg(long, requires = "to")]
    create_namespaces: bool,

    /// Print a FleetShare, for the clusters with these labels
    #[arg(long, value_name = "SELECTOR")]
    clusters: Option<Selector>,

    /// Print a FleetShare, for every cluster
    #[arg(long, conflicts_with = "clusters")]
    all_clusters: bool,
}

/// Runs the command.
pub fn run(
    Args { name, output, object, targets, injection, checks, rollout }: Args,
    flags: &Flags,
) -> Result<ExitCode> {
    let namespace = flags.namespace.as_deref();
    ensure!(
        namespace.is_none() || object.is_new_secret(),
        "a Share has no namespace, and -n does not narrow its targets; to choose who gets it, use --to NAMES"
    );
    let (origin, secret) = object.spec(&name, namespace.unwrap_or(&Scope::default().own_namespace))?;
    let share = ShareSpec {
        targets: targets.namespaces(),
        service_accounts: injection.service_accounts.clone(),
        inject: injection.spec(),
        validations: checks.spec(),
        ..origin
    };
    let (mut manifest, schema) = if targets.all_clusters || targets.clusters.is_some() {
        let (cluster_selector, all_clusters) = (targets.clusters, targets.all_clusters);
        let spec = FleetShareSpec { cluster_selector, all_clusters, share: share.clone(), ..FleetShareSpec::default() };
        (json!(FleetShare::new(&name, spec)), Schema::of::<FleetShare>())
    } else {
        (json!(Share::new(&name, share.clone())), Schema::of::<Share>())
    };
    rollout.add_to(&mut manifest["spec"]);
    if let Some(violation) = schema.admit(&mut manifest).first() {
        let field = if violation.field.is_empty() { "NAME" } else { &violation.field };
        return Err(anyhow!("these flags make a Share that would be refused: {field}: {}", violation.cause));
    }
    if let Some(problem) = problem(share, secret.as_ref()) {
        output::warn(format!("with this content the Share would not be Ready: {}", problem.message));
    }
    // Client-side apply keeps the manifest in an annotation, and those may total 256 KiB.
    let secret = secret.map(|secret| json!(secret));
    if secret.as_ref().unwrap_or(&manifest).to_string().len() > 250 << 10 {
        output::warn("this is too large for a client-side apply; use kubectl apply --server-side");
    }
    match secret {
        Some(secret) => output.print_objects([secret, manifest].into_iter())?,
        None => output.print(&manifest)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// What the syncer would hold against the content, if the flags gave it.
fn problem(share: ShareSpec, secret: Option<&podshare_api::Object>) -> Option<Problem> {
    if share.resource.is_none() {
        secret?;
    }
    let recipe = match Recipe::new(&share, |_| Some(Content::stored(Kind::Secret, secret?))) {
        Ok(recipe) => Arc::new(recipe),
        Err(error) => return Some(error.into()),
    };
    let target = model::namespace("any", [].into());
    Checked::new(&Spec::Share(share), (Revision(1), &recipe), None, [(&target).into()].into_iter()).problem
}

impl Object {
    fn is_new_secret(&self) -> bool {
        self.from.is_none() && (self.secret || self.secret_type.is_some())
    }

    /// The spec without targets and injection, and the Secret to print beside it, if any. A Secret's values stay out of
    /// the Share, because more people may read Shares than Secrets.
    fn spec(self, name: &str, namespace: &str) -> Result<(ShareSpec, Option<podshare_api::Object>)> {
        let mut spec = ShareSpec {
            source: self.from.clone(),
            copy: CopySpec {
                name: self.copy_name.clone(),
                labels: self.copy_labels.iter().cloned().collect(),
                keys: self.keys.iter().cloned().map(|(rename, key)| KeyMapping { key, rename }).collect(),
                on_conflict: self.on_conflict.unwrap_or_default(),
                prune: self.prune.unwrap_or_default(),
                versioned: self.versioned,
                ..CopySpec::default()
            },
            ..ShareSpec::default()
        };
        if self.from.is_some() {
            spec.copy.secret_type = self.secret_type;
            return Ok((spec, None));
        }
        let content = self.content()?;
        if content.kind == Kind::Secret {
            let source = spec.source.insert(ObjectRef::new(Kind::Secret, namespace, name));
            let secret = new_source(source, &content);
            return Ok((spec, Some(secret)));
        }
        let object = content.to_object(ObjectMeta::default());
        spec.resource = Some(InlineObject {
            api_version: object.api_version,
            kind: content.kind,
            metadata: InlineMetadata { name: name.into(), ..InlineMetadata::default() },
            data: object.data.unwrap_or_default(),
            binary_data: object.binary_data.unwrap_or_default(),
            ..InlineObject::default()
        });
        Ok((spec, None))
    }

    fn content(&self) -> Result<Content> {
        let kind = if self.is_new_secret() { Kind::Secret } else { Kind::ConfigMap };
        let entry =
            |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| Entry::binary(bytes), |it| Entry::text(kind, it));
        let entries = self.data.read()?.into_iter().map(|(key, bytes)| (key, entry(&bytes))).collect();
        Ok(Content { kind, secret_type: self.secret_type.clone(), entries }.checked()?)
    }
}

impl Where {
    fn namespaces(&self) -> Targets {
        let list = |names: &[String]| names.iter().map(|name| name.trim().to_owned()).collect();
        let is_default = !self.all_namespaces && self.to.is_empty() && self.selector.is_none();
        Targets {
            injected_namespaces: self.injected_namespaces || is_default,
            all_namespaces: self.all_namespaces,
            included_namespaces: list(&self.to),
            namespace_label_selector: self.selector.clone().unwrap_or_default(),
            excluded_namespaces: list(&self.exclude),
            create_namespaces: self.create_namespaces.then(CreateNamespaces::default),
        }
    }
}

/// The object that holds a Secret's values. They stay out of the Share, because more people may read that.
pub fn new_source(at: &ObjectRef, content: &Content) -> podshare_api::Object {
    content.to_object(ObjectMeta {
        name: Some(at.name.clone()),
        namespace: Some(at.namespace.clone()),
        labels: Some([(names::SHAREABLE.into(), "true".into())].into()),
        ..ObjectMeta::default()
    })
}
