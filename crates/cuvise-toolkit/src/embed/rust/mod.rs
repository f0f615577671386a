//! The PTX of a crate of kernels: checked in and up to date, or else built now.
//!
//! `package` reads its manifest, `compile` has Cargo build it, `lower` makes kernels of what rustc emits, and
//! `stamp` tells whether checked-in PTX still matches. `declaration` keeps the kernels' signatures in that PTX.

mod compile;
pub(super) mod declaration;
mod lower;
mod package;
mod stamp;

use std::path::{Path, PathBuf};

use self::package::Package;
pub(super) use self::package::is_of_kernels;
use self::stamp::Inputs;
use super::cargo::ToCargo;
use crate::text::read_text;
use crate::{Error, ErrorKind, Result};

pub(super) struct Crate<'a> {
    package: Package,
    /// For rustc.
    options: &'a [String],
    /// Where its PTX is checked in.
    pub path: PathBuf,
}

impl<'a> Crate<'a> {
    pub fn read(folder: &Path, options: &'a [String]) -> Result<Self> {
        let package = Package::read(folder)?;
        Ok(Self { path: folder.join(format!("{}.ptx", package.name)), package, options })
    }

    /// The checked-in PTX if it is up to date, or else new PTX, which is built in `scratch`.
    pub fn ptx(&self, scratch: &Path, to_cargo: &mut ToCargo) -> Result<String> {
        let checked_in = self.path.exists().then(|| read_text(&self.path)).transpose()?;
        if let Some(text) = &checked_in {
            to_cargo.paths.insert(self.path.clone());
            if let Some(inputs) = Inputs::if_fresh(text, &self.package, self.options) {
                inputs.watch(&self.package, to_cargo);
                return Ok(stamp::without(text));
            }
        }
        let file = self.path.display();
        let stale =
            checked_in.map(|_| format!("{file} is stale: a source or a dependency has changed"));
        let (ptx, _) = self.build(scratch, to_cargo).map_err(|error| match &stale {
            Some(stale) if error.kind() == ErrorKind::NoToolkit => {
                let cause = format!("{stale}\n  {}", error.cause());
                let fix =
                    format!("{}; then build with CUVISE_CHECK_IN=1 to renew the PTX", error.fix());
                Error::new(ErrorKind::NoToolkit, cause, fix)
            }
            _ => error,
        })?;
        if let Some(stale) = stale {
            to_cargo.warn(&format!("{stale}, so it is not used; CUVISE_CHECK_IN=1 renews it"));
        }
        Ok(ptx)
    }

    /// New PTX with its stamp.
    pub fn stamped(&self, scratch: &Path, to_cargo: &mut ToCargo) -> Result<String> {
        let (ptx, inputs) = self.build(scratch, to_cargo)?;
        Ok(ptx + &inputs.stamp(&self.package, self.options))
    }

    fn build(&self, scratch: &Path, to_cargo: &mut ToCargo) -> Result<(String, Inputs)> {
        let built = compile::compile(&self.package, self.options, scratch)?;
        // Cargo shows the warnings itself, of a crate that the program depends on.
        if !self.package.is_used_by_program() {
            to_cargo.warn(&built.log);
        }
        let ptx = lower::lower(&built.ptx)?;
        to_cargo.paths.extend(built.files.iter().cloned());
        let inputs = Inputs::new(&self.package, &built.files, built.variables);
        inputs.watch(&self.package, to_cargo);
        Ok((ptx, inputs))
    }
}
