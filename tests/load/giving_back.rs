//! Whatever has finished is given back.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use cuvise::sys::CUresult;
use cuvise::{Device, ErrorKind, Launch, Result};
use cuvise_sim::Machine;

use crate::{DRIVERS, Gate, count, eventually, on, on_each_driver, second_gpu};

fn is_active(device: &Device) -> bool {
    let get_state = device.driver().table().cuDevicePrimaryCtxGetState.unwrap();
    let mut active = 0;
    assert_eq!(unsafe { get_state(device.as_raw(), &mut 0, &mut active) }, CUresult::CUDA_SUCCESS);
    active != 0
}

/// How many pinned blocks are left by a pipeline that stays `lag` items ahead of the GPU.
fn pinned_blocks_held(lag: usize, size_of_item: fn(usize) -> usize) -> usize {
    let mut held = 0;
    // This program pins while its own gates are shut, which no patience would see the end of.
    on("patience=0", |machine, context| {
        let stream = context.stream()?;
        let mut device = stream.zeroed::<u8>(1)?;
        let mut in_flight = VecDeque::new();
        let (result, calls) = machine.calls(|| -> Result<()> {
            for item in 0..600 {
                let gate = Gate::on(&stream)?;
                stream.copy(context.pinned::<u8>(size_of_item(item))?.slice(..1)?, &mut device)?;
                in_flight.push_back((gate, stream.event()?));
                if in_flight.len() > lag {
                    let (gate, event) = in_flight.pop_front().unwrap();
                    gate.open();
                    event.synchronize()?;
                }
            }
            cuvise::internal::await_clean_ups();
            Ok(())
        });
        held = count(&calls, "cuMemHostAlloc") - count(&calls, "cuMemFreeHost");
        result
    });
    held
}

#[test]
fn pinned_buffers_do_not_pile_up_however_far_the_host_runs_ahead() {
    for lag in [8, 40, 200] {
        assert!(pinned_blocks_held(lag, |_| 4096) <= lag + 1, "one size, {lag} ahead");
        assert!(pinned_blocks_held(lag, |item| item + 1) <= lag + 10, "many sizes, {lag} ahead");
    }
}

#[test]
fn modules_do_not_pile_up_on_a_stream_that_is_never_idle_or_waited_for() {
    on("patience=0", |machine, context| {
        let busy = context.stream()?;
        let observer = context.stream()?;
        let mut gate = Gate::on(&busy)?;
        let (result, calls) = machine.calls(|| -> Result<()> {
            for _ in 0..100 {
                drop(context.load_ptx(kernels::SAXPY)?);
                observer.wait(&busy.event()?)?;
                std::mem::replace(&mut gate, Gate::on(&busy)?).open();
                observer.synchronize()?;
            }
            cuvise::internal::await_clean_ups();
            Ok(())
        });
        gate.open();
        assert!(count(&calls, "cuModuleUnload") >= 95);
        result
    });
}

#[test]
fn pinned_buffer_that_is_used_again_is_zeroed_and_one_that_is_not_is_unpinned() {
    on("", |machine, context| {
        let mut first = context.pinned::<u32>(4)?;
        first.write()?.fill(7);
        drop(first);
        let second = context.pinned::<u32>(4)?;
        assert_eq!(*second.read()?, [0; 4]);

        let address = second.address();
        let find = machine.table().cuMemGetAddressRange_v2.unwrap();
        let _current = context.enter()?;
        drop(second);
        eventually(|| unsafe { find(&mut 0, &mut 0, address) }.0 != 0);
        Ok(())
    });
}

#[test]
fn blocks_outside_a_pool_do_not_pile_up_behind_a_free_that_waits() {
    on("pools=off,memory=16MiB", |_, context| {
        let busy = context.stream()?;
        let stream = context.stream()?;
        let gate = Gate::on(&busy)?;
        for _ in 0..20 {
            drop(unsafe { stream.uninit::<u8>(4 << 20) }?);
            stream.synchronize()?;
        }
        gate.open();
        Ok(())
    });
}

