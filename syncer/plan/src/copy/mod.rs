//! What to do about one Share in one namespace.
//!
//! [`Goal::serve`] gives one write at a time. The caller makes it, updates what it has seen, and asks again.

mod goal;
mod references;
mod seen;

pub use goal::{Goal, Rendered};
pub use references::References;
pub use seen::{Seen, Shape, is_newer};

use podshare_api::{Digest, Kind, Object, OnConflict, Prune, Timestamp, names};

/// What a target needs next.
pub enum Next {
    /// This write.
    Write(Box<Write>),
    /// Nothing: its copy is right, and has this digest.
    Holds(Digest),
    /// Nothing: the object of the copy's name is one of the Share's own sources.
    IsSource,
    /// Nothing can be done while another object has the name. The text names the cause and the cure.
    Conflict(String),
}

/// One object to store.
pub struct Write {
    pub how: How,
    /// Complete, and with the preconditions of a replace.
    pub object: Object,
    /// Whether it puts the Share's owner reference on an existing object. The garbage collector takes that off for
    /// `--cascade=orphan`, so the caller must first see, by a live read, that the Share is not being deleted.
    pub restores_owner: bool,
}

/// How an object is stored.
#[derive(Debug)]
pub enum How {
    Create,
    Replace,
    /// Kubernetes forbids the change in place: delete this one, then create.
    Recreate(Seen),
}

/// What becomes of a copy that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    Delete,
    DeleteWhenUnused,
    /// It stays for good, so it loses the owner reference that would delete it with its Share.
    Release,
}

impl Goal {
    /// The next step towards `wanted` in a target, given the objects known to stand there.
    ///
    /// A Secret copy from before `key_created` keeps its digest while its content is right, so that losing the digest
    /// key restarts nothing.
    pub fn serve(&self, namespace: &str, wanted: &Rendered, seen: &[Seen], key_created: Timestamp) -> Next {
        if self.is_source(self.kind, namespace, &self.name) {
            return Next::IsSource;
        }
        let at = |name: &str| seen.iter().find(|object| object.kind == self.kind && *object.name == *name);
        let is_right = |object: &Seen| object.fingerprint == wanted.fingerprint;
        let kept = at(&self.name)
            .filter(|plain| self.kind == Kind::Secret && self.owns(plain) && is_right(plain))
            .filter(|plain| plain.created <= key_created.as_second())
            .and_then(|plain| plain.digest)
            .filter(|digest| at(&digest.versioned_name(&self.name)).is_none_or(is_right));
        let digest = kept.unwrap_or(wanted.digest);

        // The version goes first, so that the plain copy's digest never names one that is not there.
        let version = self.version_name(digest).filter(|name| !self.is_source(self.kind, namespace, name));
        let names = || version.iter().chain([&self.name]);
        if let Some(conflict) = names().filter_map(|name| at(name)).find_map(|object| self.obstacle(object, wanted)) {
            return Next::Conflict(conflict);
        }
        let write = names().find_map(|name| self.write(namespace, name, wanted, digest, at(name)));
        write.map_or(Next::Holds(digest), |write| Next::Write(Box::new(write)))
    }

