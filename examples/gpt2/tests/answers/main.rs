//! Holds the example against Hugging Face transformers, and tries it on bad input.

#[cfg(feature = "hub")]
mod hub;
mod logits;
mod program;
mod random_model;
mod reference;
#[cfg(feature = "transformers")]
mod transformers;

use anyhow::Result;
use tempfile::TempDir;

use crate::random_model::{RandomModel, TINY};

/// A folder with the tiny model, as `change` leaves it.
fn tiny_folder(change: impl FnOnce(&mut RandomModel)) -> Result<TempDir> {
    let mut model = RandomModel::new(&TINY);
    change(&mut model);
    let folder = tempfile::Builder::new().prefix("petit modèle").tempdir()?;
    model.save(folder.path())?;
    Ok(folder)
}

fn name_of(folder: &TempDir) -> String {
    folder.path().display().to_string()
}
