//! The webhook's CPU for a review of a 5 KB Pod over TLS, as the cluster grows.

use podshare_sandbox::{Process, WebhookConnection, review_of};

use crate::support::*;

const ROUNDS: usize = 11;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (small, large) = (Stage::start()?, Stage::start()?);
    for stage in [&small, &large] {
        stage.namespaces("app", 0..1)?;
        stage.shares(two_shares("app"), 1)?;
    }
    let (mut points, mut others, mut ratio) = (Vec::<(usize, f64)>::new(), 0, f64::NAN);
    for namespaces in [1_000, 10_000].map(|full| scale.of(full)) {
        large.namespaces("app", points.last().map_or(1, |point| point.0)..namespaces)?;
        ["pull", "env"].iter().try_for_each(|share| large.wait_for_copies(share, namespaces))?;
        let unmatched =
            |index| share(&format!("other-{index}"), &format!("other-{index}"), json!({"inject": {"envFrom": {}}}));
        let shares = namespaces / 10;
        large.shares((others..shares - 2).map(unmatched), 0)?;
        others = shares - 2;

        let [two, many] = compare(scale, [&mut Side::webhook(&small, 1)?, &mut Side::webhook(&large, namespaces)?])?;
        two.print("CPU per review, 2 Shares and 1 namespace", "µs");
        many.print(&format!("CPU per review, {shares} Shares and {namespaces} namespaces"), "µs");
        if points.is_empty() {
            points.push((1, two.median()));
        }
        points.push((namespaces, many.median()));
        ratio = many.median() / two.median();
    }
    report.target("CPU per review, largest / smallest cluster", ratio, 1.2, "x");
    large.restart()?;
    let lost = large.syncer.log().matches("lost the Lease").count();
    report.target("Leases lost in the largest cluster, over a restart too", lost as f64, 0.0, "");
    report.curves.push(Curve {
        cost: "Webhook CPU per review, µs",
        size: "namespaces, with a tenth as many Shares",
        points,
    });
    Ok(())
}

/// A webhook, and one HTTP/1.1 connection that sends it Pods of each namespace in turn.
struct Side<'a> {
    process: &'a Process,
    connection: WebhookConnection,
    bodies: std::iter::Cycle<std::vec::IntoIter<String>>,
}

impl<'a> Side<'a> {
    fn webhook(stage: &'a Stage, namespaces: usize) -> Result<Self> {
        let body = review_of(&pod_of_5_kb()).to_string();
        let bodies: Vec<_> =
            (0..namespaces).map(|index| body.replace("NAMESPACE", &namespace_name("app", index))).collect();
        Ok(Self {
            process: &stage.webhook,
            connection: WebhookConnection::open(&stage.api, stage.webhook.address().context("no address")?)?,
            bodies: bodies.into_iter().cycle(),
        })
    }

    fn review(&mut self) -> Result<()> {
        let (status, reply) = self.connection.post(self.bodies.next().unwrap_or_default().as_bytes())?;
        ensure!(status == 200 && reply.contains("JSONPatch") && !reply.contains("warnings"), "{status}: {reply}");
        Ok(())
    }
}

/// Microseconds of each server's CPU per review, by round. A first round, which visits every namespace, warms up.
fn compare(scale: Scale, sides: [&mut Side; 2]) -> Result<[Samples; 2]> {
    let (reviews, mut samples) = (scale.of(10_000), <[Samples; 2]>::default());
    for round in 0..=ROUNDS {
        for index in in_turn(round, sides.len()) {
            let before = cpu_time(sides[index].process)?;
            (0..reviews).try_for_each(|_| sides[index].review())?;
            let spent = cpu_time(sides[index].process)?.saturating_sub(before);
            samples[index].0.extend((round > 0).then_some(millis(spent) * 1e3 / reviews as f64));
        }
    }
    Ok(samples)
}

/// Two containers with probes, resources and mounts, and as many variables as make 5 KB.
fn pod_of_5_kb() -> Value {
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1});
    let container = |name: &str| {
        json!({
            "name": name, "image": "registry.example.com/team/web:1.2.3", "imagePullPolicy": "IfNotPresent", "env": [],
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}], "livenessProbe": probe, "readinessProbe": probe,
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/web", "readOnly": true}],
        })
    };
    let mut pod = pod("NAMESPACE");
    pod["metadata"]["annotations"] = json!({"prometheus.io/scrape": "true", "prometheus.io/port": "8080"});
    pod["spec"] = json!({"containers": [container("app"), container("log")], "volumes": [{"name": "config", "configMap": {"name": "web"}}]});
    let mut variables = Vec::new();
    while pod.to_string().len() < 5000 {
        variables
            .push(json!({"name": format!("SETTING_{}", variables.len()), "value": "https://service.team.svc:8443/v1"}));
        pod["spec"]["containers"][0]["env"] = json!(variables);
    }
    pod
}