#[test]
fn block_that_another_gpu_used_last_is_reclaimed() {
    for trims in [false, true] {
        on_each_driver("devices=2,memory=8MiB", |_, context| {
            let ours = context.stream()?;
            let theirs = second_gpu(context)?.stream()?;
            let mut small = theirs.zeroed::<u8>(16)?;
            let large = ours.filled(5 << 20, 1u8)?;
            theirs.copy(large.slice(..16)?, &mut small)?;
            drop(large);
            if trims {
                context.trim()?;
                assert_eq!(context.memory_usage()?.free, 8 << 20);
            }
            unsafe { ours.uninit::<u8>(5 << 20) }?;
            assert_eq!(theirs.to_host(&small)?, [1; 16]);
            Ok(())
        });
    }
}

#[test]
fn trim_waits_for_each_stream_of_another_gpu_that_still_reads_a_dropped_buffer() {
    on("devices=2", |_, context| {
        let other = second_gpu(context)?;
        let streams = [other.stream()?, other.stream()?];
        let mut copies = Vec::new();
        for stream in &streams {
            let buffer = context.stream()?.zeroed::<u8>(4 << 20)?;
            let mut copy = stream.zeroed(buffer.len())?;
            stream.copy(&buffer, &mut copy)?;
            copies.push(copy);
        }
        context.trim()?;
        assert_eq!(context.memory_usage()?.pool_reserved, Some(0));
        Ok(())
    });
}

#[test]
fn memory_that_is_only_cached_is_reclaimed_without_a_wait() {
    on("memory=2MiB", |_, context| {
        let busy = context.stream()?;
        let stream = context.stream()?;
        drop([unsafe { stream.uninit::<u8>(1 << 20) }?, unsafe { stream.uninit(1 << 20) }?]);
        let gate = Gate::on(&busy)?;
        let _all = unsafe { stream.uninit::<u8>(2 << 20) }?;
        gate.open();
        Ok(())
    });
}

#[test]
fn every_kind_of_wait_lets_go_of_what_has_finished() {
    on("", |_, context| {
        let stream = context.stream()?;
        let memory = stream.zeroed::<u8>(4)?;
        let waits: [&dyn Fn() -> Result<()>; 5] = [
            &|| stream.synchronize(),
            &|| context.synchronize(),
            &|| stream.event()?.synchronize(),
            &|| stream.to_host(&memory).map(drop),
            &|| pollster::block_on(async { (&stream.event()?).await }),
        ];
        for wait in waits {
            let owner = Arc::new(());
            let gate = Gate::on(&stream)?;
            drop(unsafe { stream.adopt::<u8>(memory.address(), 4, Arc::clone(&owner)) }?);
            assert_eq!(Arc::strong_count(&owner), 2);
            gate.open();
            wait()?;
            eventually(|| Arc::strong_count(&owner) == 1);
        }
        Ok(())
    });
}

#[test]
fn owner_has_gone_when_a_wait_returns_though_the_release_thread_is_held_up() {
    on("", |_, context| {
        let busy = context.stream()?;
        let stream = context.stream()?;
        let memory = stream.zeroed::<u8>(4)?;
        let slow_to_free = stream.plain::<u8>(4)?;
        stream.synchronize()?;
        let owner = Arc::new(());
        let gate = Gate::on(&busy)?;
        drop(slow_to_free);
        std::thread::sleep(std::time::Duration::from_millis(100));
        drop(unsafe { stream.adopt::<u8>(memory.address(), 4, Arc::clone(&owner)) }?);
        eventually(|| stream.is_done().unwrap());
        stream.synchronize()?;
        assert_eq!(Arc::strong_count(&owner), 1);
        gate.open();
        Ok(())
    });
}

