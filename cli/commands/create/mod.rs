//! `podshare create`: prints a Share made from flags, and the Secret that holds its values.

mod data;

use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{
    Content, CopySpec, Entry, EnvFrom, FleetShare, FleetShareSpec, Inject, InlineMetadata, InlineObject, Kind,
    ObjectRef, PullSecret, Rollout, Scope, Selector, Share, ShareSpec, Targets, VolumeMount, names,
};
use serde_json::json;

use crate::{cluster::Flags, input::schema::Schema, output::Format};

const EXAMPLES: &str = "\
Examples:
  # Variables for every Pod in the labelled namespaces
  podshare create common-env --from-env-file common.env --env-from | kubectl apply -f -

  # A password: a Secret in infra, and a Share that follows it
  podshare create db --secret --from-literal PASSWORD=changeme -n infra --to shop

  # A pull secret that follows an existing Secret
  podshare create harbor --from secret/infra/harbor --pull-secret --registries harbor.example.com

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
    injection: Injection,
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

    /// Restart workloads when the content changes
    #[arg(long)]
    restart: bool,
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

    /// Print a FleetShare, for the clusters with these labels
    #[arg(long, value_name = "SELECTOR")]
    clusters: Option<Selector>,

    /// Print a FleetShare, for every cluster
    #[arg(long, conflicts_with = "clusters")]
    all_clusters: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("injects").args(["env_from", "pull_secret", "mount"]).multiple(true))]
struct Injection {
    /// Give containers the keys as variables
    #[arg(long)]
    env_from: bool,

    /// Put this before each variable's name
    #[arg(long, value_name = "PREFIX", requires = "env_from")]
    env_prefix: Option<String>,

    /// Add the Secret to imagePullSecrets
    #[arg(long)]
    pull_secret: bool,

    /// Add it only for images from these hosts
    #[arg(long, value_name = "HOSTS", value_delimiter = ',', requires = "pull_secret")]
    registries: Vec<String>,

    /// Mount the keys as files at this path
    #[arg(long, value_name = "PATH")]
    mount: Option<String>,

    /// Mount only this key, as the file at that path
    #[arg(long, value_name = "KEY", requires = "mount")]
    sub_path: Option<String>,

    /// Inject only into Pods with these labels
    #[arg(long, value_name = "SELECTOR", requires = "injects")]
    pod_selector: Option<Selector>,
}

/// Runs the command.
pub fn run(Args { name, output, object, targets, injection }: Args, flags: &Flags) -> Result<ExitCode> {
    let namespace = flags.namespace.as_deref();
    ensure!(
        namespace.is_none() || object.is_new_secret(),
        "a Share has no namespace, and -n does not narrow its targets; to choose who gets it, use --to NAMES"
    );
    let (origin, secret) = object.spec(&name, namespace.unwrap_or(&Scope::default().own_namespace))?;
    let share = ShareSpec { targets: targets.namespaces(), inject: injection.spec(), ..origin };
    let (mut manifest, schema) = if targets.all_clusters || targets.clusters.is_some() {
        let (cluster_selector, all_clusters) = (targets.clusters, targets.all_clusters);
        let spec = FleetShareSpec { cluster_selector, all_clusters, share, ..FleetShareSpec::default() };
        (json!(FleetShare::new(&name, spec)), Schema::of::<FleetShare>())
    } else {
        (json!(Share::new(&name, share)), Schema::of::<Share>())
    };
    if let Some(violation) = schema.admit(&mut manifest).first() {
        let field = if violation.field.is_empty() { "NAME" } else { &violation.field };
        return Err(anyhow!("these flags make a Share that would be refused: {field}: {}", violation.cause));
    }
    // Client-side apply keeps the manifest in an annotation, and those may total 256 KiB.
    let secret = secret.map(|secret| json!(secret));
    if secret.as_ref().unwrap_or(&manifest).to_string().len() > 250 << 10 {
        crate::output::warn("this is too large for a client-side apply; use kubectl apply --server-side");
    }
    match secret {
        Some(secret) => output.print_objects([secret, manifest].into_iter())?,
        None => output.print(&manifest)?,
    }
    Ok(ExitCode::SUCCESS)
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
            copy: CopySpec { name: self.copy_name.clone(), versioned: self.versioned, ..CopySpec::default() },
            rollout: self.restart.then(|| Rollout { restart: true, ..Rollout::default() }),
            ..ShareSpec::default()
        };
        if self.from.is_some() {
            spec.copy.secret_type = self.secret_type;
            return Ok((spec, None));
        }
        let content = self.content()?;
        if content.kind == Kind::Secret {
            spec.source = Some(ObjectRef::new(Kind::Secret, namespace, name));
            let labels = Some([(names::SHAREABLE.into(), "true".into())].into());
            let metadata =
                ObjectMeta { name: Some(name.into()), namespace: Some(namespace.into()), labels, ..Default::default() };
            return Ok((spec, Some(content.to_object(metadata))));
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
            create_namespaces: None,
        }
    }
}

impl Injection {
    fn spec(self) -> Option<Inject> {
        let (prefix, sub_path) = (self.env_prefix.unwrap_or_default(), self.sub_path.unwrap_or_default());
        let inject = Inject {
            image_pull_secret: self.pull_secret.then_some(PullSecret { registries: self.registries }),
            env_from: self.env_from.then_some(EnvFrom { prefix, optional: false }),
            volume: self.mount.map(|mount_path| VolumeMount { mount_path, sub_path }),
            pod_selector: self.pod_selector.unwrap_or_default(),
            ..Inject::default()
        };
        (inject != Inject::default()).then_some(inject)
    }
}

fn object_ref(text: &str) -> Result<ObjectRef, &'static str> {
    const FORM: &str = "write secret/NAMESPACE/NAME or configmap/NAMESPACE/NAME";
    let [kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else { return Err(FORM) };
    let kind = match kind.to_lowercase().as_str() {
        "secret" | "secrets" => Kind::Secret,
        "configmap" | "configmaps" | "cm" => Kind::ConfigMap,
        _ => return Err(FORM),
    };
    Ok(ObjectRef::new(kind, namespace, name))
}
