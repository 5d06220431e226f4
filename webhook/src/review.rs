//! The AdmissionReview on the wire: the few fields that we read, and the answer.
//!
//! kube's `AdmissionReview` parses the whole object as one type. It fails on a review of another kind, which must be
//! allowed, and its error can quote a value from the object. Its response writes the patch as a list of numbers, where
//! the API specifies base64. `tests/e2e/admission/libraries.rs` shows each.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use podshare_inject::Pod;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::refusal::Refusal;

/// A request, borrowed from its body.
pub struct Review<'a> {
    uid: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    /// Present only when a Pod is being created.
    pub pod: Option<Pod<'a>>,
}

#[derive(Deserialize)]
struct Envelope<'a, O> {
    #[serde(borrow)]
    request: Request<'a, O>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a, O> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow, default)]
    kind: GroupKind<'a>,
    #[serde(borrow, default)]
    operation: Cow<'a, str>,
    #[serde(borrow, default)]
    sub_resource: Cow<'a, str>,
    #[serde(borrow, default)]
    namespace: Cow<'a, str>,
    object: Option<O>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind<'a> {
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

impl<O> Request<'_, O> {
    fn creates_pod(&self) -> bool {
        self.operation == "CREATE"
            && self.kind.kind == "Pod"
            && self.kind.group.is_empty()
            && self.sub_resource.is_empty()
    }
}

impl<'a> Review<'a> {
    /// Reads a body in one pass if it holds a Pod, which is the case that must be fast.
    pub fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        let text = str::from_utf8(body).map_err(|_| Refusal::NotAReview("it is not UTF-8".into()))?;
        let not_a_pod = match serde_json::from_str::<Envelope<Pod>>(text) {
            Ok(Envelope { request }) => {
                let creates_pod = request.creates_pod();
                let pod = request.object.filter(|_| creates_pod);
                return Ok(Self { uid: request.uid, namespace: request.namespace, pod });
            }
            Err(error) => error,
        };
        match serde_json::from_str::<Envelope<IgnoredAny>>(text) {
            Ok(Envelope { request }) if request.creates_pod() => Err(describe(&not_a_pod, "request.object is no Pod")),
            Ok(Envelope { request }) => Ok(Self { uid: request.uid, namespace: request.namespace, pod: None }),
            Err(error) => Err(describe(&error, "request.uid is missing, or a field has the wrong type")),
        }
    }

    /// The body that refuses this request.
    pub fn deny(&self, message: &str) -> String {
        self.answer(json!({"allowed": false, "status": {"code": 403, "reason": "Forbidden", "message": message}}))
    }

    /// The body that allows this request.
    pub fn allow(&self, patch: &Patch, warnings: &[String]) -> String {
        let mut response = json!({"allowed": true});
        if !patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
        }
        if !warnings.is_empty() {
            response["warnings"] = warnings.into();
        }
        self.answer(response)
    }

    fn answer(&self, mut response: Value) -> String {
        response["uid"] = json!(self.uid);
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string()
    }
}

/// Leaves out serde's own message, which can quote a value from the Pod.
fn describe(error: &serde_json::Error, wrong_shape: &str) -> Refusal {
    let cause = if error.is_data() { wrong_shape } else { "it is not valid JSON" };
    Refusal::NotAReview(format!("{cause} (line {}, column {})", error.line(), error.column()))
}