#[test]
fn owner_that_needs_a_lock_of_the_program_does_not_hang_a_trim() {
    static INTERPRETER: Mutex<()> = Mutex::new(());

    struct Owner(mpsc::Sender<()>);

    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            drop(INTERPRETER.lock());
        }
    }

    on("", |_, context| {
        let stream = context.stream()?;
        let memory = stream.zeroed::<u8>(4)?;
        let (sender, is_dropping) = mpsc::channel();
        let adopted = unsafe { stream.adopt::<u8>(memory.address(), 4, Owner(sender)) }?;
        stream.synchronize()?;
        let _lock = INTERPRETER.lock();
        stream.callback(move |_| drop(adopted))?;
        is_dropping.recv().unwrap();
        context.trim()
    });
}

#[test]
fn finished_use_and_peer_access_keep_no_context_alive() {
    on_each_driver("devices=2", |_, context| {
        let stream = context.stream()?;
        let mut lasting = stream.zeroed::<u8>(4)?;
        let other = second_gpu(context)?;
        let device = other.device().clone();
        context.enable_peer_access(&other)?;
        other.stream()?.upload(&[1, 2, 3, 4], &mut lasting)?;
        drop(other);
        assert!(!is_active(&device));
        assert_eq!(stream.to_host(&lasting)?, [1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn buffer_alone_keeps_its_context() {
    let machine = Machine::default();
    let device = machine.driver().unwrap().device(0).unwrap();
    let buffer = device.primary_context().unwrap().stream().unwrap().plain::<u8>(2).unwrap();
    let stream = device.primary_context().unwrap().stream().unwrap();
    stream.fill(&mut { buffer }, 1).unwrap();
    drop(stream);
    assert!(!is_active(&device));
}

#[test]
fn context_is_given_back_after_a_fault() {
    for settings in DRIVERS {
        let machine: Machine = settings.parse().unwrap();
        let device = machine.driver().unwrap().device(0).unwrap();
        let run = || -> Result<()> {
            let context = device.primary_context()?;
            let stream = context.stream()?;
            let saxpy = context.load_ptx(kernels::SAXPY)?.kernel("saxpy")?;
            let x = stream.to_device(&[1.0f32; 100_000])?;
            let mut y = stream.to_device(&[1.0f32])?;
            stream.copy(&context.pinned(1)?, &mut y)?;
            unsafe { stream.launch(&saxpy, Launch::linear(2), (2.0f32, &x, &mut y, 2u32))? };
            stream.synchronize()
        };
        assert_eq!(run().unwrap_err().kind(), ErrorKind::Fault);
        assert!(!is_active(&device));
    }
}

#[test]
fn memory_that_a_dropped_stream_never_wrote_reports_its_fault() -> Result<()> {
    let context = Machine::default().context()?;
    let stream = context.stream()?;
    let saxpy = context.load_ptx(kernels::SAXPY)?.kernel("saxpy")?;
    let mut pinned = context.pinned::<f32>(1)?;
    let mut y = stream.to_device(&[1.0f32])?;
    unsafe { stream.launch(&saxpy, Launch::linear(1), (2.0f32, 0u64, &mut y, 1u32))? };
    stream.copy(&y, &mut pinned)?;
    drop(stream);
    assert_eq!(pinned.read().unwrap_err().kind(), ErrorKind::Fault);
    Ok(())
}

#[test]
fn small_uploads_behind_a_busy_stream_stop_piling_up_at_about_a_mebibyte() {
    on("", |_, context| {
        let stream = context.stream()?;
        let mut buffer = stream.zeroed::<u8>(64 << 10)?;
        let gate = Gate::on(&stream)?;
        let uploads = AtomicUsize::new(0);
        let upload = |_| {
            stream.upload(&[1u8; 64 << 10], &mut buffer).unwrap();
            uploads.fetch_add(1, SeqCst);
        };
        let queued = thread::scope(|scope| {
            scope.spawn(|| (0..100).for_each(upload));
            eventually(|| uploads.load(SeqCst) >= 16);
            // Time for it to go further, if nothing stops it.
            thread::sleep(Duration::from_millis(150));
            let queued = uploads.load(SeqCst);
            gate.open();
            queued
        });
        assert!(queued <= 20, "{queued}");
        Ok(())
    });
}
