//! The program, as a user runs it.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const PTX: &str = ".version 9.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u8 a, .param .u64 b) .maxntid 64 {\nret;\n}\n";

/// Runs the program in a folder where `in.ptx` holds `input` and `out.ptx` holds "old".
fn cuvise(input: impl AsRef<[u8]>, arguments: &str) -> (i32, String, String, TempDir) {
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
#[cfg(unix)]
fn output_goes_through_a_link_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let elsewhere = tempfile::tempdir().unwrap();
    let file = elsewhere.path().join("private.ptx");
    let link = elsewhere.path().join("link.ptx");
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    let fit = format!("fit in.ptx --driver 13.0 --gpu sm_90 -o {}", link.display());
    assert_eq!(cuvise(PTX, &fit).0, 0);
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().contains(".entry k"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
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

#[test]
fn inspect_says_which_kernels_can_be_proved_and_what_is_in_the_way() {
    let kernel = |name: &str, code: &str| {
        format!(
            ".visible .entry {name}(.param .u64 x, .param .u32 n) {{ .reg .pred %p; .reg .b32 %i, %n; \
             .reg .b64 %a; ld.param.u64 %a, [x]; ld.param.u32 %n, [n]; mov.u32 %i, %tid.x; {code} \
             mad.wide.u32 %a, %i, 4, %a; st.global.u32 [%a], 1; ret; }}\n"
        )
    };
    let ptx = [
        ".version 7.3\n.target sm_70\n.address_size 64\n".into(),
        kernel("plain", ""),
        kernel("scatter", "ld.global.u32 %i, [%a];"),
        kernel("optional", "setp.eq.u32 %p, %n, 0; @%p ret; ld.global.u32 %i, [%a];"),
        kernel("hinted", "prefetch.global.L2 [%a];"),
        kernel("stack", "alloca.u64 %a, 16;"),
    ]
    .concat();
    let (code, stdout, ..) = cuvise(&ptx, "inspect in.ptx");
    let loaded = "keeps these tests:\n      PTX line 5: `st.global.u32`: its address depends on what is loaded";
    assert!(code == 0 && stdout.contains(loaded), "{stdout}");

    let report: Value = serde_json::from_str(&cuvise(&ptx, "inspect in.ptx --json").1).unwrap();
    let kernels = report["images"][0]["kernels"].as_array().unwrap();
    let statuses = Vec::from_iter(kernels.iter().map(|it| it["proof"]["status"].as_str().unwrap()));
    let all =
        ["provable", "keeps-tests", "provable-if-skipped", "provable-without-hints", "refused"];
    assert_eq!(statuses, all);
    assert_eq!(kernels[1]["proof"]["tests"][0]["line"], 5);
}

/// `new` needs CUDA 12, and so does a function that no kernel calls.
const SEVERAL: &str = ".version 9.0\n.target sm_90\n.address_size 64
.func helper() { ret; }
.visible .func exported() { ret; }
.visible .entry first() { call helper; }
.visible .entry new() { fence.proxy.async; }
.visible .entry last() { ret; }
";

const OLD_MACHINE: &str = "--driver 11.8 --gpu sm_90";

fn fit(input: impl AsRef<[u8]>, options: &str) -> (i32, String, String, TempDir) {
    cuvise(input, &format!("fit in.ptx {options} {OLD_MACHINE}"))
}

/// Which of the functions of [`SEVERAL`] a text has.
fn functions(text: &str) -> Vec<&'static str> {
    let names = ["helper", "exported", "first", "new", "last"];
    names.into_iter().filter(|name| text.contains(&format!(" {name}()"))).collect()
}

#[test]
fn fit_keeps_only_the_kernels_that_are_named() {
    let (code, stdout, ..) = fit(SEVERAL, "--kernel last --kernel first");
    assert_eq!((code, functions(&stdout)), (0, vec!["helper", "first", "last"]));
    assert_eq!(stdout.lines().nth(7), SEVERAL.lines().nth(7));

    let (code, _, stderr, _) = fit(SEVERAL, "--kernel new");
    assert!(code == 1 && stderr.contains("line 7: `fence.proxy.async` needs PTX 8.0"), "{stderr}");
    let (code, _, stderr, _) = fit(SEVERAL, "--kernel frist");
    assert!(code == 1 && stderr.contains("nearest are `first`"), "{stderr}");
}

#[test]
fn fit_can_leave_out_and_list_what_is_unfit() {
    let (code, _, stderr, _) = cuvise(SEVERAL, &format!("fit in.ptx {OLD_MACHINE}"));
    assert!(
        code == 1 && stderr.contains("stops `new`") && stderr.contains("--skip-unfit"),
        "{stderr}"
    );

    let (code, stdout, stderr, _) = fit(SEVERAL, "--skip-unfit");
    assert_eq!((code, functions(&stdout)), (0, vec!["helper", "exported", "first", "last"]));
    assert!(
        stderr.contains("left out `new`: line 7: `fence.proxy.async` needs PTX 8.0"),
        "{stderr}"
    );

    let stdout = fit(SEVERAL, "--skip-unfit --kernel new --kernel last --json").1;
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(functions(report["ptx"].as_str().unwrap()), ["last"]);
    assert!(
        report["left_out"][0]["kernel"] == "new" && report["left_out"][0]["refusal"]["line"] == 7
    );

    assert_eq!(fit(SEVERAL, "--skip-unfit --kernel new").0, 1, "nothing would be left");
    let unfit_function = SEVERAL.replace(".entry new", ".func new");
    assert!(fit(unfit_function, "--skip-unfit").2.contains("left out the function `new`: line 7"));
}

#[test]
fn inspect_counts_the_kernels_that_load() {
    let stdout = cuvise(SEVERAL, "inspect in.ptx --driver 11.8 --driver 12.2 --gpu sm_90").1;
    assert!(stdout.contains("11.8       2/3\n12.2    fitted"), "{stdout}");

    let stdout = cuvise(SEVERAL, &format!("inspect in.ptx --json {OLD_MACHINE}")).1;
    let cell = &serde_json::from_str::<Value>(&stdout).unwrap()["loads"][0];
    assert!(cell["status"] == "cannot" && cell["kernels"] == 3 && cell["kernels_loading"] == 2);
}

/// A fatbin for sm_90 with one entry of this kind: 1 is PTX, 2 a cubin and 8 LTO-IR.
fn fatbin(kind: u64, contents: &str) -> Vec<u8> {
    let len = contents.len() as u64;
    let words = [0x0010_0001_ba55_ed50, 64 + len, 64 << 32 | kind, len, 0, 90 << 32, 0, 0, 0, 0];
    [&words.map(u64::to_le_bytes).concat(), contents.as_bytes()].concat()
}

#[test]
fn no_fatbin_of_a_section_is_skipped_in_silence() {
    let section = [fatbin(1, PTX), fatbin(8, ""), fatbin(1, SEVERAL)].concat();
    let (code, stdout, ..) = cuvise(&section, &format!("inspect in.ptx {OLD_MACHINE}"));
    for words in ["kernel k(", "LTO-IR for sm_90", "(fatbin 3)", "kernel last(", "3/4"] {
        assert!(code == 0 && stdout.contains(words), "{words}: {stdout}");
    }

    let (code, stdout, stderr, _) = fit(&section, "--kernel last");
    assert_eq!((code, functions(&stdout)), (0, vec!["last"]));
    assert!(stderr.contains("(fatbin 2) has no PTX, only LTO-IR"), "{stderr}");

    let twice = [fatbin(1, PTX), fatbin(1, PTX)].concat();
    assert!(fit(twice, "--kernel k").2.contains("(fatbin 2) has another `k`"));

    let (code, _, stderr, folder) = fit(&section, "--skip-unfit -o out.ptx");
    assert!(code == 1 && stderr.contains("2 modules"), "{stderr}");
    assert_eq!(fs::read_to_string(folder.path().join("out.ptx")).unwrap(), "old");

    let (code, .., folder) = fit(&section, "--skip-unfit -o all/");
    let read = |name| fs::read_to_string(folder.path().join("all").join(name)).unwrap();
    assert!(code == 0 && read("in.1.ptx").contains(" k(") && read("in.2.ptx").contains(" last("));
}

#[test]
fn checked_adds_tests_and_names_what_it_cannot_check() {
    let ptx = ".version 7.3\n.target sm_70\n.address_size 64\n\
        .entry store(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.global.u32 [a], 1; ret; }\n\
        .entry grow() { .reg .b64 a; alloca.u64 a, 8; ret; }\n";
    let (code, stdout, ..) = fit(ptx, "--checked --kernel store");
    assert!(code == 0 && stdout.contains("$ck_block") && !stdout.contains("grow"), "{stdout}");

    let (code, _, stderr, _) = fit(ptx, "--checked");
    assert!(code == 1 && stderr.contains("line 5: `alloca.u64` cannot be checked"), "{stderr}");

    let (code, stdout, stderr, _) = fit(ptx, "--checked --skip-unfit");
    assert!(
        code == 0 && stdout.contains("$ck_block") && stderr.contains("left out `grow`"),
        "{stderr}"
    );
}

#[test]
fn damaged_image_is_named_and_the_rest_is_still_shown() {
    let section = [fatbin(2, "\x7fELF"), fatbin(1, PTX)].concat();
    let (code, stdout, stderr, _) = cuvise(section, "inspect in.ptx");
    assert!(stdout.contains("cannot be read") && stdout.contains("kernel k("), "{stdout}");
    assert!(code == 1 && stderr.contains("1 of the images"), "{stderr}");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_is_closed_or_full_is_no_panic() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.ptx"), PTX.trim_end()).unwrap();
    let full = || std::process::Stdio::from(fs::File::create("/dev/full").unwrap());
    let closed = || std::process::Stdio::from(std::io::pipe().unwrap().1);
    let fit = "fit in.ptx --driver 11.8 --gpu sm_86";
    for arguments in [fit, &format!("{fit} --json"), "inspect in.ptx", "doctor", "cache"] {
        let code = |stdout, stderr| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_cuvise"));
            command.current_dir(&folder).env_clear().env("CUVISE_DRIVER", "missing");
            command.args(arguments.split(' ')).stdout(stdout).stderr(stderr);
            command.output().unwrap().status.code()
        };
        let open = std::process::Stdio::piped;
        assert_eq!(code(full(), full()), Some(1), "{arguments}");
        assert_eq!(code(closed(), closed()), Some(0), "{arguments}");
        assert_eq!(code(open(), full()), Some(0), "{arguments}");
        assert_eq!(code(open(), closed()), Some(0), "{arguments}");
    }
}
