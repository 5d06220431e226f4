//! Which mounts can stand together in one container.
//!
//! A mount inside another needs a mount point there, which the runtime cannot make in a read-only volume. Only in a
//! ConfigMap, Secret, projected or downward API volume does the kubelet make one beforehand, and always as a folder.

use podshare_api::VolumeMount;

use crate::pod::{Container, Mount, Pod, Volume};

/// Where Kubernetes mounts the ServiceAccount's token.
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What every container has mounted without asking.
const IMPLICIT: [(&str, Holds); 4] = [
    ("/etc/hosts", Holds::File),
    ("/dev/termination-log", Holds::File),
    ("/proc", Holds::ReadOnly),
    ("/sys", Holds::ReadOnly),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    /// A file, or what may be one.
    File,
    /// What may be a file, and takes other mounts if it is a folder.
    FileOrWritable,
    Writable,
    ReadOnly,
    /// A read-only folder that the kubelet fills from the API.
    Projection,
}

/// One mount of a container.
pub(crate) struct Point<'a> {
    path: &'a str,
    holds: Holds,
    /// The Share that it is for.
    share: Option<&'a str>,
}

impl<'a> Point<'a> {
    /// The mount that a Share wants.
    pub fn of_share(share: &'a str, wanted: &'a VolumeMount) -> Self {
        let holds = if wanted.sub_path.is_empty() { Holds::Projection } else { Holds::File };
        Self { path: &wanted.mount_path, holds, share: Some(share) }
    }

    /// A container's devices, and its `own` mounts.
    pub fn of_container(
        pod: &Pod<'_>,
        container: &'a Container<'_>,
        own: impl Iterator<Item = &'a Mount<'a>>,
    ) -> Vec<Self> {
        let mounts = own.map(|mount| (&*mount.mount_path, holds(pod, mount)));
        let devices = container.volume_devices.iter().map(|device| (&*device.device_path, Holds::File));
        let has_token = container.volume_mounts.iter().any(|mount| *mount.mount_path == *TOKEN_PATH);
        let token = (pod.expects_token && !has_token).then_some((TOKEN_PATH, Holds::Projection));
        mounts.chain(devices).chain(token).map(|(path, holds)| Self { path, holds, share: None }).collect()
    }

    /// Whether one of the container's own mounts has this very path, and so stands in its place.
    pub fn is_overridden(&self, present: &[Self]) -> bool {
        present.iter().any(|other| other.share.is_none() && is_same_path(other.path, self.path))
    }

    /// Names a mount beside which the kubelet could not make this one.
    pub fn obstacle(&self, present: &[Self]) -> Option<String> {
        let implicit = IMPLICIT.map(|(path, holds)| Self { path, holds, share: None });
        let others = || present.iter().chain(&implicit);
        // A mount point is made in the innermost enclosing mount, so only that one can be in the way.
        let parent = |inner: &Self| others().filter(|it| it.encloses(inner)).max_by_key(|it| resolved(it.path).count());
        let is_child = |other: &&Self| self.encloses(other) && parent(other).is_none_or(|outer| !self.encloses(outer));
        let obstacle = (present.iter().find(|other| resolved(other.path).eq(resolved(self.path))))
            .or_else(|| parent(self).filter(|outer| !outer.takes(self)))
            .or_else(|| others().filter(is_child).find(|inner| !self.takes(inner)))?;
        Some(
            obstacle
                .share
                .map_or_else(|| format!("the container's {}", obstacle.path), |share| format!("Share {share}")),
        )
    }

    fn encloses(&self, inner: &Self) -> bool {
        is_above(parts(self.path), parts(inner.path)) || is_above(resolved(self.path), resolved(inner.path))
    }

    /// Whether the mount point of `inner`, which lies inside this mount, can be made.
    fn takes(&self, inner: &Self) -> bool {
        match self.holds {
            Holds::Writable | Holds::FileOrWritable => true,
            Holds::File | Holds::ReadOnly => false,
            // The kubelet makes the mount point only if the paths nest as written: it does not follow `/var/run`.
            Holds::Projection => {
                !matches!(inner.holds, Holds::File | Holds::FileOrWritable)
                    && is_above(parts(self.path), parts(inner.path))
            }
        }
    }
}

fn holds(pod: &Pod<'_>, mount: &Mount<'_>) -> Holds {
    // A StatefulSet's template mounts its claims without having their volumes.
    let claim = Volume::default();
    let volume = pod.spec.volumes.iter().find(|volume| *volume.name == *mount.name).unwrap_or(&claim);
    let is_projection = volume.config_map.is_some()
        || volume.secret.is_some()
        || volume.projected.is_some()
        || volume.downward_api.is_some();
    let mut sources = [&volume.persistent_volume_claim, &volume.csi, &volume.nfs].into_iter().flatten();
    let is_read_only = mount.read_only || volume.image.is_some() || sources.any(|it| it.read_only == Some(true));
    let may_be_file = !mount.sub_path.is_empty()
        || !mount.sub_path_expr.is_empty()
        || volume.host_path.as_ref().is_some_and(|host| !host.r#type.starts_with("Directory"));
    match (may_be_file, is_projection || is_read_only) {
        (true, true) => Holds::File,
        (true, false) => Holds::FileOrWritable,
        (false, true) if is_projection => Holds::Projection,
        (false, true) => Holds::ReadOnly,
        (false, false) => Holds::Writable,
    }
}

/// Whether two paths are the same but for their spelling.
fn is_same_path(a: &str, b: &str) -> bool {
    parts(a).eq(parts(b))
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."))
}

/// The parts of a path in the many images where `/var/run` links to `/run`.
fn resolved(path: &str) -> impl Iterator<Item = &str> {
    parts(path).skip(usize::from(parts(path).take(2).eq(["var", "run"])))
}

fn is_above<'a>(mut outer: impl Iterator<Item = &'a str>, mut inner: impl Iterator<Item = &'a str>) -> bool {
    outer.all(|part| inner.next() == Some(part)) && inner.next().is_some()
}
