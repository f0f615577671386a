//! `cuvise exec`, and the call that does the same. `cargo xtask exec` has clients in C and in Python.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs, ptr};

const CUVISE: &str = env!("CARGO_BIN_EXE_cuvise");

const NEW: &str =
    ".version 9.5\n.target sm_75\n.address_size 64\n.visible .entry nothing() { ret; }\n";

/// `cuvise exec` with these options, and a cache that is deleted with the folder.
fn exec(folder: &Path, options: &[&str]) -> Command {
    let mut command = Command::new(CUVISE);
    command.arg("exec").args(options).arg("--");
    command.env("CUVISE_CACHE", folder.join("cache")).env("TMPDIR", folder);
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Not a test by itself: the others run it as a program that loads `CLIENT_PTX` through the raw driver.
#[test]
#[ignore = "the other tests run it"]
fn client() {
    if env::var_os("CLIENT_INSTALLS").is_some() {
        cuvise_exec::install().unwrap();
        cuvise_exec::install().unwrap();
    }
    let ptx = CString::new(env::var("CLIENT_PTX").unwrap()).unwrap();
    let context = cuvise::Driver::load().unwrap().device(0).unwrap().primary_context().unwrap();
    let _current = context.enter().unwrap();
    let load = context.device().driver().table().cuModuleLoadData.unwrap();
    // SAFETY: the text ends in a NUL, and the pointer is valid for a write.
    let status = unsafe { load(&mut ptr::null_mut(), ptx.as_ptr().cast()) };
    println!("\nstatus {}", status.0);
}

/// Has `command` end in the client. It gives the status of the load, and standard error.
fn load(command: &mut Command, ptx: &str) -> (u32, String) {
    command.arg(env::current_exe().unwrap()).args([
        "client",
        "--exact",
        "--ignored",
        "--nocapture",
    ]);
    let Output { stdout, stderr, .. } = command.env("CLIENT_PTX", ptx).output().unwrap();
    let status = text(&stdout).lines().find_map(|line| line.strip_prefix("status ")?.parse().ok());
    (status.unwrap_or_else(|| panic!("{}", text(&stderr))), text(&stderr))
}

#[test]
fn program_that_fails_with_222_is_rescued_in_silence() {
    let folder = tempfile::tempdir().unwrap();
    let by_itself = || exec(folder.path(), &["--sim=driver=12.2", "--no-fit"]);
    let rescued = (0, String::new());
    assert_eq!(load(&mut by_itself(), NEW), (222, String::new()));
    assert_eq!(load(by_itself().args([CUVISE, "exec", "--"]), NEW), rescued);
    assert_eq!(load(by_itself().env("CLIENT_INSTALLS", ""), NEW), rescued);

    let fitting = || exec(folder.path(), &["--sim=driver=12.2"]);
    assert_eq!(load(fitting().args(["sh", "-c", r#"("$@") & wait"#, "sh"]), NEW), rescued);
    assert_eq!(
        load(exec(folder.path(), &["--sim"]).env("CUVISE_SIM", "driver=11.2"), NEW),
        rescued
    );
}

#[test]
fn each_change_is_listed_once_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let verbose = || exec(folder.path(), &["--sim=driver=12.2", "--verbose"]);
    let listed = format!(
        "cuvise: cuModuleLoadData: fitted PTX of {} bytes to sm_86 and the driver (CUDA 12.2, PTX up to 8.2)\n  \
         .version 9.5 -> 8.2\n",
        NEW.len()
    );
    assert_eq!(load(&mut verbose(), NEW), (0, listed.clone()));
    assert_eq!(
        load(verbose().args([CUVISE, "exec", "--"]).env("CLIENT_INSTALLS", ""), NEW),
        (0, listed)
    );
    assert_eq!(load(&mut verbose(), &NEW.replace("9.5", "8.2")), (0, String::new()));
}

#[test]
fn refusal_and_a_lowered_target_are_always_told() {
    let folder = tempfile::tempdir().unwrap();
    let fitting = || exec(folder.path(), &["--sim=driver=12.2"]);
    let for_hopper = NEW.replace("sm_75", "sm_90");
    let (status, said) = load(&mut fitting(), &for_hopper);
    assert!(status == 0 && said.contains(".target sm_90 -> sm_86 (warning"), "{said}");

    let (status, said) =
        load(&mut fitting(), &for_hopper.replace("ret;", "barrier.cluster.arrive;"));
    assert_eq!(status, 222);
    assert!(
        said.contains("line 4: `barrier.cluster.arrive` needs") && said.contains("\n  fix: "),
        "{said}"
    );
    assert_eq!(said.matches("cannot fit").count(), 1);
}

#[test]
fn status_signals_and_arguments_are_the_programs() {
    let folder = tempfile::tempdir().unwrap();
    let shell =
        |script: &str| exec(folder.path(), &[]).args(["sh", "-c", script]).output().unwrap();
    assert_eq!(shell("exit 42").status.code(), Some(42));
    assert_eq!(shell("kill -TERM $$").status.signal(), Some(libc::SIGTERM));
    assert_eq!(shell("kill -PIPE $$").status.signal(), Some(libc::SIGPIPE));
    let ignoring =
        shell(&format!("trap '' PIPE; '{CUVISE}' exec -- sh -c 'kill -PIPE $$; exit 3'"));
    assert_eq!(ignoring.status.code(), Some(3));
    let closed = shell(&format!("'{CUVISE}' exec -- test -e /dev/fd/0 <&-"));
    assert_eq!(closed.status.code(), Some(1));

    let odd = OsStr::from_bytes(b"a b\xff$HOME");
    let output = exec(folder.path(), &[])
        .args(["printf", "%s|", "--verbose", "", "--"])
        .arg(odd)
        .output()
        .unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"--verbose||--|a b\xff$HOME|"[..], &b""[..])
    );
}

#[test]
fn variables_of_the_user_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = exec(folder.path(), &["--sim"]);
    command.env("GLIBC_TUNABLES", "glibc.malloc.arena_max=2").env("LD_LIBRARY_PATH", "/mine");
    let output = command.args(["printenv", "GLIBC_TUNABLES", "LD_LIBRARY_PATH"]).output().unwrap();
    let values = text(&output.stdout);
    assert!(
        values.contains(":glibc.malloc.arena_max=2\n") && values.ends_with(":/mine\n"),
        "{values}"
    );
}

#[test]
fn program_that_cannot_start_ends_as_in_a_shell() {
    let folder = tempfile::tempdir().unwrap();
    for (options, program, code, message) in [
        (&[][..], "no-such-program", 127, "cannot start no-such-program"),
        (&["--sim"], "driver=12.2", 127, "fix: write settings as `--sim=driver"),
        (&[], "/", 126, "cannot start /"),
        (&["--sim=gpu=abacus"], "true", 1, "no setting `gpu=abacus`"),
        (&["--no-fit"], "true", 2, "--sim"),
    ] {
        let output = exec(folder.path(), options).arg(program).output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(text(&output.stderr).contains(message), "{}", text(&output.stderr));
    }
}

#[test]
fn libraries_are_unpacked_where_the_loader_can_trust_them() {
    let folder = tempfile::tempdir().unwrap();
    let auditor = |cache: &Path| {
        let mut command = exec(folder.path(), &[]);
        let output =
            command.env("CUVISE_CACHE", cache).args(["printenv", "LD_AUDIT"]).output().unwrap();
        (text(&output.stdout).trim().to_owned(), text(&output.stderr))
    };
    let cache = folder.path().join("mémoire cache");
    let (in_cache, said) = auditor(&cache);
    assert!(Path::new(&in_cache).starts_with(&cache) && said.is_empty(), "{said}");
    fs::write(&in_cache, "damaged").unwrap();
    assert_eq!(auditor(&cache), (in_cache.clone(), String::new()));
    assert!(
        Command::new(CUVISE)
            .args(["cache", "clear"])
            .env("CUVISE_CACHE", &cache)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(!Path::new(&in_cache).exists());

    let (elsewhere, said) = auditor(Path::new("off"));
    assert!(Path::new(&elsewhere).starts_with(folder.path()) && said.is_empty(), "{said}");
    for unusable in
        [folder.path().join("a:b"), folder.path().join("long".repeat(60)), "/dev/null/cache".into()]
    {
        assert_eq!(auditor(&unusable), (elsewhere.clone(), String::new()));
    }

    let root = Path::new(&elsewhere).ancestors().nth(2).unwrap();
    fs::set_permissions(root, fs::Permissions::from_mode(0o777)).unwrap();
    let (nothing, said) = auditor(Path::new("off"));
    assert!(nothing.is_empty() && said.contains("another user can write to it"), "{said}");
}

#[test]
fn error_for_a_missing_driver_names_the_simulator() {
    // SAFETY: there is no such library.
    let error = unsafe { cuvise::Driver::open("/no/such/libcuda.so.1") }.unwrap_err();
    assert!(error.fix().contains("`cuvise exec --sim`"), "{error}");
}
