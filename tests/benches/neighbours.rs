//! One Share's fan-out beside a Share whose writes are slow, and what settled conflicts cost.

use podshare_runtime::Resource;
use podshare_sandbox::{Gate, Options};

use crate::support::*;

const SLOW: Duration = Duration::from_secs(12);
const ROUNDS: usize = 3;

pub fn run(scale: Scale, report: &mut Report) -> Result<()> {
    let (stage, namespaces) = (Stage::start_with(Options { audit: true, ..Options::default() })?, scale.of(200));
    stage.namespaces("app", 0..namespaces)?;
    let content = |value: usize| json!({"resource": {"stringData": {"KEY": value.to_string()}}});
    stage.shares([share("quick", "app", content(0))], namespaces)?;
    let arrivals = stage.arrivals("podshare.dev/share=quick")?;
    let edit = |value| {
        let start = Instant::now();
        stage.api.apply(&share("quick", "app", content(value)))?;
        Ok((arrivals.last_of(namespaces)? - start).as_secs_f64())
    };
    let alone = Samples((1..=ROUNDS).map(edit).collect::<Result<_>>()?);
    let gate = Gate::start(&stage.api, "slow", SLOW, Value::Null)?;
    stage.api.create(&share("slow", "app", json!({})))?;
    std::thread::sleep(Duration::from_secs(1));
    ensure!(!gate.arrivals().is_empty(), "the slow Share has not begun");
    let beside = Samples((ROUNDS + 1..=2 * ROUNDS).map(edit).collect::<Result<_>>()?);
    drop(gate);
    alone.print(&format!("An edit to {namespaces} namespaces, alone"), "s");
    beside.print(&format!("The same beside a Share whose writes take {SLOW:?}"), "s");
    report.target("Beside it / alone", beside.median() / alone.median(), 5.0, "x");

    let names = Vec::from_iter((0..5).map(|index| format!("taken-{index}")));
    let own = |name| (0..namespaces).map(move |index| secret(&namespace_name("app", index), name, 10));
    stage.create_all(Resource::SECRET, names.iter().map(String::as_str).flat_map(own))?;
    stage.create_all(Resource::SHARE, names.iter().map(|name| share(name, "app", json!({}))))?;
    names.iter().try_for_each(|name| stage.wait_for_status(name, "/failed", namespaces))?;
    stage.wait_for_copies("slow", namespaces)?;
    stage.settle()?;
    let (before, period) = (stage.cluster.audit()?.len(), scale.seconds(30));
    std::thread::sleep(period);
    let rate = (stage.cluster.audit()?.len() - before) as f64 / period.as_secs_f64();
    report.target(&format!("All requests a second, {} settled conflicts", 5 * namespaces), rate, 5.0, "");
    Ok(())
}
