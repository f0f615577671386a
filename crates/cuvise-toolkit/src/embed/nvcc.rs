//! The toolkit's own compiler, for source that has host code. It needs the host's C++ compiler.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use crate::compiler::Traced;
use crate::reads::mention::{self, Probes};
use crate::reads::{Lookup, Reads, Untraceable};
use crate::source::{Source, spell};
use crate::text::read_text;
use crate::tool::log::refused;
use crate::tool::{folder_with, run};
use crate::{Choice, Compiled, Result};

/// Compiles the file of `source`, and then `more`, to PTX.
pub(super) fn compile(choice: &Choice<'_>, source: &Source, more: &str) -> Result<Traced> {
    let nvcc = choice.toolkit.nvcc().unwrap_or_default();
    let file = source.file.clone().unwrap_or_default();
    let folder = file.parent().unwrap_or(&file);
    let scratch =
        folder_with("more.cu", format!("#include \"{}\"{more}", spell(&file)).as_bytes())?;
    let [ptx, rule, longer] = ["out.ptx", "out.d", "more.cu"].map(|name| scratch.path().join(name));

    // From its own folder, the file has none in `__FILE__`.
    let plain = Path::new(".").join(file.file_name().unwrap_or_default());
    let input = if more.is_empty() { plain } else { longer };
    let mut command = Command::new(&nvcc);
    command.current_dir(folder).args(arguments(choice, source));
    command.arg("-ptx").arg(input).arg("-o").arg(&ptx).args(["-MD", "-MF"]).arg(&rule);

    let start = SystemTime::now();
    let (status, log) = run(&mut command)?;
    if !status.success() {
        let cause = format!(
            "cannot compile {}, which has host code, with nvcc {}",
            source.name, choice.release
        );
        let error = refused(cause, log.contains("Unknown option"), &log);
        let lacks_host = log.contains("host compiler") || log.contains("Cannot find compiler");
        let fix = "install a C++ compiler that this nvcc supports, or name one with `-ccbin`";
        return Err(if lacks_host { error.with_fix(fix) } else { error });
    }
    let compiled = Compiled { ptx: read_text(&ptx)?, ..Compiled::new(choice.release, &log) };
    let files = prerequisites(&read_text(&rule)?).into_iter().map(|path| folder.join(path));
    let reads = reads(&Vec::from_iter(files), source, &choice.toolkit.includes, start);
    Ok(Traced { compiled, reads, toolkit: choice.toolkit.clone() })
}

fn arguments(choice: &Choice<'_>, source: &Source) -> Vec<String> {
    let options = &source.options;
    let mut arguments = options.for_nvcc.clone();
    if options.arch().is_none() {
        arguments.push(format!("-arch=compute_{}", choice.arch().number()));
    }
    if options.value_of(&["std"]).is_none() {
        arguments.push("-std=c++17".into());
    }
    for name in &options.pre_includes {
        let path = Lookup::pre_included(name).find(&options.folders);
        arguments.extend(["-include".into(), path.map_or(name.clone(), |path| spell(&path))]);
    }
    let folders = options.folders.iter().chain(&choice.toolkit.includes);
    // The host's compiler has this one, and needs it to stay last.
    let folders = folders.filter(|folder| *folder != Path::new("/usr/include"));
    arguments.extend(folders.map(|folder| format!("-I{}", folder.display())));
    arguments
}

/// The files that a rule for `make` depends on.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let files = rule.split_once(" : ").map_or("", |(_, files)| files);
    let file = |line: &str| line.trim_end_matches('\\').trim().replace("\\ ", " ");
    files.lines().map(file).filter(|file| !file.is_empty()).map(PathBuf::from).collect()
}

/// nvcc lists the files that it read, and not the names that it sought. So each file may have been
/// sought by its path below any folder, and the user's files are searched for names too.
fn reads(
    files: &[PathBuf],
    source: &Source,
    of_toolkit: &[PathBuf],
    start: SystemTime,
) -> Result<Reads, Untraceable> {
    let beside = source.file.as_deref().and_then(Path::parent);
    let folders = [&source.options.folders, of_toolkit].concat();
    let is_below = |file: &Path, folders: &[PathBuf]| folders.iter().any(|it| file.starts_with(it));
    let is_own = |file: &&PathBuf| {
        let is_near = beside.is_some_and(|folder| file.starts_with(folder));
        let is_given = is_near || is_below(file, &source.options.folders);
        let real = file.canonicalize().unwrap_or_default();
        is_given || !is_of_host(file) && !is_below(file, of_toolkit) && !is_below(&real, of_toolkit)
    };
    let own = Vec::from_iter(files.iter().filter(is_own));
    let texts = own.iter().map(|file| read_text(file).unwrap_or_default().replace("\\\n", ""));
    let texts = Vec::from_iter(texts);
    let definitions = source.options.definitions();
    let probes = Probes::new(texts.iter().chain([&definitions]).map(String::as_str));

    let homes = BTreeSet::from_iter(own.iter().filter_map(|file| file.parent()));
    let mut lookups =
        BTreeSet::from_iter(source.options.pre_includes.iter().map(|it| Lookup::pre_included(it)));
    for (file, text) in own.iter().zip(&texts) {
        let probed =
            probes.in_text(text).map_err(|line| Untraceable::HiddenProbe(line.trim().into()))?;
        let mentions = mention::includes(text).chain(probed).chain(probes.in_macros.clone());
        lookups.extend(mentions.map(|mention| Lookup::new(mention, file.parent())));
    }
    for file in files {
        for name in folders.iter().filter_map(|folder| file.strip_prefix(folder).ok()) {
            let lookup = |beside| Lookup::of(&spell(name), beside);
            lookups.insert(lookup(None));
            let homes = homes.iter().filter(|_| own.contains(&file));
            lookups.extend(homes.map(|home| lookup(Some(home.to_path_buf()))));
        }
    }

    let mut reads = Reads::default();
    let read = files.iter().map(|file| (file.clone(), "file"));
    let sought = lookups.iter().flat_map(|lookup| {
        lookup.candidates(&folders).into_iter().map(|path| (path, lookup.name.as_str()))
    });
    for (path, name) in read.chain(sought) {
        if !reads.add(&path, name, start) {
            return Err(Untraceable::Changed(path));
        }
    }
    Ok(reads)
}

/// Whether a header is one that the host's compiler has on its own path.
pub(super) fn is_of_host(file: &Path) -> bool {
    let folders = ["/usr/include", "/usr/lib", "/usr/local/include"];
    folders.iter().any(|folder| file.starts_with(folder)) || spell(file).contains("/Program Files")
}
