//! Rules of NVIDIA's documentation: that the simulator has each, and that cuvise keeps it.

use std::ptr::null_mut;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cuvise::sys::{CUresult, DriverApi};
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{Context, ErrorKind, Launch, Rectangle, Result};
use cuvise_sim::Machine;
use pollster::block_on;

use crate::{Gate, count, on, on_each_driver, pattern, second_gpu};

/// Whether `call` blocks until a busy stream is done. It gets that stream's handle.
fn waits(
    context: &Context,
    call: impl FnOnce(&DriverApi, usize) -> CUresult + Send,
) -> Result<bool> {
    let stream = context.stream()?;
    let handle = stream.as_raw().expose_provenance();
    let gate = Gate::on(&stream)?;
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| {
            let _current = context.enter().unwrap();
            sender.send(call(context.device().driver().table(), handle)).unwrap();
        });
        let early = receiver.recv_timeout(Duration::from_millis(300)).ok();
        gate.open();
        assert_eq!(early.unwrap_or_else(|| receiver.recv().unwrap()), CUresult::CUDA_SUCCESS);
        Ok(early.is_none())
    })
}

#[test]
fn simulator_waits_for_the_whole_gpu_where_a_driver_may() {
    on("", |machine, context| {
        let _current = context.enter()?;
        let api = machine.table();
        let mut pinned = 0;
        let mut plain = 0;
        let mut module = null_mut();
        let ptx = c".version 7.0\n.target sm_52\n.visible .entry k() { ret; }";
        unsafe {
            api.cuMemAlloc_v2.unwrap()(&mut plain, 8);
            api.cuModuleLoadData.unwrap()(&mut module, ptx.as_ptr().cast());
        }
        let module = module.expose_provenance();
        assert!(waits(context, |api, _| unsafe {
            api.cuMemHostAlloc.unwrap()((&raw mut pinned).cast(), 8, 0)
        })?);
        assert!(waits(context, |api, stream| unsafe {
            api.cuMemcpyAsync.unwrap()(pinned, pinned + 4, 4, stream as _)
        })?);
        assert!(waits(context, |api, _| unsafe { api.cuMemFreeHost.unwrap()(pinned as _) })?);
        assert!(waits(context, |api, _| unsafe { api.cuMemFree_v2.unwrap()(plain) })?);
        assert!(waits(context, |api, _| unsafe { api.cuModuleUnload.unwrap()(module as _) })?);
        Ok(())
    });
}

#[test]
fn simulator_frees_plain_memory_after_the_work_that_uses_it() {
    on("", |machine, context| {
        let stream = context.stream()?;
        let _current = context.enter()?;
        let api = machine.table();
        let mut memory = 0;
        unsafe {
            api.cuMemAlloc_v2.unwrap()(&mut memory, 8);
            api.cuMemsetD8Async.unwrap()(memory, 1, 8, stream.as_raw());
            api.cuMemFree_v2.unwrap()(memory);
        }
        stream.synchronize()
    });
}

#[test]
fn simulator_refuses_an_ordinary_copy_of_a_pool_that_is_closed_to_the_stream() {
    on("devices=2", |machine, context| {
        let other = second_gpu(context)?;
        let stream = other.stream()?;
        let buffer = context.stream()?.zeroed::<u8>(4)?;
        let pinned = other.pinned::<u8>(4)?;
        let _current = other.enter()?;
        let copy = machine.table().cuMemcpyAsync.unwrap();
        let attempt = || unsafe { copy(pinned.address(), buffer.address(), 4, stream.as_raw()) };
        assert_eq!(attempt(), CUresult::CUDA_ERROR_INVALID_VALUE);
        other.enable_peer_access(context)?;
        assert_eq!(attempt(), CUresult::CUDA_SUCCESS);
        stream.synchronize()
    });
}

#[test]
fn every_transfer_reaches_the_pool_of_another_gpu() {
    for staging in [true, false] {
        on("devices=2,peers=off", |_, context| {
            let home = context.stream()?;
            let other = second_gpu(context)?;
            other.configure(cuvise::Settings::default().staging(staging));
            let far = other.stream()?;
            for len in [3, 1_100_000] {
                let data = pattern(len);
                let mut first = unsafe { home.uninit::<u32>(len) }?;
                let mut second = unsafe { home.uninit::<u32>(len) }?;
                let mut pinned = other.pinned::<u32>(len)?;
                far.upload(&data, &mut first)?;
                far.copy(&first, &mut second)?;
                far.copy(&second, &mut pinned)?;
                far.copy(&pinned, &mut first)?;
                assert!(
                    far.to_host(&first)? == data && block_on(far.to_host_async(&second))? == data
                );
            }
            Ok(())
        });
    }
}

