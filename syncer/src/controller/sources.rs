//! The objects that one spec names. Each is read when it may have changed, and only its outline is kept.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use podshare_api::{Object, ObjectRef};
use podshare_plan::{
    problem::Problem,
    share::AnyShare,
    source::{Source, Sources},
};
use podshare_runtime::ApiError;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::{context::Context, objects::Following, store};

/// How long a source may stay unread before status says so, and how often it is then tried.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many tasks may hold large sources whole, which bounds their memory.
static HOLDERS: Semaphore = Semaphore::const_new(2);

/// The sources of one Share or FleetShare.
pub struct SourceCache {
    followed: HashMap<ObjectRef, Followed>,
    /// Notified when a source changes.
    wake: Arc<Notify>,
}

struct Followed {
    /// `None` until it has been read.
    outline: Option<Source>,
    is_stale: Arc<AtomicBool>,
    failing_since: Option<Instant>,
    _following: Following,
}

/// What is known of each source.
#[derive(derive_more::Deref)]
pub struct Reading {
    #[deref]
    sources: Sources,
    _holder: Option<SemaphorePermit<'static>>,
}

impl SourceCache {
    pub fn new(wake: Arc<Notify>) -> Self {
        Self { followed: HashMap::new(), wake }
    }

    /// Has the next reading ask whether each source has changed, since the watch may be behind.
    pub fn doubt(&self) {
        self.followed.values().for_each(|followed| followed.is_stale.store(true, SeqCst));
    }

    /// When to read again, if some source could not be read.
    pub fn retry(&self) -> Option<Duration> {
        self.followed.values().any(|followed| followed.failing_since.is_some()).then_some(PATIENCE)
    }

    /// Follows exactly the sources that the spec names, reads those that may have changed, and gives their outlines.
    pub async fn read(&mut self, context: &Context, share: &AnyShare) -> Result<Reading, ApiError> {
        self.read_as(context, share, None).await
    }

    /// Reads them all again, and gives them whole.
    pub async fn read_whole(&mut self, context: &Context, share: &AnyShare) -> Result<Reading, ApiError> {
        self.followed.values_mut().for_each(|followed| followed.outline = None);
        self.read_as(context, share, HOLDERS.acquire().await.ok()).await
    }

    async fn read_as(
        &mut self,
        context: &Context,
        share: &AnyShare,
        holder: Option<SemaphorePermit<'static>>,
    ) -> Result<Reading, ApiError> {
        let wanted = share.spec.as_ref().map(|spec| spec.sources()).unwrap_or_default();
        self.followed.retain(|place, _| wanted.contains(place));
        let mut sources = Sources::new();
        for place in BTreeSet::from_iter(wanted) {
            let source = if let Some(refused) = Source::unwatched(&place, &context.scope) {
                refused
            } else {
                let follow = || Followed::new(context, &place, self.wake.clone());
                let followed = self.followed.entry(place.clone()).or_insert_with(follow);
                followed.read(context, &place, holder.is_some()).await?
            };
            sources.insert(place, source);
        }
        Ok(Reading { sources, _holder: holder })
    }
}

impl Followed {
    fn new(context: &Context, place: &ObjectRef, wake: Arc<Notify>) -> Self {
        let is_stale = Arc::new(AtomicBool::default());
        let flag = is_stale.clone();
        let _following = context.objects.follow(place.clone(), move || {
            flag.store(true, SeqCst);
            wake.notify_one();
        });
        Self { outline: None, is_stale, failing_since: None, _following }
    }

    async fn read(&mut self, context: &Context, place: &ObjectRef, is_whole: bool) -> Result<Source, ApiError> {
        let is_retry = self.failing_since.is_some();
        let is_stale = self.is_stale.swap(false, SeqCst) || is_retry;
        if let Some(outline) = self.outline.as_ref().filter(|_| !is_stale) {
            return Ok(outline.clone());
        }
        match store::one_of_few_reads(self.fetch(context, place)).await {
            Ok(source) => {
                self.failing_since = None;
                let outline = self.outline.insert(source.outline());
                Ok(if is_whole { source } else { outline.clone() })
            }
            Err(error) => {
                let is_lasting = self.failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
                if !(error.needs_person() || is_lasting) || error.is_throttled() {
                    return Err(error);
                }
                Ok(Source::Refused(Problem::new("SourceUnreadable", format!("{place} cannot be followed: {error}"))))
            }
        }
    }

    /// A large source is fetched only if its metadata shows a change.
    async fn fetch(&self, context: &Context, place: &ObjectRef) -> Result<Source, ApiError> {
        if let Some(outline @ Source::Present(known)) = &self.outline
            && known.content.is_large()
            && let Some(live) = context.client.get_metadata(&place.into()).await?
            && live.resource_version.as_ref() == Some(&known.resource_version)
        {
            return Ok(outline.clone());
        }
        let object: Option<Object> = context.client.get(&place.into()).await?;
        Ok(object.map_or(Source::Missing, |object| Source::new(place, &object, context.args.require_shareable)))
    }
}
