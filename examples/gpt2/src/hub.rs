//! Downloading from the Hugging Face hub, with a progress bar.

use std::path::PathBuf;

use anyhow::{Context, Result};
use hf_hub::progress::{DownloadEvent, FileStatus, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, split_id};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

/// The path of a model's file in the hub client's cache, which it fills if need be.
pub fn download(model: &str, file: &str) -> Result<PathBuf> {
    let style = ProgressStyle::with_template(
        "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left",
    )?;
    let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());

    let (owner, name) = split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    let path = repository.download_file().filename(file).progress(Bar(bar.clone())).send();
    bar.finish_and_clear();
    path.with_context(|| {
        format!(
            "`{model}` is not a folder, and its {file} did not come from the hub: \
             check the name and the network"
        )
    })
}

struct Bar(ProgressBar);

impl Bar {
    /// A bar needs a terminal, so a log or a pipe gets a line for each tenth instead.
    fn advance_to(&self, bytes: u64) {
        let Self(bar) = self;
        let before = bar.position();
        bar.set_position(bytes.max(before));

        let Some(total) = bar.length().filter(|&total| total > 0) else { return };
        let tenths = |bytes: u64| bytes * 10 / total;
        if bar.is_hidden() && tenths(bytes) > tenths(before) {
            let percent = tenths(bytes) * 10;
            eprintln!("downloading {}: {percent}% of {}", bar.message(), DecimalBytes(total));
        }
    }
}

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                // A file from the cache is complete without ever being in progress.
                let arriving = files.iter().filter(|file| file.status == FileStatus::InProgress);
                self.advance_to(arriving.map(|file| file.bytes_completed).sum());
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.advance_to(*bytes_completed);
            }
            DownloadEvent::Complete => {}
        }
    }
}
