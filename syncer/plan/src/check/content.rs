//! The checks of one target's content.

use std::collections::BTreeMap;

use podshare_api::{Content, Entry, EnvFrom, Exposure, InjectPart, Kind};

use super::{pem, validation::Validations};

/// Linux starts no process with a longer `NAME=value`.
const LONGEST_VARIABLE: usize = 131_071;
/// Nor with more in all, given the usual stack limit of 8 MiB.
const LARGEST_ENVIRONMENT: usize = 2 << 20;
/// Each variable also takes a pointer, and the NUL that ends it.
const VARIABLE_OVERHEAD: usize = 9;

/// One thing that is checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// `spec.validations`.
    Validations,
    /// What the API server demands of a Secret of this type.
    Type,
    /// That `tls.crt` and `tls.key` parse and match.
    KeyPair,
    /// A part of `inject`; with a key, only its entries that name that key.
    Inject(InjectPart, String),
}

/// What the checks found in one target's content.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verdict {
    /// The first flaw that each check found.
    pub flaws: BTreeMap<Check, String>,
    /// If there is one, the positions of the overlays that made the content.
    pub overlays: Vec<usize>,
    /// Whether it is a `kubernetes.io/tls` Secret whose pair parses and matches.
    pub has_key_pair: bool,
}

impl Verdict {
    pub(super) fn new(content: &Content, exposure: &Exposure, validations: &Validations, overlays: &[usize]) -> Self {
        let (inject, bytes) = (exposure.inject.as_ref(), |key| content.entries.get(key).map(Entry::bytes));
        let pair = bytes("tls.crt").zip(bytes("tls.key")).map(|(chain, key)| pem::check_pair(&chain, &key));
        let has_key_pair = pair == Some(Ok(())) && content.secret_type.as_deref() == Some("kubernetes.io/tls");
        let pulls = validations.pulls || inject.is_some_and(|it| it.image_pull_secret.is_some());
        let whole = |part| Check::Inject(part, String::new());
        let flaws = [
            (Check::Validations, validations.flaw(content)),
            (Check::Type, of_type(content)),
            (Check::KeyPair, pair.and_then(Result::err).map(Into::into)),
            (whole(InjectPart::ImagePullSecret), of_pull_secret(content).filter(|_| pulls)),
            (whole(InjectPart::EnvFrom), inject.and_then(|it| of_variables(content, it.env_from.as_ref()?))),
        ];
        let env = inject.into_iter().flat_map(|it| &it.env).filter_map(|variable| {
            let key = variable.key.as_ref()?;
            Some((Check::Inject(InjectPart::Env, key.clone()), of_env(content, &variable.name, key)))
        });
        let mounts = inject.into_iter().flat_map(|it| it.mounts()).map(|mount| &mount.sub_path);
        let mounts = mounts.map(|key| (Check::Inject(InjectPart::Volume, key.clone()), of_mount(content, key)));
        let flaws = flaws.into_iter().chain(env).chain(mounts);
        let flaws: BTreeMap<_, _> = flaws.filter_map(|(check, flaw)| Some((check, flaw?))).collect();
        Self { overlays: if flaws.is_empty() { Vec::new() } else { overlays.into() }, flaws, has_key_pair }
    }

    /// Whether it passes a check, so that there is something to lose.
    pub(super) fn passes(&self, check: &Check) -> bool {
        if *check == Check::KeyPair { self.has_key_pair } else { !self.flaws.contains_key(check) }
    }

    /// The first flaw that counts, and where it is.
    pub(super) fn first(&self, counts: impl Fn(&Check) -> bool) -> Option<String> {
        let (_, flaw) = self.flaws.iter().find(|(check, _)| counts(check))?;
        let overlays: Vec<_> = self.overlays.iter().map(|at| format!("overlays[{at}]")).collect();
        Some(if overlays.is_empty() { flaw.clone() } else { format!("with {}, {flaw}", overlays.join(" and ")) })
    }
}

fn of_type(content: &Content) -> Option<String> {
    let name = content.secret_type.as_deref()?;
    if let Some(key) = content.lacking_key(|key| content.entries.contains_key(key)) {
        return Some(format!("key {key:?} is missing, and the type {name} needs it"));
    }
    let key = content.lacking_key(|_| false).filter(|_| content.is_pull_secret())?;
    let json = serde_json::from_slice::<BTreeMap<String, serde::de::IgnoredAny>>(&content.entries.get(key)?.bytes());
    json.is_err().then(|| format!("key {key:?} is no JSON object, which the type {name} needs"))
}

fn of_pull_secret(content: &Content) -> Option<String> {
    let name = content.secret_type.as_deref().filter(|_| !content.is_pull_secret())?;
    Some(format!(
        "the kubelet ignores the type {name}; inject.imagePullSecret and serviceAccounts need kubernetes.io/dockerconfigjson"
    ))
}

/// Variables cannot see a ConfigMap's `binaryData`.
fn is_seen(content: &Content, entry: &Entry) -> bool {
    content.kind == Kind::Secret || matches!(entry, Entry::Text(_))
}

/// Why no process could start with this value in a variable whose name has this length.
fn of_variable(name_length: usize, entry: &Entry) -> Option<String> {
    match str::from_utf8(&entry.bytes()) {
        Err(_) => Some("is no UTF-8".into()),
        Ok(text) if text.contains('\0') => Some("has a NUL byte".into()),
        Ok(text) => (name_length + 1 + text.len() > LONGEST_VARIABLE)
            .then(|| format!("is over {LONGEST_VARIABLE} bytes with its name")),
    }
}

fn of_variables(content: &Content, EnvFrom { prefix, .. }: &EnvFrom) -> Option<String> {
    let mut total = 0;
    for (key, entry) in content.entries.iter().filter(|(_, entry)| is_seen(content, entry)) {
        total += prefix.len() + key.len() + 1 + entry.size() + VARIABLE_OVERHEAD;
        if let Some(flaw) = of_variable(prefix.len() + key.len(), entry) {
            return Some(format!("key {key:?} {flaw}, so inject.envFrom cannot make a variable of it"));
        }
    }
    (total > LARGEST_ENVIRONMENT)
        .then(|| format!("the variables of inject.envFrom take {total} bytes, and Linux allows {LARGEST_ENVIRONMENT}"))
}

fn of_env(content: &Content, name: &str, key: &str) -> Option<String> {
    let flaw = match content.entries.get(key) {
        None => "is missing".into(),
        Some(entry) if !is_seen(content, entry) => "is in binaryData".into(),
        Some(entry) => of_variable(name.len(), entry)?,
    };
    Some(format!("key {key:?} {flaw}, so inject.env cannot make {name} of it"))
}

fn of_mount(content: &Content, sub_path: &str) -> Option<String> {
    (!sub_path.is_empty() && !content.entries.contains_key(sub_path))
        .then(|| format!("key {sub_path:?} is missing, and a subPath in inject names it"))
}
