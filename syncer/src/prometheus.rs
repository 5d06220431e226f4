//! Asks Prometheus whether a wave's `healthyQuery` holds.

use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use http::{Request, Uri};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use podshare_plan::reconcile::Answer;
use serde::{Deserialize, de::IgnoredAny};

const DEADLINE: Duration = Duration::from_secs(5);
const INTERVAL: Duration = Duration::from_secs(2);
const LARGEST_ANSWER: usize = 4 << 20;

#[derive(Clone)]
pub struct Prometheus(kube::Client);

#[derive(Deserialize)]
struct Response {
    error: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Vec<IgnoredAny>,
}

impl Prometheus {
    pub fn new(url: Uri) -> anyhow::Result<Self> {
        let is_plain = url.authority().is_some_and(|authority| !authority.as_str().contains('@'));
        ensure!(
            is_plain && matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none(),
            "--prometheus-url must look like http://HOST:9090 or https://HOST/PATH, without credentials"
        );
        // kube's client already is an HTTP client with a base URL and the system's roots.
        let mut config = kube::Config::new(url);
        config.default_retry = false;
        Ok(Self(config.try_into().context("cannot use --prometheus-url")?))
    }

    /// Succeeds only if the query gives a non-empty result in time.
    async fn check(&self, query: &str) -> anyhow::Result<()> {
        let answer = tokio::time::timeout(DEADLINE, self.ask(query)).await;
        match answer.map_err(|_| anyhow!("Prometheus did not answer within {DEADLINE:?}"))?? {
            Response { error: Some(error), .. } => bail!("Prometheus refuses it: {error}"),
            // A scalar is never empty, so `x < bool 1` would always pass.
            Response { data: Some(Data { result_type, .. }), .. } if !matches!(&*result_type, "vector" | "matrix") => {
                bail!("it gives a {result_type}; write a query that gives series only while all is well")
            }
            Response { data: Some(data), .. } if !data.result.is_empty() => Ok(()),
            _ => bail!("its result is empty"),
        }
    }

    async fn ask(&self, query: &str) -> anyhow::Result<Response> {
        let parameters = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let request = Request::get(format!("/api/v1/query?{parameters}")).body(Body::empty())?;
        let response = self.0.send(request).await.context("Prometheus is out of reach")?;
        let status = response.status();
        let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| anyhow!("cannot read the answer ({error}); wrap a large result in count()"))?;
        let answer = serde_json::from_slice(&body.to_bytes()).ok();
        let answer = answer.filter(|answer: &Response| status.is_success() || answer.error.is_some());
        answer.with_context(|| format!("--prometheus-url answers {status}, and not as Prometheus does"))
    }
}

/// The last answer for one rollout, so that its query is asked no more often than is useful.
#[derive(Default)]
pub struct LastAnswer(Option<(Answer, Instant)>);

impl LastAnswer {
    pub fn get(&self) -> Option<&Answer> {
        self.0.as_ref().map(|(answer, _)| answer)
    }

    /// Asks the query unless its answer is fresh, and says whether it did. With no query, the answer is dropped.
    pub async fn refresh(&mut self, prometheus: Option<&Prometheus>, query: Option<String>) -> bool {
        self.0.take_if(|(answer, at)| Some(&answer.query) != query.as_ref() || at.elapsed() > INTERVAL);
        let Some(query) = query.filter(|_| self.0.is_none()) else { return false };
        let failure = match prometheus {
            Some(prometheus) => prometheus.check(&query).await.err().map(|error| format!("{error:#}")),
            None => Some("the syncer has no --prometheus-url".into()),
        };
        self.0 = Some((Answer { query, failure }, Instant::now()));
        true
    }
}
