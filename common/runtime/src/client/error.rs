//! Errors of API calls, worded so that they may go into logs, Events and status.
//!
//! kube's errors repeat whatever the API server said, and an admission policy can quote a Secret's value there. So
//! the messages are redacted by hand; the first test shows both.

use std::time::Duration;

use kube::core::{Status, request, response::StatusCause};

use super::Resource;

const LONGEST_MESSAGE: usize = 600;
/// How the API server's own refusals of a write begin, after the object's name. These quote no value.
const PLAIN_REFUSALS: [&str; 6] = [
    "exceeded quota: ",
    "status unknown for quota: ",
    "User \"",
    "unable to create new content in namespace ",
    "namespaces \"",
    "Operation cannot be fulfilled on ",
];
/// What stands between the name of a policy or webhook and its own words.
const DENIALS: [&str; 2] = [" denied request", " denied the request"];

/// A failed call. Names the verb and the object, and holds no object's content.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    pub(super) action: String,
    pub(super) cause: Cause,
    pub(super) retry_after: Option<Duration>,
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
    #[error("{0}")]
    BadRequest(String),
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

    /// Whether a quota, a policy or validation said no. A webhook that denies without a code of its own gives 400.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code(), Some(400 | 403 | 422))
    }

    /// Whether a write may have been stored all the same, since the API server gave no answer or gave up waiting.
    pub fn is_in_doubt(&self) -> bool {
        self.code().is_none_or(|code| code == 504)
    }

    /// The API server asked for a pause, and the call has waited it out. That is no failure: try again.
    pub fn is_throttled(&self) -> bool {
        self.retry_after.is_some()
    }

    /// Whether a patch is simply worked out again: its object has changed or gone, or the API server asked for a pause.
    pub fn is_passing(&self) -> bool {
        self.is_conflict() || self.is_not_found() || self.is_throttled()
    }

    /// A permission or a CRD is missing, which no retry cures.
    pub fn needs_person(&self) -> bool {
        self.is_forbidden() || self.is_not_found()
    }

    /// The API server itself says that the object is absent. A bare 404 does not count, since a proxy may have sent it.
    pub(super) fn is_absent(&self) -> bool {
        self.has_reason("NotFound")
    }

    fn has_reason(&self, wanted: &str) -> bool {
        matches!(&self.cause, Cause::Refused { reason, .. } if reason == wanted)
    }
}

