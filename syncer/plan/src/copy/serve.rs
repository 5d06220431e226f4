//! The next write that brings one target to its Share's content, or the reason why there is none.

use podshare_api::{Digest, Kind, Namespace, Object, ObjectRef, OnConflict, Timestamp, names};

use super::{Goal, OwnerOf, ReadBy, Reader, Rendered, Seen, ShareIndex, metadata::is_share};

const KEEP_AWAY: &str = "exclude the namespace, or set another copy.name";

/// One target, and what is known around it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub namespace: &'a Namespace,
    /// The objects known to stand there.
    pub seen: &'a [Seen],
    pub index: &'a ShareIndex,
    pub owner_of: OwnerOf<'a>,
    pub now: Timestamp,
}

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
    /// Whether it makes a copy of an object that podshare did not make.
    pub adopts: bool,
    /// Whether it puts the Share's owner reference on an existing object. The garbage collector takes that off for
    /// `--cascade=orphan`, so the caller must first see, by a live read, that the Share is not being deleted.
    pub restores_owner: bool,
    /// Whether it undoes an edit: the copy has the right digest, and other content.
    pub repairs: bool,
}

/// How an object is stored.
#[derive(Debug)]
pub enum How {
    Create,
    Replace,
    /// Kubernetes forbids the change in place: delete this one, then create.
    Recreate(Seen),
}

impl Goal {
    /// The next step towards `wanted` in a target.
    ///
    /// A Secret copy from before `key_since` keeps its digest while its content is right, so that a new digest
    /// key restarts nothing.
    pub fn serve(&self, target: Target<'_>, wanted: &Rendered, key_since: Timestamp) -> Next {
        let place = |name: &str| ObjectRef::new(self.kind, &target.namespace.name, name);
        // The index may know a newer spec than this one, whose source its user is already editing.
        let specs = || std::iter::once(self).chain(target.index.goal(&self.share));
        let is_source = |place: &ObjectRef| specs().any(|goal| goal.sources.contains(place));
        if is_source(&place(&self.name)) {
            return Next::IsSource;
        }
        let at = |name: &str| target.seen.iter().find(|object| object.kind == self.kind && *object.name == *name);
        let is_right = |object: &Seen| object.fingerprint == wanted.fingerprint;
        let kept = at(&self.name)
            .filter(|plain| self.kind == Kind::Secret && self.owns(plain) && is_right(plain))
            .filter(|plain| plain.created <= key_since.as_second())
            .and_then(|plain| plain.digest)
            .filter(|digest| at(&digest.versioned_name(&self.name)).is_none_or(is_right));
        let digest = kept.unwrap_or(wanted.digest);

        // The version goes first, so that the plain copy's digest never names one that is not there.
        let version = self.version_name(digest).map(|name| place(&name)).filter(|it| !is_source(it));
        let places: Vec<_> = version.into_iter().chain([place(&self.name)]).collect();
        for place in &places {
            let why = if target.index.feeds(place, &wanted.sources, target.owner_of) {
                Some(format!("is where this Share's content comes from; {KEEP_AWAY}"))
            } else if let Some(object) = at(&place.name) {
                self.obstacle(target, object, wanted)
            } else {
                let reader = target.index.readers(place, false).find(|reader| reader.by == ReadBy::AsOriginal);
                reader.map(|reader| format!("is a source of {reader}; {KEEP_AWAY}"))
            };
            if let Some(why) = why {
                return Next::Conflict(format!("{} {} {why}", place.kind, place.name));
            }
        }
        let write = places.iter().find_map(|place| self.write(place, wanted, digest, at(&place.name), target));
        write.map_or(Next::Holds(digest), |write| Next::Write(Box::new(write)))
    }

    /// Why this object may not be written, if it may not.
    fn obstacle(
        &self,
        Target { namespace, index, .. }: Target<'_>,
        object: &Seen,
        wanted: &Rendered,
    ) -> Option<String> {
        let (share, is_identical) = (object.shape.share.as_ref(), object.fingerprint == wanted.fingerprint);
        let controller = object.shape.owners.iter().find(|it| it.controller == Some(true) && !is_share(it));
        // A link of a chain may pass to a renamed Share, which gives it the same content.
        let is_link = |reader: &Reader| is_identical && share.is_some_and(|share| **share != *reader.share.name);
        let reader = index.readers(&object.place(&namespace.name), share.is_some()).find(|reader| !is_link(reader));
        // A namespace that was restored under another name brings copies whose markers name the old one.
        let duplicate_of = object.shape.duplicate_of.as_ref();
        let is_restored =
            duplicate_of.is_some_and(|(of, is_unedited)| *of == self.share && (*is_unedited || is_identical));
        Some(match (share, reader, controller, self.on_conflict) {
            _ if object.deleting => "is being deleted; if that does not end, remove its finalizers".to_owned(),
            _ if self.owns(object) => return None,
            (Some(other), ..) if index.wants(other, namespace, object) => {
                format!("is the copy of Share {other}; set another copy.name, or take this namespace out of that Share")
            }
            (_, Some(reader), ..) => format!("is a source of {reader}; {KEEP_AWAY}"),
            (.., Some(owner), _) => format!(
                "is controlled by {} {}; delete that with --cascade=orphan and set copy.onConflict to \
                 AdoptIfIdentical, or set another copy.name",
                owner.kind, owner.name
            ),
            (.., OnConflict::Overwrite) => return None,
            _ if is_restored => return None,
            (Some(other), ..) if index.misses(other) && !is_identical => format!(
                "is the copy of Share {other}, which is missing and may be restored; delete the copy, or set \
                 copy.onConflict to Overwrite"
            ),
            (Some(_), ..) => return None,
            (.., OnConflict::AdoptIfIdentical) if is_identical => return None,
            (.., OnConflict::AdoptIfIdentical) => {
                "holds other content; delete it, or set copy.onConflict to Overwrite".to_owned()
            }
            (.., OnConflict::Skip) => {
                "is not this Share's; delete it, or set copy.onConflict to AdoptIfIdentical or Overwrite".to_owned()
            }
        })
    }

    /// The write that makes one object right, unless it is.
    fn write(
        &self,
        place: &ObjectRef,
        wanted: &Rendered,
        digest: Digest,
        seen: Option<&Seen>,
        Target { index, now, .. }: Target<'_>,
    ) -> Option<Write> {
        let mut shape = self.shape(place, &wanted.content, seen.map(|object| &*object.shape), index);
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
        let repairs = !same_content && seen.is_some_and(|object| self.owns(object) && object.digest == Some(digest));
        // A new copy needs none: its creation is when it got its content.
        if let Some(seen @ Seen { changes, .. }) = seen {
            let changes = match Timestamp::from_second(seen.written).unwrap_or_default() {
                _ if same_content => changes.clone(),
                // A container may have started between somebody's edit and its repair.
                edited if repairs => changes.and(seen.digest, edited).and(None, now),
                _ => changes.and(seen.digest, now),
            };
            shape.annotations.insert(names::CHANGES.into(), changes.to_string());
        }
        let mut object = shape.into_object(&place.namespace, &place.name, &wanted.content, digest);
        if let (How::Replace, Some(seen)) = (&how, seen) {
            object.metadata.uid = Some(seen.uid.to_string());
            object.metadata.resource_version = Some(seen.version.to_string());
        }
        let adopts = seen.is_some_and(|object| object.shape.share.is_none());
        Some(Write { how, object, adopts, restores_owner, repairs })
    }
}
