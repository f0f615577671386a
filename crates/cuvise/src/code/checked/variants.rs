//! The variants of one checked kernel. Each is compiled when a launch first needs it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Compiled;
use super::compiled::SHARED_LIMIT;
use crate::ptx::internal::check::Variant;
use crate::{Error, KernelAttribute, Result};

pub(crate) type Compile = Arc<dyn Fn(Variant) -> Result<Compiled> + Send + Sync>;

pub(crate) struct Variants {
    /// By variant.
    all: [OnceLock<Result<Compiled>>; 4],
    first: Variant,
    pub(super) compile: Compile,
    /// What the program has set, for the variants to come. The lock is held while one is compiled.
    attributes: Mutex<HashMap<KernelAttribute, i32>>,
}

impl Variants {
    pub(super) fn new(first: Compiled, compile: Compile) -> Self {
        let variant = first.plan().variant;
        let mut all = <[OnceLock<_>; 4]>::default();
        all[variant as usize] = OnceLock::from(Ok(first));
        Self { all, first: variant, compile, attributes: Mutex::default() }
    }

    /// The one that was compiled when the kernel was asked for.
    pub fn first(&self) -> &Compiled {
        self.ready(self.first).expect("it is there from the start")
    }

    #[inline(always)]
    pub fn ready(&self, variant: Variant) -> Option<&Compiled> {
        self.all[variant as usize].get()?.as_ref().ok()
    }

    pub fn get(&self, variant: Variant) -> Result<&Compiled> {
        let slot = &self.all[variant as usize];
        if slot.get().is_none() {
            crate::driver::process::check()?;
            let attributes = self.attributes.lock();
            if slot.get().is_none() {
                let outcome = match (self.compile)(variant) {
                    Err(error) if !error.is_lasting() => return Err(error),
                    outcome => outcome,
                };
                outcome.iter().try_for_each(|compiled| follow_all(compiled, &attributes))?;
                slot.get_or_init(|| outcome);
            }
        }
        let mut compiled = slot.wait().as_ref().map_err(Error::clone)?;
        while compiled.is_outgrown() {
            crate::driver::process::check()?;
            let attributes = self.attributes.lock();
            if compiled.deeper.get().is_none() {
                let deeper = (self.compile)(variant)?;
                follow_all(&deeper, &attributes)?;
                compiled.deeper.get_or_init(|| deeper.into());
            }
            compiled = compiled.deeper.wait();
        }
        Ok(compiled)
    }

    pub(super) fn set_attribute(&self, which: KernelAttribute, value: i32) -> Result<()> {
        self.change(which, |first| first.set_attribute(which, value))
    }

    pub(super) fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        self.change(SHARED_LIMIT, |first| first.allow_shared_memory(bytes))
    }

    pub(super) fn take_attributes_of(&self, other: &Self) -> Result<()> {
        let attributes = other.attributes.lock().clone();
        attributes
            .into_iter()
            .try_for_each(|(which, value)| self.change(which, |it| it.follow(which, value)))
    }

    /// Has `change` set an attribute of the first variant, and the others follow.
    fn change(
        &self,
        which: KernelAttribute,
        change: impl FnOnce(&Compiled) -> Result<()>,
    ) -> Result<()> {
        crate::driver::process::check()?;
        let mut attributes = self.attributes.lock();
        change(self.first())?;
        let value = self.first().attribute(which)?;
        attributes.insert(which, value);
        let all = self.all.iter().filter_map(OnceLock::get).flatten();
        all.flat_map(|it| std::iter::successors(Some(it), |it| it.deeper.get().map(Box::as_ref)))
            .try_for_each(|compiled| compiled.follow(which, value))
    }
}

fn follow_all(compiled: &Compiled, attributes: &HashMap<KernelAttribute, i32>) -> Result<()> {
    attributes.iter().try_for_each(|(&which, &value)| compiled.follow(which, value))
}
