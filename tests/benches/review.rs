//! The webhook's CPU for a review of a 5 KB Pod over TLS: against a fixed reply, and as the cluster grows.

use podshare_sandbox::{NAMESPACE, Port, Process, WebhookConnection, review_of};
use podshare_webhook::server::{Handler, Refusal, Server};

use crate::support::*;

/// Carries the reply to the child that serves it.
const REPLY: &str = "PODSHARE_FIXED_REPLY";
const ROUNDS: usize = 11;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (small, large) = (Stage::start()?, Stage::start()?);
    for stage in [&small, &large] {
        stage.namespaces("app", 0..1)?;
        stage.shares(two_shares("app"), 1)?;
    }
    let mut base = Side::webhook(&small, 1)?;
    let reply = base.review()?;
    let port = Port::reserve()?;
    let child = spawn_fixed_reply(&small, &port, &reply)?;
    let mut fixed = child.wait_until("serving", || {
        let mut side = Side::new(&small, &child, port.address(), 1)?;
        side.review().map(|_| side)
    })?;

    let [fixed, podshare] = compare(scale, [&mut fixed, &mut base])?;
    fixed.print("CPU per review, fixed reply", "µs");
    podshare.print("CPU per review, podshare", "µs");
    report.target("CPU per review, podshare / fixed reply", podshare.median() / fixed.median(), 1.5, "x");

    let (mut points, mut others, mut ratio) = (vec![(1, podshare.median())], 0, f64::NAN);
    for namespaces in [1_000, 10_000].map(|full| scale.of(full)) {
        large.namespaces("app", points[points.len() - 1].0..namespaces)?;
        ["pull", "env"].iter().try_for_each(|share| large.wait_for_copies(share, namespaces))?;
        let unmatched =
            |index| share(&format!("other-{index}"), &format!("other-{index}"), json!({"inject": {"envFrom": {}}}));
        let shares = namespaces / 10;
        large.shares((others..shares - 2).map(unmatched), 0)?;
        others = shares - 2;

        let [two, many] = compare(scale, [&mut Side::webhook(&small, 1)?, &mut Side::webhook(&large, namespaces)?])?;
        two.print("CPU per review, 2 Shares and 1 namespace", "µs");
        many.print(&format!("CPU per review, {shares} Shares and {namespaces} namespaces"), "µs");
        points.push((namespaces, many.median()));
        ratio = many.median() / two.median();
    }
    report.target("CPU per review, largest / smallest cluster", ratio, 1.2, "x");
    report.curves.push(Curve {
        cost: "Webhook CPU per review, µs",
        size: "namespaces, with a tenth as many Shares",
        points,
    });
    Ok(())
}

/// A server, and one HTTP/1.1 connection that sends it Pods of each namespace in turn.
struct Side<'a> {
    process: &'a Process,
    connection: WebhookConnection,
    bodies: std::iter::Cycle<std::vec::IntoIter<String>>,
}

impl<'a> Side<'a> {
    fn webhook(stage: &'a Stage, namespaces: usize) -> Result<Self> {
        Self::new(stage, &stage.webhook, stage.webhook.address().context("no address")?, namespaces)
    }

    fn new(stage: &Stage, process: &'a Process, address: std::net::SocketAddr, namespaces: usize) -> Result<Self> {
        let body = review_of(&pod_of_5_kb()).to_string();
        let bodies: Vec<_> =
            (0..namespaces).map(|index| body.replace("NAMESPACE", &namespace_name("app", index))).collect();
        Ok(Self {
            process,
            connection: WebhookConnection::open(&stage.api, address)?,
            bodies: bodies.into_iter().cycle(),
        })
    }

    fn review(&mut self) -> Result<String> {
        let (status, reply) = self.connection.post(self.bodies.next().unwrap_or_default().as_bytes())?;
        ensure!(status == 200 && reply.contains("JSONPatch") && !reply.contains("warnings"), "{status}: {reply}");
        Ok(reply)
    }
}

/// Microseconds of each server's CPU per review, by round. A first round, which visits every namespace, warms up.
fn compare(scale: Scale, sides: [&mut Side; 2]) -> Result<[Samples; 2]> {
    let (reviews, mut samples) = (scale.of(10_000), <[Samples; 2]>::default());
    for round in 0..=ROUNDS {
        for index in in_turn(round, sides.len()) {
            let before = cpu_time(sides[index].process)?;
            (0..reviews).try_for_each(|_| sides[index].review().map(drop))?;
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

fn spawn_fixed_reply(stage: &Stage, port: &Port, reply: &str) -> Result<Process> {
    let mut command = stage.api.as_service_account(NAMESPACE, "podshare")?.command(std::env::current_exe()?);
    command.env(REPLY, reply).args([
        "fixed-reply",
        "--admin-listen=127.0.0.1:0",
        &format!("--listen={}", port.address()),
    ]);
    Process::spawn(stage.cluster.workdir(), "fixed-reply", command)
}

/// podshare's own server, with a handler that gives one reply to whatever it has read.
#[tokio::main(worker_threads = 2)]
pub async fn serve_fixed_reply(args: &podshare_webhook::Args) -> Result<()> {
    struct Fixed(String);
    impl Handler for Fixed {
        async fn answer(&self, _: &[u8]) -> Result<Vec<u8>, Refusal> {
            Ok(self.0.clone().into())
        }
    }
    let process = podshare_runtime::Process::start(&args.runtime, 0).await?;
    Server::bind(args, &process).await?.run(Fixed(std::env::var(REPLY)?)).await;
    Ok(())
}
