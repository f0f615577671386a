//! Ordering holds while a stream closes, and after another library has ended its life.

use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cuvise::sys::CUresult;
use cuvise::sys::CUstream;
use cuvise::{Context, ErrorKind, Launch, Result, dlpack};

use crate::{DRIVERS, Gate, on};

/// Long enough for another thread to get well into a drop. The tests hold even if it does not.
const MOMENT: Duration = Duration::from_millis(150);

#[test]
fn context_waits_for_a_stream_that_is_closing() {
    on("", |_, context| {
        let stream = context.stream()?;
        let (end, has_ended) = mpsc::channel();
        stream.callback(move |_| {
            thread::sleep(4 * MOMENT);
            end.send(()).unwrap();
        })?;
        let closer = thread::spawn(|| drop(stream));
        thread::sleep(MOMENT);
        context.synchronize()?;
        assert!(has_ended.try_recv().is_ok());
        closer.join().unwrap();
        Ok(())
    });
}

#[test]
fn context_waits_for_what_another_library_queued_after_our_last_operation() {
    on("", |_, context| {
        let stream = context.stream()?;
        let buffer = stream.zeroed::<u8>(4)?;
        stream.synchronize()?;
        let api = context.device().driver().table();
        let _current = context.enter()?;
        unsafe { api.cuMemsetD8Async.unwrap()(buffer.address(), 7, 4, stream.as_raw()) };
        context.synchronize()?;

        // This copy is on a stream that waits for no other.
        let other = context.stream()?;
        assert_eq!(other.to_host(&buffer)?, [7; 4]);
        Ok(())
    });
}

#[test]
fn write_to_a_variable_waits_for_a_stream_that_is_closing() {
    on("", |_, context| {
        let module = context.load_ptx(kernels::RUNTIME)?;
        let closing = context.stream()?;
        let writer = context.stream()?;
        let mut x = writer.filled(4, 1.0f32)?;
        let gate = Gate::on(&closing)?;
        unsafe { closing.launch(&module.kernel("weigh")?, Launch::new(1, 4), (&mut x,))? };
        let closer = thread::spawn(|| drop(closing));
        thread::sleep(MOMENT);
        writer.write_global(&module, "weights", &[9.0f32; 4])?;
        gate.open();
        writer.synchronize()?;
        assert_eq!(writer.to_host(&x)?, [1.0, 2.0, 3.0, 4.0]);
        closer.join().unwrap();
        Ok(())
    });
}

#[test]
fn exported_tensor_outlives_the_work_of_a_stream_that_is_closing() {
    on("", |machine, context| {
        let consumer = context.stream()?;
        let buffer = context.stream()?.zeroed::<u32>(1 << 20)?;
        let address = buffer.address();
        let tensor = dlpack::export(buffer, &[1 << 20], &consumer)?;
        consumer.synchronize()?;
        let _current = context.enter()?;
        let gate = Gate::on(&consumer)?;
        let memset = machine.table().cuMemsetD32Async.unwrap();
        assert_eq!(unsafe { memset(address, 1, 4, consumer.as_raw()) }, CUresult::CUDA_SUCCESS);
        let closer = thread::spawn(|| drop(consumer));
        thread::sleep(MOMENT);
        // A tensor of another type is refused, which calls its deleter.
        unsafe { dlpack::import::<f32>(tensor, &context.stream()?) }.unwrap_err();
        gate.open();
        closer.join().unwrap();
        Ok(())
    });
}

/// Another library's stream, which any thread may destroy.
struct Theirs(CUstream, Context);

unsafe impl Send for Theirs {}

impl Theirs {
    fn new(context: &Context) -> Result<Self> {
        let _current = context.enter()?;
        let mut raw = null_mut();
        assert_eq!(
            unsafe { context.device().driver().table().cuStreamCreate.unwrap()(&mut raw, 1) }.0,
            0
        );
        Ok(Self(raw, context.clone()))
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        let destroy = self.1.device().driver().table().cuStreamDestroy_v2.unwrap();
        assert_eq!(unsafe { destroy(self.0) }, CUresult::CUDA_SUCCESS);
    }
}

