//! `podshare create`, against kubectl and the API server.

use super::*;

/// Values that a YAML writer or reader could get wrong.
const AWKWARD: [&str; 45] = [
    "",
    " ",
    "y",
    "No",
    "on",
    "yes",
    "0123",
    "  a",
    "a \"b\" 'c'",
    "2001-12-14 21:59:43",
    "null",
    "~",
    "010",
    "0x1f",
    "1_000",
    "1e3",
    ".5",
    ".inf",
    "12:30",
    "2024-01-02",
    "=",
    "<<",
    "a=b,c",
    "a: b",
    "a #b",
    "- a",
    "*a",
    "&a",
    "!a",
    "{a}",
    "'",
    "\"a\"",
    "\\n",
    "a\n",
    "a\n\n",
    "\na",
    " a\nb",
    "a\r\nb",
    "a\n\tb\n",
    "a\n---\nb",
    "a\n  b \n",
    "\u{1b}[2J\u{7f}\u{85}",
    "\u{2028}\u{feff}\u{fffe}",
    "grüß 日本語 🦀",
    "a\u{a0}",
];

/// The content that each program makes of the same flags. podshare's YAML is read back by kubectl.
#[track_caller]
fn assert_same_as_kubectl(secret: bool, flags: &[String]) {
    let kind: &[&str] = if secret { &["secret", "generic"] } else { &["configmap"] };
    let theirs = run(tool("kubectl").arg("create").args(kind).args(["x", "--dry-run=client", "-ojson"]).args(flags));
    let yaml = run(tool("podshare").args(["create", "x"]).args(secret.then_some("--secret")).args(flags)).ok();
    let ours = run_with_input(tool("kubectl").args(["label", "--local", "-f-", "-ojson", "a=b"]), yaml);
    let (theirs, ours) = (parsed(&theirs.ok()), ours.ok());
    let first: Value = serde_json::Deserializer::from_str(&ours).into_iter().next().unwrap().unwrap();
    let ours = if secret { &first } else { &first["spec"]["resource"] };
    assert!(theirs["data"].is_object(), "{flags:?} gave no data");
    for field in ["kind", "data", "binaryData"] {
        assert_eq!(ours[field], theirs[field], "{field} of {flags:?}");
    }
}

#[test]
fn literals_files_folders_and_env_files_are_read_as_kubectl_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, content: &[u8]| write(folder.path(), name, content);
    let mut literals: Vec<_> = AWKWARD.iter().enumerate().map(|(n, it)| format!("--from-literal=k{n}={it}")).collect();
    literals.extend(["y", "NO", "010", "1e3", "null", ".a", "-"].map(|key| format!("--from-literal={key}=1")));

    let (one, two) = (file("all/bom.txt", b"\xef\xbb\xbfa\r\n"), file("all/binary", b"\xff\x00\x01"));
    file("all/.empty", b"");
    file("all/inner/skipped", b"x");
    std::os::unix::fs::symlink(&one, folder.path().join("all/link")).unwrap();
    let files = [format!("{}/all", folder.path().display()), format!("first={one},second={two}")];

    let env = "\u{feff}# note\r\n\r\n  A=1\r\nB=\"q\"\nC=a=b # c\nD=\n\tE= é \n  # F=2\ng.h-i=\\n\nHOME\nZ=end";
    let envs = [file("a.env", env.as_bytes()), file("b.env", b"OTHER=1\n")];
    for secret in [false, true] {
        assert_same_as_kubectl(secret, &literals);
        assert_same_as_kubectl(secret, &files.clone().map(|source| format!("--from-file={source}")));
        assert_same_as_kubectl(secret, &envs.clone().map(|path| format!("--from-env-file={path}")));
    }
}

