//! The program, as a user runs it.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const PTX: &str = ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u8 a, .param .u64 b) .maxntid 64 {\nret;\n}\n";

/// Runs the program in a folder where `in.ptx` holds `input` and `out.ptx` holds "old".
fn cuvise(input: &str, arguments: &str) -> (i32, String, String, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.ptx"), input).unwrap();
    fs::write(folder.path().join("out.ptx"), "old").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuvise"));
    command
        .current_dir(&folder)
        .env("CUVISE_DRIVER", "missing")
        .env("PATH", "")
        .env_remove("CLICOLOR_FORCE");
    let output = command.args(arguments.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
        folder,
    )
}

#[test]
fn fit_writes_ptx_to_stdout_or_a_file_and_changes_to_stderr() {
    let expected = PTX.replace("9.0", "7.8").replace("sm_90", "sm_86");
    let (code, stdout, stderr, _) = cuvise(PTX, "fit in.ptx --driver 11.8 --gpu sm_86");
    assert_eq!((code, &stdout), (0, &expected));
    assert!(stderr.starts_with(".version 9.0 -> 7.8\n.target sm_90 -> sm_86 (warning"), "{stderr}");

    let (code, stdout, _, folder) =
        cuvise(PTX, "fit in.ptx --driver 520.61.05 --gpu 8.6 -o out.ptx");
    assert_eq!(
        (code, stdout, fs::read_to_string(folder.path().join("out.ptx")).unwrap()),
        (0, String::new(), expected)
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn refusal_exits_with_1_and_leaves_the_output_alone() {
    let input = PTX.replace("ret;", "fence.proxy.async;");
    let (code, _, stderr, folder) =
        cuvise(&input, "fit in.ptx --driver 11.8 --gpu sm_90 -o out.ptx");
    assert!(
        code == 1
            && stderr
                .contains("line 5: `fence.proxy.async` needs PTX 8.0\n  fix: update to driver 525"),
        "{stderr}"
    );
    assert_eq!(fs::read_to_string(folder.path().join("out.ptx")).unwrap(), "old");

    let (code, stdout, ..) = cuvise(&input, "fit in.ptx --driver 11.8 --gpu sm_90 --json");
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert!(
        code == 1
            && report["fitted"] == false
            && report["refusal"]["line"] == 5
            && report["refusal"]["construct"] == "fence.proxy.async",
        "{report}"
    );
    assert_eq!(cuvise(PTX, "fit in.ptx --driver 12.2 --gpu sm_86 --policy strict").0, 1);
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in [
        "fit",
        "fit in.ptx --driver new --gpu sm_86",
        "fit in.ptx --driver 12.2 --gpu fast",
        "fit in.ptx --gpu sm_86",
    ] {
        assert_eq!(cuvise(PTX, arguments).0, 2, "{arguments}");
    }
}

#[test]
fn inspect_shows_signatures_and_where_the_file_loads() {
    let (code, stdout, ..) = cuvise(PTX, "inspect in.ptx");
    assert!(
        code == 0
            && stdout.contains("kernel k(1 B, 8 B), up to 64 threads")
            && !stdout.contains('\x1b'),
        "{stdout}"
    );

    let report: Value = serde_json::from_str(
        &cuvise(
            PTX,
            "inspect in.ptx --json --driver 11.0 --driver 13.0 --gpu sm_61 --gpu sm_80 --gpu sm_90",
        )
        .1,
    )
    .unwrap();
    assert_eq!(report["images"][0]["kernels"][0]["parameters"][1]["offset"], 8);
    let statuses: Vec<_> = report["loads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| cell["status"].as_str().unwrap())
        .collect();
    assert_eq!(statuses, ["cannot", "fitted", "no-such-machine", "cannot", "fitted", "as-is"]);
}
