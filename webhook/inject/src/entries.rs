//! The entries that the chosen Shares give a Pod. None repeats one of its own, or is one that Kubernetes would refuse.

use podshare_api::{EnvVar, Kind, Use};

use crate::{
    Addition, Additions, List, Skip,
    choice::Choice,
    mounts::Point,
    pod::{Container, Env, EnvFrom, KeyRef, Mount, Named, Place, SecretVolume, ValueFrom, Volume},
    references::Site,
    subject::Subject,
    variables,
};

/// What a Pod gets in each of its lists, and the variables that are left out because a later one would hide them.
pub(crate) fn of(subject: &Subject<'_>, chosen: &mut [&mut Choice<'_>]) -> [Additions; 2] {
    let [mut added, mut hidden] = [Additions::new(), Additions::new()];
    let put =
        |lists: &mut Additions, list, entries: Vec<_>| lists.extend((!entries.is_empty()).then_some((list, entries)));
    name_volumes(subject, chosen);
    put(&mut added, List::PullSecrets, pull_secrets(subject, chosen));
    for (place, container) in subject.pod.containers() {
        let takes = |choice: &Choice<'_>| choice.for_containers().is_some_and(|it| subject.covers(it, container));
        let mut taken: Vec<_> = chosen.iter_mut().map(|choice| &mut **choice).filter(|choice| takes(choice)).collect();
        let [seen, unseen] = env(subject, &mut taken, place, container);
        put(&mut added, List::Env(place), seen);
        put(&mut hidden, List::Env(place), unseen);
        put(&mut added, List::EnvFrom(place), env_from(subject, &taken, place, container));
        put(&mut added, List::Mounts(place), mounts(subject, &mut taken, place, container));
    }
    let new = chosen.iter().filter(|choice| choice.mounted.anywhere && choice.mounted.new);
    put(&mut added, List::Volumes, new.map(|choice| volume(choice)).collect());
    [added, hidden]
}

/// The entries that refer to this Share's copy already.
fn own_sites<'a>(subject: &'a Subject<'_>, choice: &'a Choice<'_>) -> impl Iterator<Item = Site> {
    choice.own.iter().map(|&at| subject.references[at].site)
}

/// `value` in the place of a ConfigMap's field, or of a Secret's.
fn by_kind<T>(kind: Kind, value: T) -> (Option<T>, Option<T>) {
    if kind == Kind::ConfigMap { (Some(value), None) } else { (None, Some(value)) }
}

fn pull_secrets(subject: &Subject<'_>, chosen: &[&mut Choice<'_>]) -> Vec<Addition> {
    let own = subject.earlier.own(List::PullSecrets, &subject.pod.spec.image_pull_secrets);
    let (mut added, mut named) = (Vec::new(), Vec::from_iter(own.map(|(_, secret)| &*secret.name)));
    for rule in chosen.iter().filter(|choice| choice.for_pulls()).map(|choice| choice.rule) {
        if !named.contains(&&*rule.copy_name) {
            named.push(&rule.copy_name);
            added.push(Addition::new(&rule.share, "", &Named { name: (*rule.copy_name).into(), optional: false }));
        }
    }
    added
}

