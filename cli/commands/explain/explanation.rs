//! What `explain` finds out, for a Pod and a namespace alike, and how it is printed.

use anyhow::{Context, Result};
use podshare_api::{Kind, Namespace, Share};
use podshare_runtime::Resource;
use serde::Serialize;

use super::variables::Container;
use crate::{
    cluster::{Cluster, Install, permitted},
    model::{World, reasons},
    output::{Line, Page, Table, Tone},
};

#[derive(Default, Serialize)]
pub struct Explanation {
    pub subject: String,
    /// Remarks that are about no one Share, such as that injection is off or that the user may not read something.
    pub notes: Vec<String>,
    pub shares: Vec<Answer>,
    pub containers: Vec<Container>,
    /// In a namespace, the copies that no Share wants any more.
    pub unwanted: Vec<Unwanted>,
}

#[derive(Serialize)]
pub struct Answer {
    pub share: String,
    pub result: Got,
    pub detail: String,
}

/// Whether the Pod or namespace has a Share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Got {
    Yes,
    /// The Pod started with other content than a new Pod would get.
    Outdated,
    /// The Share is meant for it, but has not reached it.
    Missing,
    /// The Share is not meant for it.
    No,
}

/// A copy that its Share no longer wants, or whose Share is gone.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unwanted {
    pub share: String,
    pub kind: Kind,
    pub name: String,
    /// Why it is still there.
    pub reason: String,
    /// The command that deletes it.
    pub delete: String,
}

/// What the user may see around one namespace.
pub struct Setting {
    pub install: Install,
    pub world: World,
    pub namespace: Option<Namespace>,
    /// `None` if the user may not list them.
    pub shares: Option<Vec<Share>>,
}

impl Explanation {
    /// Reads what bears on the namespace `name`, and notes what the user may not read.
    pub async fn setting(&mut self, cluster: &Cluster, name: &str) -> Result<Setting> {
        let install = Install::find(cluster).await?;
        let namespace = permitted(cluster.client.get(&Resource::NAMESPACE.named(None, name)).await)?;
        let namespace =
            namespace.map(|found| found.with_context(|| format!("there is no namespace {name}"))).transpose()?;
        let shares = permitted(cluster.list::<Share>(Resource::SHARE.all()).await)?;
        let mut world = install.world();
        for kind in Kind::ALL {
            let query = Resource::from(kind).within(name).metadata_only();
            if permitted(cluster.load(&mut world, kind, query).await)?.is_none() {
                self.notes.push(format!("You may not list {kind}s here, so their copies are not checked."));
                let is_served = |share: &&Share| share.spec.kind() == kind && !is_unserved(share, name);
                world.assumed.extend(shares.iter().flatten().filter(is_served).flat_map(|it| it.metadata.name.clone()));
            }
        }
        if let Some(why) = namespace.as_ref().and_then(|namespace| install.passes_over(namespace)) {
            self.notes.insert(0, format!("Injection is off: {why}."));
        }
        if shares.is_none() || namespace.is_none() {
            let hidden = if shares.is_none() { "list Shares" } else { "read the namespace" };
            self.notes.push(format!("You may not {hidden}, so this shows only what podshare recorded."));
        }
        Ok(Setting { install, world, namespace, shares })
    }

    /// Adds the answer for a Share, unless it has one already.
    pub fn answer(&mut self, share: &str, result: Got, detail: impl ToString) {
        if !self.shares.iter().any(|answer| answer.share == share) {
            self.shares.push(Answer { share: share.into(), result, detail: detail.to_string() });
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        page.line(Tone::Strong.of(&self.subject));
        page.indent(self.notes.iter().map(Into::into).collect::<Page>());
        let mut table = Table::bare();
        for Answer { share, result, detail } in &self.shares {
            let sign = match result {
                Got::Yes => reasons::yes(),
                Got::Outdated | Got::Missing => reasons::alert(),
                Got::No => reasons::no(),
            };
            table.row([sign + share, detail.into()]);
        }
        page.heading(Tone::Strong.of(if self.shares.is_empty() { "No Shares" } else { "Shares" }));
        page.indent(table);
        self.containers.iter().for_each(|container| container.show(&mut page));
        if !self.unwanted.is_empty() {
            page.heading(Tone::Strong.of("Unwanted copies"));
        }
        for Unwanted { share, kind, name, reason, delete } in &self.unwanted {
            page.line(Line::from("  ") + reasons::alert() + format!("{kind} {name}, of Share {share}: {reason}"));
            page.line(Tone::Faint.of("    to delete it now: ") + delete);
        }
        page
    }
}

/// Whether a Share's status says that it has no content, or cannot serve this namespace.
fn is_unserved(share: &Share, namespace: &str) -> bool {
    let status = share.status.as_ref();
    status.is_some_and(|it| it.revision.is_none() || it.failures.iter().any(|failure| failure.namespace == namespace))
}
