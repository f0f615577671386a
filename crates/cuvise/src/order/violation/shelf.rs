//! Keeping shared values by small numbers.
//!
//! A log refers to the same few buffers and kernels again and again. A reference count for each
//! mention would cost every checked launch two atomic operations for each of them.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Where a value was last put on some shelf. It is only a guess at where it is on this one.
#[derive(Default)]
pub(crate) struct Hint(AtomicU32);

pub(super) struct Shelf<T>(Vec<Arc<T>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: AsRef<Hint>> Shelf<T> {
    /// Gives the value's position, and adds it unless it is found.
    #[inline(always)]
    pub fn keep(&mut self, value: &Arc<T>) -> u32 {
        let guess = (**value).as_ref().0.load(Relaxed);
        match self.0.get(guess as usize) {
            Some(found) if Arc::ptr_eq(found, value) => guess,
            _ => self.add(value),
        }
    }

    #[inline(never)]
    fn add(&mut self, value: &Arc<T>) -> u32 {
        let position = self.0.len() as u32;
        self.0.push(Arc::clone(value));
        (**value).as_ref().0.store(position, Relaxed);
        position
    }

    pub fn all(&self) -> &[Arc<T>] {
        &self.0
    }

    pub fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }

    /// Keeps only the values at these positions, and corrects those. A position past the end stays as it is.
    pub fn retain<'p>(&mut self, positions: impl Iterator<Item = &'p mut u32>) {
        let mut positions = positions.peekable();
        if positions.peek().is_none() {
            return self.0.clear();
        }
        let room = Vec::with_capacity(self.0.capacity());
        let old = std::mem::replace(&mut self.0, room);
        for position in positions {
            if let Some(value) = old.get(*position as usize) {
                *position = self.keep(value);
            }
        }
    }
}
