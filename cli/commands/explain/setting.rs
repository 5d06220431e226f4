//! What the user may see around one namespace.

use anyhow::{Context, Result};
use podshare_api::{Kind, Namespace, ObjectRef, Share};
use podshare_inject::{Found, Rule};
use podshare_runtime::Resource;

use super::explanation::Explanation;
use crate::{
    cluster::{Cluster, Install, permitted},
    model::World,
};

pub struct Setting {
    /// The namespace's name.
    pub name: String,
    pub install: Install,
    pub world: World,
    /// These two are `None` if the user may not read them.
    pub namespace: Option<Namespace>,
    pub shares: Option<Vec<Share>>,
    hidden_kinds: Vec<Kind>,
}

impl Explanation {
    /// Reads what bears on the namespace `name`, and notes what the user may not read.
    pub async fn setting(&mut self, cluster: &Cluster, name: &str) -> Result<Setting> {
        let install = Install::find(cluster).await?;
        let namespace = permitted(cluster.client.get(&Resource::NAMESPACE.named(None, name)).await)?;
        let namespace =
            namespace.map(|found| found.with_context(|| format!("there is no namespace {name}"))).transpose()?;
        let shares = permitted(cluster.list::<Share>(Resource::SHARE.all()).await)?;
        let (mut world, mut hidden_kinds) = (install.world(), Vec::new());
        for kind in Kind::ALL {
            let query = Resource::from(kind).within(name).metadata_only();
            if permitted(cluster.load(&mut world, kind, query).await)?.is_none() {
                self.notes.push(format!("You may not list {kind}s here, so their copies are not checked."));
                let is_served = |share: &&Share| share.spec.kind() == kind && !is_unserved(share, name);
                world.assumed.extend(shares.iter().flatten().filter(is_served).flat_map(|it| it.metadata.name.clone()));
                hidden_kinds.push(kind);
            }
        }
        self.partial = shares.is_none() || namespace.is_none();
        if self.partial {
            let hidden = if shares.is_none() { "list Shares" } else { "read the namespace" };
            self.notes.push(format!("You may not {hidden}, so this goes by records, copies and a dry-run Pod."));
        }
        Ok(Setting { name: name.into(), install, world, namespace, shares, hidden_kinds })
    }
}

impl Setting {
    /// The Shares and the namespace, if the user may see both.
    pub fn sight(&self) -> Option<(&[Share], &Namespace)> {
        self.shares.as_deref().zip(self.namespace.as_ref())
    }

    /// The note that injection is off, if the namespace's labels say so.
    pub fn injection_off(&self) -> Option<String> {
        let why = self.install.passes_over(self.namespace.as_ref()?)?;
        // An install that may not be read can have injection on where the defaults would not.
        let is_guess = self.install.webhook.is_null() && !self.install.is_absent;
        Some(format!(
            "Injection is off{}: {why}.",
            if is_guess { ", unless the chart has injectByDefault" } else { "" }
        ))
    }

    /// A Share, if it exists and the user may see it.
    pub fn share(&self, name: &str) -> Option<&Share> {
        self.shares.iter().flatten().find(|it| it.metadata.name.as_deref() == Some(name))
    }

    /// The copies here, each as its Share, and its kind and name.
    pub fn copies(&self) -> impl Iterator<Item = (String, String)> {
        let all = Kind::ALL.into_iter().flat_map(|kind| self.world.seen(kind, &self.name));
        all.filter_map(|it| Some((it.shape.share.as_deref()?.into(), format!("{} {}", it.kind, it.name))))
    }

    /// What an object is to a Share.
    pub fn find(&self, share: &str, ObjectRef { kind, namespace, name }: &ObjectRef) -> Found {
        let rule = Rule { share: share.into(), kind: *kind, copy_name: name.clone(), ..Rule::default() };
        self.world.find(&rule, namespace, name)
    }

    /// Why the object of this name does not hold what a Share serves, if that can be seen. It `was_copy` at admission.
    pub fn lack(&self, share: &str, kind: Kind, name: &str, was_copy: bool) -> Option<&'static str> {
        let (at, known) = (ObjectRef::new(kind, &self.name, name), self.share(share));
        // Without the Share, a source in the copy's place cannot be told from any other object.
        let is_source = known.map_or(!was_copy, |it| it.spec.sources().any(|source| source == at));
        match self.find(share, &at) {
            Found::Copy(_) => None,
            Found::Nothing if self.hidden_kinds.contains(&kind) && known.is_none() => None,
            Found::Nothing => Some("that object does not exist"),
            Found::Other | Found::OtherCopy => (!is_source).then_some("that object is not this Share's copy"),
        }
    }
}

/// Whether a Share's status says that it has no content, or cannot serve this namespace.
fn is_unserved(share: &Share, namespace: &str) -> bool {
    let status = share.status.as_ref();
    status.is_some_and(|it| it.revision.is_none() || it.failures.iter().any(|failure| failure.namespace == namespace))
}
