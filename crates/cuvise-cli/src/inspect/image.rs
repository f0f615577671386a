//! One build of one source, and how it is shown.

use std::io::Write;

use anyhow::Result;
use cuvise::ptx::internal::cut::Builds;
use cuvise::ptx::{Outline, Parameter, Signature};
use cuvise::{Arch, CudaVersion};
use cuvise_image::internal::Code;
use cuvise_image::{Cubin, Entry, EntryKind};
use serde_json::{Value, json};

use super::provable::Provable;
use crate::style::HEADING;

pub enum Image {
    Ptx(Ptx),
    Cubin(Cubin),
    /// Intermediate code, which no driver loads.
    LtoIr(Arch),
    /// Something that we do not read, and what it is.
    Unread(String),
    /// Something that we would read, and what is wrong with it.
    Damaged(String),
}

pub struct Ptx {
    /// It has one build.
    pub builds: Builds,
    outline: Outline,
    /// Whether no compiler takes the file as it was saved.
    pub needs_cleaning: bool,
}

impl Image {
    /// The builds that `code` holds. Damage is an error only if there is nothing else to show.
    pub fn all_in(code: &Code<'_>, is_among_others: bool) -> Result<Vec<Self>> {
        let alone = match code {
            Code::Text(text) => Self::ptx(text, true),
            Code::Cubin(bytes) => Self::cubin(bytes),
            Code::Unread(what) => return Ok(vec![Self::Unread(what.clone())]),
            Code::Fatbin(fatbin) if fatbin.entries().is_empty() => {
                return Ok(vec![Self::Unread("an empty fatbin".into())]);
            }
            Code::Fatbin(fatbin) => {
                let entries = fatbin.entries().iter().map(Self::entry);
                return Ok(entries.flat_map(Self::or_damaged).collect());
            }
        };
        if is_among_others { Ok(Self::or_damaged(alone)) } else { alone }
    }

    fn or_damaged(images: Result<Vec<Self>>) -> Vec<Self> {
        images.unwrap_or_else(|error| vec![Self::Damaged(error.to_string())])
    }

    fn entry(entry: &Entry<'_>) -> Result<Vec<Self>> {
        match entry.kind() {
            // The PTX in a fatbin is always padded with NULs.
            EntryKind::Ptx => Self::ptx(&entry.contents()?, false),
            EntryKind::Cubin => Self::cubin(&entry.contents()?),
            _ if entry.is_lto_ir() => Ok(vec![Self::LtoIr(entry.arch())]),
            _ => Ok(vec![Self::Unread(format!("code of an unknown kind for {}", entry.arch()))]),
        }
    }

    fn cubin(bytes: &[u8]) -> Result<Vec<Self>> {
        Ok(vec![Self::Cubin(Cubin::parse(bytes)?)])
    }

    fn ptx(bytes: &[u8], counts_cleaning: bool) -> Result<Vec<Self>> {
        let builds = Builds::new([bytes])?.into_each();
        let is_alone = builds.len() == 1;
        let image = |builds: Builds| {
            let text = builds.all()[0].text();
            let needs_cleaning = counts_cleaning && is_alone && text.as_bytes() != bytes;
            Ok(Self::Ptx(Ptx { outline: Outline::parse(text)?, needs_cleaning, builds }))
        };
        builds.into_iter().map(image).collect()
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }

    pub fn kernels(&self) -> &[Signature] {
        match self {
            Self::Ptx(ptx) => ptx.outline.kernels(),
            Self::Cubin(cubin) => cubin.kernels(),
            _ => &[],
        }
    }

    /// `None` for machine code.
    fn provable(&self, kernel: &Signature) -> Option<Provable> {
        let Self::Ptx(ptx) = self else { return None };
        Some(Provable::of(&ptx.builds.all()[0], kernel.name()))
    }

    pub fn to_json(&self, place: &str) -> Value {
        let mut json = match self {
            Self::Cubin(cubin) => json!({
                "kind": "cubin",
                "version": cubin.toolkit().as_ref().map(CudaVersion::to_string),
                "target": cubin.arch().to_string(),
            }),
            Self::Ptx(Ptx { outline, .. }) => {
                let global = |(name, size)| json!({ "name": name, "size": size });
                json!({
                    "kind": "ptx",
                    "version": outline.version().to_string(),
                    "target": outline.target().to_string(),
                    "globals": outline.globals().map(global).collect::<Value>(),
                    "externs": outline.externs().collect::<Value>(),
                })
            }
            Self::LtoIr(arch) => {
                json!({ "kind": "lto-ir", "version": null, "target": arch.to_string() })
            }
            Self::Unread(reason) | Self::Damaged(reason) => {
                json!({ "kind": "unread", "version": null, "target": null, "reason": reason })
            }
        };
        let kernel = |it| kernel_json(it, self.provable(it));
        json["kernels"] = self.kernels().iter().map(kernel).collect();
        json["place"] = Some(place).filter(|place| !place.is_empty()).into();
        json
    }

    pub fn print(&self, out: &mut impl Write, place: &str) -> Result<()> {
        let title = match self {
            Self::Cubin(cubin) => match cubin.toolkit() {
                Some(toolkit) => format!("cubin for {}, from CUDA {toolkit}", cubin.arch()),
                None => format!("cubin for {}", cubin.arch()),
            },
            Self::Ptx(ptx) => format!("PTX {} for {}", ptx.outline.version(), ptx.outline.target()),
            Self::LtoIr(arch) => format!("LTO-IR for {arch}, whose kernels are not listed"),
            Self::Unread(what) => format!("not read: {what}"),
            Self::Damaged(why) => format!("cannot be read: {why}"),
        };
        let place = if place.is_empty() { String::new() } else { format!(" ({place})") };
        writeln!(out, "{HEADING}{title}{HEADING:#}{place}")?;
        for kernel in self.kernels() {
            writeln!(out, "  {}", kernel_line(kernel))?;
            self.provable(kernel).map_or(Ok(()), |it| it.print(out))?;
        }
        if let Self::Ptx(Ptx { outline, .. }) = self {
            outline.globals().try_for_each(|(name, _)| writeln!(out, "  variable {name}"))?;
            outline.externs().try_for_each(|name| writeln!(out, "  needs {name}"))?;
        }
        Ok(())
    }
}

fn kernel_json(kernel: &Signature, provable: Option<Provable>) -> Value {
    let parameter = |it: &Parameter| json!({ "offset": it.offset(), "size": it.size() });
    json!({
        "name": kernel.name(),
        "parameters": kernel.parameters().map(|all| all.iter().map(parameter).collect::<Value>()),
        "max_threads": kernel.max_threads(),
        "required_block": kernel.required_block(),
        "proof": provable.as_ref().map(Provable::to_json),
    })
}

fn kernel_line(kernel: &Signature) -> String {
    let sizes = kernel.parameters().map_or("unknown".into(), |all| {
        all.iter().map(|it| format!("{} B", it.size())).collect::<Vec<_>>().join(", ")
    });
    let bounds = match (kernel.required_block(), kernel.max_threads()) {
        (Some(block), _) => format!(", blocks of {block:?}"),
        (None, Some(threads)) => format!(", up to {threads} threads"),
        (None, None) => String::new(),
    };
    format!("kernel {}({sizes}){bounds}", kernel.name())
}
