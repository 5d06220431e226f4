//! Which content may replace which, and the stored format of a revision.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::Arc;

use podshare_api::{Content, Entry, InjectPart, Kind, Recipe, Revision, StringMap, Subject, Timestamp, Unusable};
use podshare_plan::{
    check::{Checks, Judge, pem},
    counts::{TargetCounts, TargetState},
    revision::{Head, Record},
    share::Spec,
};
use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};
use serde_json::{Value, from_value, json};

const TLS: &str = "kubernetes.io/tls";
const PULL: &str = "kubernetes.io/dockerconfigjson";

fn secret(secret_type: &str, data: &[(&str, &[u8])]) -> Content {
    let entries = data.iter().map(|(key, value)| (key.to_string(), Entry::binary(value))).collect();
    Content { kind: Kind::Secret, secret_type: Some(secret_type.into()), entries }
}

fn value(value: impl AsRef<[u8]>) -> Content {
    secret("Opaque", &[("A", value.as_ref())])
}

fn spec(mut more: Value, kind: Kind) -> Spec {
    (more["source"], more["targets"]) = (json!({"kind": kind, "namespace": "infra", "name": "it"}), json!({}));
    Spec::Share(from_value(more).unwrap())
}

/// Judges the last of these revisions for a `dev` and a `prod` namespace, which hold those before it.
fn judged<T>(more: Value, contents: &[&Content], ask: impl Fn(Judge<'_>, Revision) -> T) -> T {
    let spec = spec(more, contents[0].kind);
    let recipes: Vec<_> = contents.iter().map(|it| Arc::new(spec.recipe(|_| Some((*it).clone())).unwrap())).collect();
    let (mut checks, mut targets) = (Checks::default(), TargetCounts::default());
    checks.update(&spec, 1, (1..).map(Revision).zip(&recipes));
    for name in ["dev", "prod"] {
        let verdicts = checks.of(Subject { name, labels: &StringMap::from([("env".into(), name.into())]).into() });
        targets.set(&name.into(), TargetState { verdicts, ..TargetState::default() });
    }
    let [stable, candidate] = [1, 2].map(|it| (contents.len() > it).then_some(Revision(it as u64)));
    ask(Judge { spec: &spec, checks: &checks, targets: &targets, stable, candidate }, Revision(contents.len() as u64))
}

/// Why `new` may not replace `old`; empty if it may.
fn refusal(more: &Value, old: &Content, new: &Content) -> String {
    judged(more.clone(), &[old, new], |judge, it| judge.refusal(it)).map(|it| it.message).unwrap_or_default()
}

#[track_caller]
fn assert_verdicts(more: Value, old: &Content, cases: &[(Content, &str)]) {
    for (at, (new, expected)) in cases.iter().enumerate() {
        let refusal = refusal(&more, old, new);
        assert!(refusal.contains(expected) && refusal.is_empty() == expected.is_empty(), "case {at}: {refusal:?}");
    }
}

/// A certificate that ends with this year, and its key.
fn pair(algorithm: &'static rcgen::SignatureAlgorithm, year: i32) -> (String, String) {
    let (key, mut params) = (rcgen::KeyPair::generate_for(algorithm).unwrap(), rcgen::CertificateParams::default());
    params.not_after = rcgen::date_time_ymd(year, 12, 31);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

fn tls(chain: &str, key: &str) -> Content {
    secret(TLS, &[("tls.crt", chain.as_bytes()), ("tls.key", key.as_bytes())])
}

#[test]
fn a_sound_key_pair_is_replaced_only_by_another() {
    let [(old, old_key), (new, key), (rsa, rsa_key), (ed, ed_key)] =
        [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ED25519]
            .map(|it| pair(it, 2040));
    let cases = [
        (tls(&new, &key), ""),
        (tls(&rsa, &rsa_key), ""),
        (tls(&ed, &ed_key), ""),
        (tls(&format!("subject=x\n{new}{old}").replace('\n', "\r\n"), &key), ""),
        (tls("", &old_key), "\"tls.crt\" is no chain"),
        (tls(&format!("{new}{}", &old[..200]), &key), "\"tls.crt\" is no chain"),
        (tls(&format!("{}{old}", new.trim_end()), &key), "\"tls.crt\" is no chain"),
        (tls(&new.replace("END CERTIFICATE-----", "END CERTIFICATE--"), &key), "\"tls.crt\" is no chain"),
        (
            tls(
                &new,
                &format!("-----BEGIN ENCRYPTED PRIVATE KEY-----\nMAA=\n-----END ENCRYPTED PRIVATE KEY-----\n{key}"),
            ),
            "\"tls.key\" is no",
        ),
        (
            secret("Opaque", &[("rsa.crt", new.as_bytes()), ("rsa.key", key.as_bytes())]),
            "no kubernetes.io/tls Secret any more",
        ),
        (tls(&key, &new), "\"tls.crt\" is no chain"),
        (tls(&old, &key), "does not match"),
        (tls(&format!("{old}{new}"), &key), "does not match"),
        (tls(&new, &key[..100]), "\"tls.key\" is no"),
        (secret(TLS, &[("tls.crt", new.as_bytes())]), "\"tls.key\" is missing"),
    ];
    assert_verdicts(json!({}), &tls(&old, &old_key), &cases);
    assert_eq!(refusal(&json!({}), &tls("never", "sound"), &tls("nor", "now")), "");
    assert_eq!(judged(json!({}), &[&tls("never", "sound")], |judge, it| judge.flaw(it)), None);
}

#[test]
fn the_expiry_is_that_of_the_first_certificate() {
    let [(leaf, key), (issuer, _)] = [2040, 2035].map(|year| pair(&rcgen::PKCS_ECDSA_P256_SHA256, year));
    assert_eq!(pem::expiry(&tls(&(leaf + &issuer), &key)), "2040-12-31T00:00:00Z".parse().ok());
    assert_eq!(pem::expiry(&tls("none", &key)), None);
}

#[test]
fn a_value_that_no_variable_can_hold_is_refused_only_with_env_from() {
    let longest = "x".repeat(131_071 - "P_A=".len());
    let keys: Vec<_> = (0..9000).map(|at| format!("{at:0>240}")).collect();
    let many = secret("Opaque", &Vec::from_iter(keys.iter().map(|key| (key.as_str(), &b"x"[..]))));
    let cases = [
        (value("café"), ""),
        (value(&longest), ""),
        (value(longest + "x"), "\"A\" is over 131071 bytes"),
        (value("a\0b"), "\"A\" has a NUL byte"),
        (value(b"caf\xe9\xff"), "\"A\" is no UTF-8"),
        (many, "Linux allows 2097152"),
    ];
    assert_verdicts(json!({"inject": {"envFrom": {"prefix": "P_"}}}), &value("good"), &cases);
    assert_verdicts(
        json!({"inject": {"volume": {"mountPath": "/etc/it"}}}),
        &value("good"),
        &cases.map(|it| (it.0, "")),
    );

    let binary = |bytes| Content { kind: Kind::ConfigMap, secret_type: None, ..value(bytes) };
    assert_eq!(refusal(&json!({"inject": {"envFrom": {}}}), &binary("a"), &binary("a\0b")), "", "it is not seen");
}

#[test]
fn a_mounted_key_and_a_pull_secrets_type_must_stay() {
    let mounts = json!({"inject": {"volume": {"mountPath": "/etc/app.conf", "subPath": "A"}}});
    assert_verdicts(mounts, &value("a"), &[(value(""), ""), (secret("Opaque", &[("B", b"a")]), "\"A\" is missing")]);
    let config = |secret_type, json: &str| secret(secret_type, &[(".dockerconfigjson", json.as_bytes())]);
    let cases = [
        (config(PULL, "{\"auths\":{}}"), ""),
        (config("Opaque", "{}"), "ignores the type Opaque"),
        (config(PULL, "user:pass"), "no JSON"),
    ];
    assert_verdicts(json!({"inject": {"imagePullSecret": {}}}), &config(PULL, "{}"), &cases);
    assert_verdicts(json!({"serviceAccounts": ["default"]}), &config(PULL, "{}"), &cases);
}

#[test]
fn each_key_that_inject_names_is_guarded_though_another_was_never_there() {
    let env = json!({"inject": {"env": [{"name": "X", "key": "typo"}, {"name": "Y", "key": "A"}]}});
    let mounts = ["typo", "A"].map(|key| json!({"mountPath": format!("/{key}"), "subPath": key}));
    for more in [env.clone(), json!({"inject": {"volumeMounts": mounts}})] {
        assert_verdicts(more, &value("a"), &[(value("b"), ""), (secret("Opaque", &[("B", b"a")]), "\"A\" is missing")]);
    }
    assert_verdicts(env.clone(), &value("a"), &[(value("a\0"), "NUL byte, so inject.env cannot make Y")]);
    let binary = Content { kind: Kind::ConfigMap, secret_type: None, ..value("a") };
    let unusable = judged(env, &[&binary], |judge, it| judge.unusable(it));
    assert_eq!(Vec::from_iter(unusable.iter().map(|it| &it.key)), ["A", "typo"]);
}

#[test]
fn where_no_revision_is_usable_the_content_is_served_without_the_part_that_would_break() {
    let inject = json!({"envFrom": {}, "volume": {"mountPath": "/etc/app.conf", "subPath": "B"}});
    let more =
        json!({"inject": inject, "overlays": [{"selector": {"matchLabels": {"env": "dev"}}, "data": {"B": "b"}}]});
    for contents in [&[&value("a")][..], &[&value("a"), &value("b")]] {
        let (refusal, flaw, unusable) =
            judged(more.clone(), contents, |judge, it| (judge.refusal(it), judge.flaw(it), judge.unusable(it)));
        assert_eq!(
            (refusal, flaw.is_some(), unusable),
            (None, true, vec![Unusable { part: InjectPart::Volume, key: "B".into(), overlays: vec![] }])
        );
    }
    let mended = secret("Opaque", &[("B", b"b")]);
    let is_refused =
        judged(more.clone(), &[&value("a"), &mended, &value("a")], |judge, it| judge.refusal(it).is_some());
    assert!(is_refused, "a candidate that mends it is guarded");
    assert!(refusal(&more, &value("a"), &value("\0")).contains("NUL"), "the part that works is still guarded");
}

#[test]
fn validations_name_the_key_and_the_check() {
    let (certificate, _) = pair(&rcgen::PKCS_ECDSA_P256_SHA256, 2040);
    let cases = [
        (json!({}), "x", "", "is empty"),
        (json!({"format": "JSON"}), "{\"a\": [1]}\n", "{\"a\":\n [1,]}", "is no valid JSON at line 2"),
        (
            json!({"format": "YAML"}),
            "\u{feff}# note\r\na: &a [1]\r\n---\r\n---\r\nb: !custom 1\r\n",
            "a: 1\n  b: 2",
            "is no valid YAML at line 2",
        ),
        (json!({"format": "YAML"}), "a: &a {b: 1}\nc: {<<: *a}\n? [1]\n: .inf", "a: 1\n---\nb: [", "is no valid YAML"),
        (json!({"format": "PEM"}), &certificate, &certificate[..300], "is no valid PEM"),
        (json!({"format": "PEM"}), &certificate.repeat(2), "text", "is no valid PEM"),
        (json!({"pattern": "[0-9]{1,2}"}), "10", "100", "does not match the pattern"),
        (json!({"pattern": "a|ab"}), "ab", "ab\n", "does not match the pattern"),
        (json!({"pattern": "(a*)*b"}), "ab", &"a".repeat(100_000), "does not match the pattern"),
    ];
    for (mut validation, good, bad, expected) in cases {
        validation["key"] = "A".into();
        let cases = [
            (value(good), ""),
            (value(bad), expected),
            (secret("Opaque", &[]), "key \"A\" is missing (validations[0])"),
        ];
        assert_verdicts(json!({"validations": [validation]}), &value(bad), &cases);
    }
    for (pattern, expected) in [("a)|(b", "no regular expression"), ("((a{999}){999}){999}", "too large")] {
        assert_verdicts(
            json!({"validations": [{"key": "A", "pattern": pattern}]}),
            &value("a"),
            &[(value("b"), expected)],
        );
    }
}

#[test]
fn content_is_checked_as_each_target_would_get_it() {
    let with = |overlay: Value| json!({"validations": [{"key": "A", "pattern": "a|dev"}], "overlays": [overlay]});
    let only = |env| json!({"selector": {"matchLabels": {"env": env}}, "remove": ["A"]});
    let cases = [
        (only("prod"), "a", "with overlays[0], key \"A\" is missing"),
        (only("nowhere"), "a", ""),
        (json!({"data": {"A": "a"}}), "wrong", ""),
        (json!({"template": {"A": "{{namespace.name}}"}}), "a", "does not match"),
    ];
    for (overlay, base, expected) in cases {
        assert_verdicts(with(overlay), &value("old"), &[(value(base), expected)]);
    }
}

#[test]
fn a_revision_that_no_target_can_get_is_judged_by_its_object_alone() {
    let overlays = json!([{"template": {"TEAM": "{{namespace.labels.taem}}"}}]);
    let more = json!({"validations": [{"key": "A", "pattern": "a+"}], "overlays": overlays, "inject": {"envFrom": {}}});
    assert_verdicts(more.clone(), &value("a"), &[(value("aa"), ""), (value("b"), "does not match")]);
    assert_verdicts(more, &value("b"), &[(value("c"), ""), (value("\0"), "NUL")]);
}

#[test]
fn keys_that_leave_out_what_a_type_needs_give_an_opaque_copy() {
    let source = secret(TLS, &[("tls.crt", b"c"), ("tls.key", b"k"), ("ca.crt", b"a")]);
    for (keys, expected) in [(&["ca.crt"][..], "Opaque"), (&["tls.crt"], "Opaque"), (&["tls.crt", "tls.key"], TLS)] {
        let copy = json!({"copy": {"keys": keys.iter().map(|key| json!({"key": key})).collect::<Value>()}});
        let recipe = spec(copy, Kind::Secret).recipe(|_| Some(source.clone())).unwrap();
        assert_eq!(recipe.base.secret_type.as_deref(), Some(expected));
    }
}

fn round_trip(spec: &Spec) -> (Recipe, Option<Recipe>, usize) {
    let recipe = spec.recipe(|_| Some(value("from"))).unwrap();
    let (head, parts) = Head::encode(&recipe);
    let largest = parts.iter().chain([&head]).map(|part| part.values().map(Entry::size).sum()).max().unwrap();
    let record = Record::decode(&Record::new("uid", spec, Timestamp::UNIX_EPOCH).encode()).unwrap();
    (recipe, Head::decode(&head).unwrap().assemble(parts, &record.keys, &record.exposure), largest)
}

#[test]
fn overlay_text_within_the_limit_fits_its_secret_and_more_is_refused_by_name() {
    let quotes = |bytes| {
        spec(
            json!({"overlays": [{"data": {"A": "\"".repeat(bytes)}}, {"data": {"A": "\"".repeat(bytes)}}]}),
            Kind::Secret,
        )
    };
    assert_eq!(round_trip(&quotes(1 << 19)).2, Content::MAX_SIZE);
    assert!(quotes(600_000).recipe(|_| Some(value(""))).unwrap_err().to_string().starts_with("the overlays'"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Default::default() })]

    #[test]
    fn a_revision_is_read_back_whole(data in btree_map("[A-C]", ".{0,5}", 0..3), template in btree_map("[A-C]", "[a-z]{0,5}", 0..3), versioned: bool) {
        let overlays = json!([{"data": data}, {"from": {"namespace": "a", "name": "b"}, "template": template, "data": data}]);
        let copy = json!({"name": "other", "versioned": versioned, "keys": [{"key": "A", "as": "Z"}]});
        let (recipe, read, _) = round_trip(&spec(json!({"overlays": overlays, "copy": copy, "inject": {"envFrom": {}}}), Kind::Secret));
        prop_assert_eq!(Some(recipe), read);
    }

    #[test]
    fn no_refusal_shows_a_value(before in "[{}\\[\\]:,\"&*!\n -]{0,4}", after in "[{}\\[\\]:,\"\0\n -]{0,4}", format in prop::sample::select(vec!["JSON", "YAML", "PEM"])) {
        let more = json!({"validations": [{"key": "A", "format": format}], "inject": {"envFrom": {}}});
        let refusal = refusal(&more, &value("old"), &value(format!("{before}hunter2{after}")));
        prop_assert!(!refusal.contains("hunter2"), "{}", refusal);
    }
}

#[test]
fn an_outline_is_never_judged_and_a_verdict_outlasts_the_values() {
    let spec = spec(json!({"validations": [{"key": "A", "pattern": "a+"}]}), Kind::Secret);
    let whole = Arc::new(spec.recipe(|_| Some(value("a".repeat(50_000) + "b"))).unwrap());
    let (outline, mut checks, targets) = (Arc::new(whole.outline()), Checks::default(), TargetCounts::default());
    let mut flaw = |generation, recipe| {
        checks.update(&spec, generation, [(Revision(1), recipe)].into_iter());
        let judge = Judge { spec: &spec, checks: &checks, targets: &targets, stable: None, candidate: None };
        (!checks.lacks_values()).then(|| judge.any_flaw(Revision(1)).is_some_and(|it| it.contains("does not match")))
    };
    let flaws = [flaw(1, &outline), flaw(1, &whole), flaw(1, &outline), flaw(2, &outline)];
    assert_eq!(flaws, [None, Some(true), Some(true), None]);
}
