//! `doctor`, `compile` and `cache` on a machine with no driver and no working toolkit.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

/// Runs the program in `folder`, with `variable` naming that folder's `install`.
fn cuvise(folder: &Path, variable: &str, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuvise"));
    command.current_dir(folder).env_clear().env("CUVISE_DRIVER", "missing");
    command.env("CUVISE_CACHE", folder.join("cache")).env(variable, folder.join("install"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

#[test]
fn doctor_names_a_cuda_home_that_points_nowhere() {
    let folder = tempfile::tempdir().unwrap();
    let (code, report) = cuvise(folder.path(), "CUDA_HOME", "doctor");
    assert_eq!(code, 0);
    assert!(report.contains(&folder.path().join("install").display().to_string()), "{report}");
    assert!(report.contains("set CUDA_HOME"), "{report}");
    let (_, verbose) = cuvise(folder.path(), "CUDA_HOME", "doctor --verbose");
    assert!(verbose.lines().count() > report.lines().count());
}

#[test]
#[cfg(target_os = "linux")]
fn doctor_lists_an_install_and_reports_that_it_does_not_load() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let nvrtc = root.join("install/lib64/libnvrtc.so.12");
    fs::create_dir_all(nvrtc.parent().unwrap()).unwrap();
    fs::write(&nvrtc, "not a library").unwrap();

    let (code, report) = cuvise(&root, "CUVISE_TOOLKIT", "doctor --json --driver 12.2");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((code, &report["driver"]), (0, &Value::Null));
    let toolkit = &report["toolkits"][0];
    assert_eq!(toolkit["origin"], "CUVISE_TOOLKIT");
    assert_eq!(toolkit["root"], json!(root.join("install")));
    assert_eq!(toolkit["components"], json!({ "nvrtc": nvrtc }));
    assert!(report["problems"].to_string().contains("libnvrtc.so.12"), "{report}");
}

#[test]
fn compile_without_a_toolkit_says_what_to_install_and_keeps_the_output() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.cu"), "__global__ void k() {}").unwrap();
    fs::write(folder.path().join("k.ptx"), "old").unwrap();
    let arguments = "compile k.cu --driver 12.2 --gpu sm_86 --emit ptx -o k.ptx";
    let (code, text) = cuvise(folder.path(), "CUVISE_TOOLKIT", arguments);
    assert_eq!(code, 1);
    assert!(text.contains("pip install nvidia-cuda-nvrtc-cu12"), "{text}");
    assert_eq!(fs::read_to_string(folder.path().join("k.ptx")).unwrap(), "old");
}

#[test]
fn clearing_the_cache_leaves_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let entry = folder.path().join("cache/v1");
    let other = folder.path().join("cache/notes.txt");
    fs::create_dir_all(&entry).unwrap();
    fs::write(entry.join("ab".repeat(32)), "12345").unwrap();
    fs::write(&other, "mine").unwrap();
    let usage = |arguments| {
        let usage: Value =
            serde_json::from_str(&cuvise(folder.path(), "CUDA_HOME", arguments).1).unwrap();
        (usage["entries"].as_u64().unwrap(), usage["bytes"].as_u64().unwrap())
    };
    assert_eq!(usage("cache --json"), (1, 5));
    assert_eq!(usage("cache clear --json"), (0, 0));
    assert!(other.exists());
}
