//! Where a model's files come from: a folder, or the Hugging Face hub.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub enum Source {
    Folder(PathBuf),
    Hub(String),
}

impl Source {
    /// The folder called `model` if there is one, else the hub's model of that name.
    pub fn new(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        ensure!(is_hub_name(model), "`{model}` is not a folder, nor a name like `owner/model`");
        Ok(Self::Hub(model.into()))
    }

    /// The path of one file. One from the hub is downloaded, unless it is cached.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                ensure!(path.is_file(), "the folder {} has no {name}", folder.display());
                Ok(path)
            }
            #[cfg(feature = "hub")]
            Self::Hub(model) => crate::hub::download(model, name),
            #[cfg(not(feature = "hub"))]
            Self::Hub(model) => {
                anyhow::bail!("`{model}` is not a folder, and this build lacks the feature `hub`")
            }
        }
    }

    /// The text of one file, without the byte-order mark that some editors add.
    pub fn text(&self, name: &str) -> Result<String> {
        let path = self.file(name)?;
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }
}

fn is_hub_name(model: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    match model.split_once('/') {
        Some((owner, name)) => is_word(owner) && is_word(name),
        None => is_word(model),
    }
}
