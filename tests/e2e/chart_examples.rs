//! The examples, the overlays for a fleet's members, and the kustomize component.

use std::fs;

use crate::harness::*;

fn is_ours(object: &Value) -> bool {
    text(&object["apiVersion"]).starts_with("podshare.dev/")
}

fn build(folder: &str) -> Vec<Value> {
    run(tool("kustomize").args(["build", folder])).ok().documents()
}

#[test]
fn the_api_server_accepts_each_example_without_a_warning() {
    let c = Cluster::shared();
    let folders = ["manifests/examples", "manifests/examples/fleet"];
    let paths = folders.iter().flat_map(|folder| fs::read_dir(repository().join(folder)).unwrap());
    let files = paths.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let objects = files.flat_map(|path| fs::read_to_string(path).unwrap().documents());
    let shares: Vec<_> = objects.chain(build("manifests/examples/kustomize")).filter(is_ours).collect();
    assert!(shares.len() >= 6, "only {} examples were found", shares.len());
    for share in shares {
        assert_eq!(c.dry_run(&share).warnings, [""; 0], "{}", name(&share));
    }
}

#[test]
fn the_application_set_finds_an_overlay_for_each_tier() {
    let set = include_str!("../../manifests/examples/fleet/applicationset.yaml").value();
    let tiers = items(&set["spec"]["generators"][0]["clusters"]["selector"]["matchExpressions"][0]["values"]);
    assert_eq!(tiers.len(), 2);
    for tier in tiers {
        let path = text(&set["spec"]["template"]["spec"]["source"]["path"]);
        let built = json!(build(&path.replace("{{.metadata.labels.tier}}", text(tier)))).to_string();
        assert_has(&built, &["registry.example.com/podshare:", "podshare-hub", "shares.podshare.dev"]);
    }
}

#[test]
fn no_gitops_tool_may_prune_the_crds_or_the_namespace() {
    let mut kept = build("manifests");
    kept.retain(|object| object["kind"] == "CustomResourceDefinition" || object["kind"] == "Namespace");
    assert_eq!(kept.len(), 3);
    for annotations in kept.iter().map(|object| &object["metadata"]["annotations"]) {
        assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled");
        assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
    }
}

#[test]
fn in_an_overlay_with_another_namespace_the_example_still_reads_what_it_generates() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("manifests/examples/kustomize"), folder.path().join("base")).unwrap();
    let other = share("other", "source: {kind: ConfigMap, namespace: tools, name: settings}");
    fs::write(folder.path().join("other.yaml"), other.to_string()).unwrap();
    fs::write(folder.path().join("kustomization.yaml"), "{namespace: prod, resources: [base, other.yaml]}").unwrap();
    let built = build(folder.path().to_str().unwrap());
    let address = |it: &Value| format!("{}/{}", text(&it["namespace"]), text(&it["name"]));
    let generated = built.iter().filter(|it| it["kind"] == "ConfigMap").map(|it| address(&it["metadata"]));
    let spec = |share| &built.iter().find(|it| is_ours(it) && name(it) == share).unwrap()["spec"];
    let read = [&spec("settings")["overlays"][0]["from"], &spec("settings")["source"]].map(address);
    assert_eq!(generated.collect::<Vec<_>>(), read);
    assert_eq!(spec("other"), &other["spec"]);
}

#[test]
fn generated_objects_feed_shares_and_fleet_shares() {
    let c = Cluster::shared();
    let ns = c.namespace("kustomized", &[("env", "prod")]);
    let overlays = json!([{"data": {"PLAIN": "1"}}, {"from": {"namespace": ns, "name": "extra"}}]);
    let spec = |kind| {
        let source = json!({"kind": kind, "namespace": ns, "name": "base"});
        json!({"source": source, "targets": only(&[&ns]), "copy": {"name": "settings"}, "overlays": overlays})
    };
    for (kind, generator) in [("ConfigMap", "configMapGenerator"), ("Secret", "secretGenerator")] {
        let name = unique("kustomized");
        let fleet_spec = json!({"allClusters": true, "share": spec(kind), "overlays": overlays});
        let fleet = merged(share(&name, fleet_spec), "kind: FleetShare");
        let folder = tempfile::tempdir().unwrap();
        let write = |file: &str, content: &str| fs::write(folder.path().join(file), content).unwrap();
        // kustomize takes no absolute path, but follows a link to a folder.
        std::os::unix::fs::symlink(repository().join("manifests/component"), folder.path().join("podshare")).unwrap();
        write("shares.yaml", &format!("{}\n---\n{fleet}", share(&name, spec(kind))).replacen('{', "---\n{", 1));
        write("base.env", "FROM_ENV=1\n");
        write("file.txt", "text");

        for level in ["info", "warn"] {
            let kustomization = json!({
                "namespace": ns, "components": ["podshare"], "resources": ["shares.yaml"],
                generator: [
                    {"name": "base", "envs": ["base.env"], "files": ["file.txt"]},
                    {"name": "extra", "literals": [format!("LEVEL={level}")]},
                ],
            });
            write("kustomization.yaml", &kustomization.to_string());
            c.kubectl(&["apply", "--kustomize", folder.path().to_str().unwrap()]).ok();
            let wanted = json!({"FROM_ENV": "1", "file.txt": "text", "PLAIN": "1", "LEVEL": level});
            eventually_eq("the copy", wanted, || c.data(kind, &ns, "settings"));
        }

        let (rewritten, fleet) = (&c.share(&name)["spec"], &c.get("FleetShare", "", &name)["spec"]);
        assert!(text(&rewritten["source"]["name"]).starts_with("base-"));
        assert_eq!((&fleet["share"], &fleet["overlays"]), (rewritten, &rewritten["overlays"]));
        c.delete("FleetShare", "", &name);
        c.delete("Share", "", &name);
    }
}
