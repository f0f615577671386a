//! What a machine costs its host. These have a process of their own, as they measure all of it.

#![cfg(target_os = "linux")]

use std::sync::{Mutex, PoisonError};

use cuvise::ErrorKind;
use cuvise::sys::CUresult;
use cuvise_sim::Machine;

/// By how many MiB the process has grown while what `work` gives is still alive.
fn growth<T>(work: impl FnOnce() -> T) -> u64 {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let resident = || {
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
        pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() / 256
    };
    let before = resident();
    let _alive = work();
    resident().saturating_sub(before)
}

#[test]
fn eighty_gigabytes_cost_only_what_is_touched() {
    let grown = growth(|| {
        let context = Machine::new("13.0", "h100").unwrap().context().unwrap();
        let stream = context.stream().unwrap();
        // SAFETY: only bytes that were written are read.
        let mut huge = unsafe { stream.uninit::<u8>(75 << 30) }.unwrap();
        for at in [0, 40 << 30, huge.len() - 3] {
            stream.upload(&[1, 2, 3], huge.slice_mut(at..at + 3).unwrap()).unwrap();
            assert_eq!(stream.to_host(huge.slice(at..at + 3).unwrap()).unwrap(), [1, 2, 3]);
        }
        assert_eq!(stream.zeroed::<u8>(10 << 30).unwrap_err().kind(), ErrorKind::OutOfMemory);
        huge
    });
    assert!(grown < 64, "{grown} MiB");
}

/// With a whole clock for each operation, these would take several GiB.
#[test]
fn chain_of_twenty_thousand_streams_takes_little() {
    let grown = growth(|| {
        let machine = Machine::default();
        let context = machine.context().unwrap();
        let _current = context.enter().unwrap();
        let api = machine.table();
        let mut stream = std::ptr::null_mut();
        let mut event = std::ptr::null_mut();
        let mut word = 0;
        // SAFETY: each pointer and handle is valid.
        unsafe {
            assert_eq!(api.cuEventCreate.unwrap()(&mut event, 0), CUresult::CUDA_SUCCESS);
            assert_eq!(api.cuMemAlloc_v2.unwrap()(&mut word, 4), CUresult::CUDA_SUCCESS);
            for _ in 0..20_000 {
                assert_eq!(api.cuStreamCreate.unwrap()(&mut stream, 1), CUresult::CUDA_SUCCESS);
                assert_eq!(
                    api.cuStreamWaitEvent.unwrap()(stream, event, 0),
                    CUresult::CUDA_SUCCESS
                );
                assert_eq!(
                    api.cuMemsetD32Async.unwrap()(word, 1, 1, stream),
                    CUresult::CUDA_SUCCESS
                );
                assert_eq!(api.cuEventRecord.unwrap()(event, stream), CUresult::CUDA_SUCCESS);
            }
            assert_eq!(api.cuStreamSynchronize.unwrap()(stream), CUresult::CUDA_SUCCESS);
        }
        assert_eq!(machine.critical_path(), 20_000);
        machine
    });
    assert!(grown < 128, "{grown} MiB");
}
