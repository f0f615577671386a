//! `cuvise inspect`.

mod assembler;
mod image;
mod provable;
mod table;
mod verdict;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use cuvise::{Arch, CudaVersion};
use cuvise_image::internal::{Found, find};
use serde_json::json;

use self::assembler::Assembler;
use self::image::Image;
use self::table::Table;
use crate::files;

const DRIVERS: [(u16, u16); 9] =
    [(11, 0), (11, 4), (11, 8), (12, 0), (12, 2), (12, 4), (12, 8), (13, 0), (13, 5)];
const GPUS: [u16; 9] = [61, 70, 75, 80, 86, 89, 90, 100, 120];

#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, a cubin, a fatbin, an object, an archive, a program or a shared library; `-` is
    /// standard input
    file: PathBuf,
    /// A driver to show instead of the usual ones; may be repeated
    #[arg(long)]
    driver: Vec<CudaVersion>,
    /// A GPU to show instead of the usual ones; may be repeated
    #[arg(long)]
    gpu: Vec<Arch>,
    /// An assembler that confirms the row of its release; may be repeated [default: ptxas on PATH]
    #[arg(long, value_name = "PATH")]
    ptxas: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn empty_table(&self) -> Result<Table> {
        let mut assemblers =
            self.ptxas.iter().cloned().map(Assembler::at).collect::<Result<Vec<_>>>()?;
        if assemblers.is_empty() {
            assemblers.extend(Assembler::at("ptxas".into()));
        }
        let mut drivers: BTreeSet<_> = self.driver.iter().copied().collect();
        if drivers.is_empty() {
            drivers.extend(DRIVERS.map(|(major, minor)| CudaVersion::new(major, minor)));
            drivers.extend(assemblers.iter().map(|assembler| assembler.release));
        }
        let gpus = if self.gpu.is_empty() { GPUS.map(Arch::new).into() } else { self.gpu.clone() };
        Ok(Table::new(drivers, gpus, assemblers))
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let input = files::read(&arguments.file)?;
    let failure = || format!("cannot inspect {}", arguments.file.display());
    let mut table = arguments.empty_table()?;
    let out = &mut anstream::stdout();
    let mut described = Vec::new();
    let mut damaged = 0;
    // One fatbin at a time, since a large library unpacks to many gigabytes.
    for Found { place, code } in find(&input).with_context(failure)? {
        let images = Image::all_in(&code, !place.is_empty()).with_context(failure)?;
        damaged += images.iter().filter(|image| image.is_damaged()).count();
        table.add(&images)?;
        if arguments.json {
            described.extend(images.iter().map(|image| image.to_json(&place)));
        } else {
            images.iter().try_for_each(|image| image.print(out, &place))?;
        }
    }
    if arguments.json {
        writeln!(out, "{:#}", json!({ "images": described, "loads": table.to_json() }))?;
    } else {
        table.print(out)?;
    }
    if damaged > 0 {
        bail!("{damaged} of the images in {} cannot be read", arguments.file.display());
    }
    Ok(ExitCode::SUCCESS)
}
