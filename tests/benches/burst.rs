//! The webhook's peak memory when the largest reviews come at once.

use std::thread;

use podshare_sandbox::{WebhookConnection, review_of};

use crate::support::*;

pub fn run(_: Scale, report: &mut Report) -> Result<()> {
    let stage = Stage::start()?;
    stage.namespaces("app", 0..1)?;
    let inject = |index| json!({"inject": {"envFrom": {}, "volume": {"mountPath": format!("/etc/share-{index}")}}});
    stage.shares((0..5).map(|index| share(&format!("share-{index}"), "app", inject(index))), 1)?;
    let review = |more: Value| {
        let mut pod = pod(&namespace_name("app", 0));
        json_patch::merge(&mut pod, &more);
        review_of(&pod).to_string()
    };
    let containers = |count| json!({"spec": {"containers": Value::from_iter((0..count).map(|at| json!({"name": format!("c{at}")})))}});
    let long = review(json!({"metadata": {"annotations": {"note": "x".repeat(9_000_000)}}}));
    // The last is about the largest that the webhook patches.
    let bodies = [long, review(containers(40_000)), review(containers(1200))];

    let address = stage.webhook.address().context("no address")?;
    let post = |body: &String| Ok(WebhookConnection::open(&stage.api, address)?.post(body.as_bytes())?.0);
    let mut statuses = Vec::new();
    for _ in 0..5 {
        thread::scope(|scope| {
            let posts =
                Vec::from_iter(bodies.iter().cycle().take(8 * bodies.len()).map(|body| scope.spawn(|| post(body))));
            statuses.extend(posts.into_iter().map(|post| post.join().ok().context("a client failed")?));
        });
    }
    let statuses = statuses.into_iter().collect::<Result<Vec<u16>>>()?;
    for status in [200, 413, 503] {
        figure(
            &format!("Reviews with the status {status}"),
            statuses.iter().filter(|it| **it == status).count() as f64,
            "",
        );
    }
    report.target(
        "The webhook's peak memory, 24 large reviews at once",
        memory(&stage.webhook, "VmHWM")?,
        128.0,
        "MiB",
    );
    Ok(())
}
