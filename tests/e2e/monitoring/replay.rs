//! A real Prometheus that holds made-up series. `promtool test` would do, but conda-forge's package lacks that program.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use podshare_sandbox::{Workdir, fetch};

use crate::harness::*;

/// How long each case's series last, in minutes. The next case starts as long after that.
const LENGTH: u64 = 30;

/// It has loaded the chart's alert rules too, without which it does not start.
pub struct Replay {
    _process: Process,
    port: Port,
    /// When the first case starts, in seconds since 1970.
    start: u64,
}

impl Replay {
    /// Each case maps series to their first value and their rise in a minute.
    pub fn start<'a>(cases: impl ExactSizeIterator<Item = &'a Value>) -> Option<Self> {
        let start = UNIX_EPOCH.elapsed().unwrap().as_secs() - cases.len() as u64 * 2 * LENGTH * 60;
        let mut samples = String::new();
        for (case, series) in cases.enumerate() {
            for (name, line) in series.as_object().unwrap() {
                let [first, rise] = [0, 1].map(|at| line[at].as_u64().unwrap());
                for minute in 0..=LENGTH {
                    let at = start + (case as u64 * 2 * LENGTH + minute) * 60;
                    writeln!(samples, "{name} {} {at}000", first + rise * minute).unwrap();
                }
            }
        }
        let (workdir, port) = (Arc::new(ok(Workdir::new())), ok(Port::reserve()));
        let config = json!({
            "global": {"scrape_interval": "5s"},
            "rule_files": [repository().join("manifests/chart/files/rules.yaml")],
            "scrape_configs": [{"job_name": "replay", "static_configs": [{"targets": [serve_once(samples)]}]}],
        });
        let mut command = workdir.command(prometheus()?);
        command.arg("--config.file").arg(ok(workdir.write("prometheus.yaml", config.to_string())));
        command.arg("--storage.tsdb.path").arg(workdir.fresh("series")).arg("--storage.tsdb.min-block-duration=1d");
        command.arg(format!("--web.listen-address={}", port.address()));
        let process = ok(Process::spawn(&workdir, "prometheus", command));
        ok(process.wait_until("holding the series", || {
            let (_, answer) = fetch(port.address(), "/api/v1/query?query=max_over_time(up[1h])%3D%3D1")?;
            anyhow::ensure!(answer.contains("replay"), "it answers {answer}");
            Ok(())
        }));
        Some(Self { _process: process, port, start })
    }

    /// Whether a valid expression gives some series throughout the last `period` of a case. `time()` is 0 at its start.
    pub fn holds(&self, case: usize, expression: &str, period: Duration) -> bool {
        let start = self.start + case as u64 * 2 * LENGTH * 60;
        let (expression, end) = (expression.replace("time()", &format!("(time() - {start})")), start + LENGTH * 60);
        let query: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
        let path = format!("/api/v1/query_range?query={query}&start={}&end={end}&step=60", end - period.as_secs());
        let (status, answer) = ok(fetch(self.port.address(), &path));
        assert_eq!(status, 200, "{expression}: {answer}");
        let minutes = |series: &Value| items(&series["values"]).len() as u64;
        items(&answer.value()["data"]["result"]).iter().any(|series| minutes(series) > period.as_secs() / 60)
    }
}

/// Answers one scrape, on a port of its own.
fn serve_once(samples: String) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
        write!(socket, "HTTP/1.0 200 OK\r\ncontent-type: text/plain; version=0.0.4\r\n\r\n{samples}").unwrap();
    });
    address
}