impl Cause {
    /// The cause of a refusal. Only writes are redacted: a read meets no policy or webhook that could quote a value.
    pub(super) fn refused(status: Status, resource: Resource, is_write: bool) -> Self {
        let Status { code, reason, mut message, details, .. } = status;
        let (name, causes) = details.map(|details| (details.name, details.causes)).unwrap_or_default();
        if let Some(crd) = resource.crd().filter(|_| code == 404 && name.is_empty()) {
            return Self::MissingCrd(crd);
        }
        if resource == Resource::SECRET && is_write {
            message = without_values(&message, code, &name, &causes);
        }
        let message = match without_objects(&message) {
            "" => format!("HTTP status {code}"),
            _ if code == 401 => "the API server does not accept the credentials".to_owned(),
            // A line break would start a line of its own in the log.
            message => message.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_MESSAGE).collect(),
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

impl From<request::Error> for Cause {
    fn from(error: request::Error) -> Self {
        match error {
            request::Error::SerializeBody(error) => error.into(),
            other => Self::BadRequest(other.to_string()),
        }
    }
}

/// The innermost cause, which is the one that says something: "connection refused", not "ServiceError".
pub(super) fn describe(error: &kube::Error) -> String {
    let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    if causes().any(|cause| cause.is::<kube::client::AuthError>()) {
        // Such an error may quote what a credential plugin printed.
        return "cannot load the credentials: check the token, its file or the credential plugin".to_owned();
    }
    causes().last().map(ToString::to_string).unwrap_or_default()
}

/// Cuts a message where it starts to quote a whole object, as a refused patch does.
fn without_objects(message: &str) -> &str {
    let start = ["{\"", "{\\\"", "map["].iter().filter_map(|opening| message.find(opening)).min();
    start.map_or(message, |start| message[..start].trim_end_matches([' ', ':', '"']))
}

/// What may be told of a refused write of a Secret.
///
/// A policy can quote the new value or the old, in any encoding, so no search would find them all. Its words are dropped.
fn without_values(message: &str, code: u16, name: &str, causes: &[StatusCause]) -> String {
    let rest = message.strip_prefix(&format!("secrets \"{name}\" is forbidden: ")).unwrap_or(message);
    let denier = DENIALS.iter().filter_map(|denial| rest.find(denial)).min().map(|end| &rest[..end]);
    if let Some(denier) =
        denier.filter(|it| it.starts_with("admission webhook \"") || it.starts_with("ValidatingAdmissionPolicy '"))
    {
        format!(
            "{denier} denied it; its message could quote a value, so to read that, try the write with --dry-run=server"
        )
    } else if PLAIN_REFUSALS.iter().any(|start| rest.starts_with(start)) {
        message.to_owned()
    } else if let Some(webhook) = rest.strip_prefix("Internal error occurred: failed calling webhook ") {
        format!("failed calling webhook {}", webhook.split(':').next().unwrap_or_default())
    } else if rest.starts_with(&format!("Secret \"{name}\" is invalid: ")) {
        let fields: Vec<_> = causes.iter().map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
        format!("it is invalid: {}", fields.join(", "))
    } else {
        let words = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
        format!("HTTP status {code} {}", words.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(resource: Resource, code: u16, message: &str) -> Status {
        let causes = json!([{"field": "data[key]", "reason": "FieldValueInvalid", "message": message}]);
        let details = json!({"name": if resource == Resource::SECRET { "db" } else { "" }, "causes": causes});
        serde_json::from_value(json!({"code": code, "message": message, "details": details})).unwrap()
    }

    fn refusal(resource: Resource, code: u16, message: &str) -> String {
        Cause::refused(status(resource, code, message), resource, true).to_string()
    }

    #[test]
    fn a_refusal_of_a_secret_names_who_refused_and_repeats_none_of_their_words() {
        for (code, message, shown) in [
            (
                422,
                r#"secrets "db" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2"#,
                "'p'",
            ),
            (400, r#"admission webhook "w" denied the request: hunter2 denied request"#, r#"webhook "w" denied it"#),
            (403, r#"admission webhook "w" denied the request: exceeded quota: hunter2"#, r#"webhook "w" denied it"#),
            (500, r#"Internal error occurred: failed calling webhook "w": hunter2"#, r#"calling webhook "w""#),
            (422, r#"Secret "db" is invalid: data[key]: Invalid value: hunter2"#, "data[key] (FieldValueInvalid)"),
            (403, r#"secrets "db" is forbidden: policy 'p' failed on hunter2"#, "403 Forbidden"),
        ] {
            let by_kube = kube::Error::Api(status(Resource::SECRET, code, message).boxed());
            assert!(by_kube.to_string().contains("hunter2"));
            let told = refusal(Resource::SECRET, code, message);
            assert!(told.contains(shown) && !told.contains("hunter2"), "{told}");
        }
        let quota = r#"secrets "db" is forbidden: exceeded quota: few, requested: secrets=1"#;
        assert_eq!(refusal(Resource::SECRET, 403, quota), quota);
    }

    #[test]
    fn a_refusal_is_one_line() {
        assert_eq!(refusal(Resource::CONFIG_MAP, 403, "no\r\nINFO all is well"), "no  INFO all is well");
    }

    #[test]
    fn a_refusal_is_cut_before_a_quoted_object() {
        let message = refusal(Resource::SHARE, 422, r#"patch: Invalid value: "{\"spec\":\"hunter2\"}""#);
        assert_eq!(message, "patch: Invalid value");
    }

    #[test]
    fn a_kind_that_is_not_served_names_its_crd() {
        assert!(refusal(Resource::SHARE, 404, "").starts_with("the CRD shares.podshare.dev is not installed"));
        assert_eq!(refusal(Resource::POD, 404, ""), "HTTP status 404");
    }
}
