//! Nothing on one stream waits for another stream's work.

use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use cuvise::{Context, Rectangle, Result, Settings, Stream};
use pollster::block_on;

use crate::{Gate, count, eventually, on, on_each_driver, pattern, poll};

const CHUNK: usize = 64 << 10;

/// A stream of the smallest chunks, so that a mebibyte fills them all.
fn stream_of_small_chunks(context: &Context) -> Result<Stream> {
    context.configure(Settings::default().chunk_bytes(CHUNK));
    context.stream()
}

#[test]
fn transfers_go_on_while_a_busy_stream_holds_every_chunk() {
    on_each_driver("", |_, context| {
        let busy = stream_of_small_chunks(context)?;
        let gate = Gate::on(&busy)?;
        let hog = busy.to_device(&[7u8; 16 * CHUNK])?;

        let idle = context.stream()?;
        for len in [1, 30_000, 300_000] {
            let buffer = idle.to_device(&pattern(len))?;
            assert!(idle.to_host(&buffer)? == pattern(len));
        }
        assert_eq!(block_on(idle.to_host_async(&idle.to_device(&[5u32])?))?, [5]);
        drop(idle);
        gate.open();
        assert!(busy.to_host(&hog)? == [7; 16 * CHUNK]);
        Ok(())
    });
}

#[test]
fn small_uploads_go_on_while_busy_streams_hold_all_their_memory() {
    on("", |_, context| {
        let streams = (0..40).map(|_| context.stream()).collect::<Result<Vec<_>>>()?;
        let gate = Gate::on(&streams[0])?;
        let blocked = streams[0].event()?;
        let mut buffers = Vec::new();
        for (stream, value) in streams.iter().zip(0u8..) {
            stream.wait(&blocked)?;
            buffers.push(stream.to_device(&vec![value; 128 << 10])?);
        }
        let idle = context.stream()?;
        assert_eq!(idle.to_host(&idle.to_device(&[1u32, 2])?)?, [1, 2]);
        gate.open();
        for (buffer, value) in buffers.iter().zip(0u8..) {
            assert!(idle.to_host(buffer)? == vec![value; 128 << 10]);
        }
        Ok(())
    });
}

#[test]
fn no_drop_waits_for_the_gpu() {
    on_each_driver("", |_, context| {
        let busy = context.stream()?;
        let idle = context.stream()?;
        let mut growable = context.growable::<u8>(16)?;
        idle.grow(&mut growable, 16)?;
        let buffers = (idle.zeroed::<u8>(2 << 20)?, idle.plain::<u8>(4)?, idle.managed::<u8>(4)?);
        let others = (context.pinned::<u8>(4)?, context.load_ptx(kernels::SAXPY)?, idle.event()?);
        idle.to_host(&idle.to_device(&[1u8])?)?;

        let gate = Gate::on(&busy)?;
        drop((growable, buffers, others, idle));
        gate.open();
        Ok(())
    });
}

#[test]
fn asking_and_polling_release_nothing_themselves() {
    /// Stands for memory of another library, whose release waits for the GPU.
    struct Owner(Context);

    impl Drop for Owner {
        fn drop(&mut self) {
            drop(self.0.pinned::<u8>(3));
        }
    }

    on("", |_, context| {
        let busy = context.stream()?;
        let stream = context.stream()?;
        let mut memory = stream.zeroed::<u8>(4)?;
        let theirs = stream.zeroed::<u8>(4)?;
        let adopt = || unsafe { stream.adopt::<u8>(theirs.address(), 4, Owner(context.clone())) };
        let pinned = context.pinned::<u8>(4)?;
        stream.copy(&pinned, &mut memory)?;
        drop((pinned, adopt()?));
        let awaited = stream.into_future();

        let gate = Gate::on(&busy)?;
        block_on(awaited)?;
        drop(adopt()?);
        eventually(|| stream.is_done().unwrap());
        gate.open();
        context.trim()
    });
}

#[test]
fn copies_and_fills_within_the_host_return_at_once() {
    on_each_driver("", |_, context| {
        let stream = context.stream()?;
        let mut first = context.pinned::<u64>(6)?;
        let mut second = context.pinned::<u64>(6)?;
        let mut corner = context.pinned::<u64>(4)?;
        let gate = Gate::on(&stream)?;
        stream.fill(&mut first, 1 << 32 | 2)?;
        stream.upload(&[9, 9], first.slice_mut(4..)?)?;
        stream.copy(&first, &mut second)?;
        stream.copy_2d(&second, &mut corner, Rectangle::new(2, 2).source_pitch(3))?;
        let mut download = pin!(stream.to_host_async(&corner));
        assert!(poll(download.as_mut()).is_pending());
        gate.open();
        assert_eq!(block_on(download)?, [1 << 32 | 2, 1 << 32 | 2, 1 << 32 | 2, 9]);
        Ok(())
    });
}

#[test]
fn freeing_a_buffer_does_not_tie_its_readers_together() {
    on("", |_, context| {
        let busy = context.stream()?;
        let idle = context.stream()?;
        let shared = idle.filled(2 << 20, 3u8)?;
        let mut copies = [busy.zeroed(4)?, idle.zeroed(4)?];
        let gate = Gate::on(&busy)?;
        busy.copy(shared.slice(..4)?, &mut copies[0])?;
        idle.copy(shared.slice(..4)?, &mut copies[1])?;
        drop(shared);
        assert_eq!(idle.to_host(&copies[1])?, [3; 4]);
        gate.open();
        assert_eq!(busy.to_host(&copies[0])?, [3; 4]);
        Ok(())
    });
}

