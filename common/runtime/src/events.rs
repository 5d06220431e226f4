//! Kubernetes Events, written in the background and without floods.
//!
//! kube-runtime's `Recorder` is not used because it drops a changed message for six minutes, which would hide a
//! rollout's next step. The test below shows that a changed message passes here.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use k8s_openapi::{api::core::v1::ObjectReference, jiff::Timestamp};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use crate::{ApiError, Client, Resource};

const QUEUE: usize = 256;
const LONGEST_MESSAGE: usize = 1024;
/// Within a window, an object gets at most `PER_WINDOW` Events of one reason, and never the same twice in a row.
const WINDOW: Duration = Duration::from_secs(300);
const PER_WINDOW: u32 = 20;

/// Whether an Event needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum EventType {
    /// Progress.
    Normal,
    /// Something is wrong.
    Warning,
}

/// Publishes Events. One that cannot be written is dropped, since the object's status says the same.
#[derive(Clone)]
pub struct Events(mpsc::Sender<Note>);

struct Note {
    object: ObjectReference,
    kind: EventType,
    reason: String,
    message: String,
}

impl Events {
    /// Starts the writer, which ends when the last clone is dropped.
    pub fn new(client: Client) -> Self {
        let (sender, mut notes) = mpsc::channel::<Note>(QUEUE);
        tokio::spawn(async move {
            let mut throttle = Throttle::default();
            while let Some(note) = notes.recv().await {
                if throttle.admits(&note, Instant::now())
                    && let Err(error) = note.write(&client).await
                {
                    tracing::warn!("{error}");
                }
            }
        });
        Self(sender)
    }

    /// Queues an Event and returns at once.
    pub fn publish(
        &self,
        object: ObjectReference,
        kind: EventType,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        if self.0.try_send(Note { object, kind, reason: reason.into(), message }).is_err() {
            tracing::debug!("dropped an Event: too many are waiting");
        }
    }
}

impl Note {
    async fn write(&self, client: &Client) -> Result<IgnoredAny, ApiError> {
        let now = Timestamp::now();
        // The API server wants the Events of cluster-scoped objects in `default`.
        let namespace = self.object.namespace.as_deref().unwrap_or("default");
        let subject = self.object.name.as_deref().unwrap_or_default();
        let subject = subject[..subject.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{subject}.{:x}", now.as_nanosecond());
        let event = json!({
            "metadata": {"name": name},
            "involvedObject": self.object,
            "type": self.kind,
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "podshare"},
            "reportingComponent": "podshare",
            "firstTimestamp": now.to_string(),
            "lastTimestamp": now.to_string(),
            "count": 1,
        });
        client.create(&Resource::EVENT.named(Some(namespace), &name), &event).await
    }
}

#[derive(Default)]
struct Throttle {
    window_start: Option<Instant>,
    /// By object and reason: the count in this window, and the last message.
    sent: HashMap<String, (u32, String)>,
}

impl Throttle {
    fn admits(&mut self, note: &Note, now: Instant) -> bool {
        if self.window_start.is_none_or(|start| now - start >= WINDOW) {
            *self = Self { window_start: Some(now), sent: HashMap::new() };
        }
        let ObjectReference { kind, namespace, name, uid, .. } = &note.object;
        let (count, last) = self.sent.entry(format!("{:?}", (kind, namespace, name, uid, &note.reason))).or_default();
        let admitted = *count == 0 || (*count < PER_WINDOW && *last != note.message);
        if admitted {
            (*count, *last) = (*count + 1, note.message.clone());
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(name: &str, message: impl ToString) -> Note {
        let object = ObjectReference { name: Some(name.into()), ..ObjectReference::default() };
        Note { object, kind: EventType::Warning, reason: "Conflict".into(), message: message.to_string() }
    }

    #[test]
    fn repeats_and_floods_are_dropped_but_news_passes() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert!(throttle.admits(&note("a", "x"), now));
        assert!(!throttle.admits(&note("a", "x"), now));
        assert_eq!((0..100).filter(|n| throttle.admits(&note("a", n), now)).count(), PER_WINDOW as usize - 1);
        assert!(throttle.admits(&note("b", "x"), now));
        assert!(throttle.admits(&note("a", "x"), now + WINDOW));
    }
}
