//! The checked kernels of a context, by the tag that their reports carry.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::ptx::internal::check::Plan;

/// What it takes to read a kernel's report.
#[derive(Clone)]
pub(crate) struct Description {
    pub name: String,
    pub plan: Arc<Plan>,
    /// Alive for as long as the kernel can run.
    pub module: Weak<dyn Any + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Registry(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_tag: HashMap<u32, Description>,
    latest_tag: u32,
}

impl Registry {
    /// Gives a kernel its tag. Those that can no longer run are forgotten, once `read_reports` has
    /// read all that they wrote.
    pub fn add(&self, description: Description, read_reports: impl FnOnce()) -> u32 {
        let unloaded = self.unloaded();
        if !unloaded.is_empty() {
            read_reports();
        }
        let mut entries = self.0.lock();
        for tag in unloaded {
            entries.by_tag.remove(&tag);
        }
        let tag = entries.latest_tag.wrapping_add(1);
        entries.latest_tag = tag;
        entries.by_tag.insert(tag, description);
        tag
    }

    pub fn get(&self, tag: u32) -> Option<Description> {
        self.0.lock().by_tag.get(&tag).cloned()
    }

    fn unloaded(&self) -> Vec<u32> {
        let entries = self.0.lock();
        let unloaded = entries.by_tag.iter().filter(|(_, it)| it.module.strong_count() == 0);
        unloaded.map(|(tag, _)| *tag).collect()
    }
}
