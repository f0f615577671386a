//! Finding, loading and calling the driver: its GPUs, what its result codes mean, who owns each of its handles,
//! and on which thread one is given back. `mod.rs` starts a driver.
//!
//! It uses no other folder.

#[macro_use]
pub(crate) mod api;

pub(crate) mod callback;
pub(crate) mod contract;
pub(crate) mod device;
pub(crate) mod handle;
pub(crate) mod identity;
pub(crate) mod locate;
pub(crate) mod process;
pub(crate) mod release;
pub(crate) mod reset;
pub(crate) mod status;

use std::any::Any;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::{env, fmt};

use cuvise_sys::Library;
use parking_lot::Mutex;

use self::api::Api;
use self::contract::{Judge, Witness};
#[cfg(doc)]
use crate::ErrorKind::*;
use crate::sys::DriverApi;
use crate::{CudaVersion, Error, ErrorKind, PtxVersion, Result};

/// A loaded and initialised CUDA driver. Clones share it.
///
/// [`load`](Self::load) gives the machine's own, and `cuvise_sim::Machine` a simulated one.
///
/// ```
/// # let driver = cuvise_sim::Machine::default().driver()?;
/// println!("CUDA {}, from {}", driver.version(), driver.origin());
/// let context = driver.device(0)?.primary_context()?;
/// # Ok::<(), cuvise::Error>(())
/// ```
#[derive(Clone)]
pub struct Driver(pub(crate) Arc<DriverCore>);

pub(crate) struct DriverCore {
    pub api: Arc<Api>,
    /// The newest PTX that the driver takes. Its own log can lower this.
    pub ptx_limit: Mutex<PtxVersion>,
    /// The inside of each GPU's primary `Context`, by ordinal.
    pub primaries: Mutex<HashMap<usize, Weak<dyn Any + Send + Sync>>>,
}

