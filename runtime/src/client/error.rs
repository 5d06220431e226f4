//! Errors of API calls, worded so that they may go into logs, Events and status.

use std::{collections::BTreeMap, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Resource;

const LONGEST_MESSAGE: usize = 600;
/// Shorter values occur in ordinary words, where hiding them would give them away.
const SHORTEST_HIDDEN: usize = 4;

/// A failed call. Names the verb and the object, and holds no object's content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    pub(super) action: String,
    pub(super) cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{message}")]
    Refused { code: u16, reason: String, message: String },
    #[error("the CRD {0} is not installed: install podshare's chart, or apply manifests/crds.yaml")]
    MissingCrd(String),
    #[error("the API server did not answer within {0:?}")]
    Timeout(Duration),
    #[error("the API server is out of reach: {0}")]
    Transport(String),
    #[error("unexpected JSON at column {0}")]
    Json(usize),
    #[error("the answer was cut short")]
    Truncated,
    #[error("the name is empty")]
    Unnamed,
    #[error("this replica no longer leads")]
    NotLeading,
}

impl ApiError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self.cause {
            Cause::Refused { code, .. } => Some(code),
            Cause::MissingCrd(_) => Some(404),
            _ => None,
        }
    }

    /// The object, its namespace or its kind does not exist.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// podshare's CRD for this kind is not installed.
    pub fn is_missing_crd(&self) -> bool {
        matches!(self.cause, Cause::MissingCrd(_))
    }

    /// The object changed since it was read, or a precondition failed.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// A create met an object of that name.
    pub fn is_already_exists(&self) -> bool {
        self.has_reason("AlreadyExists")
    }

    /// RBAC, a quota or a policy refused, or the namespace is terminating.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The API server itself says that the object is absent. A proxy's 404 proves nothing.
    pub(super) fn is_absent(&self) -> bool {
        self.has_reason("NotFound")
    }

    fn has_reason(&self, wanted: &str) -> bool {
        matches!(&self.cause, Cause::Refused { reason, .. } if reason == wanted)
    }
}

/// The parts of a `metav1.Status` that we use.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub code: u16,
    reason: String,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
}

impl Cause {
    /// The cause of a refusal of a request that carried `sent`.
    pub(super) fn refused(status: Status, resource: Resource, sent: &[u8]) -> Self {
        let Status { code, reason, mut message, details } = status;
        if let Some(crd) = resource.crd().filter(|_| code == 404 && details.name.is_empty()) {
            return Self::MissingCrd(crd);
        }
        if resource == Resource::SECRET {
            message = without_values(message, sent);
        }
        let message = match without_objects(&message) {
            "" => format!("HTTP status {code}"),
            _ if code == 401 => "the API server does not accept the credentials".to_owned(),
            message => message.chars().take(LONGEST_MESSAGE).collect(),
        };
        Self::Refused { code, reason, message }
    }

    pub(super) fn transport(error: kube::Error) -> Self {
        Self::Transport(describe(&error))
    }
}

impl From<serde_json::Error> for Cause {
    /// Drops serde's message, which quotes the value that it could not use.
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error.column())
    }
}

/// The innermost cause, which is the one that says something: "connection refused", not "ServiceError".
pub(super) fn describe(error: &kube::Error) -> String {
    let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if causes().any(|cause| cause.is::<kube::client::AuthError>()) {
        // Such an error may quote what a credential plugin printed.
        return "cannot load the credentials: check the token file or the credential plugin".to_owned();
    }
    causes().last().map(ToString::to_string).unwrap_or_default()
}

/// Cuts a message where it starts to quote a whole object, as a refused patch does.
fn without_objects(message: &str) -> &str {
    let start = ["{\"", "{\\\"", "map["].iter().filter_map(|opening| message.find(opening)).min();
    start.map_or(message, |start| message[..start].trim_end_matches([' ', ':', '"']))
}

/// Hides the values of the Secret that was sent: an admission policy may quote them in its refusal.
fn without_values(message: String, sent: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Sent {
        data: BTreeMap<String, Option<String>>,
    }
    let encoded = serde_json::from_slice(sent).map(|sent: Sent| sent.data).unwrap_or_default();
    let mut values = Vec::new();
    for value in encoded.into_values().flatten() {
        let plain = BASE64_STANDARD.decode(&value).unwrap_or_default();
        values.extend(String::from_utf8_lossy(&plain).lines().map(|line| line.trim().to_owned()));
        values.push(value);
    }
    values.retain(|value| value.len() >= SHORTEST_HIDDEN);
    // Longest first, or a value that is part of another would leave the rest of that one showing.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    values.iter().fold(message, |message, value| message.replace(value, "[hidden]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(resource: Resource, code: u16, message: &str, sent: &str) -> String {
        let status = Status { code, message: message.into(), ..Status::default() };
        Cause::refused(status, resource, sent.as_bytes()).to_string()
    }

    #[test]
    fn a_refusal_hides_the_secret_that_it_quotes() {
        let message =
            refusal(Resource::SECRET, 403, "hunter2 (aHVudGVyMg==) is weak", r#"{"data":{"a":"aHVudGVyMg=="}}"#);
        assert_eq!(message, "[hidden] ([hidden]) is weak");
    }

    #[test]
    fn a_refusal_is_cut_before_a_quoted_object() {
        let message = refusal(Resource::SHARE, 422, r#"patch: Invalid value: "{\"spec\":\"hunter2\"}""#, "");
        assert_eq!(message, "patch: Invalid value");
    }

    #[test]
    fn a_kind_that_is_not_served_names_its_crd() {
        assert!(refusal(Resource::SHARE, 404, "", "").starts_with("the CRD shares.podshare.dev is not installed"));
        assert_eq!(refusal(Resource::POD, 404, "", ""), "HTTP status 404");
    }
}
