//! What keeps a copy that is no longer wanted.

use std::collections::BTreeMap;

use podshare_api::Scope;
use podshare_plan::copy::{Disposal, References, Seen};
use podshare_runtime::ApiError;
use podshare_syncer::usage;

use super::{Cluster, permitted};
use crate::json::text_at;

/// The objects that name Secrets and ConfigMaps, as far as the user may list them.
#[derive(Default)]
pub struct Usage {
    scope: Scope,
    /// By namespace.
    references: BTreeMap<String, References>,
    hidden_kinds: Vec<&'static str>,
}

impl Usage {
    /// Lists what the syncer would, in one namespace or in all.
    pub async fn read(cluster: &Cluster, scope: &Scope, namespace: Option<&str>) -> Result<Self, ApiError> {
        let mut usage = Self { scope: scope.clone(), ..Self::default() };
        for kind in usage::USERS {
            let listed = usage::list(&cluster.client, kind, namespace, |user| {
                usage.references.entry(text_at(&user, "/metadata/namespace").into()).or_default().add(kind.kind, &user)
            });
            let listed = permitted(listed.await)?;
            usage.hidden_kinds.extend(listed.is_none().then_some(kind.plural));
        }
        Ok(usage)
    }

    /// Why an unwanted copy stays, if anything is known to keep it.
    pub fn keeps(&self, namespace: &str, copy: &Seen, disposal: &Disposal) -> Option<String> {
        match disposal {
            _ if !self.scope.watches(namespace) => Some("podshare does not watch the namespace".into()),
            Disposal::Keep => Some("copy.prune is Never".into()),
            Disposal::KeepFor(reader) => Some(format!("{reader} reads it")),
            Disposal::DeleteWhenUnused => {
                Some(format!("{} uses it", self.references.get(namespace)?.user_of(copy.kind, &copy.name)?))
            }
            Disposal::Delete => None,
        }
    }

    /// Says what could not be seen, if anything.
    pub fn caveat(&self) -> Option<String> {
        let kinds = self.hidden_kinds.join(", ");
        (!kinds.is_empty()).then(|| format!("you may not list {kinds}, which could keep a copy too"))
    }
}
