//! The members of a fleet, and what a FleetShare comes to in one of them.

use podshare_api::{DigestKey, FleetShareSpec, Object, Operator, Recipe, Scope, Share, ShareSpec, StringMap};
use podshare_plan::{
    fleet::{Cluster as Member, Delivery, Format, Seniority},
    problem::Problem,
};
use podshare_runtime::{ApiError, Resource};

use crate::cluster::{Cluster, Install};

/// The member that `preview` shows a FleetShare for.
#[derive(clap::Args)]
pub struct MemberFlags {
    /// For a FleetShare: the name of the member cluster
    #[arg(long, value_name = "NAME", default_value = "example")]
    cluster: String,

    /// Its labels [default: those of its Secret in the input, or else the fewest that clusterSelector takes]
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    cluster_labels: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

impl MemberFlags {
    /// The member, if the flags or one of these objects give its labels.
    pub fn known<'a>(&self, objects: impl Iterator<Item = &'a Object>) -> Option<Member> {
        if !self.cluster_labels.is_empty() {
            return Some(self.labelled(self.cluster_labels.iter().cloned().collect()));
        }
        let mut members = objects.filter_map(|secret| Member::from_secret(secret, &Scope::default().own_namespace));
        members.find(|member| member.name == self.cluster)
    }

    /// A member that `spec` selects.
    pub fn made_up(&self, spec: &FleetShareSpec) -> Member {
        let selector = spec.cluster_selector.clone().unwrap_or_default();
        let needed = selector.match_expressions.into_iter().filter_map(|term| match term.operator {
            Operator::In | Operator::Exists => Some((term.key, term.values.into_iter().next().unwrap_or_default())),
            _ => None,
        });
        self.labelled(needed.chain(selector.match_labels).collect())
    }

    fn labelled(&self, labels: StringMap) -> Member {
        let namespace = Scope::default().own_namespace;
        Member {
            name: self.cluster.clone(),
            labels: labels.into(),
            namespace,
            format: Format::Kubeconfig,
            project: None,
        }
    }
}

/// The Share that a member gets, and the content that it makes of what it is sent.
pub fn delivered(name: &str, share: &ShareSpec, recipe: &Recipe, member: &Member) -> Result<(Share, Recipe), Problem> {
    // The key only names the hub's content objects, and those names are not shown.
    let Delivery { spec, contents, .. } = Delivery::new(name, share, recipe, member, &DigestKey::new(&[]))?;
    let recipe = Recipe::new(&spec, |source| contents.get(source).cloned())?;
    Ok((Share::new(name, spec), recipe))
}

/// The clusters that are registered on the hub, by name.
pub async fn registered(cluster: &Cluster, install: &Install) -> Result<Vec<Member>, ApiError> {
    let mut members = Vec::new();
    for format in Format::ALL {
        let query = Resource::SECRET.within(&install.cluster_namespace).labels(format.selector());
        let read = |secret: Object| {
            let member = Member::from_secret(&secret, &install.scope.own_namespace)?;
            let seniority = Seniority::of(&secret, member.refusal(&install.argo_projects).is_some());
            Some((member, seniority))
        };
        members.extend(cluster.client.list(&query, read).await?.into_iter().flatten());
    }
    members.sort_by(|a, b| (&a.0.name, &a.1).cmp(&(&b.0.name, &b.1)));
    members.dedup_by(|a, b| a.0.name == b.0.name);
    Ok(members.into_iter().map(|(member, _)| member).collect())
}