/// The variables to add, and those that a later entry would hide. Kubernetes warns of a name that stands twice.
fn env(
    subject: &Subject<'_>,
    taken: &mut [&mut Choice<'_>],
    place: Place,
    container: &Container<'_>,
) -> [Vec<Addition>; 2] {
    let own = subject.earlier.own(List::Env(place), &container.env).map(|(_, own)| (&*own.name, &*own.value));
    let wanted: Vec<_> =
        taken.iter().enumerate().flat_map(|(of, choice)| choice.env().map(move |it| (of, it))).collect();
    let [mut added, mut hidden] = [Vec::new(), Vec::new()];
    for (at, &(of, EnvVar { name, value, key })) in wanted.iter().enumerate() {
        let choice = &mut *taken[of];
        let is_hidden =
            wanted[at + 1..].iter().any(|(_, later)| later.name == *name) || variables::hide(own.clone(), name);
        let is_same =
            |site| matches!(site, Site::Env(of, at) if of == place && container.env[at].key_of(name) == key.as_deref());
        if !is_hidden || (key.is_some() && own_sites(subject, choice).any(is_same)) {
            choice.given.insert(name);
        }
        let value_from = key.as_deref().map(|key| {
            // While the copy is on its way, the container must wait for it. Once it is there, a key that goes missing
            // must not keep the container from restarting.
            let reference = KeyRef { name: (*choice.used.name).into(), key: key.into(), optional: choice.has_copy() };
            let (config_map_key_ref, secret_key_ref) = by_kind(choice.used.kind, reference);
            Box::new(ValueFrom { config_map_key_ref, secret_key_ref })
        });
        let value = variables::escape(value.as_deref().unwrap_or_default()).into();
        let entry = Env { name: (**name).into(), value, value_from };
        if is_hidden { &mut hidden } else { &mut added }.push(Addition::new(
            &choice.rule.share,
            &container.name,
            &entry,
        ));
    }
    [added, hidden]
}

fn env_from(
    subject: &Subject<'_>,
    taken: &[&mut Choice<'_>],
    place: Place,
    container: &Container<'_>,
) -> Vec<Addition> {
    let (mut added, mut seen) = (Vec::new(), Vec::new());
    for choice in taken {
        let (Some(wanted), Use { kind, name, .. }) = (choice.env_from(), &choice.used) else { continue };
        let key = (&wanted.prefix, kind, name);
        // The same object under another prefix gives other variables, so only the same prefix makes a duplicate.
        let is_same = |site| matches!(site, Site::EnvFrom(of, at) if of == place && *container.env_from[at].prefix == *wanted.prefix);
        if !own_sites(subject, choice).any(is_same) && !seen.contains(&key) {
            seen.push(key);
            let (config_map_ref, secret_ref) =
                by_kind(*kind, Named { name: (**name).into(), optional: wanted.optional });
            let entry = EnvFrom { prefix: (*wanted.prefix).into(), config_map_ref, secret_ref };
            added.push(Addition::new(&choice.rule.share, &container.name, &entry));
        }
    }
    added
}

/// Gives each Share's volume the first of its names that is free, or that holds its copy already.
fn name_volumes(subject: &Subject<'_>, chosen: &mut [&mut Choice<'_>]) {
    for index in 0..chosen.len() {
        let choice = &chosen[index];
        if choice.mounts().next().is_none() {
            continue;
        }
        let claim = |name: String| {
            let present =
                subject.earlier.own(List::Volumes, &subject.pod.spec.volumes).find(|(_, it)| *it.name == name);
            let usable = present.is_none_or(|(at, _)| own_sites(subject, choice).any(|site| site == Site::Volume(at)))
                && chosen.iter().all(|other| other.mounted.name != name);
            usable.then_some((name, present.is_none()))
        };
        let claimed = (0..).find_map(|attempt| claim(choice.rule.volume_name(attempt))).unwrap_or_default();
        (chosen[index].mounted.name, chosen[index].mounted.new) = claimed;
    }
}

fn mounts(
    subject: &Subject<'_>,
    taken: &mut [&mut Choice<'_>],
    place: Place,
    container: &Container<'_>,
) -> Vec<Addition> {
    if taken.iter().all(|choice| choice.mounts().next().is_none()) {
        return Vec::new();
    }
    let own = subject.earlier.own(List::Mounts(place), &container.volume_mounts).map(|(_, mount)| mount);
    let (mut points, mut added) = (Point::of_container(subject.pod, container, own), Vec::new());
    // The last Share has the highest priority, so it gets the first pick of the paths.
    for choice in taken.iter_mut().rev() {
        let (share, mut of_share) = (&choice.rule.share, Vec::new());
        for wanted in Vec::from_iter(choice.mounts()) {
            let point = Point::of_share(share, wanted);
            if point.is_overridden(&points) {
                continue;
            }
            if let Some(by) = point.obstacle(&points) {
                choice.mounted.blocked = Some(Skip::MountPathTaken { by });
                continue;
            }
            points.push(point);
            choice.mounted.anywhere = true;
            let (name, mount_path, sub_path) =
                ((*choice.mounted.name).into(), (*wanted.mount_path).into(), (*wanted.sub_path).into());
            let entry = Mount { name, mount_path, sub_path, read_only: true, ..Mount::default() };
            of_share.push(Addition::new(share, &container.name, &entry));
        }
        added.splice(..0, of_share);
    }
    added
}

fn volume(Choice { rule, used, mounted, .. }: &Choice<'_>) -> Addition {
    let (config_map, secret) = by_kind(used.kind, (*used.name).into());
    let entry = Volume {
        name: (*mounted.name).into(),
        config_map: config_map.map(|name| Named { name, optional: false }),
        secret: secret.map(|secret_name| SecretVolume { secret_name }),
        ..Volume::default()
    };
    Addition::new(&rule.share, "", &entry)
}
