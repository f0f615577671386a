//! Failures that people have reported. Each is shown at the raw API, and then through cuvise.

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cuvise::sys::{CUjit_option, CUjitInputType, DriverApi};
use cuvise::{Context, Driver, Launch, PtxVersion};
use cuvise_sim::Machine;

fn saxpy(version: &str, target: &str) -> String {
    kernels::SAXPY
        .replace(".version 9.5", &format!(".version {version}"))
        .replace(".target sm_75", &format!(".target {target}"))
}

/// The code and the log that `cuLinkAddData` gives for the PTX as it is.
fn link_unfitted(context: &Context, ptx: &str) -> (u32, String) {
    let api = context.device().driver().table();
    let _current = context.enter().unwrap();
    let ptx = CString::new(ptx).unwrap();
    let mut log = [0u8; 512];
    let mut state = ptr::null_mut();
    let mut keys =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), 512 as _];
    let code = unsafe {
        api.cuLinkCreate_v2.unwrap()(2, keys.as_mut_ptr(), values.as_mut_ptr(), &mut state);
        let data = ptx.as_ptr().cast_mut().cast();
        let len = ptx.count_bytes() + 1;
        let code = api.cuLinkAddData_v2.unwrap()(
            state,
            CUjitInputType::CU_JIT_INPUT_PTX,
            data,
            len,
            ptr::null(),
            0,
            ptr::null_mut(),
            ptr::null_mut(),
        );
        api.cuLinkDestroy.unwrap()(state);
        code
    };
    (code.0, CStr::from_bytes_until_nul(&log).unwrap().to_string_lossy().into())
}

/// Links and runs the PTX, and returns the report.
fn run(context: &Context, ptx: &str) -> cuvise::Report {
    let module = context.linker().ptx(ptx).link().unwrap();
    let stream = context.stream().unwrap();
    let x = stream.filled(2, 1.0f32).unwrap();
    let mut y = stream.filled(2, 5.0f32).unwrap();
    unsafe {
        stream
            .launch(&module.kernel("saxpy").unwrap(), Launch::linear(2), (2.0f32, &x, &mut y, 2u32))
            .unwrap()
    };
    assert_eq!(stream.to_host(&y).unwrap(), [7.0; 2]);
    module.report().clone()
}

fn check(machine: &str, ptx: &str, (code, log): (u32, &str), changes: &[&str]) {
    let machine: Machine = machine.parse().unwrap();
    let context = machine.context().unwrap();
    let unfitted = link_unfitted(&context, ptx);
    assert!(unfitted.0 == code && unfitted.1.contains(log), "{unfitted:?}");
    assert_eq!(
        run(&context, ptx).inputs()[0]
            .changes()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        changes
    );
    drop(context);
    machine.finish().unwrap();
}

#[test]
fn ptx_7_3_on_driver_11_2_with_an_sm_61_gpu() {
    check(
        "driver=11.2,gpu=sm_61",
        &saxpy("7.3", "sm_52"),
        (222, "Unsupported .version 7.3; current version is '7.2'"),
        &[".version 7.3 -> 7.2"],
    );
}

#[test]
fn ptx_7_6_on_driver_11_5() {
    check(
        "driver=11.5",
        &saxpy("7.6", "sm_52"),
        (222, "current version is '7.5'"),
        &[".version 7.6 -> 7.5"],
    );
}

#[test]
fn sm_89_ptx_on_a_driver_that_knows_only_sm_86() {
    let changes = [
        ".version 7.8 -> 7.2",
        ".target sm_89 -> sm_86 (warning: choices made on __CUDA_ARCH__ stay those for sm_89)",
    ];
    check(
        "driver=11.2,gpu=sm_86",
        &saxpy("7.8", "sm_89"),
        (222, "Unsupported .version 7.8"),
        &changes,
    );
    // Lowering the version alone is not enough.
    check(
        "driver=11.2,gpu=sm_86",
        &saxpy("7.2", "sm_89"),
        (218, "Unsupported .target 'sm_89'"),
        &changes[1..],
    );
}

#[test]
fn driver_that_takes_less_than_its_version_says_is_believed_and_remembered() {
    for settings in ["driver=11.6,max_ptx=7.4", "driver=11.0,gpu=sm_75,max_ptx=6.5"] {
        let context = settings.parse::<Machine>().unwrap().context().unwrap();
        assert_eq!(run(&context, kernels::SAXPY).retries().len(), 1);
        assert_eq!(
            context.device().driver().max_ptx(),
            settings[settings.len() - 3..].parse::<PtxVersion>().unwrap()
        );
        assert_eq!(run(&context, kernels::SAXPY).retries().len(), 0);
    }
}

#[test]
fn driver_13_with_the_two_argument_get_device() {
    let machine = Machine::new("13.0", "sm_86").unwrap();
    let exports = machine.table();
    let table = unsafe { DriverApi::from_lookup(|name| exports.address(name)) };
    let context = unsafe { Driver::from_table(table.clone(), "13.0", machine.clone()) }
        .unwrap()
        .device(0)
        .unwrap()
        .primary_context()
        .unwrap();
    let _current = context.enter().unwrap();
    let mut device = -1;

    // A binding that prefers `_v2` passes whatever is in the second argument's register.
    let leftover = ptr::without_provenance_mut(0x7ffe_1234);
    assert_eq!(unsafe { table.cuCtxGetDevice_v2.unwrap()(&mut device, leftover) }.0, 201);
    let (code, calls) = machine.calls(|| unsafe { table.cuCtxGetDevice.unwrap()(&mut device) });
    assert_eq!((code.0, device, calls), (0, context.device().as_raw(), vec!["cuCtxGetDevice"]));
    run(&context, kernels::SAXPY);
}
