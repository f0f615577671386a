//! What the simulator promises about itself. With `--features gpu`, the tests of instructions and of
//! correct kernels run on the GPU, which then judges what the simulator is held to.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;

mod cores;
mod idle;
mod instructions;
mod limits;
mod mistakes;
mod recycling;
mod tensor_cores;

use cuvise::{Context, Kernel, Launch};
use cuvise_sim::Machine;

fn kernel(context: &Context, ptx: &str, name: &str) -> Kernel {
    context.load_ptx(ptx).unwrap().kernel(name).unwrap()
}

#[test]
fn order_of_atomics_is_the_same_in_every_run() {
    const TICKETS: &str = ".version 7.0\n.target sm_70\n.address_size 64\n\
        .global .u32 next;\n\
        .visible .entry take(.param .u64 out) { .reg .b32 %r<4>; .reg .b64 %p;\n\
        atom.global.add.u32 %r0, [next], 1; mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x;\n\
        mad.lo.u32 %r3, %r1, 96, %r2; ld.param.u64 %p, [out]; mad.wide.u32 %p, %r0, 4, %p;\n\
        st.u32 [%p], %r3; ret; }";
    let run = || {
        let context = Machine::default().context().unwrap();
        let take = context.load_ptx(TICKETS).unwrap().kernel("take").unwrap();
        let stream = context.stream().unwrap();
        let mut order = stream.zeroed::<u32>(5 * 96).unwrap();
        // SAFETY: each thread writes the element of its own ticket.
        unsafe { stream.launch(&take, Launch::new(5, 96), (&mut order,)) }.unwrap();
        stream.to_host(&order).unwrap()
    };
    let mut first = run();
    assert_eq!(first, run());
    first.sort_unstable();
    assert_eq!(first, Vec::from_iter(0..5 * 96));
}
