//! The stand-ins, in front of a simulated driver. Nothing in the process is patched.

use std::cell::RefCell;
use std::ffi::CString;
use std::ptr::{null, null_mut, without_provenance_mut};

use cuvise_sim::Machine;
use cuvise_sys::driver::*;

use super::*;
use crate::fit::tests::{fatbin, ptx, text};

const SUCCESS: CUresult = CUresult::CUDA_SUCCESS;
const TOO_NEW: CUresult = CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
const PTX: CUjitInputType = CUjitInputType::CU_JIT_INPUT_PTX;
const FATBIN: CUjitInputType = CUjitInputType::CU_JIT_INPUT_FATBINARY;

/// Calls a function of a table.
macro_rules! call {
    ($api:ident.$function:ident($($argument:expr),*)) => {{
        let function = $api.$function.unwrap();
        // SAFETY: each test gives valid arguments.
        unsafe { function($($argument),*) }
    }};
}

fn exports_of(table: &DriverApi) -> Exports<'static> {
    let all = DriverApi::SYMBOLS.iter().map(|&name| (name, table.address(name)));
    all.filter(|(_, address)| !address.is_null()).collect()
}

/// Runs `test` with a machine's own functions, as `edit` leaves them, and with those behind our stand-ins.
fn with_driver(
    settings: &str,
    edit: fn(&mut DriverApi),
    test: impl FnOnce(&DriverApi, &DriverApi),
) {
    // There are fewer slots than a host may have cores.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let context = settings.parse::<Machine>().unwrap().context().unwrap();
    let _current = context.enter().unwrap();
    let mut own = context.device().driver().table().clone();
    edit(&mut own);
    let mut exports = exports_of(&own);
    // SAFETY: these are a driver's functions, and then their stand-ins.
    let ours = unsafe {
        exports.extend(attach(Product::Driver, 1, &exports).unwrap());
        DriverApi::from_lookup(|name| exports.get(name).copied().unwrap_or_default())
    };
    test(&own, &ours);
}

/// The bytes with a NUL after them, aligned as a fatbin must be.
fn in_memory(code: &[u8]) -> Vec<u64> {
    let word = |part: &[u8]| part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    code.chunks(8).map(word).chain([0]).collect()
}

fn link(
    api: &DriverApi,
    target: Option<usize>,
    add: impl FnOnce(CUlinkState) -> CUresult,
) -> CUresult {
    let mut state = null_mut();
    let mut key = CUjit_option::CU_JIT_TARGET;
    let mut value = without_provenance_mut(target.unwrap_or_default());
    assert_eq!(
        call!(api.cuLinkCreate_v2(target.is_some().into(), &mut key, &mut value, &mut state)),
        SUCCESS
    );
    let status = match add(state) {
        SUCCESS => call!(api.cuLinkComplete(state, &mut null_mut(), &mut 0)),
        refusal => refusal,
    };
    assert_eq!(call!(api.cuLinkDestroy(state)), SUCCESS);
    status
}

