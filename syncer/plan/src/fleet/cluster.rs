//! What a cluster Secret says of a member, apart from how to reach it.

use podshare_api::{Content, Kind, Labels, Object, Subject, Timestamp, names};

use crate::problem::Problem;

/// A name goes into status and annotations, so it may not be of any length.
const LONGEST_NAME: usize = 253;

/// The two kinds of cluster Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// The key `kubeconfig`.
    Kubeconfig,
    /// The keys `name`, `server` and `config`.
    ArgoCd,
}

impl Format {
    /// Both formats. A Secret that has both labels is of the first.
    pub const ALL: [Self; 2] = [Self::Kubeconfig, Self::ArgoCd];

    /// The label selector that finds such Secrets.
    pub fn selector(self) -> String {
        let (key, value) = self.label();
        format!("{key}={value}")
    }

    fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Kubeconfig => (names::CLUSTER, "true"),
            Self::ArgoCd => ("argocd.argoproj.io/secret-type", "cluster"),
        }
    }
}

/// Orders the Secrets that give one cluster name. The first keeps it, so that a newcomer cannot displace a member.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority(bool, Option<Timestamp>, Option<String>);

impl Seniority {
    /// Those that the hub refuses come last; the others go by age, and then by name.
    pub fn of(secret: &Object, is_refused: bool) -> Self {
        Self(is_refused, secret.metadata.creation_timestamp.as_ref().map(|time| time.0), secret.metadata.name.clone())
    }
}

/// A registered cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// The Secret's key `name`, or else the Secret's own name.
    pub name: String,
    /// The Secret's labels.
    pub labels: Labels,
    /// podshare's namespace there.
    pub namespace: String,
    pub format: Format,
    /// The Argo CD project that it belongs to, if it is a team's own.
    pub project: Option<String>,
}

impl Cluster {
    /// The cluster that a Secret registers, if it has one of the labels. It need not hold usable credentials.
    pub fn from_secret(secret: &Object, hub_namespace: &str) -> Option<Self> {
        let format = Format::ALL.into_iter().find(|format| secret.label(format.label().0) == Some(format.label().1))?;
        let entries = Content::written(Kind::Secret, secret).map(|content| content.entries).unwrap_or_default();
        let given = entries.get("name").and_then(|name| Some(String::from_utf8(name.bytes()).ok()?.trim().to_owned()));
        let project = entries.get("project").map(|project| String::from_utf8_lossy(&project.bytes()).trim().to_owned());
        let usable = |name: &String| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control);
        let namespace = secret.annotation(names::MEMBER_NAMESPACE).map(str::trim).filter(|name| !name.is_empty());
        Some(Self {
            name: given.filter(usable).or(secret.metadata.name.clone())?,
            labels: secret.metadata.labels.clone().unwrap_or_default().into(),
            namespace: namespace.unwrap_or(hub_namespace).to_owned(),
            format,
            project: project.filter(|project| !project.is_empty()),
        })
    }

    /// Why the hub must leave it alone, given `--argo-projects`. A team chooses its cluster's labels, and so its Shares.
    pub fn refusal(&self, projects: &[String]) -> Option<Problem> {
        let project = self.project.as_ref().filter(|project| !projects.contains(project))?;
        let message =
            format!("it belongs to the Argo CD project {project:?}; to serve it, add that to fleet.argoProjects");
        Some(Problem::new(Problem::PROJECT_NOT_ALLOWED, message))
    }
}

impl<'a> From<&'a Cluster> for Subject<'a> {
    fn from(cluster: &'a Cluster) -> Self {
        Self { name: &cluster.name, labels: &cluster.labels }
    }
}
