//! Stand-ins for the calls of the driver's linker. The first ABI of each has the signature of the second.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::ptr;

use cuvise_ptx::{Arch, PtxVersion};
use cuvise_sys::driver::*;

use super::{DRIVERS, Driver, SUCCESS, real};
use crate::fit::{Compiler, Job};
use crate::hooks::code::{Code, items};
use crate::hooks::{Link, fitted};

const PTX: CUjitInputType = CUjitInputType::CU_JIT_INPUT_PTX;
const FATBIN: CUjitInputType = CUjitInputType::CU_JIT_INPUT_FATBINARY;

/// PTX that every driver refuses.
const PROBE: &[u8] = b".version 99.0\n.target sm_75\n.address_size 64\n\0";

/// Calls the driver's own function of the first ABI or of the second.
macro_rules! either {
    ($driver:ident.[$first:ident, $second:ident][$abi:ident]($($argument:expr),*)) => {
        match $abi {
            1 => real!($driver.$first($($argument),*)),
            _ => real!($driver.$second($($argument),*)),
        }
    };
}

pub(super) fn register<const SLOT: usize>(table: &mut DriverApi) {
    table.cuLinkCreate = Some(cuLinkCreate::<SLOT, 1>);
    table.cuLinkCreate_v2 = Some(cuLinkCreate::<SLOT, 2>);
    table.cuLinkAddData = Some(cuLinkAddData::<SLOT, 1>);
    table.cuLinkAddData_v2 = Some(cuLinkAddData::<SLOT, 2>);
    table.cuLinkAddFile = Some(cuLinkAddFile::<SLOT, 1>);
    table.cuLinkAddFile_v2 = Some(cuLinkAddFile::<SLOT, 2>);
    table.cuLinkDestroy = Some(cuLinkDestroy::<SLOT>);
}

impl Driver {
    /// The PTX to add to a link in place of `code`.
    unsafe fn fitted_input(
        &self,
        call: &str,
        state: CUlinkState,
        code: Option<Code<'_>>,
    ) -> Option<Vec<u8>> {
        // A library that forwards to the driver, as WSL's does, brings our own question here.
        let code = code.filter(|code| code.bytes() != PROBE)?;
        let Link { gpu, job } = self.links.get(state.addr());
        let gpus = gpu.map_or_else(|| self.current_gpu(), |gpu| vec![gpu]);
        let mut compiler = self.compiler(job, gpus)?;
        // A link that has failed cannot be tried again, so the limit must be right at once.
        if self.measured_limit.get().is_none()
            && matches!(compiler.judge(code.bytes()), Ok(Some(_)))
        {
            self.lower_limit(&mut compiler);
        }
        fitted(&compiler, call, &code)
    }

    /// Whether the driver takes less than `compiler` has it, as one for WSL can. That is then corrected.
    pub(super) unsafe fn lower_limit(&self, compiler: &mut Compiler) -> bool {
        let known = self.measured_limit.get().copied();
        let Some(limit) = known.or_else(|| self.measure_limit()) else { return false };
        let _ = self.measured_limit.set(limit);
        let is_lower = limit < compiler.limit;
        compiler.limit = limit.min(compiler.limit);
        is_lower
    }

    /// The driver names its limit when it refuses a version. That takes it some 5 ms.
    unsafe fn measure_limit(&self) -> Option<PtxVersion> {
        let mut too_new = PROBE.to_vec();
        let mut log = [0u8; 1024];
        let mut keys = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let mut state = ptr::null_mut();
        if real!(self.cuLinkCreate_v2(2, keys.as_mut_ptr(), values.as_mut_ptr(), &mut state))
            != SUCCESS
        {
            return None;
        }
        let text = too_new.as_mut_ptr().cast();
        let name = c"cuvise".as_ptr();
        let _ = real!(self.cuLinkAddData_v2(
            state,
            PTX,
            text,
            too_new.len(),
            name,
            0,
            ptr::null_mut(),
            ptr::null_mut()
        ));
        let _ = real!(self.cuLinkDestroy(state));
        cuvise_ptx::internal::limit_in_log(CStr::from_bytes_until_nul(&log).ok()?.to_str().ok()?)
    }
}

unsafe extern "C" fn cuLinkCreate<const SLOT: usize, const ABI: u8>(
    count: c_uint,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
    state: *mut CUlinkState,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let value_of = |wanted| {
        let mut options = items(keys, count).iter().zip(items(values, count));
        options.rfind(|(key, _)| **key == wanted).map(|(_, value)| value.addr() as u32)
    };
    let link = Link {
        // The bits above these are for a suffix.
        gpu: value_of(CUjit_option::CU_JIT_TARGET).map(|target| Arch::new(target as u16)),
        job: match value_of(CUjit_option::CU_JIT_LTO) {
            Some(1..) => Job::OptimisingLink,
            _ => Job::Link,
        },
    };
    let status = either!(driver.[cuLinkCreate, cuLinkCreate_v2][ABI](count, keys, values, state));
    if status == SUCCESS {
        driver.links.lock().insert(state.read().addr(), link);
    }
    status
}

unsafe extern "C" fn cuLinkAddData<const SLOT: usize, const ABI: u8>(
    state: CUlinkState,
    kind: CUjitInputType,
    data: *mut c_void,
    size: usize,
    name: *const c_char,
    count: c_uint,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let code = matches!(kind, PTX | FATBIN).then(|| Code::sized(data, size, name)).flatten();
    let mut ptx = driver.fitted_input("cuLinkAddData", state, code);
    let (kind, data, size) = match &mut ptx {
        Some(ptx) => (PTX, ptx.as_mut_ptr().cast(), ptx.len()),
        None => (kind, data, size),
    };
    either!(driver.[cuLinkAddData, cuLinkAddData_v2][ABI](state, kind, data, size, name, count, keys, values))
}

unsafe extern "C" fn cuLinkAddFile<const SLOT: usize, const ABI: u8>(
    state: CUlinkState,
    kind: CUjitInputType,
    path: *const c_char,
    count: c_uint,
    keys: *mut CUjit_option,
    values: *mut *mut c_void,
) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    let code = matches!(kind, PTX | FATBIN).then(|| Code::file(path)).flatten();
    let Some(mut ptx) = driver.fitted_input("cuLinkAddFile", state, code) else {
        return either!(driver.[cuLinkAddFile, cuLinkAddFile_v2][ABI](state, kind, path, count, keys, values));
    };
    let data = ptx.as_mut_ptr().cast();
    either!(driver.[cuLinkAddData, cuLinkAddData_v2][ABI](state, PTX, data, ptx.len(), path, count, keys, values))
}

unsafe extern "C" fn cuLinkDestroy<const SLOT: usize>(state: CUlinkState) -> CUresult {
    let driver = DRIVERS.get(SLOT);
    driver.links.lock().remove(&state.addr());
    real!(driver.cuLinkDestroy(state))
}
