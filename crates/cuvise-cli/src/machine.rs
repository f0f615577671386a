//! The `--driver` and `--gpu` options.

use clap::CommandFactory;
use cuvise::{Arch, CudaVersion, Driver};

#[derive(clap::Args)]
pub struct Machine {
    /// The driver's CUDA version (12.2) or its own (535.104) [default: this machine's]
    #[arg(long)]
    pub driver: Option<CudaVersion>,
    /// The GPU's architecture (sm_86 or 8.6) [default: this machine's first]
    #[arg(long)]
    pub gpu: Option<Arch>,
}

impl Machine {
    /// The driver and the GPU. If neither the options nor the machine tell, that is wrong usage.
    pub fn resolve(&self) -> (CudaVersion, Arch) {
        let driver = self.driver.map_or_else(|| Driver::load().map(|driver| driver.version()), Ok);
        let gpu = || self.gpu.map_or_else(|| Driver::load()?.device(0).map(|gpu| gpu.arch()), Ok);
        driver.and_then(|driver| Ok((driver, gpu()?))).unwrap_or_else(|error| {
            let message =
                format!("give --driver and --gpu, as this machine's own are unknown: {error}");
            crate::Command::command()
                .error(clap::error::ErrorKind::MissingRequiredArgument, message)
                .exit()
        })
    }
}
