//! The names of a GPU that stay the same when its ordinal changes.

use std::ffi::CStr;
use std::fmt;
use std::str::FromStr;

use crate::{CudaVersion, Device, Driver, Error, ErrorKind, Result};

/// The first release that tells MIG instances apart by their UUIDs.
const INSTANCE_UUIDS: CudaVersion = CudaVersion::new(11, 4);

/// Names one GPU, or one MIG instance, on any machine. It prints and parses as `nvidia-smi -L` shows it.
///
/// ```
/// # let driver = cuvise_sim::Machine::default().driver()?;
/// let saved = driver.device(0)?.uuid()?.to_string();
/// assert!(saved.starts_with("GPU-"));
/// assert_eq!(driver.device_by_uuid(saved.parse()?)?.ordinal(), 0);
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(alias = "CUuuid")]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GPU")?;
        for (index, byte) in self.0.iter().enumerate() {
            let dash = if matches!(index, 0 | 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(f, "{dash}{byte:02x}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// It takes 32 hexadecimal digits, with or without dashes and a prefix of `GPU-` or `MIG-`.
impl FromStr for Uuid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = ["gpu-", "mig-"].iter().find_map(|prefix| lower.strip_prefix(prefix));
        let digits = bare.unwrap_or(&lower).replace('-', "");
        let number = hexadecimal(&digits).filter(|_| digits.len() == 32).ok_or_else(|| {
            let fix = "give all 32 hexadecimal digits, as `nvidia-smi -L` prints them";
            Error::argument(format!("{text:?} is not the UUID of a GPU"), fix)
        })?;
        Ok(Self(number.to_be_bytes()))
    }
}

/// Unlike `from_str_radix`, it takes no sign.
fn hexadecimal(digits: &str) -> Option<u128> {
    u128::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// The domain, bus, device and function. The first and the last are 0 if they are left out.
fn pci_numbers(address: &str) -> Option<[u128; 4]> {
    let (slot, function) = address.split_once('.').unwrap_or((address, "0"));
    let (rest, device) = slot.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    Some([hexadecimal(domain)?, hexadecimal(bus)?, hexadecimal(device)?, hexadecimal(function)?])
}

impl Device {
    /// Its UUID. From CUDA 11.4 on, that of a MIG instance is the instance's own.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceGetUuid")]
    pub fn uuid(&self) -> Result<Uuid> {
        let api = self.api()?;
        // SAFETY: the handle is the driver's own.
        let uuid = unsafe {
            if api.version >= INSTANCE_UUIDS {
                fetch!(api, cuDeviceGetUuid_v2(self.as_raw()))
            } else {
                fetch!(api, cuDeviceGetUuid(self.as_raw()))
            }
        }?;
        Ok(Uuid(bytemuck::cast(uuid.bytes)))
    }

    /// Its place on the PCI bus, such as `0000:3b:00.0`, spelled as Linux does in `/sys`.
    ///
    /// # Errors
    ///
    /// Only the [general errors](crate::Error#general-errors).
    #[doc(alias = "cuDeviceGetPCIBusId")]
    pub fn pci_address(&self) -> Result<String> {
        let mut text = [0_u8; 32];
        // SAFETY: the driver writes at most the 31 bytes that it is told of.
        unsafe {
            call!(self.api()?, cuDeviceGetPCIBusId(text.as_mut_ptr().cast(), 31, self.as_raw()))
        }?;
        Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().to_lowercase())
    }
}

impl Driver {
    /// The GPU that has this UUID.
    ///
    /// # Errors
    ///
    /// [`NoDevice`](ErrorKind::NoDevice), with the UUIDs that there are, if the driver sees no such GPU.
    pub fn device_by_uuid(&self, uuid: Uuid) -> Result<Device> {
        self.find_device(&uuid, Device::uuid, |known| *known == uuid)
    }

    /// The GPU at this PCI address, which may be spelled as `nvidia-smi` or `lspci` prints it.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if that is no PCI address.
    /// [`NoDevice`](ErrorKind::NoDevice), with the addresses that there are, if the driver sees no GPU
    /// there.
    #[doc(alias = "cuDeviceGetByPCIBusId")]
    pub fn device_by_pci_address(&self, address: &str) -> Result<Device> {
        let wanted = pci_numbers(address.trim()).ok_or_else(|| {
            let fix = "write it in hexadecimal as domain:bus:device.function, like 0000:3b:00.0";
            Error::argument(format!("{address:?} is not a PCI address"), fix)
        })?;
        let is_wanted = |known: &String| pci_numbers(known) == Some(wanted);
        self.find_device(&address.trim(), Device::pci_address, is_wanted)
    }

    fn find_device<Name: fmt::Display>(
        &self,
        wanted: &dyn fmt::Display,
        name_of: impl Fn(&Device) -> Result<Name>,
        is_wanted: impl Fn(&Name) -> bool,
    ) -> Result<Device> {
        let mut others = Vec::new();
        for device in self.devices()? {
            let name = name_of(&device)?;
            if is_wanted(&name) {
                return Ok(device);
            }
            others.push(name.to_string());
        }
        let cause = format!("there is no GPU {wanted}: the driver sees {}", others.join(", "));
        Err(Error::new(ErrorKind::NoDevice, cause, "check nvidia-smi and CUDA_VISIBLE_DEVICES"))
    }
}
