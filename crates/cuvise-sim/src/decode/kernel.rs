//! What a kernel needs besides its own code: the shared variables of all that it may call.

use std::collections::BTreeSet;
use std::sync::Arc;

use cuvise_ptx::internal::syntax::{self, Variable};

use crate::code::{Callee, Code, Kernel, Preset, SharedLayout};

const MAX_STATIC_SHARED: u64 = 48 << 10;
const MAX_ALIGNMENT: u64 = 1 << 16;

pub(super) fn assemble(
    source: &syntax::Function<'_>,
    entry: usize,
    code: &Arc<Code>,
    variables: &[Variable<'_>],
) -> Result<Kernel, String> {
    let (fixed, dynamic): (Vec<_>, Vec<_>) = shared_variables(code, entry)
        .into_iter()
        .partition(|&index| variables[index].size().is_some());
    let alignment =
        |index: usize| variables[index].alignment().unwrap_or(1).clamp(1, MAX_ALIGNMENT);

    let mut shared = SharedLayout::default();
    for index in fixed {
        shared.place(index, variables[index].name, variables[index].size(), alignment(index));
        if shared.declared > MAX_STATIC_SHARED {
            let name = source.name;
            return Err(format!("error   : Entry function '{name}' uses too much shared data"));
        }
    }
    let strictest = dynamic.iter().copied().map(alignment).max().unwrap_or(1);
    for index in dynamic {
        shared.place(index, variables[index].name, None, strictest);
    }
    shared.finish();

    Ok(Kernel {
        signature: source.signature(),
        required_cluster: source.extent(".reqnctapercluster"),
        max_registers: source.extent(".maxnreg").map(|[count, ..]| count),
        code: Arc::clone(code),
        entry,
        shared,
    })
}

fn shared_variables(code: &Code, entry: usize) -> BTreeSet<usize> {
    let is_kernel = |index| matches!(&code.functions[index], Callee::Defined(it) if it.is_kernel);
    let mut variables = BTreeSet::new();
    let mut reached = BTreeSet::from([entry]);
    let mut unvisited = vec![entry];
    while let Some(index) = unvisited.pop() {
        let Callee::Defined(function) = &code.functions[index] else { continue };
        for (_, preset) in &function.presets {
            if let Preset::Shared { variable, .. } = *preset {
                variables.insert(variable);
            }
        }
        let indirect = 0..if function.calls_indirectly { code.functions.len() } else { 0 };
        let callees = function.uses.iter().copied().chain(indirect);
        unvisited.extend(callees.filter(|&it| !is_kernel(it) && reached.insert(it)));
    }
    variables
}
