//! One member's task: connects, watches its Shares, works off its queue, and keeps checking that it answers.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use podshare_api::{Content, Kind, Object, names};
use podshare_plan::{
    fleet::{Action, Cluster, Delivery, Desired, Health, MemberShare, Seniority},
    problem::Problem,
};
use podshare_runtime::{ApiError, Backoff, Change, Check, Client, Resource};
use tokio::{
    sync::Notify,
    time::{Instant, MissedTickBehavior, interval_at, sleep_until},
};

use super::{
    cache::{Job, MemberId},
    credentials::{self, Access},
    hub::Hub,
    writer::{Done, MemberWriter, Verified},
};

/// A watch takes over half a minute to notice silence, in which a dead member would go on soaking as healthy.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How long a credential plugin may take before status says so.
const PLUGIN_PATIENCE: Duration = Duration::from_secs(15);

/// What one cluster Secret says. A member is connected afresh when any of it changes.
#[derive(Clone, PartialEq)]
pub struct Registration {
    pub cluster: Arc<Cluster>,
    /// The Secret, as a message names it.
    pub secret: String,
    pub content: Content,
    /// The older Secret that gives the same cluster name, if there is one.
    pub duplicate_of: Option<String>,
    pub seniority: Seniority,
}

struct Task {
    hub: Arc<Hub>,
    id: MemberId,
    registration: Registration,
    wake: Arc<Notify>,
}

/// Serves one member until it is dropped. It ends by itself only if the Secret has to change first.
pub async fn run(hub: Arc<Hub>, id: MemberId, registration: Registration, wake: Arc<Notify>) {
    let task = Task { hub, id, registration, wake };
    let access = match task.access().await {
        Ok(access) => access,
        Err(problem) => return task.set_connection(Err(problem)),
    };
    let mut backoff = Backoff::default();
    loop {
        let Err(problem) = task.connect_and_serve(&access, &mut backoff).await;
        task.set_connection(Err(problem));
        backoff.wait().await;
    }
}

impl Task {
    fn cluster(&self) -> &Cluster {
        &self.registration.cluster
    }

    async fn access(&self) -> Result<Access, Problem> {
        let Registration { cluster, secret, content, duplicate_of, .. } = &self.registration;
        if let Some(refusal) = cluster.refusal(&self.hub.context.args.argo_projects) {
            return Err(refusal);
        }
        if let Some(older) = duplicate_of {
            let message = format!("{older} has this cluster name already; give {secret} another, under its key name");
            return Err(Problem::new("DuplicateName", message));
        }
        let access = credentials::read(cluster.format, content, self.hub.context.args.allow_exec_credentials);
        access.map_err(|error| Problem::new(error.reason(), format!("{secret}: {error}")))
    }

    async fn client(&self, access: &Access) -> Result<Client, Problem> {
        let own = self.hub.context.client.clone();
        let Access::Remote(config) = access.clone() else { return Ok(own) };
        let problem = |what| Problem::new("InvalidCredentials", format!("{}: {what}", self.registration.secret));
        let mut building = tokio::task::spawn_blocking(move || own.for_cluster(*config));
        let built = match tokio::time::timeout(PLUGIN_PATIENCE, &mut building).await {
            Ok(built) => built,
            Err(_) => {
                self.set_connection(Err(problem("its credential plugin does not end; try it by hand")));
                building.await
            }
        };
        // The library's own words may quote a key, or what a plugin printed.
        built.ok().and_then(Result::ok).ok_or_else(|| {
            problem("its credentials cannot be loaded; check its certificates, key and token, or its plugin's command")
        })
    }

    async fn connect_and_serve(&self, access: &Access, backoff: &mut Backoff) -> Result<Infallible, Problem> {
        let client = self.client(access).await?;
        // One client waits out a failure, unless new credentials may cure it: making one can run a plugin.
        while let Err(error) = probe(&client).await {
            if error.code() == Some(401) {
                return Err(self.explain(&error));
            }
            self.set_connection(Err(self.explain(&error)));
            backoff.wait().await;
        }
        let mut session =
            Session { task: self, client, is_hub: false, present: BTreeSet::new(), attempts: HashMap::new() };
        session.find_content().await.map_err(|error| self.explain(&error))?;
        session.is_hub =
            matches!(access, Access::Own) || self.is_the_hub(&session.client).await.map_err(|it| self.explain(&it))?;
        session.serve(backoff).await
    }

