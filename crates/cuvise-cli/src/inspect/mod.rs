//! `cuvise inspect`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use cuvise::ptx::{Change, Fitter, Outline, Signature};
use cuvise::{Arch, CudaVersion};
use cuvise_image::{Cubin, EntryKind, Fatbin, Format};
use serde_json::{Value, json};

use crate::files;

const DRIVERS: [(u16, u16); 9] =
    [(11, 0), (11, 4), (11, 8), (12, 0), (12, 2), (12, 4), (12, 8), (13, 0), (13, 5)];
const GPUS: [u16; 9] = [61, 70, 75, 80, 86, 89, 90, 100, 120];

#[derive(clap::Args)]
pub struct Arguments {
    /// PTX, a cubin or a fatbin; `-` is standard input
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

enum Image<'a> {
    Ptx(Cow<'a, [u8]>, Outline),
    Cubin(Cubin),
}

/// Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    AsIs,
    Fitted,
    Cannot,
    /// The driver does not support the GPU.
    NoMachine,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Verdict {
    status: Status,
    is_confirmed: bool,
    reason: Option<String>,
}

struct Assembler {
    path: PathBuf,
    release: CudaVersion,
}

impl Assembler {
    fn at(path: PathBuf) -> Result<Self> {
        let banner = Command::new(&path)
            .arg("--version")
            .output()
            .with_context(|| format!("cannot run {}", path.display()))?
            .stdout;
        let release = String::from_utf8_lossy(&banner)
            .split_once("release ")
            .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        Ok(Self {
            release: release.with_context(|| format!("{} is not ptxas", path.display()))?,
            path,
        })
    }

    /// Its first complaint, if it has any.
    fn objection(&self, ptx: &str, gpu: Arch) -> Result<Option<String>> {
        let folder = tempfile::tempdir()?;
        let (input, target) = (folder.path().join("input.ptx"), Outline::parse(ptx)?.target());
        std::fs::write(&input, ptx)?;
        let arch = format!("-arch={}", if target.arch() == gpu { target } else { gpu.into() });
        let output = Command::new(&self.path)
            .args(["-c", "-O0", &arch])
            .arg(&input)
            .arg("-o")
            .arg(folder.path().join("output"))
            .output()?;
        let log =
            String::from_utf8_lossy(&output.stderr).replace(&input.display().to_string(), "input");
        Ok((!output.status.success()).then(|| {
            log.lines().find(|line| !line.contains("warning")).unwrap_or("ptxas crashed").to_owned()
        }))
    }
}

impl<'a> Image<'a> {
    fn ptx(bytes: Cow<'a, [u8]>) -> Result<Self> {
        let outline = Outline::parse(&bytes)?;
        Ok(Self::Ptx(bytes, outline))
    }

    fn all_in(input: &'a [u8]) -> Result<Vec<Self>> {
        Ok(match Format::of(input) {
            Format::Cubin => vec![Self::Cubin(Cubin::parse(input)?)],
            Format::Text => vec![Self::ptx(input.into())?],
            Format::Fatbin => {
                let mut images = Vec::new();
                for entry in Fatbin::parse(input)?.entries() {
                    match entry.kind() {
                        EntryKind::Ptx => images.push(Self::ptx(entry.contents()?)?),
                        EntryKind::Cubin => {
                            images.push(Self::Cubin(Cubin::parse(&entry.contents()?)?))
                        }
                        _ => {}
                    }
                }
                images
            }
            _ => bail!(
                "the input seems to be a host object or library, not PTX, a cubin or a fatbin"
            ),
        })
    }

