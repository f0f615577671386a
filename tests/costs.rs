//! What the steady state costs, in driver calls and heap allocations. Both counts are exact.
//!
//! This is a program of its own, as it replaces the allocator.

#![allow(clippy::undocumented_unsafe_blocks)]

#[path = "../benches/growth/jobs.rs"]
mod jobs;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cuvise::{Context, Launch, Library};
use cuvise_sim::Machine;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });
thread_local!(static BYTES: Cell<usize> = const { Cell::new(0) });

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES.set(BYTES.get() + layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The driver calls of one warm run of an operation, and its heap allocations on a driver that
/// makes none of its own.
fn cost<F: FnMut()>(
    settings: &str,
    entered: bool,
    prepare: impl Fn(&Context) -> F,
) -> (Vec<&'static str>, usize) {
    let [(calls, _), (_, allocations)] = ["on", "off"].map(|work| {
        let machine: Machine = format!("{settings},work={work}").parse().unwrap();
        let context = machine.context().unwrap();
        let mut operation = prepare(&context);
        let _current = entered.then(|| context.enter().unwrap());
        operation();
        let (allocations, calls) = machine.calls(|| {
            let before = ALLOCATIONS.get();
            operation();
            ALLOCATIONS.get() - before
        });
        (calls, allocations)
    });
    (calls, allocations)
}

fn launch(context: &Context) -> impl FnMut() + use<> {
    let stream = context.stream().unwrap();
    let saxpy = context.load_ptx(kernels::SAXPY).unwrap().kernel("saxpy").unwrap();
    let x = stream.zeroed::<f32>(4).unwrap();
    let mut y = stream.zeroed::<f32>(4).unwrap();
    move || unsafe { stream.launch(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32)).unwrap() }
}

#[test]
fn run_makes_the_calls_of_a_launch_and_no_allocation_even_with_a_table() {
    let plain = |context: &Context| {
        let saxpy = context.library(kernels::SAXPY).unwrap().checked("saxpy").unwrap();
        let stream = context.stream().unwrap();
        let [x, mut y] = [(); 2].map(|()| stream.zeroed::<f32>(4).unwrap());
        move || stream.run(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32)).unwrap()
    };
    let with_table = |context: &Context| {
        let add_all = context.library(kernels::EVERYDAY).unwrap().checked("add_all").unwrap();
        let stream = context.stream().unwrap();
        let table = stream.zeroed::<u64>(1).unwrap();
        move || stream.run(&add_all, Launch::linear(4), (&table, 1u32, &table, 0u32)).unwrap()
    };
    let with_new_scalars = |context: &Context| {
        let sgemm = context.library(kernels::SGEMM).unwrap().checked("sgemm").unwrap();
        let stream = context.stream().unwrap();
        let [a, mut c] = [(); 2].map(|()| stream.zeroed::<f32>(1 << 20).unwrap());
        let mut depth = 0u32;
        move || {
            depth += 8;
            stream.run(&sgemm, Launch::new(1, 256), (&a, &a, &mut c, 128u32, depth)).unwrap()
        }
    };
    assert_eq!(cost("", true, with_new_scalars), cost("", true, launch));
    assert_eq!(cost("", true, plain), cost("", true, launch));
    assert_eq!(cost("", true, with_table), cost("", true, launch));
}

#[test]
fn launch_makes_no_allocation_and_no_event_call() {
    assert_eq!(cost("", true, launch), (vec!["cuCtxGetCurrent", "cuLaunchKernel"], 0));
    assert_eq!(
        cost("", false, launch),
        (vec!["cuCtxGetCurrent", "cuCtxPushCurrent_v2", "cuLaunchKernel", "cuCtxPopCurrent_v2"], 0)
    );
}

#[test]
fn launches_stay_on_the_fast_path_while_a_graph_is_recorded() {
    let context = "work=off".parse::<Machine>().unwrap().context().unwrap();
    let saxpy = context.library(kernels::SAXPY).unwrap().checked("saxpy").unwrap();
    let stream = context.stream().unwrap();
    let [x, mut y] = [(); 2].map(|()| stream.zeroed::<f32>(4).unwrap());
    let mut unchecked = launch(&context);
    let mut both = move || {
        unchecked();
        stream.run(&saxpy, Launch::linear(4), (2.0f32, &x, &mut y, 4u32)).unwrap();
    };
    both();
    let elsewhere = move || {
        let before = ALLOCATIONS.get();
        (0..50).for_each(|_| both());
        (cuvise::internal::general_launches(), ALLOCATIONS.get() - before)
    };
    let recorded = context.record(|_| Ok::<_, cuvise::Error>(std::thread::spawn(elsewhere).join()));
    assert_eq!(recorded.unwrap().1.unwrap(), (0, 0));
}

