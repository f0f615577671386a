//! Each way that a machine can fail gives a typed error, and loses nothing.

use std::collections::HashMap;

use cuvise::sys::CUresult;
use cuvise::{Driver, ErrorKind, Launch, Result};
use cuvise_sim::Machine;

#[test]
fn missing_library_is_no_driver() {
    let error = unsafe { Driver::open("/nowhere/libcuda.so.1") }.unwrap_err();
    assert!(
        error.kind() == ErrorKind::NoDriver && error.fix().contains("install the NVIDIA driver"),
        "{error}"
    );
    assert_eq!(format!("{error}"), format!("{error:?}"));
}

#[test]
fn driver_that_does_not_start_names_the_call_the_cause_and_the_fix() {
    for (settings, kind, cause, fix) in [
        ("init_error=34", ErrorKind::StubDriver, "link-time stub", "`stubs` folder"),
        ("devices=0", ErrorKind::NoDevice, "sees no GPU", "nvidia-smi"),
        ("init_error=46", ErrorKind::NoDevice, "busy", "compute mode"),
        ("init_error=803", ErrorKind::DriverMismatch, "kernel module", "reboot"),
        ("init_error=804", ErrorKind::DriverMismatch, "forward-compatibility", "`compat` folder"),
        ("init_error=12345", ErrorKind::Other, "unknown code (12345)", "list of results"),
    ] {
        let error = settings.parse::<Machine>().unwrap().driver().unwrap_err();
        assert_eq!((error.kind(), error.call()), (kind, Some("cuInit")));
        assert!(error.to_string().contains(cause) && error.fix().contains(fix), "{error}");
    }
}

#[test]
fn missing_symbol_is_an_error_on_use() {
    let machine = Machine::new("11.0", "t4").unwrap();
    let graph = machine
        .context()
        .unwrap()
        .capture(|graph| graph.external(&cuvise::ArgList::new(), drop))
        .unwrap();
    let error = graph.write_dot("unused").unwrap_err();
    assert_eq!(
        (error.kind(), error.call(), error.fix()),
        (
            ErrorKind::MissingFunction,
            Some("cuGraphDebugDotPrint"),
            "update to driver 465 (CUDA 11.3) or later"
        )
    );

    let mut table = machine.table();
    table.cuMemAlloc_v2 = None;
    let driver = unsafe { Driver::from_table(table, "damaged", machine) }.unwrap();
    let error = driver
        .device(0)
        .unwrap()
        .primary_context()
        .unwrap()
        .stream()
        .unwrap()
        .zeroed::<u8>(1)
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::MissingFunction && error.fix().contains("reinstall"),
        "{error}"
    );
}

#[test]
fn caches_are_emptied_before_memory_runs_out() {
    for pools in ["on", "off"] {
        cuvise_sim::each_driver(&["12.2"], &format!("memory=4MiB,pools={pools}"), |context| {
            let first = context.stream()?;
            let second = context.stream()?;
            drop([first.zeroed::<u8>(1 << 20)?, first.zeroed(1 << 20)?, first.zeroed(2 << 20)?]);
            let _all = second.zeroed::<u8>(4 << 20)?;
            let error = second.zeroed::<u8>(1).unwrap_err();
            assert!(
                error.kind() == ErrorKind::OutOfMemory
                    && error.to_string().contains("has 0 of 4194304 free"),
                "{error}"
            );
            Ok(())
        });
    }
}

fn workload(machine: &Machine) -> Result<Vec<u32>> {
    let context = machine.context()?;
    let first = context.stream()?;
    let second = context.stream()?;
    let kernel = context.linker().ptx(kernels::RUNTIME).link()?.kernel("mix")?;
    let large = first.to_device(&vec![1u32; 300_000])?;
    let mut small = second.to_device(&[2u32; 4])?;
    let mut pinned = context.pinned::<u32>(4)?;
    let mut growable = context.growable::<u32>(4)?;
    first.grow(&mut growable, 4)?;
    unsafe { second.launch(&kernel, Launch::linear(4), (&large, &mut small, 0u32, 4u32))? };
    drop(large);
    first.replay(&context.capture(|graph| graph.copy(&small, &mut growable))?)?;
    second.copy(&growable, &mut pinned)?;
    let mut result = pinned.read()?.to_vec();
    result.extend(first.to_host(&small)?);
    context.synchronize().map(|()| result)
}

#[test]
fn each_driver_call_in_turn_fails_without_a_leak_or_a_wrong_result() {
    // If one of these fails, the handle is gone beyond anyone's reach.
    let releases = |name: &str| {
        ["Destroy", "Free", "Release", "Unload", "Unmap"].iter().any(|word| name.contains(word))
    };
    for settings in ["driver=11.0,gpu=sm_75", "driver=13.0"] {
        let machine: Machine = settings.parse().unwrap();
        let (result, calls) = machine.calls(|| workload(&machine));
        assert_eq!(result.unwrap(), [7; 8]);
        let mut seen = HashMap::new();
        let mut errors = 0;
        for &name in &calls {
            let earlier = *seen.entry(name).and_modify(|count| *count += 1).or_insert(0);
            let machine: Machine = settings.parse().unwrap();
            machine.fail_after(name, earlier, CUresult::CUDA_ERROR_UNKNOWN.0);
            // A failed pop leaves its context on the thread's stack.
            match std::thread::scope(|scope| scope.spawn(|| workload(&machine)).join().unwrap()) {
                Ok(result) => assert_eq!(result, [7; 8], "{name} #{earlier}"),
                Err(error) => errors += usize::from(error.call() == Some(name)),
            }
            match machine.finish() {
                Err(report) if report.kind() != cuvise_sim::Kind::Leak || !releases(name) => {
                    panic!("{settings}: {name} #{earlier}: {report}")
                }
                _ => {}
            }
        }
        assert!(errors > calls.len() / 4, "{errors} of {}", calls.len());
    }
}
