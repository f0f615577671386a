//! The context's limits on kernels' stack, heap and printed output. Each test makes a context of its
//! own, as a limit holds for every user of a context.

use cuvise::sys::{CUlimit, CUresult};
use cuvise::{Context, ErrorKind, Launch, Result};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    each_setter_changes_its_own_limit_and_no_other,
    heap_size_decides_what_a_kernel_can_allocate,
    heap_size_is_refused_after_a_kernel_has_allocated,
    printf_size_is_refused_after_a_kernel_has_printed,
];

const MIB: usize = 1 << 20;

/// Sets its first argument to 1 if `malloc` gives it as many bytes as the second asks for.
const ALLOCATE: &str = "
.version 7.0
.target sm_52
.address_size 64
.extern .func (.param .b64 block) malloc(.param .b64 bytes);
.extern .func free(.param .b64 block);
.visible .entry allocate(.param .u64 out, .param .u64 wanted) {
    .reg .b64 %out, %bytes, %block;
    .reg .b32 %answer;
    .reg .pred %is_given;
    .param .b64 argument;
    .param .b64 result;
    ld.param.u64 %out, [out];
    ld.param.u64 %bytes, [wanted];
    st.param.b64 [argument], %bytes;
    call (result), malloc, (argument);
    ld.param.b64 %block, [result];
    setp.ne.u64 %is_given, %block, 0;
    selp.u32 %answer, 1, 0, %is_given;
    st.u32 [%out], %answer;
    st.param.b64 [argument], %block;
    call free, (argument);
    ret;
}";

/// The stack, the heap and the buffer of `printf`, as the driver has them.
fn limits(context: &Context) -> Result<[usize; 3]> {
    let _current = context.enter()?;
    let get_limit = context.device().driver().table().cuCtxGetLimit.unwrap();
    let limits = [
        CUlimit::CU_LIMIT_STACK_SIZE,
        CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
        CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
    ];
    Ok(limits.map(|limit| {
        let mut bytes = 0;
        assert_eq!(unsafe { get_limit(&mut bytes, limit) }, CUresult::CUDA_SUCCESS);
        bytes
    }))
}

fn kernel_can_allocate(context: &Context, bytes: usize) -> Result<bool> {
    let stream = context.stream()?;
    let allocate = context.load_ptx(ALLOCATE)?.kernel("allocate")?;
    let mut answer = stream.zeroed::<u32>(1)?;
    unsafe { stream.launch(&allocate, Launch::new(1, 1), (&mut answer, bytes))? };
    Ok(stream.to_host(&answer)? == [1])
}

/// The driver may round any limit, and does not say to what. So this asks only that the limit has moved
/// to within a factor of two of the request.
#[track_caller]
fn assert_set(before: usize, requested: usize, after: usize) {
    let is_near = (requested / 2..=requested * 2).contains(&after);
    assert!(after != before && is_near, "asked for {requested}, it went from {before} to {after}");
}

fn each_setter_changes_its_own_limit_and_no_other(rig: &Rig) -> Result<()> {
    let context = rig.context.device().create_context()?;
    let [usual_stack, usual_heap, usual_printf] = limits(&context)?;

    context.set_stack_size(2048)?;
    let [stack, others @ ..] = limits(&context)?;
    assert_set(usual_stack, 2048, stack);
    assert_eq!(others, [usual_heap, usual_printf]);

    context.set_heap_size(32 * MIB)?;
    let [same_stack, heap, same_printf] = limits(&context)?;
    assert_set(usual_heap, 32 * MIB, heap);
    assert_eq!([same_stack, same_printf], [stack, usual_printf]);

    context.set_printf_size(16 * MIB)?;
    let [others @ .., printf] = limits(&context)?;
    assert_set(usual_printf, 16 * MIB, printf);
    assert_eq!(others, [stack, heap]);
    Ok(())
}

fn heap_size_decides_what_a_kernel_can_allocate(rig: &Rig) -> Result<()> {
    let usual = rig.context.device().create_context()?;
    assert!(!kernel_can_allocate(&usual, 16 * MIB)?);

    let roomy = rig.context.device().create_context()?;
    roomy.set_heap_size(64 * MIB)?;
    assert!(kernel_can_allocate(&roomy, 16 * MIB)?);
    Ok(())
}

fn heap_size_is_refused_after_a_kernel_has_allocated(rig: &Rig) -> Result<()> {
    let context = rig.context.device().create_context()?;
    assert!(kernel_can_allocate(&context, 16)?);
    assert_eq!(kind(context.set_heap_size(64 * MIB)), ErrorKind::InvalidArgument);
    Ok(())
}

fn printf_size_is_refused_after_a_kernel_has_printed(rig: &Rig) -> Result<()> {
    let context = rig.context.device().create_context()?;
    let stream = context.stream()?;
    let say = context.library(kernels::EVERYDAY)?.checked("say")?;
    let name = stream.to_device(b"this context\0")?;
    stream.run(&say, Launch::new(1, 1), (&name, 1))?;
    stream.synchronize()?;
    assert_eq!(kind(context.set_printf_size(16 * MIB)), ErrorKind::InvalidArgument);
    Ok(())
}