    fn verdict(
        &self,
        driver: CudaVersion,
        gpu: Arch,
        assembler: Option<&Assembler>,
        in_fatbin: bool,
    ) -> Result<Verdict> {
        let cannot = |reason: String| Verdict {
            status: Status::Cannot,
            is_confirmed: false,
            reason: Some(reason),
        };
        let fitted = match self {
            Self::Cubin(cubin) if !cubin.runs_on(gpu) => {
                return Ok(cannot("no machine code for this GPU".into()));
            }
            Self::Cubin(cubin) if !cubin.loads_with(driver) => {
                return Ok(cannot("machine code from a later major release".into()));
            }
            Self::Cubin(_) => {
                return Ok(Verdict { status: Status::AsIs, is_confirmed: false, reason: None });
            }
            Self::Ptx(bytes, _) => match Fitter::new(driver, gpu).fit_anyway(bytes) {
                Ok(fitted) => fitted,
                Err(refusal) => {
                    return Ok(cannot(format!(
                        "{} is refused by the default policy",
                        refusal.construct().unwrap_or("it")
                    )));
                }
            },
        };
        let objection =
            assembler.map(|assembler| assembler.objection(fitted.text(), gpu)).transpose()?;
        // The PTX in a fatbin is always padded with NULs.
        let is_changed = fitted
            .changes()
            .iter()
            .any(|change| !(in_fatbin && matches!(change, Change::Cleaned { .. })));
        let doubt = fitted
            .doubt()
            .map(|doubt| doubt.cause().replace(&format!(", and this GPU is {gpu}"), ""));
        let reason = objection.clone().map_or(doubt.clone(), |objection| {
            objection.map(|objection| doubt.unwrap_or(objection))
        });
        let status = if reason.is_some() {
            Status::Cannot
        } else if is_changed {
            Status::Fitted
        } else {
            Status::AsIs
        };
        Ok(Verdict { status, is_confirmed: objection.is_some(), reason })
    }

    fn describe(&self) -> Value {
        let kernel = |kernel: &Signature| {
            let parameters = kernel.parameters().map(|all| {
                all.iter()
                    .map(|it| json!({ "offset": it.offset(), "size": it.size() }))
                    .collect::<Value>()
            });
            json!({ "name": kernel.name(), "parameters": parameters, "max_threads": kernel.max_threads(), "required_block": kernel.required_block() })
        };
        match self {
            Self::Cubin(cubin) => json!({
                "kind": "cubin",
                "version": cubin.toolkit().map(|toolkit| toolkit.to_string()),
                "target": cubin.arch().to_string(),
                "kernels": cubin.kernels().iter().map(kernel).collect::<Value>(),
            }),
            Self::Ptx(_, outline) => json!({
                "kind": "ptx",
                "version": outline.version().to_string(),
                "target": outline.target().to_string(),
                "kernels": outline.kernels().iter().map(kernel).collect::<Value>(),
                "globals": outline.globals().map(|(name, size)| json!({ "name": name, "size": size })).collect::<Value>(),
                "externs": outline.externs().collect::<Value>(),
            }),
        }
    }

