//! Which of a module's variables each of its kernels uses.
//!
//! A variable has an [`Allocation`] that stands for it, with no memory. So order, poison and the rule for
//! graphs hold for it as they do for a buffer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::Context;
use crate::memory::Region;
use crate::memory::allocation::{Access, Allocation, Memory, Place};
use crate::order::tracker::Means;
use crate::ptx::internal::cut::{Builds, Index, Usage};

const READ: Usage = Usage { reads: true, writes: false };

/// What each kernel does with each variable, by their names. It lacks the kernels that have no PTX.
pub(crate) type Usages = HashMap<String, BTreeMap<String, Usage>>;

/// The variables of one module.
pub(crate) struct Variables {
    by_name: HashMap<String, Arc<Allocation>>,
    /// Stands for all that no PTX shows a use of. Machine code is taken to read it.
    others: Arc<Allocation>,
    by_kernel: HashMap<String, Arc<KernelVariables>>,
}

/// The variables of one kernel.
#[derive(Default)]
pub(crate) struct KernelVariables {
    all: Vec<(Arc<Allocation>, Usage)>,
    /// Whether a kernel can write any of them. Any other changes only by `write_global`, which is ordered
    /// against all work, so a launch on a stream can leave it out.
    pub can_change: bool,
}

/// The usages of the kernels of some PTX inputs that are linked with each other. Where an input has
/// several builds, they all count.
pub(crate) fn usages_in<'a>(inputs: impl IntoIterator<Item = &'a [u8]>) -> Usages {
    let Ok(builds) = Builds::new(inputs) else { return Usages::new() };
    let mut usages = Usages::new();
    for build in builds.all() {
        for kernel in build.kernel_names() {
            let variables = usages.entry(kernel.to_owned()).or_default();
            for (name, usage) in reached_from(kernel, build, builds.all()) {
                variables.entry(name.to_owned()).or_insert(usage).writes |= usage.writes;
            }
        }
    }
    usages
}

fn reached_from<'b>(
    kernel: &'b str,
    build: &'b Index<'static>,
    all: &'b [Index<'static>],
) -> Vec<(&'b str, Usage)> {
    let mut variables = build.variables_of(kernel);
    let mut pending = if all.len() > 1 { build.imports_of(kernel) } else { Vec::new() };
    let mut seen = HashSet::new();
    while let Some(function) = pending.pop() {
        for other in all.iter().filter(|_| !seen.contains(function)) {
            variables.extend(other.variables_of(function));
            pending.extend(other.imports_of(function));
        }
        seen.insert(function);
    }
    variables
}

impl Variables {
    pub fn new(context: &Context, usages: Usages) -> Self {
        let stand_in = |name: String| {
            let memory = Memory::Variable(name);
            Arc::new(Allocation::new(context, 0, 1, Place::Private, memory))
        };
        let all = || usages.values().flatten();
        let written: HashSet<_> = all().filter(|(_, it)| it.writes).map(|(name, _)| name).collect();
        let mut by_name = HashMap::new();
        for (name, _) in all() {
            by_name
                .entry(name.clone())
                .or_insert_with(|| stand_in(format!("the variable `{name}`")));
        }
        let uses = |variables: &BTreeMap<String, Usage>| KernelVariables {
            all: variables
                .iter()
                .map(|(name, usage)| (Arc::clone(&by_name[name]), *usage))
                .collect(),
            can_change: variables.keys().any(|name| written.contains(name)),
        };
        let by_kernel = usages.iter().map(|(kernel, it)| (kernel.clone(), Arc::new(uses(it))));
        Self {
            by_kernel: by_kernel.collect(),
            others: stand_in("a module's variable".to_owned()),
            by_name,
        }
    }

    /// What stands for the variable `name`.
    pub fn get(&self, name: &str) -> Region<'_> {
        Region::of(self.by_name.get(name).unwrap_or(&self.others))
    }

    pub fn of(&self, kernel: &str) -> Arc<KernelVariables> {
        let unknown = || {
            let all = self.by_name.values().chain([&self.others]);
            Arc::new(KernelVariables {
                all: all.map(|it| (Arc::clone(it), READ)).collect(),
                can_change: false,
            })
        };
        self.by_kernel.get(kernel).cloned().unwrap_or_else(unknown)
    }
}

impl KernelVariables {
    /// Kernels with no checks may share a variable across streams, as their own contract covers that.
    pub fn accesses(&self, is_checked: bool) -> impl Iterator<Item = Option<Access<'_>>> {
        self.all.iter().map(move |(variable, Usage { reads, writes })| {
            let means = Means::Variable { reads: *reads, writes: *writes };
            Region::of(variable).access_by(means, *writes && is_checked)
        })
    }
}
