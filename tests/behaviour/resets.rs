//! The thread's context stack, and the primary context, as other libraries leave them.

use std::ptr::null_mut;

use cuvise::sys::CUcontext;
use cuvise::sys::CUresult;
use cuvise::{ErrorKind, Result};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    guards_may_be_dropped_in_any_order,
    guard_is_taken_from_beneath_another_librarys_context,
    #[alone]
    primary_context_works_again_after_another_library_has_reset_it,
];

fn current(rig: &Rig) -> CUcontext {
    let mut context = null_mut();
    assert_eq!(
        unsafe { rig.driver.table().cuCtxGetCurrent.unwrap()(&mut context) },
        CUresult::CUDA_SUCCESS
    );
    context
}

fn guards_may_be_dropped_in_any_order(rig: &Rig) -> Result<()> {
    let other = rig.context.device().create_context()?;
    let contexts = [&rig.context, &other, &rig.context, &other];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        let enter = |context: &&cuvise::Context| Ok((context.as_raw(), context.enter()?));
        let mut guards = contexts.iter().map(enter).collect::<Result<Vec<_>>>()?;
        while !guards.is_empty() {
            drop(guards.remove(random.usize(..guards.len())));
            assert_eq!(current(rig), guards.last().map_or(null_mut(), |guard| guard.0));
        }
    }
    Ok(())
}

fn guard_is_taken_from_beneath_another_librarys_context(rig: &Rig) -> Result<()> {
    let api = rig.driver.table();
    let theirs = rig.context.device().create_context()?;
    let oldest = rig.context.device().create_context()?.enter()?;
    unsafe { api.cuCtxPushCurrent_v2.unwrap()(theirs.as_raw()) };
    let newest = rig.context.enter()?;
    drop(oldest);
    assert_eq!(current(rig), rig.context.as_raw());
    drop(newest);
    assert_eq!(current(rig), theirs.as_raw());
    unsafe { api.cuCtxPopCurrent_v2.unwrap()(&mut null_mut()) };
    assert!(current(rig).is_null());
    Ok(())
}

fn primary_context_works_again_after_another_library_has_reset_it(rig: &Rig) -> Result<()> {
    let api = rig.driver.table();
    let device = rig.context.device();
    let stale = rig.stream.to_device(&[1u32; 4])?;
    rig.stream.synchronize()?;
    unsafe {
        assert_eq!(
            api.cuDevicePrimaryCtxReset_v2.unwrap()(device.as_raw()),
            CUresult::CUDA_SUCCESS
        );
        assert_eq!(
            api.cuDevicePrimaryCtxRetain.unwrap()(&mut null_mut(), device.as_raw()),
            CUresult::CUDA_SUCCESS
        );
    }
    let context = device.primary_context()?;
    assert_ne!(context, rig.context, "the reset was not noticed");
    let stream = context.stream()?;
    assert_eq!(stream.to_host(&stream.to_device(&[7u32; 4])?)?, [7; 4]);
    assert_eq!(kind(rig.stream.to_host(&stale)), ErrorKind::InvalidState);
    unsafe { api.cuDevicePrimaryCtxRelease_v2.unwrap()(device.as_raw()) };
    Ok(())
}
