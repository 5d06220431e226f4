//! The stored revisions of a Share or FleetShare.

use anyhow::{Context, Result, ensure};
use podshare_api::{Recipe, Revision, Timestamp};
use podshare_syncer::revisions::{Shelf, inventory};

use super::{Cluster, Install, Tracked};
use crate::output::some_of;

/// One revision.
pub struct Stored {
    pub number: Revision,
    pub created: Timestamp,
    pub recipe: Recipe,
}

/// The revisions that are whole.
#[derive(Default)]
pub struct Revisions {
    /// Oldest first.
    pub stored: Vec<Stored>,
}

impl Revisions {
    /// Reads them, which needs the right to Secrets in podshare's namespace.
    pub async fn read(cluster: &Cluster, install: &Install, tracked: &Tracked) -> Result<Self> {
        let Some(uid) = tracked.metadata.uid.clone() else { return Ok(Self::default()) };
        let shelf = Shelf { client: cluster.client.clone(), namespace: install.scope.own_namespace.clone(), uid };
        let found = inventory(&shelf.client, &shelf.namespace, Some(&shelf.uid)).await;
        let heads = found.context("revisions are kept in Secrets")?.remove(&shelf.uid).unwrap_or_default().heads;
        let mut stored = Vec::new();
        for (number, created) in heads {
            stored.extend(shelf.load(number).await?.map(|recipe| Stored { number, created, recipe }));
        }
        Ok(Self { stored })
    }

    /// One of them.
    pub fn get(&self, number: Revision) -> Result<&Stored> {
        self.stored.iter().find(|it| it.number == number).with_context(|| match &self.stored[..] {
            [] => format!("revision {number} is not stored, nor is any other"),
            all => {
                format!("revision {number} is not stored; these are: {}", some_of(all.iter().rev().map(|it| it.number)))
            }
        })
    }

    /// One that the syncer would accept as the `pinnedRevision` of this spec.
    pub fn pinnable(&self, number: Revision, tracked: &Tracked) -> Result<&Stored> {
        let revision = self.get(number)?;
        ensure!(
            revision.recipe.is_made_from(tracked.sources()),
            "revision {number} was made from other sources than {} names now; name those again to pin it",
            tracked.address()
        );
        Ok(revision)
    }
}