impl Driver {
    /// Finds, loads and initialises the machine's driver. Later calls return the same one.
    ///
    /// `CUVISE_DRIVER` names the only library to try. Otherwise the system's loader is asked
    /// first, then the usual places are tried, so a library earlier on the search path that is a
    /// stub, is mismatched or sees no GPU does not hide a working driver.
    ///
    /// A program that also works without a GPU can go on after an error:
    ///
    /// ```
    /// match cuvise::Driver::load() {
    ///     Ok(driver) => println!("using {driver}"),
    ///     Err(error) => println!("staying on the CPU: {error}"),
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoDriver`] if no library is found, [`StubDriver`] if the only one is the toolkit's stub, and
    /// [`DriverMismatch`] if it does not match the kernel module. [`NoDevice`] if the driver sees no
    /// GPU, and [`Unsupported`] if it is older than CUDA 11.0.
    #[doc(alias = "cuInit")]
    pub fn load() -> Result<Self> {
        static LOADED: Mutex<Option<Driver>> = Mutex::new(None);
        process::check()?;
        let mut loaded = LOADED.lock();
        match &*loaded {
            Some(driver) => Ok(driver.clone()),
            None => Ok(loaded.insert(Self::search()?).clone()),
        }
    }

    fn search() -> Result<Self> {
        if let Some(path) = env::var_os("CUVISE_DRIVER").filter(|path| !path.is_empty()) {
            let path = std::path::absolute(&path).unwrap_or_else(|_| path.into());
            // SAFETY: whoever set the variable vouches for the library.
            return unsafe { Self::open(path) }.map_err(|error| match error.kind() {
                ErrorKind::NoDriver => {
                    error.with_fix("point CUVISE_DRIVER at libcuda.so.1 or nvcuda.dll, or unset it")
                }
                _ => error,
            });
        }
        // SAFETY: a library of this name, in these places, is NVIDIA's.
        first_working(locate::candidates().into_iter().map(|path| unsafe { Self::open(path) }))
    }

    /// Loads and initialises the driver library at `path`.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load).
    ///
    /// # Safety
    ///
    /// The library must be a CUDA driver.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        process::check()?;
        // SAFETY: the caller vouches for the library, so for its initialisers and its symbols.
        unsafe {
            let library = Library::open(path)
                .map_err(|error| no_driver(&error.to_string()).caused_by(error))?;
            let table = DriverApi::from_lookup(|name| library.symbol(name));
            if table.cuInit.is_none() {
                return Err(no_driver(&format!("{} does not export cuInit", path.display())));
            }
            let file = locate::file_of(table.address("cuInit"));
            Self::from_table(table, file.as_deref().unwrap_or(path).display().to_string(), ())
        }
    }

    /// Initialises a driver that is given as a table of functions. `name` stands for it in
    /// messages and cache keys, and `backing` is kept for as long as the table is in use.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load) for a library that was found, and [`MissingFunction`] if the
    /// table has no `cuInit`.
    ///
    /// # Safety
    ///
    /// Each function must behave as the CUDA driver API documents, from any thread.
    pub unsafe fn from_table(
        table: DriverApi,
        name: impl Into<String>,
        backing: impl Any + Send + Sync,
    ) -> Result<Self> {
        process::check()?;
        process::watch_for_forks();
        let mut api = Api {
            table,
            version: CudaVersion::OLDEST,
            origin: name.into(),
            first_fault: OnceLock::new(),
            judge: None,
            witness: None,
            _backing: Box::new(backing),
        };
        // SAFETY: the caller vouches for the table, and neither call has a precondition.
        let version =
            unsafe { call!(&api, cuInit(0)).and_then(|()| fetch!(&api, cuDriverGetVersion())) };
        let version =
            version.map_err(|error| error.during(format!("cannot start {}", api.origin)))?;
        api.version = CudaVersion::from_raw(version.unsigned_abs());
        if api.version < CudaVersion::OLDEST {
            let cause =
                format!("{} is for CUDA {}, and cuvise needs 11.0", api.origin, api.version);
            return Err(Error::new(ErrorKind::Unsupported, cause, "update to driver 450 or later"));
        }
        // SAFETY: the driver has been initialised.
        api.judge = unsafe { Judge::of(&api.table) };
        // SAFETY: as above.
        api.witness = unsafe { Witness::of(&api.table) };
        let ptx_limit = Mutex::new(api.version.max_ptx());
        Ok(Self(Arc::new(DriverCore {
            api: Arc::new(api),
            ptx_limit,
            primaries: Mutex::default(),
        })))
    }

    /// The CUDA release that the driver implements.
    #[doc(alias = "cuDriverGetVersion")]
    pub fn version(&self) -> CudaVersion {
        self.0.api.version
    }

    /// The newest PTX that the driver takes. It follows from the driver's version, and is lowered if
    /// a load shows that the driver takes less.
    pub fn max_ptx(&self) -> PtxVersion {
        *self.0.ptx_limit.lock()
    }

    /// The path of the library, or the name given to [`from_table`](Self::from_table).
    pub fn origin(&self) -> &str {
        &self.0.api.origin
    }

    /// The raw functions, for what cuvise does not wrap.
    pub fn table(&self) -> &DriverApi {
        &self.0.api.table
    }
}

/// The first driver that starts, or else the most telling failure. One that sees no GPU does not
/// end the search: on WSL, a Linux driver that was installed by mistake hides the one that works.
fn first_working<T>(attempts: impl Iterator<Item = Result<T>>) -> Result<T> {
    // What a real driver says counts for more than a stub or a missing file.
    let weight = |error: &Error| match error.kind() {
        ErrorKind::NoDriver => 0,
        ErrorKind::StubDriver => 1,
        ErrorKind::NoDevice => 3,
        _ => 2,
    };
    let mut failure: Option<Error> = None;
    for attempt in attempts {
        match attempt {
            Ok(driver) => return Ok(driver),
            Err(error) => {
                failure = failure.filter(|first| weight(first) >= weight(&error)).or(Some(error));
            }
        }
    }
    Err(failure.unwrap_or_else(|| no_driver("the only libcuda.so.1 is in the working directory")))
}

fn no_driver(why: &str) -> Error {
    let fix = "install the NVIDIA driver, start the container with `--gpus all`, or set CUVISE_DRIVER to the library; \
               to try a program with no GPU, run it under `cuvise exec --sim`";
    Error::new(ErrorKind::NoDriver, why, fix).during("cannot load the CUDA driver library")
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (CUDA {}, PTX up to {})", self.origin(), self.version(), self.max_ptx())
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver")
            .field("origin", &self.origin())
            .field("version", &self.version())
            .finish()
    }
}
