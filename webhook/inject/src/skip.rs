//! The reasons for which a Pod skips a Share.

use std::fmt;

use podshare_api::MOUNT_PATH_TAKEN;

/// Why a Pod lacks what it should have got. Its text starts with the variant's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    /// The Share never had content, and a reference to nothing would keep the Pod from starting.
    NoRevision,
    /// The Pod's namespace cannot get its copy.
    NoCopy { reason: Option<String> },
    /// The kubelet could not mount the Share beside this other mount: another Share's, or the container's own.
    MountPathTaken { by: String },
    /// Another object has the copy's name: the copy of the Share `by`, or an object of no Share that targets the namespace.
    NameTaken { by: Option<String> },
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRevision => f.write_str("NoRevision: the Share has no content yet; check its source and status"),
            Self::NoCopy { reason } => {
                let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                write!(f, "NoCopy: the namespace cannot get its copy{reason}; see the Share's status")
            }
            Self::NameTaken { by: Some(by) } => {
                write!(f, "NameTaken: the object of that name is Share {by}'s copy; change copy.name")
            }
            Self::NameTaken { by: None } => {
                f.write_str("NameTaken: the object of that name is not this Share's copy; change copy.name")
            }
            Self::MountPathTaken { by } => {
                write!(f, "{MOUNT_PATH_TAKEN}: {by} is in the way; change one of the paths")
            }
        }
    }
}
