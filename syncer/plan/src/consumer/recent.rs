//! Lets equal values share one allocation. Most Pods use the same objects as others do, and most workloads stand alike.

use std::sync::Arc;

const MOST_KEPT: usize = 16;

/// The values that were seen last, the latest first.
#[derive(Debug)]
pub(super) struct Recent<T: ?Sized>(Vec<Arc<T>>);

impl<T: ?Sized + PartialEq> Recent<T> {
    /// Replaces a value by an equal one, if there is one.
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(at) = self.0.iter().position(|known| known == value) {
            *value = self.0.remove(at);
        }
        self.0.insert(0, value.clone());
        self.0.truncate(MOST_KEPT);
    }
}

impl<T: ?Sized> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: ?Sized> Clone for Recent<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
