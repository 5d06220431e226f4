//! The Secret that keys the digests of Secrets.

use anyhow::{Context as _, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use podshare_api::{Content, DigestKey, Entry, Kind, Object, Timestamp, names::DIGEST_KEY_SECRET};
use podshare_runtime::{Client, Resource};

use crate::context::Context;

const FIELD: &str = "key";

/// The key, and when it was made.
#[derive(Clone)]
pub struct StoredKey {
    pub key: DigestKey,
    pub created: Timestamp,
}

/// Reads the key, or makes it, trying until that works.
pub async fn obtain(context: &Context) -> StoredKey {
    context.insist("digest key", || read_or_create(&context.client, &context.scope.own_namespace)).await
}

async fn read_or_create(client: &Client, namespace: &str) -> anyhow::Result<StoredKey> {
    let address = Resource::SECRET.named(Some(namespace), DIGEST_KEY_SECRET);
    if let Some(stored) = client.get(&address).await? {
        return decode(stored);
    }
    let mut secret = [0; 32];
    let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    random.fill(&mut secret).map_err(|_| anyhow!("the system gives no random numbers"))?;
    let entries = [(FIELD.to_owned(), Entry::binary(&secret))].into();
    let metadata = ObjectMeta { name: Some(DIGEST_KEY_SECRET.into()), ..ObjectMeta::default() };
    let object = Content { kind: Kind::Secret, secret_type: None, entries }.to_object(metadata);
    decode(client.create(&address, &object).await?)
}

fn decode(object: Object) -> anyhow::Result<StoredKey> {
    let secret = Content::stored(Kind::Secret, &object).entries.get(FIELD).map(Entry::bytes);
    let secret = secret.filter(|secret| !secret.is_empty()).with_context(|| {
        format!("Secret {DIGEST_KEY_SECRET} has no {FIELD:?}; delete it, and podshare makes a new one")
    })?;
    let created = object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default();
    Ok(StoredKey { key: DigestKey::new(&secret), created })
}