#[test]
fn rectangles_and_graphs_ask_for_peer_access_to_another_gpus_pool() {
    on("devices=2", |_, context| {
        let other = second_gpu(context)?;
        let stream = other.stream()?;
        let from = context.stream()?.to_device(&[1u8, 2, 3, 4])?;
        let mut to = stream.zeroed::<u8>(4)?;
        let shape = Rectangle::new(2, 2);
        let refusals = [
            stream.copy_2d(&from, &mut to, shape).unwrap_err(),
            other.capture(|graph| graph.copy(&from, &mut to)).unwrap_err(),
            other.capture(|graph| graph.copy_2d(&from, &mut to, shape)).unwrap_err(),
        ];
        for error in refusals {
            assert!(
                error.kind() == ErrorKind::WrongContext
                    && error.fix().contains("enable_peer_access")
            );
        }
        other.enable_peer_access(context)?;
        stream.copy_2d(&from, &mut to, shape)?;
        stream.replay(&other.capture(|graph| graph.copy(&from, &mut to))?)?;
        assert_eq!(stream.to_host(&to)?, [1, 2, 3, 4]);
        Ok(())
    });
}

#[test]
fn rectangle_whose_pitch_the_driver_refuses_is_copied_by_rows() {
    on_each_driver("", |machine, context| {
        let stream = context.stream()?;
        let from = stream.to_device(&[0u16, 1, 2, 3, 4, 5, 6, 7, 8])?;
        let mut to = stream.zeroed(5)?;
        machine.fail("cuMemcpy2DAsync", CUresult::CUDA_ERROR_INVALID_VALUE.0);
        let shape = Rectangle::new(2, 2).source_pitch(4).destination_pitch(3);
        stream.copy_2d(from.slice(1..)?, &mut to, shape)?;
        assert_eq!(stream.to_host(&to)?, [1, 2, 0, 5, 6]);
        Ok(())
    });
}

#[test]
fn program_runs_where_a_pool_or_pinned_memory_cannot_be_had() {
    let refusals: [&[&str]; 3] =
        [&["cuMemPoolCreate"], &["cuMemAllocFromPoolAsync"; 3], &["cuMemHostAlloc"]];
    for functions in refusals {
        let machine = Machine::default();
        for function in functions {
            machine.fail(function, CUresult::CUDA_ERROR_OUT_OF_MEMORY.0);
        }
        let (result, calls) = machine.calls(|| -> Result<()> {
            let stream = machine.context()?.stream()?;
            for len in [2, 100_000] {
                let buffer = stream.to_device(&pattern(len))?;
                assert!(stream.to_host(&buffer)? == pattern(len));
                assert!(block_on(stream.to_host_async(&buffer))? == pattern(len));
            }
            Ok(())
        });
        result.unwrap();
        assert!(count(&calls, functions[0]) >= functions.len());
        machine.finish().unwrap();
    }
}

#[test]
fn pinning_that_was_refused_is_tried_again_only_when_no_stream_is_open() {
    on("", |machine, context| {
        machine.fail("cuMemHostAlloc", CUresult::CUDA_ERROR_OUT_OF_MEMORY.0);
        let first = context.stream()?;
        let pins = || count(&machine.calls(|| context.stream().unwrap()).1, "cuMemHostAlloc");
        assert_eq!(pins(), 0);
        drop(first);
        assert_eq!([pins(), pins()], [1, 0]);
        Ok(())
    });
}

#[test]
fn uncorrectable_memory_and_link_errors_are_faults() {
    for code in [CUresult::CUDA_ERROR_ECC_UNCORRECTABLE, CUresult::CUDA_ERROR_NVLINK_UNCORRECTABLE]
    {
        on("", |machine, context| {
            let stream = context.stream()?;
            machine.fail("cuStreamSynchronize", code.0);
            let error = stream.synchronize().unwrap_err();
            assert!(error.kind() == ErrorKind::Fault && error.fix().contains("restart"), "{error}");
            Ok(())
        });
    }
}

#[test]
fn map_of_a_small_tensor_does_not_call_it_large_on_blackwell() {
    const SECOND_WORD: &str = ".version 8.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .align 64 .b8 map[128], .param .u64 out) {
            .reg .b64 %word, %out;
            ld.param.u64 %word, [map+8]; ld.param.u64 %out, [out]; st.global.u64 [%out], %word;
        }";
    for gpu in ["gpu=b200", "gpu=rtx5090"] {
        on(gpu, |_, context| {
            let stream = context.stream()?;
            let kernel = context.load_ptx(SECOND_WORD)?.kernel("k")?;
            let tensor = stream.zeroed::<u8>(256 << 10)?;
            let mut word = stream.zeroed::<u64>(1)?;
            // The last row ends 16 bytes short of 128 KiB, and then at it.
            for (width, expected) in [(1024, 0), (1040, 1 << 21)] {
                let layout = Layout::tiled(&[width, 64], &[16, 8]).strides(&[2064]);
                let map = TensorMap::reading(&tensor, &layout)?;
                unsafe { stream.launch(&kernel, Launch::new(1, 1), (&map, &mut word))? };
                assert_eq!(stream.to_host(&word)?, [expected]);
            }
            Ok(())
        });
    }
}