#[test]
fn an_ambiguous_or_duplicate_line_is_an_error_with_its_number_and_never_its_value() {
    for (line, cause) in [
        ("A=hunter2", "key A was already given at <stdin>:1"),
        ("hunter2", "has no '='"),
        ("export B=hunter2", "remove 'export'"),
        ("B = hunter2", "remove the spaces"),
        ("B=\"hunter2", "the quote is not closed"),
        ("B=hunter2\rC=1", "carriage return"),
        ("hunter2/+==", "a key needs"),
        ("=hunter2", "a key needs"),
    ] {
        let error = piped(&["create", "x", "--from-env-file", "-"], format!("A=hunter2\n\n{line}\n")).failed();
        assert_has(&error, &["<stdin>:3: ", cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    let error = offline(&["create", "x", "--from-literal", "A=1", "--from-literal", "hunter2"]).failed();
    assert_eq!(error, "error: --from-literal number 2: write KEY=VALUE\n");
}

#[test]
fn what_a_shell_would_take_off_a_value_is_kept_with_a_warning() {
    let ran = piped(&["create", "x", "--from-env-file", "-"], "A='1'\nB=2 # two\nC=3 \nD=4\n");
    assert_has(
        &ran.stderr,
        &[":1: the value of A keeps its quotes", ":2: the value of B keeps the #", ":3: the value of C"],
    );
    assert_eq!(ran.stderr.lines().count(), 3);
    ran.ok();
    let ran = piped(&["create", "x", "--from-env-file", "-"], "");
    assert_has(&ran.stderr, &["<stdin> sets no variable"]);
    ran.ok();
}

#[test]
fn flags_that_make_an_invalid_share_are_refused_with_the_cure() {
    let folder = tempfile::tempdir().unwrap();
    let large = write(folder.path(), "large", vec![b'a'; (1 << 20) + 1]);
    for (flags, cure) in [
        (&["Bad_Name"][..], "lower-case letters"),
        (&["x", "--pull-secret"], "needs a Secret"),
        (&["x", "--mount", "etc"], "absolute path"),
        (&["x", "--mount", "/a", "--mount", "/a"], "a mountPath of its own"),
        (&["x", "--env", "A"], "needs an '='"),
        (&["x", "--wave", "ring=canary"], "NAME:SELECTOR"),
        (&["x", "--wave", "a:b=c", "--soak", "1 day"], "such as 30s"),
        (&["x", "--soak", "1m"], "--wave"),
        (&["x", "--validate-format", "a=toml"], "JSON, YAML or PEM"),
        (&["x", "--prune", "later"], "WhenUnused, Immediately, Never"),
        (&["x", "--service-accounts", "default"], "Secret"),
        (&["x", "--to", "a b"], "one namespace name"),
        (&["x", "--from", "secret/harbor"], "secret/NAMESPACE/NAME"),
        (&["x", "--from", "cm/a/b", "--from-literal", "A=1"], "cannot be used with"),
        (&["x", "-n", "shop", "--from", "secret/infra/db", "--env-from"], "use --to"),
        (&["x", "-n", "shop", "--from-literal", "A=1"], "use --to"),
        (&["x", "--type", "kubernetes.io/service-account-token"], "cannot be shared"),
        (&["x", "--from-file", &large], "Kubernetes allows 1048576"),
        (&["x", "--from-file", "absent.txt"], "cannot read absent.txt"),
    ] {
        assert_has(&run(tool("podshare").arg("create").args(flags)).failed(), &[cure]);
    }
}

#[test]
fn a_secrets_values_go_into_a_secret_and_never_into_the_share() {
    let create = |flags: &str| {
        let flags = format!("create db --secret --from-literal PASSWORD=x {flags}");
        offline(&flags.split_whitespace().collect::<Vec<_>>()).ok().documents()
    };
    for (flags, namespace, spec) in [("", NAMESPACE, "/spec"), ("-n infra --all-clusters", "infra", "/spec/share")] {
        let [secret, share] = create(flags).try_into().unwrap();
        assert_eq!((text(&secret["metadata"]["namespace"]), data(&secret)), (namespace, json!({"PASSWORD": "x"})));
        assert_eq!(
            share.pointer(spec).unwrap()["source"],
            json!({"kind": "Secret", "namespace": namespace, "name": "db"})
        );
        assert!(!share.to_string().contains("PASSWORD"));
    }
    assert_eq!(items(&create("-o json")[0]["items"]).len(), 2);
}

#[test]
fn what_it_prints_applies_as_it_is() {
    let c = Cluster::shared();
    let ns = c.namespace("create", &[INJECT]);
    let apply = |flags: &str, more: &[&str]| {
        let yaml = run(tool("podshare").arg("create").args(flags.split(' '))).ok();
        parsed(&run_with_input(c.command("kubectl").args(["apply", "-f-", "-ojson"]).args(more), yaml).ok())
    };
    apply(&format!("{ns} --secret --from-literal A=no --to {ns} --env-from --env-prefix X_ --mount /etc/x"), &[]);
    c.wait_ready(&ns);
    assert_eq!(c.data("Secret", &ns, &ns), json!({"A": "no"}));
    let container = &c.create(pod(&ns, "web")).object["spec"]["containers"][0];
    assert_eq!(container["envFrom"], json!([{"prefix": "X_", "secretRef": {"name": ns}}]));

    assert_eq!(apply("plain", &["--dry-run=server"])["spec"]["targets"], json!({"injectedNamespaces": true}));
    let flags =
        "fleet --from secret/infra/harbor --pull-secret --registries a.io,b.io -A --exclude kube-* --clusters tier=web";
    let expected = "
        clusterSelector: {matchLabels: {tier: web}}
        share:
          source: {kind: Secret, namespace: infra, name: harbor}
          targets: {allNamespaces: true, excludedNamespaces: {list: [{name: kube-*}]}}
          inject: {imagePullSecret: {registries: [a.io, b.io]}}";
    assert_eq!(apply(flags, &["--dry-run=server"])["spec"], expected.value());
}

#[test]
fn each_common_field_has_a_flag() {
    let c = Cluster::shared();
    let accepted = |flags: &str| {
        let yaml = run(tool("podshare").arg("create").args(flags.split_whitespace())).ok();
        let applied = run_with_input(c.command("kubectl").args(["apply", "-f-", "-ojson", "--dry-run=server"]), yaml);
        parsed(&applied.ok())["spec"].take()
    };
    let flags = "
        flags --from secret/infra/db --keys ca.crt,pw=password --copy-labels team=a --on-conflict adoptifidentical
        --prune Never --to shop --create-namespaces --env OPTS=a=b,c --env-key DB_PASSWORD=pw --mount /etc/a=b
        --mount ca.crt=/etc/ca.crt --skip-containers proxy --priority -1 --service-accounts default,builder-*
        --validate-key pw --validate-format ca.crt=pem --validate-pattern pw=.{8,} --restart --max-unhealthy 2
        --max-concurrent-restarts 3 --wave canary:ring=canary --soak 48h --approval manual --progress-deadline 15m
        --on-failure rollback";
    let expected = "
        source: {kind: Secret, namespace: infra, name: db}
        copy: {keys: [{key: ca.crt}, {key: password, as: pw}], labels: {team: a}, onConflict: AdoptIfIdentical, prune: Never}
        targets: {includedNamespaces: {list: [{name: shop}]}, createNamespaces: {}}
        inject:
          env: [{name: OPTS, value: 'a=b,c'}, {name: DB_PASSWORD, key: pw}]
          volumeMounts: [{mountPath: /etc/a=b}, {mountPath: /etc/ca.crt, subPath: ca.crt}]
          skipContainers: [proxy]
          priority: -1
        serviceAccounts: [default, builder-*]
        validations: [{key: pw}, {key: ca.crt, format: PEM}, {key: pw, pattern: '.{8,}'}]
        rollout:
          restart: true
          maxUnhealthy: 2
          maxConcurrentRestarts: 3
          waves: [{name: canary, selector: {matchLabels: {ring: canary}}, soak: 48h, approval: Manual}]
          progressDeadline: 15m
          onFailure: Rollback";
    assert_eq!(accepted(flags), expected.value());

    let fleet = accepted("flags --from cm/a/b --all-clusters --mount /a --sub-path k --restart --wave eu:region=eu");
    assert_eq!(fleet["rollout"], "waves: [{name: eu, selector: {matchLabels: {region: eu}}}]".value());
    assert_eq!(fleet["share"]["rollout"], json!({"restart": true}));
    assert_eq!(fleet["share"]["inject"], "volume: {mountPath: /a, subPath: k}".value());
}

#[test]
fn content_that_would_fail_a_check_gets_a_warning_without_its_value() {
    for flags in ["--validate-format=A=JSON", "--env-key=B", "--keys=B"] {
        let ran = offline(&["create", "x", "--secret", "--from-literal", "A=hunter2", flags]);
        assert!(ran.stderr.contains("would not be Ready") && !ran.stderr.contains("hunter2"), "{flags}: {ran:?}");
    }
    assert_eq!(
        offline(&["create", "x", "--from-literal", "A=1", "--validate-format=A=JSON", "--env-key=A"]).stderr,
        ""
    );
}