    /// Whether this member is the hub itself under an outside address. If so, its digest key is the very same Secret.
    async fn is_the_hub(&self, client: &Client) -> Result<bool, ApiError> {
        let key = Resource::SECRET.named(Some(&self.cluster().namespace), names::DIGEST_KEY_SECRET);
        let Some(theirs) = client.get_metadata(&key).await? else { return Ok(false) };
        let context = &self.hub.context;
        let key = Resource::SECRET.named(Some(&context.scope.own_namespace), names::DIGEST_KEY_SECRET);
        Ok(context.client.get_metadata(&key).await?.is_some_and(|ours| ours.uid == theirs.uid))
    }

    fn set_connection(&self, connection: Result<(), Problem>) {
        if !self.hub.cache.set_connection(self.id, connection.clone()) {
            return;
        }
        let cluster = &self.cluster().name;
        match connection {
            Err(Problem { reason, message }) => tracing::warn!(cluster, reason, "{}", message.escape_debug()),
            Ok(()) => tracing::info!(cluster, "connected"),
        }
    }

    /// The cause of a failed call, and its cure.
    fn explain(&self, error: &ApiError) -> Problem {
        let (secret, namespace) = (&self.registration.secret, &self.cluster().namespace);
        let elsewhere =
            format!("if its podshare is not in {namespace}, annotate {secret} with {}", names::MEMBER_NAMESPACE);
        let (reason, cure) = match error.code() {
            _ if error.is_missing_crd() => {
                let message = "podshare is not installed in the cluster, which has no Share CRD; install it there";
                return Problem::new(Problem::NOT_INSTALLED, message);
            }
            Some(401) => ("Unauthorized", format!("put valid credentials in {secret}")),
            Some(403) => ("Forbidden", format!("give the credentials the roles podshare-hub there; {elsewhere}")),
            Some(404) => ("NotFound", elsewhere),
            Some(400) if error.to_string().contains("unknown field") => {
                ("SpecChanged", "its Share stays as it is; upgrade its podshare to the hub's version".into())
            }
            Some(400 | 422) => (Problem::REFUSED, "correct the FleetShare, or the cluster's labels".into()),
            _ => ("Unreachable", format!("check the cluster, and the address and CA in {secret}")),
        };
        Problem::new(reason, format!("{error}; {cure}"))
    }
}

/// Asks for a Share that need not exist, which tries the route, the credentials and the CRD at little cost.
async fn probe(client: &Client) -> Result<(), ApiError> {
    match client.with_deadline(PROBE_DEADLINE).get_metadata(&Resource::SHARE.named(None, "podshare-probe")).await {
        Err(error) if !error.is_throttled() => Err(error),
        _ => Ok(()),
    }
}

/// What is known of a member for as long as it answers.
struct Session<'a> {
    task: &'a Task,
    client: Client,
    is_hub: bool,
    /// The FleetShares of which it may hold something. Removing any other takes no API call.
    present: BTreeSet<Arc<str>>,
    attempts: HashMap<Arc<str>, Attempt>,
}

/// What is kept between the jobs of one FleetShare.
#[derive(Default)]
struct Attempt {
    verified: Verified,
    backoff: Backoff,
    retry: Option<Instant>,
}

