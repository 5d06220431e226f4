//! The consumers of one Share, read live and judged as the syncer judges them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use podshare_api::{Changes, Exposure, Namespace, Phase, Share, Timestamp};
use podshare_inject::ShareRules;
use podshare_plan::consumer::{Current, Index, Pod, Settings, Survey, missed};
use podshare_runtime::ApiError;
use podshare_syncer::consumers::{list_pods, list_workloads};

use super::Cluster;
use crate::model::World;

/// A Share's copy in each namespace.
pub type Copies = BTreeMap<Arc<str>, Current>;

/// The Pods and workloads of one namespace or of all, and how they stand towards one Share.
#[derive(Default)]
pub struct Consumers {
    pub index: Index,
    pub survey: Survey,
    /// Why the workloads could not be listed, if the user lacks the right. None of them can then be restarted.
    pub refusal: Option<ApiError>,
    /// How long the last reading took.
    took: Duration,
}

impl Consumers {
    /// Lists them anew. With `lacks`, a Pod that would get that Share and lacks it counts as outdated.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        within: Option<&str>,
        copies: &Copies,
        lacks: Option<(&Share, &World)>,
    ) -> Result<(), ApiError> {
        let (start, lacks) = (Instant::now(), lacks.map(|(share, world)| (ShareRules::new(share), world)));
        let inspect = |pod: &mut Pod, json: &str| {
            if let Some(((rules, world), copy)) = lacks.as_ref().zip(copies.get(&*pod.namespace))
                && let Some(namespace) = world.namespaces.get(&*pod.namespace)
            {
                let rule = rules.get(namespace);
                if pod.use_of(&rule.share).is_none() {
                    missed::note_lack(pod, json, copy, namespace, rule, &world.skip_containers);
                }
            }
        };
        // The workloads come first, so that none seems to have finished a restart whose Pods have not been seen.
        self.refusal = match list_workloads(&cluster.client, &mut self.index, within).await {
            Err(error) if error.is_forbidden() => Some(error),
            listed => listed.map(|()| None)?,
        };
        list_pods(&cluster.client, &mut self.index, within, inspect).await?;
        (self.survey, self.took) = (self.survey(copies), start.elapsed());
        Ok(())
    }

    /// How they stand towards some copies.
    pub fn survey(&self, copies: &Copies) -> Survey {
        let mut survey = Survey::default();
        for (namespace, copy) in copies {
            survey.set_copy(namespace, Some(copy.clone()), &self.index, Timestamp::now());
        }
        survey
    }

    /// How long to wait before the next reading, so that a large cluster is not listed all the time.
    pub fn pause(&self) -> Duration {
        self.took * 4
    }
}

/// The copies that a world holds of a Share, by its status. `asked` is the time of a `rollout restart`.
pub fn copies(share: &Share, world: &World, asked: Option<Timestamp>) -> Copies {
    let Some(status) = &share.status else { return Copies::new() };
    let Some((rollout, rules)) = status.rollout.as_ref().zip(status.injection.as_ref()) else { return Copies::new() };
    let made =
        status.history.iter().find(|it| it.revision == rollout.revision).map(|it| it.created_at.0).unwrap_or_default();
    let settings = Arc::new(Settings {
        revision: rollout.revision,
        made,
        changed_since: made,
        stable: rollout.stable_revision,
        before: rules.stable.exposure.clone(),
        after: rules.candidate.as_ref().unwrap_or(&rules.stable).exposure.clone(),
        first: rules.first.as_ref().unwrap_or(&rules.stable.exposure).clone(),
        failed: rollout.failed.clone(),
        asked,
        ..Settings::new(share.metadata.name.as_deref().unwrap_or_default(), &share.spec)
    });
    let policy = share.spec.rollout.clone().unwrap_or_default().policy;
    let is_served = |namespace: &Namespace| {
        share.spec.targets.selects(namespace, &world.scope)
            && status.failures.iter().all(|it| *it.namespace != *namespace.name)
    };
    let copy = |namespace: &Namespace| {
        let is_reached = rollout.revision_for(&policy, namespace.into()) == rollout.revision;
        let mut copy = copy_in(world, share, &settings, namespace, is_reached, status.source_changes.as_ref());
        // The source may be ahead of what is served, and a restart would then bring Pods content that has not passed.
        let is_ahead = !is_reached || Some(rollout.revision) != status.revision || rollout.phase == Phase::RolledBack;
        copy.settled.take_if(|_| !is_served(namespace) || (copy.is_source && is_ahead));
        (namespace.name.clone(), copy)
    };
    let mut copies: Copies = world.namespaces.values().map(copy).collect();
    // A copy that is no longer served is behind, unless it equals one that is.
    let served: BTreeSet<_> = copies.values().filter(|copy| copy.settled.is_some()).map(|copy| copy.digest).collect();
    copies.values_mut().for_each(|copy| copy.is_behind = copy.settled.is_none() && !served.contains(&copy.digest));
    copies
}

/// A Share's source, as if it were a copy that nothing injects or restarts for. Pods beside it may read it themselves.
pub fn source(share: &Share) -> Copies {
    let status = share.status.as_ref().filter(|it| it.revision.is_some() && it.update_revision == it.revision);
    let Some((source, changes)) = share.spec.source.as_ref().zip(status.and_then(|it| it.source_changes.clone()))
    else {
        return Copies::new();
    };
    let after = Exposure { copy_name: source.name.clone(), ..Exposure::default() };
    let settings =
        Settings { kind: source.kind, before: after.clone(), first: after.clone(), after, ..Settings::default() };
    [(source.namespace.as_str().into(), Current::new(settings.into(), true, &[], Some(changes)))].into()
}

/// The copy that a world holds of a Share in one namespace. `source` gives the changes of a source in a copy's place.
pub fn copy_in(
    world: &World,
    share: &Share,
    settings: &Arc<Settings>,
    namespace: &Namespace,
    is_reached: bool,
    source: Option<&Changes>,
) -> Current {
    let (spec, copies) = (&share.spec, world.copies(settings.kind, &namespace.name, &settings.share));
    let name = if is_reached { &settings.after.copy_name } else { &settings.before.copy_name };
    let is_home = spec.source.as_ref().is_some_and(|it| *it.namespace == *namespace.name && it.name == *name);
    let source = source.filter(|_| is_home && spec.targets.selects(namespace, &world.scope)).cloned();
    let copy = Current::new(settings.clone(), is_reached, &copies, source);
    Current { injects: world.scope.injects(namespace), is_immutable: spec.is_immutable(), ..copy }
}
