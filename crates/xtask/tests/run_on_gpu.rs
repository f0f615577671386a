//! The bundle's `run`, with steps and a holder that stand in for the real ones.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Bash runs this file first, so a link to bash stands in for `programs`.
const HOLDER: &str = r#"
    if [ "${CUVISE_PROGRAM:-}" = holder ]; then
        echo $$ >holder.pid
        echo ready
        exec cat
    fi"#;

/// A step that ignores SIGTERM, and hangs until there is a file `go`.
const HANG: &str = "hang() { trap '' TERM; echo $$ >step.pid; [ -e go ] || exec sleep 20; }";

struct Bundle(TempDir);

impl Bundle {
    fn new(steps: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("a bundle").tempdir().unwrap();
        let path = folder.path();
        fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/run-on-gpu.sh"), path.join("run")).unwrap();
        fs::write(path.join("steps.sh"), format!("{HANG}\nanswers() {{ {steps}; }}")).unwrap();
        fs::write(path.join("holder.sh"), HOLDER).unwrap();
        symlink("/bin/bash", path.join("programs")).unwrap();
        Self(folder)
    }

    fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("exec bash {line}")]);
        command.current_dir(&self.0).env("BASH_ENV", "./holder.sh").env("TMPDIR", self.0.path());
        command
    }

    fn run(&self, line: &str) -> Output {
        self.shell(line).output().unwrap()
    }

    /// Starts a run, and returns once it is inside `hang`.
    fn start(&self) -> Child {
        let child = self.shell("run answers").stdout(Stdio::piped()).spawn().unwrap();
        wait_until(|| self.0.path().join("step.pid").exists());
        child
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn wait_for_end_of(&self, pid_file: &str) {
        // A process that has ended has no program, even before it is reaped.
        let program = format!("/proc/{}/exe", self.read(pid_file).trim());
        wait_until(|| fs::read_link(&program).is_err());
    }
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(10));
        sleep(Duration::from_millis(20));
    }
}

#[test]
fn step_that_hangs_fails_and_the_next_runs() {
    let bundle = Bundle::new("step 1 first hang; step 9 second true");
    assert_eq!(bundle.run("run answers").status.code(), Some(1));
    let results = bundle.read("answers.txt");
    assert!(results.contains("== 1 FAILED (over its limit of 1 s): first"), "{results}");
    assert!(results.contains("== 2 ok"), "{results}");
    bundle.wait_for_end_of("step.pid");
    bundle.wait_for_end_of("holder.pid");
}

#[test]
fn ignored_tests_count_as_skipped() {
    let bundle = Bundle::new(
        "step 9 named echo 'test one ... ignored (it needs sm_90)'
         step 9 counted echo 'test result: ok. 0 passed; 0 failed; 1 ignored; 0 measured'
         step 9 some echo 'test result: ok. 7 passed; 0 failed; 2 ignored; 0 measured'
         step 9 none echo 'test result: ok. 7 passed; 0 failed; 0 ignored; 0 measured'",
    );
    assert!(bundle.run("run answers").status.success());
    let results = bundle.read("answers.txt");
    for wanted in [
        "== 1 skipped: named: (it needs sm_90)",
        "== 2 skipped: counted",
        "skipped: 2 of the tests of step 3, some",
        "2 passed, 3 skipped and 0 failed",
    ] {
        assert!(results.contains(wanted), "{results}");
    }
}

#[test]
fn run_out_of_time_prints_a_command_that_does_the_rest() {
    let bundle = Bundle::new("step 9 first true; step 30 second hang; step 9 third true");
    assert_eq!(bundle.run("run answers 'my file' --seconds 4").status.code(), Some(3));
    fs::write(bundle.0.path().join("go"), "").unwrap();
    assert!(bundle.run(bundle.read("my file").lines().last().unwrap()).status.success());

    let results = bundle.read("my file");
    let verdicts = results.lines().filter_map(|line| line.strip_prefix("== ")?.split(',').next());
    assert_eq!(verdicts.collect::<Vec<_>>(), ["1 ok", "2 ok", "3 ok"], "{results}");
}

#[test]
fn signal_ends_the_step_and_the_holder_and_says_where_to_resume() {
    let bundle = Bundle::new("step 9 first true; step 30 second hang");
    let mut run = bundle.start();
    assert!(bundle.run(&format!("-c 'kill {}'", run.id())).status.success());
    bundle.wait_for_end_of("step.pid");
    bundle.wait_for_end_of("holder.pid");
    let last_line = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap).last();
    assert!(last_line.unwrap().ends_with("--from 2"));
    assert!(!run.wait().unwrap().success());
}

#[test]
fn holder_ends_when_the_run_is_killed() {
    let bundle = Bundle::new("step 15 first hang");
    let mut run = bundle.start();
    run.kill().unwrap();
    run.wait().unwrap();
    bundle.wait_for_end_of("holder.pid");
}

#[test]
fn run_goes_on_at_once_if_the_holder_fails() {
    let bundle = Bundle::new("step 9 first true");
    fs::remove_file(bundle.0.path().join("programs")).unwrap();
    // Waiting out the holder's limit would take all of this time.
    assert!(bundle.run("run answers --seconds 20").status.success());
    assert!(bundle.read("answers.txt").contains("holder: not ready"));
}

#[test]
fn bad_arguments_are_refused_with_the_reason() {
    let bundle = Bundle::new("step 9 first true");
    for (arguments, reason) in [
        ("", "choose answers or speed"),
        ("answers --from", "--from needs a number"),
        ("answers --from 0", "--from needs a number"),
        ("answers --from 2", "there is no step 2: answers has 1"),
        ("answers --seconds soon", "--seconds needs a number"),
        ("answers --form 1", "there is no option '--form'"),
        ("answers file 1", "one argument too many"),
        ("answers no/folder", "cannot write the results"),
    ] {
        let output = bundle.run(&format!("run {arguments}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(message.contains(reason), "{arguments}: {message}");
    }
}
