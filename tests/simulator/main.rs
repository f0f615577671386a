//! What the simulator promises about itself. With `--features gpu`, the tests of instructions and of
//! correct kernels run on the GPU, which then judges what the simulator is held to.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../host/mod.rs"]
mod host;

mod cores;
mod instructions;
mod limits;
mod mistakes;
mod recycling;
mod tensor_cores;

use cuvise::{Context, ErrorKind, Kernel, Launch};
use cuvise_sim::Machine;

fn kernel(context: &Context, ptx: &str, name: &str) -> Kernel {
    context.load_ptx(ptx).unwrap().kernel(name).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn eighty_gigabytes_cost_only_what_is_touched() {
    let resident_mib = || {
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
        pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() / 256
    };
    let before = resident_mib();
    let context = Machine::new("13.0", "h100").unwrap().context().unwrap();
    let stream = context.stream().unwrap();
    // SAFETY: only bytes that were written are read.
    let mut huge = unsafe { stream.uninit::<u8>(75 << 30) }.unwrap();
    for at in [0, 40 << 30, huge.len() - 3] {
        stream.upload(&[1, 2, 3], huge.slice_mut(at..at + 3).unwrap()).unwrap();
        assert_eq!(stream.to_host(huge.slice(at..at + 3).unwrap()).unwrap(), [1, 2, 3]);
    }
    assert_eq!(stream.zeroed::<u8>(10 << 30).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert!(resident_mib().saturating_sub(before) < 64);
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
