//! With `Settings::sleeping_waits`, no wait goes to the driver in a form that spins. A table of
//! functions around the simulator's counts each kind.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use cuvise::sys::{CUevent, CUevent_flags, CUresult, CUstream, DriverApi};
use cuvise::{Context, Driver, Result, Settings};
use cuvise_sim::Machine;

static MACHINE: LazyLock<Machine> = LazyLock::new(Machine::default);
static TABLE: LazyLock<DriverApi> = LazyLock::new(|| MACHINE.table());

/// Whether a wait for each event sleeps.
static EVENTS: Mutex<BTreeMap<usize, bool>> = Mutex::new(BTreeMap::new());
/// Whether each wait slept.
static WAITS: Mutex<Vec<bool>> = Mutex::new(Vec::new());

unsafe extern "C" fn create_event(event: *mut CUevent, flags: u32) -> CUresult {
    let code = unsafe { TABLE.cuEventCreate.unwrap()(event, flags) };
    let sleeps = flags & CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 != 0;
    EVENTS.lock().unwrap().insert(unsafe { *event }.addr(), sleeps);
    code
}

unsafe extern "C" fn wait_for_event(event: CUevent) -> CUresult {
    WAITS.lock().unwrap().push(EVENTS.lock().unwrap()[&event.addr()]);
    unsafe { TABLE.cuEventSynchronize.unwrap()(event) }
}

/// A wait for a stream with no work does not count.
unsafe extern "C" fn wait_for_stream(stream: CUstream) -> CUresult {
    if unsafe { TABLE.cuStreamQuery.unwrap()(stream) } != CUresult::CUDA_SUCCESS {
        WAITS.lock().unwrap().push(false);
    }
    unsafe { TABLE.cuStreamSynchronize.unwrap()(stream) }
}

/// Makes each kind of wait for a busy stream, and says of each whether it slept.
fn waits(context: &Context, sleeping_waits: bool) -> Result<Vec<bool>> {
    let settings = Settings::default().sleeping_waits(sleeping_waits);
    context.configure(settings.staging(false));
    let unstaged = context.stream()?;
    context.configure(settings);
    let stream = context.stream()?;
    let small = stream.zeroed::<u8>(1)?;
    let large = stream.zeroed::<u8>(1 << 20)?;
    let mut pinned = context.pinned::<u8>(1)?;

    let kinds: [&mut dyn FnMut() -> Result<()>; 9] = [
        &mut || stream.synchronize(),
        &mut || context.synchronize(),
        &mut || stream.event()?.synchronize(),
        &mut || stream.timed_event()?.synchronize(),
        &mut || stream.to_host(&small).map(drop),
        &mut || stream.to_host(&large).map(drop),
        &mut || unstaged.to_host(&large).map(drop),
        &mut || stream.copy(&small, &mut pinned).and_then(|()| pinned.read().map(drop)),
        &mut || context.stream()?.fill(small.alias_mut(), 1),
    ];
    let mut slept = Vec::new();
    for wait in kinds {
        stream.fill(large.alias_mut(), 1)?;
        wait()?;
        let made = std::mem::take(&mut *WAITS.lock().unwrap());
        assert!(!made.is_empty());
        slept.extend(made);
    }
    Ok(slept)
}

#[test]
fn every_wait_sleeps_if_it_is_asked_to_and_none_otherwise() -> Result<()> {
    let mut table = MACHINE.table();
    table.cuEventCreate = Some(create_event);
    table.cuEventSynchronize = Some(wait_for_event);
    table.cuStreamSynchronize = Some(wait_for_stream);
    let context =
        unsafe { Driver::from_table(table, "counting", ())? }.device(0)?.primary_context()?;
    assert!(waits(&context, true)?.iter().all(|&slept| slept));
    WAITS.lock().unwrap().clear();
    assert!(waits(&context, false)?.iter().all(|&slept| !slept));
    drop(context);
    MACHINE.finish().unwrap();
    Ok(())
}

/// The copy goes straight to the caller's memory, so the call must not return before it has ended.
#[test]
fn download_is_waited_for_even_if_no_event_can_be_recorded() -> Result<()> {
    const CUDA_ERROR_OUT_OF_MEMORY: u32 = 2;
    let machine = Machine::default();
    let context = machine.context()?;
    context.configure(Settings::default().sleeping_waits(true).staging(false));
    let stream = context.stream()?;
    let sevens = stream.filled(1 << 20, 7u8)?;
    for successes in [1, 0] {
        machine.fail_after("cuEventRecord", successes, CUDA_ERROR_OUT_OF_MEMORY);
    }
    let mut host = vec![0; 1 << 20];
    stream.download(&sevens, &mut host)?;
    assert!(host.iter().all(|&byte| byte == 7));
    drop((sevens, stream, context));
    machine.finish().unwrap();
    Ok(())
}