    /// The Share's copies that a namespace no longer needs. `holds` is the digest that it serves, if it is a target.
    pub fn leftovers<'a>(&self, namespace: &str, holds: Option<Digest>, seen: &'a [Seen]) -> Vec<(&'a Seen, Disposal)> {
        let version = holds.and_then(|digest| self.version_name(digest));
        let is_wanted = |object: &Seen| {
            let named = *object.name == self.name || Some(&*object.name) == version.as_deref();
            holds.is_some() && object.kind == self.kind && named
        };
        let disposal = |object: &Seen| match self.prune {
            _ if self.is_source(object.kind, namespace, &object.name) => self.release(object),
            Prune::Never => self.release(object),
            // Pods that run on a replaced version need it for every restart of a container.
            Prune::Immediately if holds.is_none() || !object.is_version() => Some(Disposal::Delete),
            Prune::Immediately | Prune::WhenUnused => Some(Disposal::DeleteWhenUnused),
        };
        let unwanted = seen.iter().filter(|object| self.owns(object) && !object.deleting && !is_wanted(object));
        unwanted.filter_map(|object| Some((object, disposal(object)?))).collect()
    }

    /// The leftovers of a target that cannot be served. Whatever stands under the copy's name is its best, and stays.
    pub fn leftovers_of_failed<'a>(&self, namespace: &str, seen: &'a [Seen]) -> Vec<(&'a Seen, Disposal)> {
        let is_named = |name: &str| name == self.name || Digest::in_versioned_name(name, &self.name).is_some();
        let mut leftovers = self.leftovers(namespace, None, seen);
        leftovers.retain(|(object, disposal)| *disposal == Disposal::Release || !is_named(&object.name));
        leftovers
    }

    fn release(&self, object: &Seen) -> Option<Disposal> {
        self.is_owner_of(&object.shape).then_some(Disposal::Release)
    }

    /// Why this object may not be written, if it may not.
    fn obstacle(&self, object: &Seen, wanted: &Rendered) -> Option<String> {
        let mut owners = object.shape.owners.iter();
        let controller = owners.find(|owner| owner.controller == Some(true) && owner.uid != self.uid);
        let why = match (&object.shape.share, controller, self.on_conflict) {
            _ if object.deleting => "is being deleted; if that does not end, remove its finalizers".to_owned(),
            _ if self.owns(object) => return None,
            (Some(other), ..) => format!(
                "is the copy of Share {other}; set another copy.name, or take this namespace out of that Share; \
                 if that Share is gone, delete the object or its annotation {}",
                names::COPY
            ),
            (_, Some(owner), _) => format!(
                "is controlled by {} {}; delete that with --cascade=orphan and set copy.onConflict to \
                 AdoptIfIdentical, or set another copy.name",
                owner.kind, owner.name
            ),
            (.., OnConflict::Overwrite) => return None,
            (.., OnConflict::AdoptIfIdentical) if object.fingerprint == wanted.fingerprint => return None,
            (.., OnConflict::AdoptIfIdentical) => {
                "holds other content; delete it, or set copy.onConflict to Overwrite".to_owned()
            }
            (.., OnConflict::Skip) => {
                "is not this Share's; delete it, or set copy.onConflict to AdoptIfIdentical or Overwrite".to_owned()
            }
        };
        Some(format!("{} {} {why}", object.kind, object.name))
    }

    /// The write that makes one object right, unless it is.
    fn write(
        &self,
        namespace: &str,
        name: &str,
        wanted: &Rendered,
        digest: Digest,
        seen: Option<&Seen>,
    ) -> Option<Write> {
        let shape = self.shape(&wanted.content, name != self.name, seen.map(|object| &*object.shape));
        let same_content = seen.is_some_and(|object| object.fingerprint == wanted.fingerprint);
        let how = match seen {
            None => How::Create,
            Some(object) if same_content && object.digest == Some(digest) && *object.shape == shape => return None,
            Some(object) if object.shape.secret_type != shape.secret_type => How::Recreate(object.clone()),
            Some(object) if object.shape.immutable && !(same_content && shape.immutable) => {
                How::Recreate(object.clone())
            }
            Some(_) => How::Replace,
        };
        let restores_owner = self.is_owner_of(&shape) && seen.is_some_and(|object| !self.is_owner_of(&object.shape));
        let mut object = shape.into_object(namespace, name, &wanted.content, digest);
        if let (How::Replace, Some(seen)) = (&how, seen) {
            object.metadata.uid = Some(seen.uid.to_string());
            object.metadata.resource_version = Some(seen.version.to_string());
        }
        Some(Write { how, object, restores_owner })
    }
}