#[test]
fn exported_tensor_outlives_the_work_of_a_stream_that_is_no_longer_borrowed() {
    on("", |machine, context| {
        let stream = context.stream()?;
        let theirs = Theirs::new(context)?;
        let buffer = stream.zeroed::<u32>(4)?;
        let address = buffer.address();
        let tensor = dlpack::export(buffer, &[4], &unsafe { context.borrow_stream(theirs.0) }?)?;
        let _current = context.enter()?;
        let memset = machine.table().cuMemsetD32Async.unwrap();
        assert_eq!(unsafe { memset(address, 1, 4, theirs.0) }, CUresult::CUDA_SUCCESS);
        // A tensor of another type is refused, which calls its deleter.
        unsafe { dlpack::import::<f32>(tensor, &stream) }.unwrap_err();

        let next = stream.filled(4, 7u32)?;
        stream.synchronize()?;
        let wait = machine.table().cuStreamSynchronize.unwrap();
        assert_eq!(unsafe { wait(theirs.0) }, CUresult::CUDA_SUCCESS);
        assert_eq!(stream.to_host(&next)?, [7; 4]);
        Ok(())
    });
}

#[test]
fn wait_for_all_streams_leaves_alone_one_that_was_given_back_meanwhile() {
    on("", |_, context| {
        let busy = context.stream()?;
        let theirs = Theirs::new(context)?;
        let borrowed = unsafe { context.borrow_stream(theirs.0) }?;
        let gate = Gate::on(&busy)?;
        thread::scope(|scope| {
            let waiter = scope.spawn(|| context.synchronize());
            thread::sleep(MOMENT);
            drop((borrowed, theirs));
            gate.open();
            waiter.join().unwrap()
        })
    });
}

#[test]
fn borrowed_stream_is_left_alone_once_its_handle_has_gone() {
    on("", |_, context| {
        let is_over = AtomicBool::new(false);
        let module = context.load_ptx(kernels::RUNTIME)?;
        thread::scope(|scope| {
            let meddler = scope.spawn(|| {
                let stream = context.stream()?;
                while !is_over.load(SeqCst) {
                    context.synchronize()?;
                    context.memory_usage()?;
                    stream.write_global(&module, "launches", &[1u32])?;
                }
                Ok(())
            });
            let borrow = |_| -> Result<()> {
                let theirs = Theirs::new(context)?;
                let borrowed = unsafe { context.borrow_stream(theirs.0) }?;
                let _outlives_both = borrowed.zeroed::<u8>(4)?;
                drop(borrowed);
                drop(theirs);
                Ok(())
            };
            let borrowed = (0..300).try_for_each(borrow);
            is_over.store(true, SeqCst);
            borrowed.and(meddler.join().unwrap())
        })
    });
}

