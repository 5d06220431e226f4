//! How manifests are read, seen through `podshare preview`.

use super::*;

fn clean() -> String {
    let read = |name| std::fs::read_to_string(repository().join("tests/fixtures/preview").join(name)).unwrap();
    ["cluster.yaml", "shares.yaml", "workloads.yaml"].map(read).join("---\n")
}

fn preview(input: impl AsRef<[u8]>) -> Ran {
    piped(&["preview", "-f", "-", "-o", "json"], input)
}

/// How kubectl reads a manifest, as JSON.
fn kubectl(input: impl AsRef<[u8]>) -> Ran {
    run_with_input(tool("kubectl").args(["label", "--local", "-f-", "-ojson", "a=b"]), input)
}

fn exported(object: &Value) -> Value {
    let stamps =
        "{uid: u, resourceVersion: '7', generation: 2, creationTimestamp: '2025-01-02T03:04:05Z', managedFields: []}";
    merged(object.clone(), json!({"metadata": stamps.value(), "status": {}}))
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let (clean, objects) = (clean(), clean().documents());
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects.iter().map(exported).collect::<Value>()});
    let expected = preview(&clean).ok();
    assert_has(&expected, &["grüß dich"]);
    for (form, bytes) in [
        ("BOM and CRLF", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes()),
        ("CR", clean.replace('\n', "\r").into()),
        ("joined files", clean.replace("---\n", "---\n\u{feff}").into()),
        ("empty documents", format!("---\n{}...\n", clean.replace("---\n", "--- # é\n\n---\nnull\n---\n")).into()),
        ("no last newline", clean.trim_end().into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("an exported List, with tabs", format!("{list:#}").replace("  ", "\t").into()),
        ("JSON lines", objects.iter().map(|object| format!("{object}\n")).collect::<String>().into()),
        ("everything twice", format!("{clean}---\n{clean}").into()),
    ] {
        assert_eq!(preview(bytes).ok(), expected, "{form}");
    }
    assert_eq!(offline(&["preview", "-f", "tests/fixtures/preview", "-o", "json"]).ok(), expected);
}

#[test]
fn a_folder_is_read_whole_only_on_request_and_says_what_it_leaves_out() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "inner/all.YML", clean());
    write(folder.path(), "values.yaml", "replicas: 2");
    write(folder.path(), "notes.txt", "{");
    write(folder.path(), "failed-export.yaml", "");
    let path = folder.path().to_str().unwrap();
    let ran = offline(&["preview", "-f", path]);
    assert_has(
        &ran.stderr,
        &["inner; -R reads it", "values.yaml:1: skipped", "failed-export.yaml is empty", "holds no Share"],
    );
    ran.ok();
    assert_has(&offline(&["preview", "-R", "-f", path]).ok(), &["3 Shares"]);
}

#[test]
fn utf16_with_no_byte_order_mark_is_refused_as_by_kubectl_and_so_is_half_a_character() {
    let manifest = valid_share(false).to_string();
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        let marked = utf16(&format!("\u{feff}{manifest}\n"));
        preview(&marked).ok();
        kubectl(utf16(&manifest)).failed();
        assert_has(&preview(utf16(&manifest)).failed(), &["<stdin>:1: ", "byte order mark", "save the file as UTF-8"]);
        assert_has(&preview([&marked[..], b"#"].concat()).failed(), &["<stdin>:2: ", "not UTF-8"]);
        assert_has(
            &piped(&["create", "x", "--from-env-file", "-"], utf16("A=1\n")).failed(),
            &["<stdin>:1: ", "not UTF-8"],
        );
    }
}

/// Why `cli/input/` corrects the library. A case that the library comes to read alike needs no correction any more.
#[test]
fn where_the_yaml_library_alone_reads_otherwise_than_kubectl_we_follow_kubectl() {
    for written in
        ["yEs", "1__0", "0X1F", "1.0", "1e999", "!port 80", "{on: 1}", "{a: 0, <<: {a: 1}}", "{<<: {a: 1}, <<: {a: 2}}"]
    {
        let yaml = format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: x}}\nspec:\n  containers: [{{name: a}}]\n  it: {written}"
        );
        let theirs = &parsed(&kubectl(&yaml).ok())["spec"]["it"];
        let alone = serde_saphyr::from_str_with_options(written, serde_saphyr::options! { legacy_octal_numbers: true });
        assert_ne!(alone.ok().as_ref(), Some(theirs), "{written}");
        assert_eq!(&parsed(&preview(&yaml).ok())["items"][0]["spec"]["it"], theirs, "{written}");
    }
}

/// Why `cli/output/yaml.rs` chooses some quotes itself.
#[test]
fn where_the_yaml_library_alone_writes_unreadable_or_unescaped_text_we_quote_it() {
    let (tabbed, reversed) = ("\ta\nb", "a\u{202e}b");
    let alone = |value| serde_saphyr::to_string(&config_map("a", "a", &[("A", value)])).unwrap();
    assert_has(&kubectl(alone(tabbed)).failed(), &["tab character"]);
    assert_has(&alone(reversed), &[reversed]);
    for value in [tabbed, reversed] {
        let ours = offline(&["create", "x", &format!("--from-literal=A={value}")]).ok();
        assert!(!ours.contains('\u{202e}'), "{ours:?}");
        assert_eq!(parsed(&kubectl(ours).ok())["spec"]["resource"]["data"]["A"], value);
    }
}

