//! Every place where a Pod names a Secret or ConfigMap.

use std::fmt;

use podshare_api::Kind;

use crate::{
    List,
    pod::{Named, Place, Pod},
};

/// One mention of an object. It prints as the JSON pointer of the name.
#[derive(Debug)]
pub(crate) struct Reference<'p> {
    pub kind: Kind,
    pub name: &'p str,
    pub site: Site,
}

/// The entry that holds a reference, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Site {
    PullSecret(usize),
    Env(Place, usize),
    EnvFrom(Place, usize),
    Volume(usize),
    Projection(usize, usize),
}

impl Site {
    /// The list and position of its entry.
    pub fn entry(self) -> (List, usize) {
        match self {
            Self::PullSecret(at) => (List::PullSecrets, at),
            Self::Env(place, at) => (List::Env(place), at),
            Self::EnvFrom(place, at) => (List::EnvFrom(place), at),
            Self::Volume(at) | Self::Projection(at, _) => (List::Volumes, at),
        }
    }

    fn way(self) -> &'static str {
        match self {
            Self::PullSecret(_) => "imagePullSecrets",
            Self::EnvFrom(..) => "envFrom",
            Self::Env(..) => "env",
            Self::Volume(_) | Self::Projection(..) => "volume",
        }
    }
}

impl Pod<'_> {
    /// The ways in which it refers to an object, each once.
    pub fn ways_to(&self, kind: Kind, name: &str) -> Vec<&'static str> {
        let references = of(self);
        let is_used = |way: &&str| references.iter().any(|it| (it.kind, it.name, it.site.way()) == (kind, name, *way));
        ["imagePullSecrets", "envFrom", "env", "volume"].into_iter().filter(is_used).collect()
    }
}

impl Reference<'_> {
    pub fn is_pull_secret(&self) -> bool {
        matches!(self.site, Site::PullSecret(_))
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, volume_field) = match self.kind {
            Kind::ConfigMap => ("configMap", "name"),
            Kind::Secret => ("secret", "secretName"),
        };
        match self.site {
            Site::PullSecret(at) => write!(f, "/spec/imagePullSecrets/{at}/name"),
            Site::Env(container, at) => write!(f, "{container}/env/{at}/valueFrom/{kind}KeyRef/name"),
            Site::EnvFrom(container, at) => write!(f, "{container}/envFrom/{at}/{kind}Ref/name"),
            Site::Volume(at) => write!(f, "/spec/volumes/{at}/{kind}/{volume_field}"),
            Site::Projection(volume, at) => write!(f, "/spec/volumes/{volume}/projected/sources/{at}/{kind}/name"),
        }
    }
}

/// All references of this Pod.
pub(crate) fn of<'p>(pod: &'p Pod<'p>) -> Vec<Reference<'p>> {
    let mut found = Vec::new();
    let mut note = |site, config_map: Option<&'p str>, secret: Option<&'p str>| {
        found.extend(config_map.map(|name| Reference { kind: Kind::ConfigMap, name, site }));
        found.extend(secret.map(|name| Reference { kind: Kind::Secret, name, site }));
    };
    let name = |named: &'p Option<Named<'p>>| named.as_ref().map(|named| &*named.name);

    for (at, secret) in pod.spec.image_pull_secrets.iter().enumerate() {
        note(Site::PullSecret(at), None, Some(&secret.name));
    }
    for (place, container) in pod.containers() {
        for (at, variable) in container.env.iter().enumerate() {
            if let Some(from) = &variable.value_from {
                let [config_map, secret] =
                    [&from.config_map_key_ref, &from.secret_key_ref].map(|it| it.as_ref().map(|it| &*it.name));
                note(Site::Env(place, at), config_map, secret);
            }
        }
        for (at, from) in container.env_from.iter().enumerate() {
            note(Site::EnvFrom(place, at), name(&from.config_map_ref), name(&from.secret_ref));
        }
    }
    for (at, volume) in pod.spec.volumes.iter().enumerate() {
        note(Site::Volume(at), name(&volume.config_map), volume.secret.as_ref().map(|secret| &*secret.secret_name));
        for (index, source) in volume.projected.iter().flat_map(|projected| projected.sources.iter()).enumerate() {
            note(Site::Projection(at, index), name(&source.config_map), name(&source.secret));
        }
    }
    found
}
