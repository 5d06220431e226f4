//! Writes the chosen Shares into a Pod's spec, without repeating an entry or making one that Kubernetes would refuse.

use podshare_api::{Kind, Use};
use serde::Serialize;

use crate::{
    Skip,
    decide::{Choice, Subject},
    mounts::{Point, is_same_path},
    patch::Patch,
    pod::{self, Container, Place},
    references::Site,
};

/// What became of a Share's `volume`.
#[derive(Default)]
pub(crate) struct Mounted {
    /// Some container has it.
    pub anywhere: bool,
    /// Why some container cannot have it.
    pub blocked: Option<Skip>,
    /// Its name in this Pod.
    name: String,
    /// The Pod lacks it so far.
    new: bool,
}

/// Adds what the Pod lacks, and moves its own references to the chosen names.
pub(crate) fn write(subject: &Subject<'_>, chosen: &mut [&mut Choice<'_>], patch: &mut Patch) {
    // First, while every entry still has the position that it came with.
    for (at, reference) in subject.references.iter().enumerate().filter(|(_, reference)| !reference.is_pull_secret()) {
        let choice = chosen.iter().find(|choice| choice.own.contains(&at));
        if let Some(name) = choice.map(|choice| &choice.used.name).filter(|name| *name != reference.name) {
            patch.add(reference, name);
        }
    }
    pull_secrets(subject, chosen, patch);
    name_volumes(subject, chosen);
    for (place, container) in subject.pod.containers() {
        env_from(subject, chosen, place, container, patch);
        mounts(subject, chosen, place, container, patch);
    }
    let new = chosen.iter().filter(|choice| choice.mounted.anywhere && choice.mounted.new);
    let volumes: Vec<_> = new.map(|choice| Volume::new(&choice.mounted.name, &choice.used)).collect();
    patch.append("/spec/volumes", subject.pod.spec.volumes.len(), &volumes);
}

/// The entries that refer to this Share's copy already.
fn own_sites<'a>(subject: &'a Subject<'_>, choice: &'a Choice<'_>) -> impl Iterator<Item = Site> {
    choice.own.iter().map(|&at| subject.references[at].site)
}

fn pull_secrets(subject: &Subject<'_>, chosen: &[&mut Choice<'_>], patch: &mut Patch) {
    let present = &subject.pod.spec.image_pull_secrets;
    let mut added = Vec::new();
    for choice in chosen.iter().filter(|choice| choice.for_pulls()) {
        let entry = Named { name: &choice.rule.copy_name, optional: false };
        if !added.contains(&entry) && !present.iter().any(|secret| *secret.name == *entry.name) {
            added.push(entry);
        }
    }
    patch.append("/spec/imagePullSecrets", present.len(), &added);
}

fn env_from(
    subject: &Subject<'_>,
    chosen: &[&mut Choice<'_>],
    place: Place,
    container: &Container<'_>,
    patch: &mut Patch,
) {
    let mut added: Vec<EnvFrom> = Vec::new();
    for choice in chosen {
        let covering = choice.for_containers().filter(|inject| subject.covers(inject, container));
        let Some(wanted) = covering.and_then(|inject| inject.env_from.as_ref()) else { continue };
        let entry = EnvFrom::new(&wanted.prefix, &choice.used, wanted.optional);
        // Under another prefix the same object gives other variables, so that is no repetition.
        let is_same = |site| matches!(site, Site::EnvFrom(of, at) if of == place && *container.env_from[at].prefix == *wanted.prefix);
        if !own_sites(subject, choice).any(is_same) && !added.contains(&entry) {
            added.push(entry);
        }
    }
    // The last entry wins, and that must be the container's own.
    patch.prepend(format_args!("{place}/envFrom"), container.env_from.len(), &added);
}

/// Gives each Share's volume the first of its names that is free, or that holds its copy already.
fn name_volumes(subject: &Subject<'_>, chosen: &mut [&mut Choice<'_>]) {
    for index in 0..chosen.len() {
        let choice = &chosen[index];
        if choice.for_containers().is_none_or(|inject| inject.volume.is_none()) {
            continue;
        }
        let claim = |name: String| {
            let present = subject.pod.spec.volumes.iter().position(|volume| *volume.name == name);
            let usable = present.is_none_or(|at| own_sites(subject, choice).any(|site| site == Site::Volume(at)))
                && chosen.iter().all(|other| other.mounted.name != name);
            usable.then(|| Mounted { name, new: present.is_none(), ..Mounted::default() })
        };
        let mounted = (0..).find_map(|attempt| claim(choice.rule.volume_name(attempt)));
        chosen[index].mounted = mounted.unwrap_or_default();
    }
}

