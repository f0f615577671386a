use std::cell::RefCell;
use std::sync::OnceLock;
use std::{ptr, thread};

use cuvise::sys::CUcontext;
use cuvise::sys::CUresult;
use cuvise::{Buffer, ErrorKind, Result, Stream};
use cuvise_sim::Kind;

use crate::{Rig, Test, kind, mix};

pub const TESTS: &[Test] = tests_of![
    device_describes_itself,
    fresh_thread_uses_and_drops_and_keeps_no_context,
    another_librarys_context_stays_current,
    buffers_cross_contexts_only_by_copy_or_peer_access,
    replay_is_refused_while_another_library_uses_its_buffer,
    capture_that_uses_a_stream_by_mistake_is_refused,
    callback_drops_a_buffer_while_the_queue_behind_it_is_full,
    buffer_of_another_driver_is_refused,
    #[alone]
    handles_in_statics_and_thread_locals_survive_the_exit,
    #[alone]
    forked_child_gets_errors_and_the_parent_goes_on,
];

fn current(rig: &Rig) -> CUcontext {
    let mut context = ptr::null_mut();
    assert_eq!(
        unsafe { rig.driver.table().cuCtxGetCurrent.unwrap()(&mut context) },
        CUresult::CUDA_SUCCESS
    );
    context
}

fn round_trip(rig: &Rig) -> Result<()> {
    let stream = rig.context.stream()?;
    let kernel = rig.kernel("mix")?;
    let mut buffer = stream.to_device(&[1u32, 2])?;
    mix(&stream, &kernel, None, &mut buffer, 1)?;
    assert_eq!(stream.to_host(&buffer)?, [4, 7]);
    Ok(())
}

fn device_describes_itself(rig: &Rig) -> Result<()> {
    let device = rig.context.device();
    assert!(
        !device.name()?.is_empty()
            && device.total_memory()? > 0
            && device.attribute(cuvise::Attribute::WARP_SIZE)? == 32
    );
    assert_eq!(device.primary_context()?, rig.context);
    assert_eq!(kind(rig.driver.device(rig.driver.devices()?.len())), ErrorKind::NoDevice);
    Ok(())
}

fn fresh_thread_uses_and_drops_and_keeps_no_context(rig: &Rig) -> Result<()> {
    let moved = (
        rig.stream.zeroed::<u8>(2 << 20)?,
        rig.kernel("mix")?,
        rig.context.stream()?,
        rig.stream.event()?,
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            drop(moved);
            round_trip(rig).unwrap();
            assert!(current(rig).is_null());
        });
    });
    Ok(())
}

fn another_librarys_context_stays_current(rig: &Rig) -> Result<()> {
    let theirs = rig.context.device().create_context()?;
    assert!(current(rig).is_null());
    let ours = rig.context.enter()?;
    let switched = theirs.enter()?;
    round_trip(rig)?;
    assert_eq!(current(rig), theirs.as_raw());
    drop(switched);
    assert_eq!(current(rig), rig.context.as_raw());
    drop(ours);
    assert!(current(rig).is_null());
    Ok(())
}

fn buffers_cross_contexts_only_by_copy_or_peer_access(rig: &Rig) -> Result<()> {
    let device = rig.driver.devices()?.pop().unwrap();
    let other = device.create_context()?;
    let stream = other.stream()?;
    let kernel = other.load_ptx(kernels::RUNTIME)?.kernel("mix")?;
    let ours = rig.stream.filled(4, 2u32)?;
    let mut theirs = stream.zeroed::<u32>(4)?;
    stream.copy(&ours, &mut theirs)?;
    assert_eq!(
        kind(mix(&stream, &kernel, Some(ours.view()), &mut theirs, 0)),
        ErrorKind::WrongContext
    );
    assert_eq!(
        kind(mix(&stream, &rig.kernel("mix")?, None, &mut theirs, 0)),
        ErrorKind::WrongContext
    );
    if device.can_access(rig.context.device())? {
        other.enable_peer_access(&rig.context)?;
        mix(&stream, &kernel, Some(ours.view()), &mut theirs, 0)?;
        let mut growable = rig.context.growable::<u32>(4)?;
        rig.stream.grow(&mut growable, 4)?;
        assert_eq!(kind(stream.fill(&mut growable, 1)), ErrorKind::WrongContext);
    } else {
        assert_eq!(kind(other.enable_peer_access(&rig.context)), ErrorKind::Unsupported);
        mix(&stream, &kernel, None, &mut theirs, 2)?;
    }
    assert_eq!(rig.stream.to_host(&theirs)?, [8; 4]);
    Ok(())
}

