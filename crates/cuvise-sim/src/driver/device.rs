//! Starting the driver, and asking about it and its devices.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use super::dispatch;
use super::prelude::*;
use crate::state::Shared;

/// The few entry points that have nothing to find their machine by exist once per slot.
pub(super) fn register_slot(table: &mut DriverApi, slot: usize) {
    fn register<const HIGH: usize, const LOW: usize>(table: &mut DriverApi) {
        unsafe extern "C" fn init<const HIGH: usize, const LOW: usize>(flags: c_uint) -> CUresult {
            start(HIGH * 16 + LOW, flags)
        }
        unsafe extern "C" fn version<const HIGH: usize, const LOW: usize>(
            out: *mut c_int,
        ) -> CUresult {
            tell("cuDriverGetVersion", HIGH * 16 + LOW, out, 0)
        }
        unsafe extern "C" fn count<const HIGH: usize, const LOW: usize>(
            out: *mut c_int,
        ) -> CUresult {
            tell("cuDeviceGetCount", HIGH * 16 + LOW, out, 0)
        }
        unsafe extern "C" fn get<const HIGH: usize, const LOW: usize>(
            out: *mut CUdevice,
            ordinal: c_int,
        ) -> CUresult {
            tell("cuDeviceGet", HIGH * 16 + LOW, out, ordinal)
        }
        unsafe extern "C" fn current<const HIGH: usize, const LOW: usize>(
            out: *mut CUcontext,
        ) -> CUresult {
            super::context::get_current(HIGH * 16 + LOW, out)
        }
        table.cuCtxGetCurrent = Some(current::<HIGH, LOW>);
        table.cuInit = Some(init::<HIGH, LOW>);
        table.cuDriverGetVersion = Some(version::<HIGH, LOW>);
        table.cuDeviceGetCount = Some(count::<HIGH, LOW>);
        table.cuDeviceGet = Some(get::<HIGH, LOW>);
    }
    macro_rules! grid {
        ($($high:literal)*; $lows:tt) => { [$(grid!(@row $high $lows)),*] };
        (@row $high:literal [$($low:literal)*]) => { [$(register::<$high, $low> as fn(&mut DriverApi)),*] };
    }
    let slots =
        grid!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
    slots[slot / 16][slot % 16](table);
    table.cuGetErrorName = Some(error_name);
    table.cuGetErrorString = Some(error_name);
    if slot == 0 {
        table.cuGetProcAddress = Some(find_v1);
        table.cuGetProcAddress_v2 = Some(find);
    }
}

#[inline(never)]
fn start(slot: usize, flags: c_uint) -> CUresult {
    dispatch("cuInit", slot, &mut |call| {
        ensure(flags == 0, INVALID_VALUE)?;
        ensure(call.config.init_error == 0, CUresult(call.config.init_error))?;
        ensure(call.config.devices > 0, CUresult::CUDA_ERROR_NO_DEVICE)
            .map(|()| call.is_initialised = true)
    })
}

#[inline(never)]
unsafe fn tell(name: &'static str, slot: usize, out: *mut c_int, ordinal: c_int) -> CUresult {
    dispatch(name, slot, &mut |call| match name {
        "cuDriverGetVersion" => put(out, call.config.driver.to_raw() as c_int),
        "cuDeviceGetCount" => put(out, call.config.devices as c_int),
        _ => ensure((ordinal as usize) < call.config.devices, CUresult::CUDA_ERROR_INVALID_DEVICE)
            .and_then(|()| put(out, call.device_handle(ordinal as usize))),
    })
}

unsafe extern "C" fn error_name(code: CUresult, out: *mut *const c_char) -> CUresult {
    static NAMES: LazyLock<Vec<Option<CString>>> =
        LazyLock::new(|| (0..1000).map(|code| CString::new(CUresult(code).name()?).ok()).collect());
    let name = NAMES.get(code.0 as usize).and_then(Option::as_deref);
    put(out, name.map_or(std::ptr::null(), CStr::as_ptr))
        .and(ensure(name.is_some(), INVALID_VALUE))
        .err()
        .unwrap_or(CUresult::CUDA_SUCCESS)
}

