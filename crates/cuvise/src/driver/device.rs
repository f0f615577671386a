//! A GPU and its properties.

use std::ffi::CStr;
use std::sync::Arc;

use super::api::Api;
use super::process;
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::sys::{CUdevice, CUdevice_attribute as Raw};
use crate::{Arch, Driver, Error, ErrorKind, Result};

/// One GPU. It answers questions about the hardware, and gives the [`Context`](crate::Context) that
/// work needs.
///
/// ```
/// # let driver = cuvise_sim::Machine::default().driver()?;
/// let device = driver.device(0)?;
/// println!("{}: {}, {} GiB", device.name()?, device.arch(), device.total_memory()? >> 30);
/// let context = device.primary_context()?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Device {
    driver: Driver,
    ordinal: usize,
    raw: CUdevice,
    arch: Arch,
}

/// A numeric property of a GPU, for [`Device::attribute`]. The usual ones are constants here, and any
/// other converts from its C name.
///
/// ```
/// use cuvise::Attribute;
/// use cuvise::sys::CUdevice_attribute;
///
/// # let device = cuvise_sim::Machine::default().driver()?.device(0)?;
/// assert_eq!(device.attribute(Attribute::WARP_SIZE)?, 32);
/// let grid_height = device.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?;
/// assert_eq!(grid_height, 65_535);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "CUdevice_attribute")]
pub struct Attribute(Raw);

impl Attribute {
    /// The number of streaming multiprocessors.
    pub const MULTIPROCESSORS: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    /// Threads per warp.
    pub const WARP_SIZE: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_WARP_SIZE);
    /// The most threads in a block.
    pub const MAX_THREADS_PER_BLOCK: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    /// The most bytes of shared memory that a block can have, after opting in.
    pub const MAX_SHARED_MEMORY_PER_BLOCK: Self =
        Self(Raw::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    /// Bytes of L2 cache.
    pub const L2_CACHE_SIZE: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    /// 1 if the host may use managed memory while kernels run.
    pub const CONCURRENT_MANAGED_ACCESS: Self =
        Self(Raw::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    /// 1 if cooperative launches are supported.
    pub const COOPERATIVE_LAUNCH: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
    /// 1 if memory pools are supported. Drivers before 11.2 refuse the question.
    pub const MEMORY_POOLS: Self = Self(Raw::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
}

/// Any other attribute, by its C name.
impl From<Raw> for Attribute {
    fn from(raw: Raw) -> Self {
        Self(raw)
    }
}

impl Driver {
    /// The GPU of this number, counted from 0. The numbers depend on `CUDA_VISIBLE_DEVICES`, so use
    /// [`device_by_uuid`](Self::device_by_uuid) to name a GPU in a setting.
    ///
    /// ```
    /// # let driver = cuvise_sim::Machine::default().driver()?;
    /// assert_eq!(driver.device(0)?.ordinal(), 0);
    /// assert!(driver.device(99).is_err());
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoDevice`] if the driver sees no GPU of that number.
    #[doc(alias = "cuDeviceGet")]
    pub fn device(&self, ordinal: usize) -> Result<Device> {
        let count = self.device_count()?;
        if ordinal >= count {
            let cause = format!("there is no GPU {ordinal}: the driver sees {count}");
            return Err(Error::new(
                ErrorKind::NoDevice,
                cause,
                "check nvidia-smi and CUDA_VISIBLE_DEVICES",
            )
            .with_call("cuDeviceGet"));
        }
        Device::new(self.clone(), ordinal)
    }

    /// Every GPU, in the order of their numbers.
    ///
    /// ```
    /// # let driver = cuvise_sim::Machine::default().driver()?;
    /// let newest = driver.devices()?.into_iter().max_by_key(|device| device.arch());
    /// assert!(newest.is_some());
    /// # Ok::<(), cuvise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceGetCount")]
    pub fn devices(&self) -> Result<Vec<Device>> {
        (0..self.device_count()?).map(|ordinal| Device::new(self.clone(), ordinal)).collect()
    }

    fn device_count(&self) -> Result<usize> {
        process::check()?;
        // SAFETY: the driver is initialised.
        Ok(unsafe { fetch!(&self.0.api, cuDeviceGetCount()) }?.unsigned_abs() as usize)
    }
}

impl Device {
    fn new(driver: Driver, ordinal: usize) -> Result<Self> {
        // SAFETY: the driver is initialised, and checks the ordinal.
        let raw = unsafe { fetch!(&driver.0.api, cuDeviceGet(ordinal as i32)) }?;
        let device = Self { driver, ordinal, raw, arch: Arch::new(0) };
        let major = device.attribute(Raw::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = device.attribute(Raw::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Self { arch: Arch::new((major * 10 + minor) as u16), ..device })
    }

    pub(crate) fn api(&self) -> Result<&Arc<Api>> {
        process::check().map(|()| &self.driver.0.api)
    }

    /// The driver that it was found through.
    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// Its number, counted from 0.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Its compute capability.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// Its product name.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        // SAFETY: the driver writes at most the 255 bytes that it is told of.
        unsafe { call!(self.api()?, cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.raw)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// Its memory, in bytes.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(&self) -> Result<usize> {
        // SAFETY: the handle is the driver's own.
        unsafe { fetch!(self.api()?, cuDeviceTotalMem_v2(self.raw)) }
    }

    /// One of its numeric properties. [`Attribute`] has an example.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`] if the driver does not know the property.
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute(&self, attribute: impl Into<Attribute>) -> Result<i32> {
        // SAFETY: the handle is the driver's own, and it checks the attribute.
        unsafe { fetch!(self.api()?, cuDeviceGetAttribute(attribute.into().0, self.raw)) }
    }

    /// Whether kernels on this GPU can be given access to the memory of `peer`.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access(&self, peer: &Self) -> Result<bool> {
        if !Arc::ptr_eq(&self.driver.0, &peer.driver.0) {
            return Ok(false);
        }
        // SAFETY: both handles are this driver's.
        Ok(unsafe { fetch!(self.api()?, cuDeviceCanAccessPeer(self.raw, peer.raw)) }? != 0)
    }

    /// The driver's handle.
    pub fn as_raw(&self) -> CUdevice {
        self.raw
    }
}