fn replay_is_refused_while_another_library_uses_its_buffer(rig: &Rig) -> Result<()> {
    let mut shared = rig.stream.filled(4, 7u8)?;
    let mut copy = rig.stream.zeroed(4)?;
    let writes = rig.context.capture(|graph| graph.fill(&mut shared, 1))?;
    let reads = rig.context.capture(|graph| graph.copy(&shared, &mut copy))?;
    let other = rig.context.stream()?;
    rig.stream.external(cuvise::ArgList::new().reads(&shared), |_| {
        assert_eq!(kind(other.replay(&writes)), ErrorKind::InvalidState);
        other.replay(&reads)
    })??;
    rig.stream.external(cuvise::ArgList::new().writes(&mut shared), |_| {
        assert_eq!(kind(other.replay(&reads)), ErrorKind::InvalidState);
    })?;
    other.replay(&writes)?;
    assert_eq!([other.to_host(&copy)?, other.to_host(&shared)?], [[7; 4], [1; 4]]);
    Ok(())
}

fn capture_that_uses_a_stream_by_mistake_is_refused(rig: &Rig) -> Result<()> {
    let mut buffer = rig.stream.zeroed::<u8>(4)?;
    let mut empty = rig.stream.zeroed::<u8>(0)?;
    assert_eq!(
        kind(rig.context.capture(|_| rig.stream.fill(&mut buffer, 1))),
        ErrorKind::InvalidArgument
    );
    rig.stream.replay(&rig.context.capture(|graph| graph.fill(&mut empty, 1))?)?;
    Ok(())
}

fn callback_drops_a_buffer_while_the_queue_behind_it_is_full(rig: &Rig) -> Result<()> {
    let doomed = rig.stream.zeroed::<u8>(16)?;
    let mut busy = rig.stream.zeroed::<u8>(16)?;
    rig.stream.callback(move |_| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        drop(doomed);
    })?;
    (0..3000).try_for_each(|_| rig.stream.fill(&mut busy, 1))?;
    assert_eq!(rig.stream.to_host(&busy)?, [1; 16]);
    Ok(())
}

fn buffer_of_another_driver_is_refused(rig: &Rig) -> Result<()> {
    let stranger = cuvise_sim::Machine::default().context()?.stream()?;
    assert_eq!(kind(rig.stream.to_host(&stranger.zeroed::<u8>(1)?)), ErrorKind::WrongContext);
    assert_eq!(kind(rig.stream.wait(&stranger.event()?)), ErrorKind::WrongContext);
    Ok(())
}

fn handles_in_statics_and_thread_locals_survive_the_exit(rig: &Rig) -> Result<()> {
    static KEPT: OnceLock<(Stream, Buffer<u8>)> = OnceLock::new();
    thread_local!(static LOCAL: RefCell<Option<(Stream, Buffer<u8>)>> = const { RefCell::new(None) });
    let make = || (rig.context.stream().unwrap(), rig.stream.zeroed(2 << 20).unwrap());
    rig.plant(Kind::Leak);
    assert!(KEPT.set(make()).is_ok());
    thread::scope(|scope| scope.spawn(|| LOCAL.set(Some(make()))).join().unwrap());
    LOCAL.set(Some(make()));
    rig.machine.iter().for_each(cuvise_sim::Machine::shut_down);
    Ok(())
}

fn forked_child_gets_errors_and_the_parent_goes_on(rig: &Rig) -> Result<()> {
    #[cfg(unix)]
    {
        let buffer = rig.stream.filled(4, 1u32)?;
        let child = unsafe { libc::fork() };
        let mut status = 0;
        if child == 0 {
            let is_refused = [
                kind(rig.stream.to_host(&buffer)),
                kind(rig.context.stream()),
                kind(rig.stream.zeroed::<u8>(1)),
            ] == [ErrorKind::InvalidState; 3];
            drop(buffer);
            unsafe { libc::_exit(if is_refused { 0 } else { 1 }) };
        }
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    }
    round_trip(rig)?;
    if cfg!(unix) { Ok(()) } else { rig.skip("it has no fork") }
}
