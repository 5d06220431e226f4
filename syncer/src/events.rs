//! Kubernetes Events, written in the background and without floods.
//!
//! kube-runtime's `Recorder` is not used because it drops a changed message for six minutes, which would hide a
//! rollout's next step. The test below shows that a changed message passes here.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use podshare_api::{Timestamp, names};
use podshare_plan::{consumer::Key, event::Event, share::Identity};
use podshare_runtime::{ApiError, Client, Resource};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::mpsc;

use crate::consumers;

const QUEUE: usize = 256;
const LONGEST_MESSAGE: usize = 1024;
/// Within a window, an object gets at most `PER_WINDOW` Events of one reason, and never the same twice in a row.
const WINDOW: Duration = Duration::from_secs(300);
const PER_WINDOW: u32 = 20;

/// Publishes Events. One that cannot be written is dropped, since the object's status says the same.
pub struct Events(mpsc::Sender<(Subject, Event)>);

/// What an Event is about.
#[derive(Clone, Default)]
pub struct Subject {
    api_version: &'static str,
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    uid: String,
}

impl Subject {
    /// The workload with this UID.
    pub fn workload(key: &Key, uid: &str) -> Self {
        let Resource { api_version, kind, .. } = consumers::resource_of(key);
        Self {
            api_version,
            kind,
            namespace: Some(key.namespace.to_string()),
            name: key.owner.name().into(),
            uid: uid.into(),
        }
    }
}

impl From<&Identity> for Subject {
    fn from(Identity { kind, name, uid }: &Identity) -> Self {
        Self { api_version: names::API_VERSION, kind, namespace: None, name: name.to_string(), uid: uid.clone() }
    }
}

impl Events {
    /// Starts the writer, which ends when this is dropped.
    pub fn new(client: Client) -> Self {
        let (sender, mut queue) = mpsc::channel(QUEUE);
        tokio::spawn(async move {
            let mut throttle = Throttle::default();
            while let Some((about, event)) = queue.recv().await {
                if throttle.admits(&about, &event, Instant::now())
                    && let Err(error) = write(&client, &about, &event).await
                {
                    tracing::warn!("{error}");
                }
            }
        });
        Self(sender)
    }

    /// Logs and queues an Event, and returns at once.
    pub fn publish(&self, about: impl Into<Subject>, event: &Event) {
        let about: Subject = about.into();
        let namespace = about.namespace.as_deref();
        let (object, name, reason, message) = (about.kind, &*about.name, &event.reason, event.message.escape_debug());
        if event.is_warning {
            tracing::warn!(object, namespace, name, reason, "{message}");
        } else {
            tracing::info!(object, namespace, name, reason, "{message}");
        }
        let mut event = event.clone();
        event.message.truncate(event.message.floor_char_boundary(LONGEST_MESSAGE));
        if self.0.try_send((about, event)).is_err() {
            tracing::debug!("dropped an Event: too many are waiting");
        }
    }
}

/// Writes one Event at once.
pub async fn write(
    client: &Client,
    Subject { api_version, kind, namespace, name, uid }: &Subject,
    event: &Event,
) -> Result<IgnoredAny, ApiError> {
    let now = Timestamp::now();
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
    let own_name = format!("{stem}.{:x}", now.as_nanosecond());
    let event = json!({
        "metadata": {"name": own_name},
        "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": "podshare"},
        "reportingComponent": "podshare",
        "firstTimestamp": now.to_string(),
        "lastTimestamp": now.to_string(),
        "count": 1,
    });
    // The API server wants the Events of cluster-scoped objects in `default`.
    client.create(&Resource::EVENT.named(namespace.as_deref().or(Some("default")), &own_name), &event).await
}

#[derive(Default)]
struct Throttle {
    window_start: Option<Instant>,
    /// By UID and reason: the count in this window, and the last message.
    sent: HashMap<(String, String), (u32, String)>,
}

impl Throttle {
    fn admits(&mut self, about: &Subject, event: &Event, now: Instant) -> bool {
        if self.window_start.is_none_or(|start| now - start >= WINDOW) {
            *self = Self { window_start: Some(now), sent: HashMap::new() };
        }
        let (count, last) = self.sent.entry((about.uid.clone(), event.reason.clone())).or_default();
        let admitted = *count == 0 || (*count < PER_WINDOW && *last != event.message);
        if admitted {
            (*count, *last) = (*count + 1, event.message.clone());
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_dropped_but_news_passes() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let mut admits = |uid: &str, message: u32, now| {
            throttle.admits(
                &Subject { uid: uid.into(), ..Subject::default() },
                &Event::warning("Conflict", message),
                now,
            )
        };
        assert!(admits("a", 0, now));
        assert!(!admits("a", 0, now));
        assert_eq!((1..100).filter(|n| admits("a", *n, now)).count(), PER_WINDOW as usize - 1);
        assert!(admits("b", 0, now));
        assert!(admits("a", 0, now + WINDOW));
    }
}