#[test]
fn borrowed_stream_that_a_callback_drops_is_left_alone_and_still_waited_for() {
    on("", |_, context| {
        let ours = context.stream()?;
        let theirs = Theirs::new(context)?;
        let borrowed = unsafe { context.borrow_stream(theirs.0) }?;
        let pinned = context.pinned::<u32>(1)?;
        let module = context.load_ptx(kernels::SAXPY)?;
        let buffer = borrowed.to_device(&[1u32, 2])?;

        // The release thread is kept busy, so that the stream is destroyed before it closes.
        let (dropped, has_dropped) = mpsc::channel();
        let (destroyed, has_destroyed) = mpsc::channel::<()>();
        ours.callback(move |_| {
            drop((module, pinned));
            thread::sleep(MOMENT);
            drop(borrowed);
            dropped.send(()).unwrap();
            let _ = has_destroyed.recv();
        })?;
        has_dropped.recv().unwrap();
        drop((theirs, destroyed));
        assert_eq!(ours.to_host(&buffer)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn context_that_is_asked_for_after_a_reset_works_and_the_old_one_says_why_not() {
    for (settings, retains_again) in DRIVERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        on(settings, |machine, old| {
            let device = old.device();
            let stale = old.stream()?;
            let mut buffer = stale.to_device(&[7u32; 4])?;
            let pinned = old.pinned::<u8>(4)?;
            let api = machine.table();
            assert_eq!(
                unsafe { api.cuDevicePrimaryCtxReset_v2.unwrap()(device.as_raw()) },
                CUresult::CUDA_SUCCESS
            );
            if retains_again {
                unsafe { api.cuDevicePrimaryCtxRetain.unwrap()(&mut null_mut(), device.as_raw()) };
            }

            let new = device.primary_context()?;
            assert!(new != *old && new == device.primary_context()?);
            let stream = new.stream()?;
            let fresh = stream.to_device(&[8u32; 4])?;
            let refusals = [
                stale.upload(&[1; 4], &mut buffer).unwrap_err(),
                stream.to_host(&buffer).unwrap_err(),
                pinned.read().unwrap_err(),
                old.stream().unwrap_err(),
            ];
            for error in refusals {
                assert!(
                    error.kind() == ErrorKind::InvalidState && error.to_string().contains("reset"),
                    "{error}"
                );
            }
            drop((stale, buffer, pinned));
            assert_eq!(stream.to_host(&fresh)?, [8; 4]);
            if retains_again {
                unsafe { api.cuDevicePrimaryCtxRelease_v2.unwrap()(device.as_raw()) };
            }
            Ok(())
        });
    }
}

/// Each is the first call after the reset, which has freed all pinned and managed memory.
#[test]
fn first_call_after_a_reset_fails_and_touches_no_freed_memory() {
    const LARGE: usize = 16 << 20;
    for (settings, retains_again) in DRIVERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for call in 0..12 {
            on(settings, |machine, context| {
                let device = context.device();
                let stream = context.stream()?;
                let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
                let small = stream.to_device(&[1.0f32; 4])?;
                let large = stream.zeroed::<u8>(LARGE)?;
                let mut pinned = context.pinned::<u8>(LARGE)?;
                let managed = stream.managed::<u8>(4096)?;
                let elsewhere = device.create_context()?.stream()?;
                let run = |stream: &cuvise::Stream| {
                    let arguments = (1.0f32, &small, small.alias_mut(), 4u32);
                    stream.run(&saxpy, cuvise::Launch::linear(4), arguments)
                };
                drop(context.pinned::<u8>(LARGE / 2)?);
                run(&stream)?;
                let api = machine.table();
                unsafe { api.cuDevicePrimaryCtxReset_v2.unwrap()(device.as_raw()) };
                if retains_again {
                    unsafe {
                        api.cuDevicePrimaryCtxRetain.unwrap()(&mut null_mut(), device.as_raw())
                    };
                }

                let result = match call {
                    0 => pinned.read().map(drop),
                    1 => pinned.write().map(drop),
                    2 => managed.read().map(drop),
                    3 => stream.upload(&[2.0; 4], small.alias_mut()),
                    4 => stream.upload(&vec![0; LARGE], large.alias_mut()),
                    5 => stream.to_host(&small).map(drop),
                    6 => pollster::block_on(stream.to_host_async(&large)).map(drop),
                    7 => stream.synchronize(),
                    8 => context.record(run).map(drop),
                    9 => context.pinned::<u8>(LARGE / 2).map(drop),
                    10 => elsewhere.to_host(&pinned).map(drop),
                    _ => stream.fill(small.alias_mut(), 0.0),
                };
                let error = result.unwrap_err();
                assert!(error.to_string().contains("has reset the context"), "{call}: {error}");
                assert!(run(&stream).unwrap_err().to_string().contains("has reset the context"));
                if retains_again {
                    unsafe { api.cuDevicePrimaryCtxRelease_v2.unwrap()(device.as_raw()) };
                }
                Ok(())
            });
        }
    }
}

#[test]
fn callback_reads_no_record_that_the_reset_of_another_gpu_has_freed() {
    for settings in DRIVERS {
        on(&format!("{settings},devices=2"), |machine, context| {
            let stream = context.stream()?;
            let other = context.device().driver().device(1)?.primary_context()?.stream()?;
            let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
            let saxpy = cuvise::internal::with_all_tests(&saxpy)?;
            let x = stream.zeroed::<f32>(4)?;
            stream.run(&saxpy, Launch::linear(4), (1.0f32, &x, x.alias_mut(), 4u32))?;
            let gate = Gate::on(&other)?;
            other.wait(&stream.event()?)?;
            let (sender, outcome) = mpsc::channel();
            other.callback(move |outcome| sender.send(outcome).unwrap())?;

            let api = machine.table();
            assert_eq!(unsafe { api.cuStreamSynchronize.unwrap()(stream.as_raw()) }.0, 0);
            unsafe { api.cuDevicePrimaryCtxReset_v2.unwrap()(context.device().as_raw()) };
            gate.open();
            let error = outcome.recv().unwrap().unwrap_err();
            assert!(error.to_string().contains("has reset the context"), "{error}");
            Ok(())
        });
    }
}

#[test]
fn replay_whose_reports_cannot_be_fetched_counts_as_failed() {
    on("", |machine, context| {
        let stream = context.stream()?;
        let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
        let mut y = stream.zeroed::<f32>(4)?;
        let arguments = (1.0f32, &y, y.alias_mut(), 5u32);
        let graph = context.capture(|graph| graph.run(&saxpy, Launch::linear(5), arguments))?;
        machine.fail("cuMemcpyDtoHAsync_v2", 2);
        stream.replay(&graph).unwrap_err();
        assert_eq!(stream.to_host(&y).unwrap_err().kind(), ErrorKind::Violation);
        stream.fill(&mut y, 1.0)?;
        assert_eq!(stream.to_host(&y)?, [1.0; 4]);
        Ok(())
    });
}