#[test]
fn small_upload_and_drop_make_two_calls_and_no_allocation() {
    for settings in ["pools=on", "pools=off"] {
        let upload = |context: &Context| {
            let stream = context.stream().unwrap();
            move || drop(stream.to_device(&[0u8; 1024]).unwrap())
        };
        assert_eq!(cost(settings, true, upload), (vec!["cuCtxGetId", "cuMemcpyHtoDAsync_v2"], 0));
        assert_eq!(cost(&format!("{settings},driver=11.8"), true, upload).0.len(), 3);
    }
}

#[test]
fn size_seen_before_does_not_reach_the_driver() {
    let allocate = |context: &Context| {
        let stream = context.stream().unwrap();
        move || {
            drop(unsafe {
                (stream.uninit::<u8>(100).unwrap(), stream.uninit::<f32>(5000).unwrap())
            })
        }
    };
    assert_eq!(cost("", false, allocate), (vec![], 0));
}

#[test]
fn checked_kernel_is_compiled_once_until_a_launch_needs_tests_or_it_is_prepared() {
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let [x, mut y] = [(); 2].map(|()| stream.zeroed::<f32>(4).unwrap());
    let indices = stream.zeroed::<u32>(4).unwrap();
    let loads = |work: &mut dyn FnMut()| {
        machine.calls(work).1.iter().filter(|call| call.starts_with("cuModuleLoad")).count()
    };
    let mut run = |library: &Library, n: u32| {
        let launch = Launch::linear(8);
        let gather = library.checked("gather").unwrap();
        stream.run(&gather, launch, (&x, &indices, &mut y, n)).unwrap();
        stream.run(&library.checked("add_bias").unwrap(), launch, (&mut y, &x, n)).ok();
        assert_eq!(stream.synchronize().is_ok(), n == 4);
        y.clear_poison();
    };
    let library = context.library(kernels::EVERYDAY).unwrap();
    assert_eq!(loads(&mut || run(&library, 4)), 2);
    assert!(loads(&mut || run(&library, 5)) > 0);

    let library = context.library(kernels::EVERYDAY).unwrap();
    library.prepare_checked(["gather", "add_bias"]).unwrap();
    assert_eq!(loads(&mut || [4, 5].into_iter().for_each(|n| run(&library, n))), 0);
}

#[test]
fn lean_kernel_is_not_for_a_view_whose_indices_pass_32_bits() {
    let context = "work=off,memory=40GiB".parse::<Machine>().unwrap().context().unwrap();
    let stream = context.stream().unwrap();
    let ptx = ".version 7.0\n.target sm_70\n.address_size 64
        .visible .entry k(.param .u64 x, .param .u64 index) { .reg .b32 %i; .reg .b64 %x, %at;
        ld.param.u64 %x, [x]; ld.param.u64 %at, [index]; ld.global.u32 %i, [%at];
        mul.wide.u32 %at, %i, 4; add.u64 %x, %x, %at; st.global.u32 [%x], 1; ret; }";
    let scatter = context.library(ptx).unwrap().checked("k").unwrap();
    let mut huge = unsafe { stream.uninit::<u32>(1 << 32).unwrap() };
    let index = stream.zeroed::<u32>(1).unwrap();
    for (len, needs_all_tests) in [((1 << 32) - 1, false), (1 << 32, true)] {
        let proof = scatter.proof(Launch::new(1, 1), (huge.slice_mut(..len).unwrap(), &index));
        assert_eq!(proof.unwrap().needs_all_tests(), needs_all_tests, "{len}");
    }
}

/// Their time is in the benchmark `growth`.
#[test]
fn ten_times_a_job_allocates_about_ten_times_as_much() {
    for job in jobs::JOBS {
        let bytes = |size| {
            let context = "work=off".parse::<Machine>().unwrap().context().unwrap();
            let before = BYTES.get();
            (job.run)(&context, size).unwrap();
            BYTES.get() - before
        };
        let ratio = bytes(10 * job.size) / bytes(job.size);
        // A vector that doubles can be off by a factor of two.
        assert!(ratio < 20, "{}: {ratio} times as much", job.name);
    }
}