impl Session<'_> {
    /// A hub that was stopped midway may have left content with no Share.
    async fn find_content(&mut self) -> Result<(), ApiError> {
        for kind in Kind::ALL {
            let query = Resource::from(kind).within(&self.task.cluster().namespace).labels(names::FLEET_SHARE);
            let owner = |object: Object| Delivery::owner_of(&object).map(Arc::from);
            self.present.extend(self.client.list(&query.metadata_only(), owner).await?.into_iter().flatten());
        }
        Ok(())
    }

    /// Works until the member fails as a whole.
    async fn serve(&mut self, backoff: &mut Backoff) -> Result<Infallible, Problem> {
        let (task, check) = (self.task, Check::detached());
        check.ok();
        // The watch only says where to look: each job reads the Share live, so that no decision rests on a stale view.
        let sighting = |share: MemberShare| (share.is_marked(), Arc::from(share.metadata.name.unwrap_or_default()));
        let mut changes = self.client.watch(Resource::SHARE.all().metadata_only(), check.clone(), sighting);
        let mut probes = interval_at(Instant::now() + PROBE_INTERVAL, PROBE_INTERVAL);
        probes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut listed = false;
        loop {
            let retry = self.attempts.values().filter_map(|attempt| attempt.retry).min();
            tokio::select! {
                // News first, so that a burst of it leads to one job.
                biased;
                _ = probes.tick() => {
                    probe(&self.client).await.map_err(|error| task.explain(&error))?;
                    if let Some(why) = check.problem() {
                        return Err(Problem::new("WatchFailed", format!("{why}; check the roles podshare-hub there")));
                    }
                    backoff.reset();
                }
                Some(change) = changes.next() => {
                    self.note(change);
                    if !std::mem::replace(&mut listed, true) {
                        task.set_connection(Ok(()));
                    }
                }
                () = sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => self.note_retries(),
                () = task.wake.notified(), if listed => self.work_off_queue().await?,
            }
        }
    }

    fn note(&mut self, change: Change<(bool, Arc<str>)>) {
        let (shares, all) = match change {
            Change::Listed(shares) => (shares, true),
            Change::Applied(share) | Change::Deleted(share) => (vec![share], false),
        };
        self.present.extend(shares.iter().filter(|(marked, _)| *marked).map(|(_, name)| name.clone()));
        self.task.hub.cache.enqueue(self.task.id, |name| all || shares.iter().any(|(_, share)| share == name));
    }

    fn note_retries(&mut self) {
        let now = Instant::now();
        let ripe =
            |(name, attempt): (&Arc<str>, &mut Attempt)| attempt.retry.take_if(|at| *at <= now).map(|_| name.clone());
        let ripe: Vec<_> = self.attempts.iter_mut().filter_map(ripe).collect();
        self.task.hub.cache.enqueue(self.task.id, |name| ripe.contains(name));
    }

    /// Does for each FleetShare in the queue what it wants by the time that its turn comes.
    async fn work_off_queue(&mut self) -> Result<(), Problem> {
        let (task, cache) = (self.task, &self.task.hub.cache);
        for name in cache.take_queue(task.id) {
            let Some(job) = cache.begin(name, task.cluster()) else { continue };
            let done = self.run(&job).await?;
            cache.finish(task.id, job, done);
        }
        self.attempts.retain(|name, _| cache.has_share(name));
        Ok(())
    }

    async fn run(&mut self, Job { name, desired, action, .. }: &Job) -> Result<Done, Problem> {
        if *action == Action::Remove && !self.present.contains(name) {
            self.attempts.remove(name);
            return Ok(Done::new(Health::Ready));
        }
        self.present.insert(name.clone());
        let (task, attempt) = (self.task, self.attempts.entry(name.clone()).or_default());
        let writer =
            MemberWriter { hub: &task.hub, client: &self.client, cluster: task.cluster(), is_hub: self.is_hub, name };
        let done = match (desired, action) {
            (Desired::Assigned(assignment), Action::Apply { revision, .. }) => {
                writer.deliver(assignment, *revision, &mut attempt.verified).await
            }
            (Desired::Assigned(assignment), Action::Compare { revision, .. }) => {
                writer.compare(assignment, *revision, &mut attempt.verified).await
            }
            _ => writer.remove(matches!(desired, Desired::Removed)).await,
        };
        let done = match done {
            Ok(done) => done,
            Err(error) if error.code().is_none_or(|code| code == 401) => return Err(task.explain(&error)),
            Err(error) if error.is_conflict() || error.is_already_exists() => {
                Done::new(Health::Progressing("its Share changed while the hub wrote it".into())).and_again()
            }
            Err(error) if error.is_throttled() => Done::new(Health::Progressing(error.to_string())).and_again(),
            Err(error) => Done::new(Health::Failed(task.explain(&error))).and_again(),
        };
        attempt.retry = done.again.then(|| Instant::now() + attempt.backoff.next_pause());
        if !done.again {
            attempt.backoff.reset();
        }
        if done.left_nothing {
            self.present.remove(name);
        }
        Ok(done)
    }
}
