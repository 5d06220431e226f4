//! Asks Prometheus whether a wave's `healthyQuery` holds.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context as _, anyhow, bail, ensure};
use http::{HeaderValue, Request, Uri, header::AUTHORIZATION};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use podshare_api::Timestamp;
use podshare_plan::reconcile::Answer;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, de::IgnoredAny};

use crate::args::Args;

const DEADLINE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(2);
/// After a longer time in which a query was not asked, the soak starts again.
const LONGEST_GAP: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 4 << 20;

/// The one server that the administrator has named. A Share gives only the query, so it cannot send the token elsewhere.
#[derive(Clone)]
pub struct Prometheus {
    url: Uri,
    /// With the system's roots, which take a while to load.
    client: kube::Client,
    /// Both are read for each query, since they may be rotated.
    token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Response {
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<IgnoredAny>,
}

impl Prometheus {
    /// `None` without `--prometheus-url`.
    pub fn new(args: &Args) -> anyhow::Result<Option<Self>> {
        let Some(url) = args.prometheus_url.clone() else { return Ok(None) };
        let is_plain = url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        ensure!(
            is_plain && matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none(),
            "--prometheus-url must look like http://HOST:9090 or https://HOST/PATH, without credentials"
        );
        let (token_file, ca_file) = (args.prometheus_token_file.clone(), args.prometheus_ca_file.clone());
        Ok(Some(Self { client: client(&url, None)?, url, token_file, ca_file }))
    }

    /// Succeeds only if the query gives a non-empty result in time.
    async fn check(&self, query: &str) -> anyhow::Result<()> {
        let answer = tokio::time::timeout(DEADLINE, self.ask(query)).await;
        match answer.map_err(|_| anyhow!("Prometheus did not answer within {DEADLINE:?}"))?? {
            Response { error: Some(error), .. } => bail!("Prometheus refuses it: {error}"),
            Response { warnings, .. } if !warnings.is_empty() => {
                bail!("Prometheus warns, so the answer may be partial: {}", warnings.join("; "))
            }
            // A scalar is never empty, so it would always pass.
            Response { data: Some(Data { result_type, .. }), .. } if !matches!(&*result_type, "vector" | "matrix") => {
                bail!("it gives a {result_type}; write a query that gives series only while all is well")
            }
            Response { data: Some(data), .. } if !data.result.is_empty() => Ok(()),
            _ => bail!("its result is empty"),
        }
    }

    async fn ask(&self, query: &str) -> anyhow::Result<Response> {
        let parameters = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let mut request = Request::get(format!("/api/v1/query?{parameters}")).body(Body::empty())?;
        if let Some(file) = &self.token_file {
            let token = read(file).await.context("cannot read --prometheus-token-file")?;
            let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let mut header = header.context("--prometheus-token-file must hold one line")?;
            header.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        let client = match &self.ca_file {
            Some(file) => client(&self.url, Some(roots(file).await.context("cannot read --prometheus-ca-file")?))?,
            None => self.client.clone(),
        };
        let response = client.send(request).await.context("Prometheus is out of reach")?;
        let status = response.status();
        ensure!(
            ![401, 403].contains(&status.as_u16()),
            "--prometheus-url answers {status}; check --prometheus-token-file"
        );
        let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| anyhow!("cannot read the answer ({error}); wrap a large result in count()"))?;
        let answer = serde_json::from_slice(&body.to_bytes()).ok();
        let answer = answer.filter(|answer: &Response| status.is_success() || answer.error.is_some());
        answer.with_context(|| format!("--prometheus-url answers {status}, and not as Prometheus does"))
    }
}

/// kube's client already is an HTTP client with a base URL, which follows no redirect.
fn client(url: &Uri, root_cert: Option<Vec<Vec<u8>>>) -> anyhow::Result<kube::Client> {
    let mut config = kube::Config::new(url.clone());
    (config.root_cert, config.default_retry) = (root_cert, false);
    config.try_into().context("cannot use --prometheus-url")
}

async fn read(file: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&tokio::fs::read(file).await?).0.into_owned())
}

async fn roots(file: &Path) -> anyhow::Result<Vec<Vec<u8>>> {
    let text = read(file).await?;
    let roots = CertificateDer::pem_slice_iter(text.as_bytes()).map(|root| root.map(|root| root.to_vec()));
    let roots = roots.collect::<Result<Vec<_>, _>>()?;
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    Ok(roots)
}

/// The last answer for one rollout, so that its query is asked no more often than is useful.
#[derive(Default)]
pub struct LastAnswer(Option<(Answer, Instant)>);

impl LastAnswer {
    /// The answer, unless it is too old to go by.
    pub fn get(&self) -> Option<&Answer> {
        self.0.as_ref().filter(|(_, at)| at.elapsed() <= INTERVAL).map(|(answer, _)| answer)
    }

    /// Asks the query unless its answer is fresh, and says whether it did.
    pub async fn refresh(&mut self, prometheus: Option<&Prometheus>, query: Option<String>) -> bool {
        let Some(query) = query.filter(|query| self.get().is_none_or(|answer| answer.query != *query)) else {
            return false;
        };
        let earlier = self.0.take().filter(|(answer, at)| answer.query == query && at.elapsed() < LONGEST_GAP);
        let asked_since = earlier.map_or_else(Timestamp::now, |(answer, _)| answer.asked_since);
        let failure = match prometheus {
            Some(prometheus) => prometheus.check(&query).await.err().map(|error| format!("{error:#}")),
            None => Some("the syncer has no --prometheus-url".into()),
        };
        self.0 = Some((Answer { query, failure, asked_since }, Instant::now()));
        true
    }
}