fn mounts<'r>(
    subject: &Subject<'_>,
    chosen: &mut [&mut Choice<'r>],
    place: Place,
    container: &Container<'_>,
    patch: &mut Patch,
) {
    let wanted = |choice: &Choice<'r>| {
        choice.for_containers().filter(|inject| subject.covers(inject, container))?.volume.as_ref()
    };
    if chosen.iter().all(|choice| wanted(choice).is_none()) {
        return;
    }
    // Mounts from an earlier pass are placed again in their order, so that each Share meets what it met then.
    let is_for = |choice: &Choice<'r>, mount: &pod::Mount<'_>| {
        *mount.name == choice.mounted.name
            && wanted(choice).is_some_and(|it| is_same_path(&it.mount_path, &mount.mount_path))
    };
    let mut points = Point::of_container(subject.pod, container, |mount| !chosen.iter().any(|it| is_for(it, mount)));
    let mut added = Vec::new();
    // Backwards, so that the Share that would win a variable also wins a path.
    for choice in chosen.iter_mut().rev() {
        let Some(wanted) = wanted(choice) else { continue };
        let point = Point::of_share(&choice.rule.share, wanted);
        let is_present = container.volume_mounts.iter().any(|mount| is_for(choice, mount));
        if !is_present && point.is_overridden(&points) {
            continue;
        }
        // Kubernetes refuses two mounts at one path, so one that the Pod came with keeps its path from every Share.
        let earlier = container.volume_mounts.iter().find(|mount| is_same_path(&mount.mount_path, &wanted.mount_path));
        let obstacle = point.obstacle(&points).or_else(|| Some(format!("volume {}", &*earlier?.name)));
        if let Some(by) = obstacle.filter(|_| !is_present) {
            choice.mounted.blocked = Some(Skip::MountPathTaken { by });
            continue;
        }
        points.push(point);
        choice.mounted.anywhere = true;
        if !is_present {
            let (mount_path, sub_path) = (&wanted.mount_path, &wanted.sub_path);
            added.push(Mount { name: &choice.mounted.name, mount_path, sub_path, read_only: true });
        }
    }
    added.reverse();
    patch.append(format_args!("{place}/volumeMounts"), container.volume_mounts.len(), &added);
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    optional: bool,
}

impl PartialEq for Named<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

#[derive(PartialEq, Serialize)]
struct EnvFrom<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    prefix: &'a str,
    #[serde(flatten)]
    source: EnvSource<'a>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum EnvSource<'a> {
    ConfigMapRef(Named<'a>),
    SecretRef(Named<'a>),
}

impl<'a> EnvFrom<'a> {
    fn new(prefix: &'a str, used: &'a Use, optional: bool) -> Self {
        let named = Named { name: &used.name, optional };
        let source = match used.kind {
            Kind::ConfigMap => EnvSource::ConfigMapRef(named),
            Kind::Secret => EnvSource::SecretRef(named),
        };
        Self { prefix, source }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Mount<'a> {
    name: &'a str,
    mount_path: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    sub_path: &'a str,
    read_only: bool,
}

#[derive(Serialize)]
struct Volume<'a> {
    name: &'a str,
    #[serde(flatten)]
    source: VolumeSource<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum VolumeSource<'a> {
    ConfigMap { name: &'a str },
    Secret { secret_name: &'a str },
}

impl<'a> Volume<'a> {
    fn new(name: &'a str, used: &'a Use) -> Self {
        let source = match used.kind {
            Kind::ConfigMap => VolumeSource::ConfigMap { name: &used.name },
            Kind::Secret => VolumeSource::Secret { secret_name: &used.name },
        };
        Self { name, source }
    }
}