    fn print(&self, out: &mut impl Write) -> Result<()> {
        let kernels = match self {
            Self::Cubin(cubin) => {
                let toolkit = cubin
                    .toolkit()
                    .map_or_else(String::new, |toolkit| format!(", from CUDA {toolkit}"));
                writeln!(out, "\x1b[1mcubin for {}{toolkit}\x1b[0m", cubin.arch())
                    .map(|()| cubin.kernels())?
            }
            Self::Ptx(_, outline) => {
                writeln!(out, "\x1b[1mPTX {} for {}\x1b[0m", outline.version(), outline.target())
                    .map(|()| outline.kernels())?
            }
        };
        for kernel in kernels {
            let sizes = kernel.parameters().map(|all| {
                all.iter().map(|it| format!("{} B", it.size())).collect::<Vec<_>>().join(", ")
            });
            let most = kernel.max_threads().map(|threads| format!(", up to {threads} threads"));
            let bounds =
                kernel.required_block().map(|block| format!(", blocks of {block:?}")).or(most);
            writeln!(
                out,
                "  kernel {}({}){}",
                kernel.name(),
                sizes.as_deref().unwrap_or("unknown"),
                bounds.unwrap_or_default()
            )?;
        }
        if let Self::Ptx(_, outline) = self {
            outline.globals().try_for_each(|(name, _)| writeln!(out, "  variable {name}"))?;
            outline.externs().try_for_each(|name| writeln!(out, "  needs {name}"))?;
        }
        Ok(())
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let input = files::read(&arguments.file)?;
    let images = Image::all_in(&input)
        .with_context(|| format!("cannot inspect {}", arguments.file.display()))?;
    let mut assemblers =
        arguments.ptxas.iter().cloned().map(Assembler::at).collect::<Result<Vec<_>>>()?;
    if assemblers.is_empty() {
        assemblers.extend(Assembler::at("ptxas".into()));
    }
    let usual = DRIVERS
        .into_iter()
        .map(|(major, minor)| CudaVersion::new(major, minor))
        .chain(assemblers.iter().map(|assembler| assembler.release));
    let drivers: BTreeSet<_> = if arguments.driver.is_empty() {
        usual.collect()
    } else {
        arguments.driver.iter().copied().collect()
    };
    let gpus =
        if arguments.gpu.is_empty() { GPUS.map(Arch::new).to_vec() } else { arguments.gpu.clone() };

    let mut cells = Vec::new();
    for (&driver, &gpu) in
        drivers.iter().flat_map(|driver| gpus.iter().map(move |gpu| (driver, gpu)))
    {
        let assembler = assemblers
            .iter()
            .find(|assembler| assembler.release == driver && gpu.is_compiled_by(driver));
        let exists = !gpu.is_dropped_by(driver)
            && cuvise::ptx::Target::from(gpu.as_named_by(driver)).is_known_to(driver.max_ptx());
        let verdicts = images.iter().filter(|_| exists).map(|image| {
            image.verdict(driver, gpu, assembler, Format::of(&input) == Format::Fatbin)
        });
        let nothing = Verdict {
            status: if exists { Status::Cannot } else { Status::NoMachine },
            is_confirmed: false,
            reason: None,
        };
        cells.push((
            driver,
            gpu,
            verdicts.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or(nothing),
        ));
    }

    let out = &mut anstream::stdout();
    if arguments.json {
        let cell = |(driver, gpu, verdict): &(CudaVersion, Arch, Verdict)| {
            let status = ["as-is", "fitted", "cannot", "no-such-machine"][verdict.status as usize];
            json!({ "driver": driver.to_string(), "gpu": gpu.to_string(), "status": status, "confirmed": verdict.is_confirmed, "reason": verdict.reason })
        };
        writeln!(
            out,
            "{:#}",
            json!({ "images": images.iter().map(Image::describe).collect::<Value>(), "loads": cells.iter().map(cell).collect::<Value>() })
        )?;
    } else {
        images.iter().try_for_each(|image| image.print(out))?;
        print_table(out, &gpus, &cells)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print_table(
    out: &mut impl Write,
    gpus: &[Arch],
    cells: &[(CudaVersion, Arch, Verdict)],
) -> Result<()> {
    write!(out, "\ndriver")?;
    gpus.iter().try_for_each(|gpu| write!(out, " {gpu:>7}"))?;
    for row in cells.chunks(gpus.len()) {
        write!(out, "\n{:<6}", row[0].0)?;
        for (_, _, verdict) in row {
            let (colour, word) =
                [(32, "as is"), (33, "fitted"), (31, "no"), (2, "-")][verdict.status as usize];
            write!(
                out,
                " \x1b[{colour}m{:>7}\x1b[0m",
                format!("{word}{}", if verdict.is_confirmed { "*" } else { "" })
            )?;
        }
    }
    writeln!(
        out,
        "\n\n*: confirmed by that release's ptxas   -: the driver does not support the GPU"
    )?;
    let reasons: BTreeSet<_> = cells.iter().filter_map(|cell| cell.2.reason.as_ref()).collect();
    Ok(reasons.into_iter().try_for_each(|reason| writeln!(out, "no: {reason}"))?)
}