#[test]
fn drops_do_not_wait_for_a_stream_whose_queue_is_full() {
    on("", |_, context| {
        let full = context.stream()?;
        let small = full.zeroed::<u8>(4)?;
        let large = full.zeroed::<u8>(2 << 20)?;
        let module = context.load_ptx(kernels::SAXPY)?;
        let mut target = full.zeroed::<u8>(4)?;
        let gate = Gate::on(&full)?;
        let queued = AtomicUsize::new(0);
        thread::scope(|scope| {
            scope.spawn(|| {
                while queued.fetch_add(1, SeqCst) < 2000 {
                    full.fill(&mut target, 1).unwrap();
                }
            });
            eventually(|| queued.load(SeqCst) > 1000);
            thread::sleep(Duration::from_millis(200));
            drop((small, large, module));
            assert!(!full.is_done().unwrap());
            gate.open();
        });
        Ok(())
    });
}

#[test]
fn pending_async_downloads_pin_nothing() {
    on("", |machine, context| {
        let stream = context.stream()?;
        let value = stream.to_device(&[1u32])?;
        let gate = Gate::on(&stream)?;
        let mut requests: Vec<_> =
            (0..300).map(|_| Box::pin(stream.to_host_async(&value))).collect();
        let (is_pending, calls) =
            machine.calls(|| requests.iter_mut().all(|it| poll(it.as_mut()).is_pending()));
        gate.open();
        assert!(is_pending && count(&calls, "cuMemHostAlloc") == 0);
        requests.into_iter().try_for_each(|it| block_on(it).map(|words| assert_eq!(words, [1])))
    });
}

#[test]
fn long_async_download_overlaps_and_makes_few_callbacks() {
    on("", |machine, context| {
        let stream = stream_of_small_chunks(context)?;
        let data = pattern(32 * CHUNK / 4);
        let buffer = stream.to_device(&data)?;
        stream.synchronize()?;
        let gate = Gate::on(&stream)?;
        let mut download = pin!(stream.to_host_async(&buffer));
        let (first, ahead) = machine.calls(|| poll(download.as_mut()));
        gate.open();
        let (downloaded, rest) = machine.calls(|| block_on(download));
        assert!(first.is_pending() && downloaded? == data);
        assert_eq!(count(&ahead, "cuMemcpyDtoHAsync_v2"), 8);
        assert_eq!(count(&[ahead, rest].concat(), "cuStreamAddCallback"), 8);
        Ok(())
    });
}

#[test]
fn async_download_needs_no_chunk_that_a_forgotten_one_holds() {
    on("pageable=early", |_, context| {
        let stream = stream_of_small_chunks(context)?;
        let data = pattern(10 * CHUNK / 4);
        let buffer = stream.to_device(&data)?;
        stream.synchronize()?;
        let gate = Gate::on(&stream)?;
        let mut downloads = [(); 3].map(|()| Box::pin(stream.to_host_async(&buffer)));
        assert!(downloads.iter_mut().all(|download| poll(download.as_mut()).is_pending()));
        gate.open();
        let [_never_polled_again, _cancelled, last] = downloads;
        assert!(block_on(last)? == data);
        Ok(())
    });
}

#[test]
fn async_download_without_pinned_memory_is_not_held_up_by_a_later_barrier() {
    on("", |_, context| {
        context.configure(Settings::default().staging(false));
        let module = context.load_ptx(kernels::RUNTIME)?;
        let busy = context.stream()?;
        let stream = context.stream()?;
        let buffer = stream.to_device(&pattern(50_000))?;
        let first_gate = Gate::on(&stream)?;
        let mut download = pin!(stream.to_host_async(&buffer));
        assert!(poll(download.as_mut()).is_pending());
        let second_gate = Gate::on(&busy)?;
        busy.write_global(&module, "launches", &[0u32])?;
        first_gate.open();
        assert!(block_on(download)? == pattern(50_000));
        second_gate.open();
        Ok(())
    });
}

#[test]
fn awaited_event_does_not_wait_for_later_work_or_other_events() {
    on("", |_, context| {
        let stream = context.stream()?;
        let first_gate = Gate::on(&stream)?;
        let early = stream.event()?;
        let woken = (&early).into_future();
        let second_gate = Gate::on(&stream)?;
        let late = stream.event()?;
        let mut later = pin!((&late).into_future());
        first_gate.open();
        block_on(woken)?;
        assert!(matches!(poll(later.as_mut()), Poll::Pending));
        second_gate.open();
        block_on(later)
    });
}

#[test]
fn awaiting_events_reuses_one_stream() {
    on("", |machine, context| {
        let stream = context.stream()?;
        let (result, calls) = machine.calls(|| -> Result<()> {
            for _ in 0..10 {
                let gate = Gate::on(&stream)?;
                let events = (0..10).map(|_| stream.event()).collect::<Result<Vec<_>>>()?;
                let futures: Vec<_> = events.iter().map(IntoFuture::into_future).collect();
                gate.open();
                futures.into_iter().try_for_each(block_on)?;
            }
            Ok(())
        });
        assert_eq!(count(&calls, "cuStreamCreateWithPriority"), 1);
        result
    });
}

#[test]
fn warm_server_neither_pins_nor_unpins() {
    on_each_driver("", |machine, context| {
        let request = |len| {
            let stream = context.stream()?;
            block_on(stream.to_host_async(&stream.to_device(&pattern(len))?)).map(drop)
        };
        request(1)?;
        let (result, calls) =
            machine.calls(|| [1, 100, 50_000].repeat(10).into_iter().try_for_each(request));
        assert_eq!(count(&calls, "cuMemHostAlloc") + count(&calls, "cuMemFreeHost"), 0);
        result
    });
}
