//! The table of drivers against GPUs.

use std::collections::BTreeSet;
use std::io::Write;

use anstyle::Style;
use anyhow::Result;
use cuvise::ptx::{Signature, Target};
use cuvise::{Arch, CudaVersion};
use serde_json::{Value, json};

use super::assembler::Assembler;
use super::image::Image;
use super::verdict::{Machine, Status, Verdict};
use crate::style::{BAD, FAINT, GOOD, WARNING};

pub struct Table {
    gpus: Vec<Arch>,
    assemblers: Vec<Assembler>,
    /// Row by row.
    cells: Vec<Cell>,
    /// How many kernels there are. One that several sources have counts for each.
    kernels: usize,
}

struct Cell {
    driver: CudaVersion,
    gpu: Arch,
    /// For the source that fares worst, and of its builds for the best.
    verdict: Option<Verdict>,
    /// The same for sources with no kernel, such as the stub that nvcc links into each program.
    /// They count only if there is no other.
    without_kernels: Option<Verdict>,
    loading: usize,
}

impl Cell {
    fn exists(&self) -> bool {
        let Self { driver, gpu, .. } = *self;
        !gpu.is_dropped_by(driver)
            && Target::from(gpu.as_named_by(driver)).is_known_to(driver.max_ptx())
    }

    fn verdict(&self) -> Verdict {
        let status = if self.exists() { Status::Cannot } else { Status::NoMachine };
        self.verdict.clone().or(self.without_kernels.clone()).unwrap_or(Verdict::plain(status))
    }
}

impl Table {
    pub fn new(
        drivers: BTreeSet<CudaVersion>,
        gpus: Vec<Arch>,
        assemblers: Vec<Assembler>,
    ) -> Self {
        let cell =
            |driver, gpu| Cell { driver, gpu, verdict: None, without_kernels: None, loading: 0 };
        let cells = drivers.into_iter().flat_map(|it| gpus.iter().map(move |&gpu| cell(it, gpu)));
        Self { cells: cells.collect(), gpus, assemblers, kernels: 0 }
    }

    /// Adds the builds of one source.
    pub fn add(&mut self, images: &[Image]) -> Result<()> {
        let kernels: BTreeSet<_> =
            images.iter().flat_map(Image::kernels).map(Signature::name).collect();
        self.kernels += kernels.len();
        let is_stub = kernels.is_empty() && images.iter().all(|it| matches!(it, Image::Cubin(_)));
        for cell in self.cells.iter_mut().filter(|cell| cell.exists()) {
            let Cell { driver, gpu, .. } = *cell;
            let mut assemblers = self.assemblers.iter().filter(|_| gpu.is_compiled_by(driver));
            let machine =
                Machine { driver, gpu, assembler: assemblers.find(|it| it.release == driver) };
            let mut loading = BTreeSet::new();
            let mut verdicts = Vec::new();
            for image in images {
                if let Some(trial) = machine.try_image(image)? {
                    loading.extend(trial.loading);
                    verdicts.push(trial.verdict);
                }
            }
            cell.loading += loading.len();
            let worst = if is_stub { &mut cell.without_kernels } else { &mut cell.verdict };
            *worst = worst.take().max(verdicts.into_iter().min());
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let describe = |cell: &Cell| {
            let Verdict { status, is_confirmed, reason } = cell.verdict();
            json!({
                "driver": cell.driver.to_string(),
                "gpu": cell.gpu.to_string(),
                "status": match status {
                    Status::AsIs => "as-is",
                    Status::Fitted => "fitted",
                    Status::Cannot => "cannot",
                    Status::NoMachine => "no-such-machine",
                },
                "confirmed": is_confirmed,
                "reason": reason,
                "kernels": self.kernels,
                "kernels_loading": cell.loading,
            })
        };
        self.cells.iter().map(describe).collect()
    }

    pub fn print(&self, out: &mut impl Write) -> Result<()> {
        let words: Vec<_> = self.cells.iter().map(|cell| self.word(cell)).collect();
        let width = words.iter().map(|(_, word)| word.len()).fold(7, usize::max);
        write!(out, "\ndriver")?;
        self.gpus.iter().try_for_each(|gpu| write!(out, " {gpu:>width$}"))?;
        for (row, words) in self.cells.chunks(self.gpus.len()).zip(words.chunks(self.gpus.len())) {
            write!(out, "\n{:<6}", row[0].driver)?;
            for (colour, word) in words {
                write!(out, " {colour}{word:>width$}{colour:#}")?;
            }
        }
        writeln!(
            out,
            "\n\n*: confirmed by that release's ptxas   -: the driver does not support the GPU"
        )?;
        if self.cells.iter().any(|cell| self.is_partial(cell)) {
            writeln!(out, "N/{0}: N of the {0} kernels load, through a library", self.kernels)?;
        } else if self.kernels > 1 {
            writeln!(out, "wherever it loads, all {} kernels do", self.kernels)?;
        }
        let reasons: BTreeSet<_> =
            self.cells.iter().filter_map(|cell| cell.verdict().reason).collect();
        Ok(reasons.into_iter().try_for_each(|reason| writeln!(out, "no: {reason}"))?)
    }

    fn is_partial(&self, cell: &Cell) -> bool {
        match cell.verdict().status {
            Status::Cannot => cell.loading > 0,
            Status::NoMachine => false,
            Status::AsIs | Status::Fitted => cell.loading < self.kernels,
        }
    }

    /// What a cell shows, after its colour.
    fn word(&self, cell: &Cell) -> (Style, String) {
        let verdict = cell.verdict();
        let (colour, word) = match verdict.status {
            _ if self.is_partial(cell) => (WARNING, format!("{}/{}", cell.loading, self.kernels)),
            Status::AsIs => (GOOD, "as is".into()),
            Status::Fitted => (WARNING, "fitted".into()),
            Status::Cannot => (BAD, "no".into()),
            Status::NoMachine => (FAINT, "-".into()),
        };
        (colour, word + if verdict.is_confirmed { "*" } else { "" })
    }
}
