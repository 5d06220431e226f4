//! Pods that would get a Share and lack it. Helm and kubectl send a Share after the Deployment beside it, so those
//! Pods miss it, or its edit, by moments.

use std::time::Duration;

use podshare_api::{Namespace, Timestamp};
use podshare_inject::{Earlier, Found, Rule};

use super::{
    Consumer, Current, Finding, Key, Permission, Pod, Readiness,
    restart::{Deletion, Restart},
};

/// A workload whose Pods are no older than this is rolled when a Share that they lack becomes ready.
pub const MOMENTS: Duration = Duration::from_secs(60);

/// Whether a Pod's record leaves it open that the Pod lacks something of this Share. Its metadata is enough to tell.
pub fn may_lack(pod: &Pod, copy: &Current) -> bool {
    let is_served = copy.injects && copy.settled.is_some();
    is_served && (has_gone_without(pod, copy) || copy.use_by(pod).is_some_and(|used| !copy.fits(used, &pod.labels)))
}

fn has_gone_without(pod: &Pod, copy: &Current) -> bool {
    copy.use_by(pod).is_none() || pod.has_skipped(&copy.settings.share)
}

/// Notes on a Pod whether it went without something that the webhook would now add of this Share, or was given a key
/// that the Share has given up, and that the plain copy may have lost. `json` is the whole Pod.
pub fn note_lack(
    pod: &mut Pod,
    json: &str,
    copy: &Current,
    namespace: &Namespace,
    rule: &Rule,
    skip_containers: &[String],
) {
    if !may_lack(pod, copy) {
        return;
    }
    let Ok(whole) = serde_json::from_str(json) else { return };
    let lacks = has_old_key(&whole, rule)
        || (has_gone_without(pod, copy) && would_gain(whole, namespace, rule, skip_containers));
    pod.lacks.extend(lacks.then(|| rule.share.as_str().into()));
}

fn has_old_key(pod: &podshare_inject::Pod<'_>, rule: &Rule) -> bool {
    let is_named = |key: &&str| rule.inject.iter().any(|inject| inject.names_key(key));
    !rule.versioned && !Earlier::of(pod).keys(pod, &rule.share).iter().all(is_named)
}

fn would_gain(mut pod: podshare_inject::Pod<'_>, namespace: &Namespace, rule: &Rule, skipped: &[String]) -> bool {
    pod.adopt_entries();
    let outcome = podshare_inject::inject(&pod, namespace, [rule], skipped, |_, _| Found::Copy(None), |_, _| false);
    !outcome.additions.is_empty()
}

/// The restart of a workload that has missed some of these copies, each of which became ready at the time beside it.
/// A StatefulSet waits for its unready Pods, which may never start without the Share, so those are deleted too.
pub fn mend(
    key: &Key,
    consumer: &Consumer,
    copies: &[(Current, Timestamp)],
    now: Timestamp,
) -> Option<(Restart, Vec<Deletion>)> {
    let workload = consumer.workload.as_ref().filter(|it| it.permission != Permission::Disabled)?;
    let live = || consumer.pods.iter().filter(|pod| pod.is_live());
    let newest = live().max_by_key(|pod| pod.created)?;
    let of_template = || live().filter(|pod| template_of(pod) == template_of(newest));
    let lacks = |pod: &Pod, copy: &Current| pod.lacks.iter().any(|share| **share == *copy.settings.share);
    let missed = copies.iter().filter(|(copy, ready)| {
        of_template().all(|pod| *ready < pod.created + MOMENTS)
            && of_template().any(|pod| lacks(pod, copy))
            && copy.restart_of(workload).is_none()
    });
    let healthy = Finding::default();
    let uses: Vec<_> = missed.map(|(copy, _)| (copy, &healthy)).collect();
    let (copy, _) = uses.first()?;
    let is_stuck = |pod: &&Pod| {
        key.owner.kind() == "StatefulSet"
            && pod.readiness != Readiness::Ready
            && uses.iter().any(|(copy, _)| lacks(pod, copy))
    };
    let share = copy.settings.share.to_string();
    let deletion =
        |pod: &Pod| Deletion { key: key.clone(), pod: pod.name.clone(), uid: pod.uid.clone(), share: share.clone() };
    Some((Restart::new(key, consumer, &uses, now)?, of_template().filter(is_stuck).map(deletion).collect()))
}

fn template_of(pod: &Pod) -> Option<&str> {
    pod.labels.get("pod-template-hash").or(pod.labels.get("controller-revision-hash"))
}
