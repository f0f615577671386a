//! What the driver's compiler accepts, and its logs.

use cuvise_ptx::internal::syntax::Header;
use cuvise_ptx::internal::{TooNew, first_too_new};

use super::prelude::*;
use crate::state::objects::Log;

/// A result code, and a line for the error log.
pub(super) type Refused = (CUresult, String);

pub(super) const INVALID_PTX: CUresult = CUresult::CUDA_ERROR_INVALID_PTX;

pub(super) const NO_STAND_IN: &str = "the simulator cannot run machine code, and has no stand-in for \
                                      this cubin; one that is built with -lineinfo carries its PTX";

impl Log {
    /// Reads a compiler's options, of which only the log and the limit on registers matter here.
    pub(super) unsafe fn of_options(
        count: c_uint,
        keys: *mut CUjit_option,
        values: *mut *mut c_void,
    ) -> Status<Self> {
        ensure(count == 0 || !values.is_null(), INVALID_VALUE)?;
        let mut log = Self::default();
        for (index, &key) in items(keys, count as usize)?.iter().enumerate() {
            let slot = values.add(index);
            let number = slot.read().addr() as u32;
            match key {
                CUjit_option::CU_JIT_ERROR_LOG_BUFFER => {
                    log.buffer = slot.read().expose_provenance()
                }
                CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES => {
                    log.size_slot = slot.expose_provenance();
                    log.capacity = number as usize;
                }
                CUjit_option::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES
                | CUjit_option::CU_JIT_WALL_TIME => slot.write(std::ptr::null_mut()),
                CUjit_option::CU_JIT_MAX_REGISTERS => log.max_registers = Some(number),
                CUjit_option::CU_JIT_OPTIMIZATION_LEVEL => ensure(number <= 4, INVALID_VALUE)?,
                _ => {}
            }
        }
        Ok(log)
    }

    /// Logs a refusal, cut to the buffer, and writes back how much of it is used.
    pub(super) unsafe fn conclude<T>(&mut self, outcome: Result<T, Refused>) -> Status<T> {
        self.text.extend(outcome.as_ref().err().map(|(_, line)| format!("{line}\n")));
        // No real driver would refuse for this reason, so a caller with no log must hear of it too.
        if let Err((_, reason)) = &outcome
            && self.buffer == 0
            && reason == NO_STAND_IN
        {
            eprintln!("cuvise-sim: {reason}");
        }
        if self.buffer != 0 && self.capacity > 0 {
            let buffer = std::ptr::with_exposed_provenance_mut::<u8>(self.buffer);
            let len = self.text.len().min(self.capacity - 1);
            if len > 0 {
                buffer.copy_from_nonoverlapping(self.text.as_ptr(), len);
                buffer.add(len).write(0);
            }
            std::ptr::with_exposed_provenance_mut::<usize>(self.size_slot).write(len);
        }
        outcome.map_err(|(code, _)| code)
    }
}

impl Call<'_> {
    /// Holds PTX to this driver's versions and targets, as its compiler would.
    pub(super) fn admit_ptx(&mut self, bytes: &[u8], options: &Log) -> Result<String, Refused> {
        let config = self.config;
        if !config.has_jit {
            return Err((CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND, String::new()));
        }
        let refuse = |code, offset: usize, message: &str| {
            let line = 1 + bytes[..offset].iter().filter(|&&byte| byte == b'\n').count();
            Err((code, format!("ptxas application ptx input, line {line}; fatal   : {message}")))
        };
        if let Some(offset) = bytes.iter().position(|byte| !byte.is_ascii()) {
            return refuse(INVALID_PTX, offset, "Unexpected non-ASCII character encountered");
        }
        let text = String::from_utf8_lossy(bytes).into_owned();
        let unreadable = |refusal: cuvise_ptx::Refusal| {
            (INVALID_PTX, format!("ptxas application ptx input, {}", refusal.cause()))
        };
        let Header { version, version_span, target, target_spans, .. } =
            Header::parse(&text).map_err(unreadable)?;
        let limit = config.max_ptx.unwrap_or(config.driver.max_ptx());
        if version > limit {
            let code = if config.is_at_least(11, 1) {
                CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
            } else {
                INVALID_PTX
            };
            let message = format!("Unsupported .version {version}; current version is '{limit}'");
            return refuse(code, version_span.start, &message);
        }
        let refuse_target = |message: &str| refuse(INVALID_PTX, target_spans[0].start, message);
        if !target.is_known_to(version) {
            return refuse_target(&format!("Unsupported .target '{target}'"));
        }
        if !target.builds_for(config.gpu) {
            return refuse_target(
                "SM version specified by .target is higher than default SM version assumed",
            );
        }
        self.ask_ptxas(&text, options)?;
        match first_too_new(&text, limit).map_err(unreadable)? {
            Some(TooNew { line, construct }) => Err((
                INVALID_PTX,
                format!(
                    "ptxas application ptx input, line {line}; error   : \
                     Feature '{construct}' requires a later .version or .target"
                ),
            )),
            None => Ok(text),
        }
    }

    fn ask_ptxas(&mut self, text: &str, options: &Log) -> Result<(), Refused> {
        let config = self.config;
        let Some(ptxas) = &config.ptxas else { return Ok(()) };
        match self.assembled.add(ptxas, config.gpu, text, options.max_registers) {
            Ok(verdict) => verdict.map_err(|log| (INVALID_PTX, log)),
            Err(error) => Err((
                CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                format!("cannot run {}: {error}", ptxas.display()),
            )),
        }
    }
}