/// The newest ABI of `name` that `version` had. Not finding one is no error.
unsafe extern "C" fn find(
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
    _: u64,
    status: *mut CUdriverProcAddressQueryResult,
) -> CUresult {
    let name = CStr::from_ptr(name).to_string_lossy();
    let version =
        Shared::at(0).map_or(0, |shared| shared.config.driver.to_raw().min(version as u32));
    let symbols =
        (1..=5).rev().map(|abi| if abi == 1 { name.to_string() } else { format!("{name}_v{abi}") });
    let mut symbols = symbols
        .filter(|symbol| DriverApi::first_release(symbol).is_some_and(|first| first <= version));
    let address =
        symbols.next().map_or(std::ptr::null(), |symbol| crate::drop_in().address(&symbol));
    let _ = put(status, CUdriverProcAddressQueryResult(address.is_null().into()));
    put(out, address.cast_mut()).err().unwrap_or(CUresult::CUDA_SUCCESS)
}

unsafe extern "C" fn find_v1(
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
    flags: u64,
) -> CUresult {
    match find(name, out, version, flags, std::ptr::null_mut()) {
        CUresult::CUDA_SUCCESS if (*out).is_null() => CUresult::CUDA_ERROR_NOT_FOUND,
        code => code,
    }
}

impl Call<'_> {
    pub fn device(&self, device: CUdevice) -> Status<usize> {
        ensure(
            device >= 0 && (device.id() as usize) < self.config.devices,
            CUresult::CUDA_ERROR_INVALID_DEVICE,
        )
        .map(|()| device.id() as usize)
    }

    pub fn device_handle(&self, ordinal: usize) -> CUdevice {
        (self.shared.slot << 8 | ordinal) as CUdevice
    }

    /// By the numbers of `CUdevice_attribute`. One that a driver knows and we do not is 0.
    fn attribute(&self, attribute: u32, device: usize) -> Status<i32> {
        let config = self.config;
        let known = match config {
            _ if config.is_at_least(11, 2) => 200,
            _ if config.is_at_least(11, 1) => 114,
            _ => 111,
        };
        ensure((1..known).contains(&attribute), INVALID_VALUE)?;
        Ok(match attribute {
            1..=3 => 1024,
            4 => 64,
            5 | 11 => i32::MAX,
            6 | 7 => 65_535,
            8 => 48 << 10,
            9 | 12 | 82 => 64 << 10,
            10 => 32,
            13 | 36 => 1_500_000,
            16 => config.multiprocessors as i32,
            33 => device as i32 + 1,
            38 => 6 << 20,
            39 => 2048,
            40 => 2,
            75 => config.gpu.major().into(),
            76 => config.gpu.minor().into(),
            81 => config.max_shared() as i32 + 1024,
            89 | 91 => config.concurrent_managed.into(),
            97 => config.max_shared() as i32,
            106 => 32,
            115 => config.has_pools.into(),
            120 | 127 => (config.gpu.number() >= 90).into(),
            15 | 19 | 31 | 41 | 78 | 83 | 95 | 99 | 102 | 113 => 1,
            _ => 0,
        })
    }
}

/// Writes as much of `text` as fits `len` bytes, with its NUL.
unsafe fn put_text(out: *mut c_char, len: c_int, text: &str) -> Status {
    ensure(len > 0 && !out.is_null(), INVALID_VALUE)?;
    let bytes = text.bytes().take(len as usize - 1).chain([0]);
    bytes.enumerate().try_for_each(|(index, byte)| put(out.add(index), byte as c_char))
}

entry_points! {
    fn cuDeviceGetAttribute(call, out: *mut c_int, attribute: CUdevice_attribute, device: CUdevice) via device {
        put(out, call.attribute(attribute.0, call.device(device)?)?)
    }

    fn cuDeviceGetName(call, out: *mut c_char, len: c_int, device: CUdevice) via device {
        call.device(device)?;
        put_text(out, len, &format!("Simulated {}", call.config.gpu))
    }

    fn cuDeviceGetPCIBusId(call, out: *mut c_char, len: c_int, device: CUdevice) via device {
        put_text(out, len, &format!("0000:{:02X}:00.0", call.device(device)? + 1))
    }

    fn cuDeviceGetUuid(call, out: *mut CUuuid, device: CUdevice) via device {
        put(out, CUuuid { bytes: [call.device(device)? as c_char + 1; 16] })
    }

    fn cuDeviceGetUuid_v2(call, out: *mut CUuuid, device: CUdevice) via device {
        put(out, CUuuid { bytes: [call.device(device)? as c_char + 1; 16] })
    }

    fn cuDeviceTotalMem_v2(call, out: *mut usize, device: CUdevice) via device {
        call.device(device).and_then(|_| put(out, call.config.memory))
    }

    fn cuDeviceCanAccessPeer(call, out: *mut c_int, device: CUdevice, peer: CUdevice) via device {
        put(out, (call.device(device)? != call.device(peer)? && call.config.has_peers).into())
    }
}