#[test]
fn yaml_is_typed_as_kubectl_types_it() {
    let scalars = "y Y yEs no OFF True ~ Null 0 -0 +1 010 08 0o17 0x1F -0x1f 0b11 1_000 _1 1__0 1.0 1.5 .5 -.5 5. 1e3 1E+3 1e \
        0x 1.2.3 12:30 190:20:30 2001-12-14 2001-12-14T21:59:43Z inf nan +inf 1e999 9223372036854775807 0.1_0 +-1 0x+1 \
        = '1' \"no\" '1__0' !!str_1 !!int_'7' !!binary_YQ==";
    let scalars =
        scalars.split_whitespace().map(|it| if it.starts_with("!!") { it.replace('_', " ") } else { it.into() });
    let list: String = scalars.map(|scalar| format!("  - {scalar}\n")).collect();
    let yaml = format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: x}}\nspec:\n  containers: [{{name: a}}]\n  scalars:\n{list}  \
         keys: {{on: 1, 010: 2, 1.5: 3}}\n  a: &a {{p: 1, q: 1}}\n  b: &b {{q: 2, r: 2}}\n  \
         merged: {{p: 0, <<: [*a, *b], r: 3}}\n  digits: |-\n    10\n  block: |\n    last line"
    );
    let theirs = kubectl(&yaml).ok();
    let (ours, theirs) = (&parsed(&preview(&yaml).ok())["items"][0]["spec"], &parsed(&theirs)["spec"]);
    assert_eq!(ours, theirs);
}

#[test]
fn a_broken_file_gets_its_name_line_and_cause_but_no_value() {
    let folder = tempfile::tempdir().unwrap();
    for (rest, line, cause) in [
        (&b"stringData:\n  a: \"hunter2\n"[..], 6, "quote"),
        (b"stringData:\n  a: @hunter2\n", 6, "quote the value"),
        (b"stringData:\n\ta: hunter2\n", 6, "tab"),
        (b"stringData:\n  a: *hunter2\n", 6, "anchor"),
        (b"stringData:\n  a: !!int hunter2\n", 6, "invalid"),
        (b"stringData:\n  a: !!binary hunter2!\n", 6, "base64"),
        (b"stringData:\n  a: .inf\n", 6, "infinite"),
        (b"stringData:\n  <<: hunter2\n", 6, "<< needs a mapping"),
        (b"stringData:\n  a: {{ .hunter2 }}\n", 6, "template"),
        (b"stringData:\n  a: hunter2\n  a: hunter2\n", 7, "already on line 6"),
        (b"stringData:\n  a: hunter2\xe9\n", 6, "not UTF-8"),
        (b"stringData:\n  a.b: 4242\n", 6, "stringData.a.b: must be a string"),
        (b"```\n", 5, "Markdown fence"),
        (b"stringData:\xc2\xa0hunter2\ntype: Opaque\n", 5, "no-break space"),
        (b"stringData: hunter2\n", 5, "stringData: must be a map"),
        (b"data:\n  a: hunter2!\n", 2, "\"a\" is not base64"),
        (b"---\nhunter2\n", 6, "needs apiVersion and kind"),
        (b"---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\ntype: hunter2\n", 6, "also given, differently, at"),
        (b"---\nkind: namespace\napiVersion: v1\n", 6, "v1 has no such kind"),
        (b"---\nkind: Deployment.\napiVersion: apps/v1\n", 6, "apps/v1 has no such kind"),
        (b"---\nkind: Deployment\napiVersion: v1\n", 6, "v1 has no such kind"),
        (b"---\nkind: Namespace\napiVersion: v1\nmetadata: {name: My Shop}\n", 8, "lower-case letters"),
        (b"---\nkind: Namespace\napiVersion: v1\nmetadata: {name: a, lables: {a: b}}\n", 8, "lables: is no field"),
        (b"---\n// note\n{\n  \"kind\": \"Secret\"\n}\n", 6, "JSON has no comments"),
        (b"---\nkind: Share\napiVersion: podshare.dev/v1\n", 7, "must be podshare.dev/v1alpha1"),
        (b"---\nkind: Share\napiVersion: apps.kruise.io/v1alpha1\n", 7, "must be podshare.dev/v1alpha1"),
    ] {
        let path = write(
            folder.path(),
            "s.yaml",
            [b"# note\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n", rest].concat(),
        );
        let error = offline(&["preview", "-f", &path]).failed().replace(&path, "FILE");
        assert_has(&error, &[&format!("FILE:{line}: "), cause]);
        assert!(!error.contains("hunter2") && !error.contains("4242"), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (input, limit) in [
        (format!("a0: &a0 x\n{laughs}"), "aliases stand for more than 8 MiB"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(9)), "aliases stand for more than 8 MiB"),
        (format!("a0: &a0 x\n{chain}"), "nest more than 100 deep"),
        ("[".repeat(100_000), "nest more than 100 deep"),
        ("- ".repeat(100_000), "nest more than 100 deep"),
        ("{\"a\":".repeat(100_000), "nest more than 100 deep"),
    ] {
        assert_has(&preview(input).failed(), &[limit]);
    }
    assert_has(&offline(&["preview", "-f", "/dev/zero"]).failed(), &["larger than 32 MiB"]);
}

#[test]
fn a_large_export_is_within_the_limits() {
    let service = format!("---\napiVersion: v1\nkind: Service\nspec: [&a a, {}]\n", "*a, ".repeat(20));
    assert_eq!(preview(clean() + &service.repeat(3000)).ok(), preview(clean()).ok());
}
