//! The whole content of revisions, for the writers. An assignment has only the outline of a large one, so its values are
//! read from the store for a write, and stay in memory only while some write needs them.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use podshare_api::{Recipe, Revision};
use podshare_plan::assignment::Assignment;

use super::Error;
use crate::context::Context;

/// It is locked during a read, so that writers who come together share one.
type Held = Arc<tokio::sync::Mutex<Weak<Recipe>>>;

#[derive(Default)]
pub struct Contents {
    /// By the UID of the Share.
    held: Mutex<HashMap<(String, Revision), Held>>,
    /// The UIDs of the Shares of which a revision turned out to be deleted or damaged.
    lost: Mutex<HashSet<String>>,
}

impl Contents {
    /// One of an assignment's revisions, with all its values.
    pub async fn whole(context: &Context, assignment: &Assignment, revision: Revision) -> Result<Arc<Recipe>, Error> {
        let (Self { held, lost }, outline, share) = (&context.contents, assignment.recipe(revision), &assignment.share);
        if outline.is_whole() {
            return Ok(outline.clone());
        }
        let held = {
            let mut all = held.lock();
            all.retain(|_, it| Arc::strong_count(it) > 1 || it.try_lock().is_ok_and(|it| it.strong_count() > 0));
            all.entry((share.uid.clone(), revision)).or_default().clone()
        };
        let mut held = held.lock().await;
        if let Some(whole) = held.upgrade() {
            return Ok(whole);
        }
        let read = context.store(share).recipe(revision, &outline.keys, &outline.exposure).await?;
        let Some(whole) = read.map(Arc::new).filter(|whole| whole == outline) else {
            lost.lock().insert(share.uid.clone());
            return Err(Error::Lost(revision));
        };
        *held = Arc::downgrade(&whole);
        Ok(whole)
    }

    /// Whether a writer has found a revision of this Share lost, since the last call.
    pub fn take_lost(&self, uid: &str) -> bool {
        self.lost.lock().remove(uid)
    }
}
