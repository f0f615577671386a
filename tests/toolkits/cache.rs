//! The compile cache with a real compiler and many processes.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use cuvise::toolkit::{Cache, Program};

use crate::{DOUBLE, assert_passes, child, compiler, install, is_loaded, run, with_small_files};

fn user(cache: &Path) -> Command {
    let mut command = child("cache::compile_and_run");
    command.env("TOOLKIT_cu12", install("cu12")).env("CACHE", cache);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn limited_user(cache: &Path, signal: libc::sighandler_t) -> Command {
    with_small_files(user(cache), 1024, signal)
}

#[test]
#[ignore = "a child process of the tests below"]
fn compile_and_run() {
    let cache = Cache::at(env::var_os("CACHE").unwrap());
    let compiler = compiler("cu12", "12.2", "sm_86").cache(cache);
    let compiled = compiler.compile(&Program::new(DOUBLE)).unwrap();
    assert_eq!(run(&compiled, "12.2", "run", &[21.0]), [42.0]);
    assert_eq!(is_loaded("libnvrtc"), !compiled.is_cached());
    if let Ok(expected) = env::var("IS_CACHED") {
        assert_eq!(compiled.is_cached().to_string(), expected);
    }
}

#[test]
fn sixteen_processes_share_a_cold_cache() {
    let folder = tempfile::tempdir().unwrap();
    let users: Vec<_> = (0..16).map(|_| user(folder.path()).spawn().unwrap()).collect();
    for user in users {
        assert_passes(&user.wait_with_output().unwrap());
    }
    assert_eq!(Cache::at(folder.path()).usage().entries(), 1);
    assert_passes(&user(folder.path()).env("IS_CACHED", "true").output().unwrap());
}

#[test]
fn process_killed_while_it_writes_leaves_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let killed = limited_user(folder.path(), libc::SIG_DFL).output().unwrap();
    assert_eq!(killed.status.signal(), Some(libc::SIGXFSZ));
    let left = fs::read_dir(folder.path().join("v1")).unwrap();
    assert!(left.map(|file| file.unwrap().metadata().unwrap().len()).any(|bytes| bytes == 1024));

    for is_cached in ["false", "true"] {
        assert_passes(&user(folder.path()).env("IS_CACHED", is_cached).output().unwrap());
    }
}

#[test]
fn full_disk_costs_only_speed() {
    let folder = tempfile::tempdir().unwrap();
    assert_passes(&limited_user(folder.path(), libc::SIG_IGN).output().unwrap());
    assert_eq!(Cache::at(folder.path()).usage().bytes(), 0);
}

#[test]
fn anything_that_changes_the_result_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let header = folder.path().join("value.h");
    let source = "#include <value.h>\n\
                  extern \"C\" __global__ void run(float* data) { *data = VALUE; }";
    let program = Program::new(source).option(format!("-I{}", folder.path().display()));
    let compile = |name, driver, gpu, program: &Program| {
        let cache = Cache::at(folder.path().join("cache"));
        compiler(name, driver, gpu).cache(cache).compile(program).unwrap()
    };
    for (value, is_cached) in [(1.0, false), (1.0, true), (2.0, false), (1.0, true)] {
        fs::write(&header, format!("#define VALUE {value}")).unwrap();
        let compiled = compile("cu12", "12.2", "sm_86", &program);
        assert_eq!(compiled.is_cached(), is_cached);
        assert_eq!(run(&compiled, "12.2", "run", &[0.0]), [value]);
    }
    assert!(!compile("cu12.0", "12.2", "sm_86", &program).is_cached());
    assert!(!compile("cu12", "12.4", "sm_86", &program).is_cached());
    assert!(!compile("cu12", "12.2", "sm_80", &program).is_cached());
    assert!(!compile("cu12", "12.2", "sm_86", &program.option("-DOTHER")).is_cached());
}

#[test]
fn link_is_told_from_a_copy_as_pragma_once_tells_it() {
    const HEADER: &str = "#pragma once\n#ifdef ONCE\n#define TWICE\n#endif\n#define ONCE\n";
    let source = "#include <a.h>\n#include <b.h>\n\
                  extern \"C\" __global__ void run(float* data) {\n#ifdef TWICE\n*data = 2;\n#endif\n}";
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = ["a.h", "b.h"].map(|name| folder.path().join(name));
    fs::write(&a, HEADER).unwrap();
    let program = Program::new(source).option(format!("-I{}", folder.path().display()));
    let result = |cache: &str| {
        let cache = Cache::at(folder.path().join(cache));
        let compiled = compiler("cu12", "12.2", "sm_86").cache(cache).compile(&program).unwrap();
        run(&compiled, "12.2", "run", &[1.0])
    };
    std::os::unix::fs::symlink(&a, &b).unwrap();
    assert_eq!(result("cache"), [1.0]);
    fs::remove_file(&b).unwrap();
    fs::write(&b, HEADER).unwrap();
    assert_eq!(result("cache"), [2.0]);
    fs::remove_file(&b).unwrap();
    fs::hard_link(&a, &b).unwrap();
    assert_eq!(result("cache"), result("fresh"));
}
