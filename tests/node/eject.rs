//! The example of a corporate CA, and the way out, judged by what containers really print.

use podshare_sandbox::node::Image;

use crate::harness::*;
use crate::node::{Installed, on_a_node};

/// Says whether curl trusts the server `$0` by the variable, and by the system's bundle. Then it prints two variables.
const CLIENT: &str = r#"
    try() { /curl --silent --noproxy '*' --output /dev/null "$0" && echo trusted || echo "curl: $?"; }
    echo $(try) $(unset SSL_CERT_FILE; try) "$HTTPS_PROXY" "$OPTS"
    trap exit TERM
    /busybox sleep 1000000 & wait
"#;
const SERVED: &str = "trusted trusted http://proxy.example.com:3128 $(HOME) $$ -x";

#[test]
fn a_container_trusts_a_private_ca_also_after_an_eject_and_an_uninstall() {
    on_a_node(|c| {
        c.namespace_named("infra", &[]);
        c.namespace_named("shop", &[INJECT]);
        // The API server is the server with a private CA.
        c.create(config_map("infra", "corporate-ca", &[("ca.crt", c.api.authority())]));
        c.apply_ready(include_str!("../../manifests/examples/corporate-ca.yaml"));
        let options = "
            resource: {kind: ConfigMap, metadata: {name: options}}
            targets: {injectedNamespaces: true}
            inject: {env: [{name: OPTS, value: $(HOME) $$}]}";
        c.apply_ready(share("options", options));

        let image = c.push("client", &ok(ok(Image::shell(CLIENT)).with("curl")));
        let env = json!([{"name": "HOME", "value": "/"}, {"name": "OPTS", "value": "$(OPTS) -x"}]);
        let app =
            json!({"name": "app", "image": image, "imagePullPolicy": "Always", "args": [c.api.url()], "env": env});
        let spec = json!({"containers": [app]});
        let without = json!({"metadata": {"annotations": {"podshare.dev/skip-shares": "corporate-ca"}}, "spec": spec});
        c.create(merged(pod("shop", "without"), without));
        c.create(merged(workload("Deployment", "shop", "web"), json!({"spec": {"template": {"spec": spec}}})));
        // 77 is curl's code for a bundle that it cannot read.
        eventually("curl to fail", || c.printed("shop", "without", "app"), |it| it.starts_with("curl: 77 curl: 77"));
        new_pod_is_served(c);

        leave_as_the_manual_says(c);
        let pod = new_pod_is_served(c);
        assert_eq!(pod["metadata"]["annotations"]["podshare.dev/injected-shares"], Value::Null);
    });
}

/// Replaces the Deployment's Pods, and returns the new one.
fn new_pod_is_served(c: &Installed) -> Value {
    c.kubectl(&["delete", "pods", "--namespace=shop", "--selector=app=web"]).ok();
    let pods = eventually("one Pod", || c.list("Pod", "shop", "app=web"), |pods| pods.len() == 1);
    eventually_eq("the Pod's output", SERVED, || c.printed("shop", name(&pods[0]), "app"));
    pods[0].clone()
}

fn leave_as_the_manual_says(c: &Installed) {
    let manual = include_str!("../../docs/operations.md").split_once("## Uninstall").unwrap().1;
    let mut scripts = manual.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let programs =
        ["podshare", "kubectl", "helm"].map(|it| format!("{it}() {{ {:?} \"$@\"; }}\n", c.command(it).get_program()));
    let mut run_next = || {
        let script = programs.concat() + scripts.next().unwrap();
        run(c.api.command("bash").args(["-c", &script]).current_dir(folder.path())).ok();
    };
    run_next();
    eventually_eq("the exit code of eject", 0, || c.podshare(&["eject"]).code);
    run_next();
    eventually_eq("podshare's Pods", 0, || c.list("Pod", NAMESPACE, "").len());
    c.kubectl(&["delete", "shares", "--all", "--cascade=orphan"]).ok();
}
