//! The driver's events.

use std::sync::Arc;

use super::tracker;
use crate::Result;
use crate::driver::api::Api;
use crate::driver::handle::{Owned, RawContext};
use crate::sys::{CUevent, CUevent_flags, CUresult, CUstream};

pub(crate) type Mark = tracker::Mark<Arc<RawEvent>>;

pub(crate) struct RawEvent(Owned<CUevent>);

impl RawEvent {
    pub const UNTIMED: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;

    /// The flag that makes a wait for the event sleep, if it should. The context has such a flag too,
    /// but that would change the waits of other libraries.
    pub fn sleeping(sleeps: bool) -> u32 {
        if sleeps { CUevent_flags::CU_EVENT_BLOCKING_SYNC.0 } else { 0 }
    }

    pub fn new(context: &Arc<RawContext>, flags: u32) -> Result<Self> {
        // SAFETY: the driver checks the flags.
        Self::own(context, |api| unsafe { fetch!(api, cuEventCreate(flags)) })
    }

    /// Owns the event that `create` returns.
    pub fn own(
        context: &Arc<RawContext>,
        create: impl FnOnce(&Api) -> Result<CUevent>,
    ) -> Result<Self> {
        // SAFETY: `Owned` destroys it once, and the driver lets pending waits finish.
        context.own(create, |api, raw| unsafe { call!(api, cuEventDestroy_v2(raw)) }).map(Self)
    }

    pub fn get(&self) -> CUevent {
        self.0.get()
    }

    pub fn context(&self) -> &Arc<RawContext> {
        &self.0.context
    }

    /// # Safety
    ///
    /// `stream` must be alive, with its context current.
    pub unsafe fn record(&self, stream: CUstream) -> Result<()> {
        // SAFETY: both handles are alive, and the driver checks that they share a context.
        unsafe { call!(&self.context().api, cuEventRecord(self.get(), stream)) }
    }

    /// Makes later work on `stream` wait for this event.
    ///
    /// # Safety
    ///
    /// `stream` must be alive and of this driver, with its context current.
    pub unsafe fn hold_back(&self, stream: CUstream) -> Result<()> {
        self.context().check_alive()?;
        // SAFETY: both handles are alive.
        unsafe { call!(&self.context().api, cuStreamWaitEvent(stream, self.get(), 0)) }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.context().with(|api| unsafe { call!(api, cuEventSynchronize(self.get())) })
    }

    pub fn is_done(&self) -> Result<bool> {
        self.context().with(|api| {
            // "Not ready" is a usual answer, and not worth the making of an error.
            let query = api.table.cuEventQuery.ok_or_else(|| api.missing("cuEventQuery"))?;
            // SAFETY: the event is alive.
            match unsafe { query(self.get()) } {
                CUresult::CUDA_SUCCESS => Ok(true),
                CUresult::CUDA_ERROR_NOT_READY => Ok(false),
                code => Err(api.failure("cuEventQuery", code)),
            }
        })
    }
}