/// What each of the eight calls answers.
fn each_call(api: &DriverApi, code: &[u8], kind: CUjitInputType) -> [CUresult; 8] {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, code).unwrap();
    let path = CString::new(file.path().to_str().unwrap()).unwrap();
    let path = path.as_ptr();
    let mut words = in_memory(code);
    let image = words.as_mut_ptr().cast::<c_void>();
    let module = &mut null_mut();
    let library = &mut null_mut();
    [
        call!(api.cuModuleLoad(module, path)),
        call!(api.cuModuleLoadData(module, image)),
        call!(api.cuModuleLoadDataEx(module, image, 0, null_mut(), null_mut())),
        call!(api.cuModuleLoadFatBinary(module, image)),
        call!(api.cuLibraryLoadData(
            library,
            image,
            null_mut(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            0
        )),
        call!(api.cuLibraryLoadFromFile(
            library,
            path,
            null_mut(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            0
        )),
        link(api, None, |it| {
            call!(api.cuLinkAddData_v2(
                it,
                kind,
                image,
                code.len(),
                null(),
                0,
                null_mut(),
                null_mut()
            ))
        }),
        link(api, None, |it| {
            call!(api.cuLinkAddFile_v2(it, kind, path, 0, null_mut(), null_mut()))
        }),
    ]
}

#[test]
fn every_call_takes_ptx_and_fatbins_that_the_driver_refuses() {
    let new = ptx("9.5", "sm_75");
    with_driver(
        "driver=12.2",
        |_| {},
        |own, ours| {
            for (code, kind) in [(new.as_bytes(), PTX), (&fatbin(&[text(75, &new)]), FATBIN)] {
                assert_eq!(each_call(own, code, kind), [TOO_NEW; 8]);
                assert_eq!(each_call(ours, code, kind), [SUCCESS; 8]);
            }
        },
    );
}

#[test]
fn driver_gives_its_own_answer_to_what_cannot_be_fitted() {
    let unfit = ptx("9.5", "sm_90") + ".entry wait() { barrier.cluster.arrive; ret; }";
    with_driver(
        "driver=12.2",
        |_| {},
        |own, ours| {
            for code in [unfit.as_bytes(), b"", b"\x50\xed"] {
                assert_eq!(each_call(ours, code, PTX), each_call(own, code, PTX));
            }
            assert_eq!(
                call!(ours.cuModuleLoadData(&mut null_mut(), null())),
                CUresult::CUDA_ERROR_INVALID_VALUE
            );
            let missing = c"no such file".as_ptr();
            assert_eq!(
                call!(ours.cuModuleLoad(&mut null_mut(), missing)),
                CUresult::CUDA_ERROR_FILE_NOT_FOUND
            );
        },
    );
}

#[test]
fn fatbin_is_found_through_the_wrapper_that_nvcc_makes() {
    with_driver(
        "driver=12.2",
        |_| {},
        |own, ours| {
            for (version, by_itself) in [("8.2", SUCCESS), ("9.5", TOO_NEW)] {
                let fatbin = in_memory(&fatbin(&[text(75, &ptx(version, "sm_75"))]));
                let wrapper = [1 << 32 | 0x4662_43b1, fatbin.as_ptr().expose_provenance(), 0];
                assert_eq!(
                    call!(own.cuModuleLoadData(&mut null_mut(), wrapper.as_ptr().cast())),
                    by_itself
                );
                assert_eq!(
                    call!(ours.cuModuleLoadData(&mut null_mut(), wrapper.as_ptr().cast())),
                    SUCCESS
                );
            }
        },
    );
}

#[test]
fn driver_that_takes_less_than_its_release_should_is_found_out() {
    with_driver(
        "driver=12.2,max_ptx=8.0",
        |_| {},
        |_, ours| {
            assert_eq!(each_call(ours, ptx("8.1", "sm_75").as_bytes(), PTX), [SUCCESS; 8]);
        },
    );
    with_driver(
        "driver=11.6,max_ptx=7.4",
        |_| {},
        |_, ours| {
            let mut code = (ptx("9.5", "sm_75") + "\0").into_bytes();
            let data = code.as_mut_ptr().cast();
            let add = |it| {
                call!(ours.cuLinkAddData_v2(
                    it,
                    PTX,
                    data,
                    code.len(),
                    null(),
                    0,
                    null_mut(),
                    null_mut()
                ))
            };
            assert_eq!(link(ours, None, add), SUCCESS);
        },
    );
}

thread_local! {
    /// The address of the code in each call that has reached the driver, and the call's library options.
    static RECEIVED: RefCell<Vec<(usize, Vec<CUlibraryOption>)>> = const { RefCell::new(Vec::new()) };
}

fn record(table: &mut DriverApi) {
    unsafe extern "C" fn load(
        _: *mut CUlibrary,
        image: *const c_void,
        _: *mut CUjit_option,
        _: *mut *mut c_void,
        _: u32,
        options: *mut CUlibraryOption,
        _: *mut *mut c_void,
        len: u32,
    ) -> CUresult {
        RECEIVED
            .with_borrow_mut(|all| all.push((image.addr(), code::items(options, len).to_vec())));
        SUCCESS
    }
    unsafe extern "C" fn add(
        _: CUlinkState,
        _: CUjitInputType,
        data: *mut c_void,
        _: usize,
        _: *const std::ffi::c_char,
        _: u32,
        _: *mut CUjit_option,
        _: *mut *mut c_void,
    ) -> CUresult {
        RECEIVED.with_borrow_mut(|all| all.push((data.addr(), Vec::new())));
        SUCCESS
    }
    table.cuLibraryLoadData = Some(load);
    table.cuLinkAddData_v2 = Some(add);
}

#[test]
fn driver_may_keep_a_pointer_only_to_the_programs_own_code() {
    let table = CUlibraryOption::CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE;
    let mut options = [CUlibraryOption::CU_LIBRARY_BINARY_IS_PRESERVED, table];
    with_driver("driver=12.2", record, |_, ours| {
        for (version, is_own, expected) in
            [("8.2", true, options.to_vec()), ("9.5", false, vec![table])]
        {
            let code = CString::new(ptx(version, "sm_75")).unwrap();
            let image = code.as_ptr().cast::<c_void>();
            let mut settings = [null_mut(); 2];
            let status = call!(ours.cuLibraryLoadData(
                &mut null_mut(),
                image,
                null_mut(),
                null_mut(),
                0,
                options.as_mut_ptr(),
                settings.as_mut_ptr(),
                2
            ));
            let [(address, given)] = &RECEIVED.take()[..] else { panic!("there is one call") };
            assert_eq!((status, *address == image.addr(), given), (SUCCESS, is_own, &expected));
        }
    });
}

#[test]
fn link_for_another_gpu_is_fitted_to_that_gpu() {
    with_driver("driver=12.2,gpu=sm_75", record, |_, ours| {
        let mut code = (ptx("8.0", "sm_90") + "\0").into_bytes();
        let data = code.as_mut_ptr().cast::<c_void>();
        for (target, is_own) in [(Some(90), true), (Some(0x1_0000 + 90), true), (None, false)] {
            link(ours, target, |it| {
                call!(ours.cuLinkAddData_v2(
                    it,
                    PTX,
                    data,
                    code.len(),
                    null(),
                    0,
                    null_mut(),
                    null_mut()
                ))
            });
            assert_eq!(RECEIVED.take().last().unwrap().0 == data.addr(), is_own);
        }
    });
}

#[test]
fn lookup_gives_the_stand_in_of_the_abi_that_was_asked_for() {
    /// A driver whose every function has a new ABI from release 99.0 on.
    unsafe extern "C" fn find(
        _: *const std::ffi::c_char,
        found: *mut *mut c_void,
        release: i32,
        _: u64,
        _: *mut CUdriverProcAddressQueryResult,
    ) -> CUresult {
        found.write(without_provenance_mut(if release < 99_000 { 1 } else { 2 }));
        SUCCESS
    }
    unsafe extern "C" fn find_v1(
        name: *const std::ffi::c_char,
        found: *mut *mut c_void,
        release: i32,
        flags: u64,
    ) -> CUresult {
        find(name, found, release, flags, null_mut())
    }
    let edit = |table: &mut DriverApi| {
        table.cuGetProcAddress = Some(find_v1);
        table.cuGetProcAddress_v2 = Some(find);
    };
    with_driver("driver=12.2", edit, |_, ours| {
        for (name, release, expected) in [
            (c"cuModuleLoadData", 12_000, ours.address("cuModuleLoadData").addr()),
            (c"cuModuleLoadData", 50_000, ours.address("cuModuleLoadData").addr()),
            (c"cuModuleLoadData", 99_000, 2),
            (c"cuLinkAddData", 11_030, ours.address("cuLinkAddData_v2").addr()),
            (c"cuGetProcAddress", 11_030, ours.address("cuGetProcAddress").addr()),
            (c"cuGetProcAddress", 12_000, ours.address("cuGetProcAddress_v2").addr()),
            (c"cuLaunchKernel", 12_000, 1),
            (c"cuGetExportTable", 12_000, 1),
        ] {
            let mut found = null_mut();
            assert_eq!(
                call!(ours.cuGetProcAddress(name.as_ptr(), &mut found, release, 0)),
                SUCCESS
            );
            assert_eq!(found.addr(), expected, "{name:?} of {release}");
        }
    });
}

#[test]
fn only_calls_that_load_or_link_have_a_stand_in() {
    with_driver(
        "driver=13.0",
        |_| {},
        |own, ours| {
            let changed =
                DriverApi::SYMBOLS.iter().filter(|name| own.address(name) != ours.address(name));
            let changed: Vec<_> = changed.collect();
            let kinds = ["cuModuleLoad", "cuLibraryLoad", "cuLink", "cuGetProcAddress"];
            assert!(
                changed.iter().all(|name| kinds.iter().any(|kind| name.starts_with(kind))),
                "{changed:?}"
            );
            let loads = DriverApi::SYMBOLS
                .iter()
                .filter(|it| kinds[..2].iter().any(|kind| it.starts_with(kind)));
            assert!(
                loads.clone().count() == 6 && loads.into_iter().all(|name| changed.contains(&name))
            );
        },
    );
}
