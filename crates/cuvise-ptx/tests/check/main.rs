//! What the check pass writes, where no run on the simulator could tell. `tests/checked` runs it.

mod defences;
mod economy;
mod kinds;
mod loops;
mod refusals;

use cuvise_ptx::Refusal;
use cuvise_ptx::internal::check::{Plan, check};
use cuvise_ptx::internal::cut::Builds;

/// A checked kernel.
struct Output {
    text: String,
    plan: Plan,
}

/// A kernel `k(out, in, n)`, whose `body` is on line 7. It starts with those three in registers.
fn module(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.8\n.target sm_90\n.address_size 64\n{declarations}\n\
         .visible .entry k(.param .u64 out, .param .u64 in, .param .u32 n) {{\n\
         .reg .pred %p, %q; .reg .b32 %n, %r<9>; .reg .b64 %out, %in, %d<4>; \
         ld.param.u64 %out, [out]; ld.param.u64 %in, [in]; ld.param.u32 %n, [n];\n{body}\nret;\n}}\n"
    )
}

fn check_module(ptx: &str) -> Result<Output, Refusal> {
    let builds = Builds::new([ptx])?;
    let mut checked = check(&builds.all()[0], &["k"])?;
    Ok(Output { plan: checked.plans.remove(0)?, text: checked.text })
}

#[track_caller]
fn checked(declarations: &str, body: &str) -> Output {
    check_module(&module(declarations, body)).unwrap()
}

impl Output {
    fn count(&self, words: &str) -> usize {
        self.text.matches(words).count()
    }

    /// How many places test something.
    fn tests(&self) -> usize {
        self.plan.sites.len()
    }
}
