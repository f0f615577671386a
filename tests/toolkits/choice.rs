//! Searching as a program does, with two installs that the environment points to.

use std::fs;

use cuvise::toolkit::Compiler;

use crate::{DOUBLE, assert_passes, child, install, is_loaded, run_on, simulated};

#[test]
fn install_that_suits_driver_and_gpu_is_chosen() {
    for (first, second) in [("cu12", "cu13"), ("cu13", "cu12")] {
        let venv = tempfile::tempdir().unwrap();
        let python = venv.path().join("lib/python3.12");
        fs::create_dir_all(&python).unwrap();
        std::os::unix::fs::symlink(install(first), python.join("site-packages")).unwrap();

        let mut command = child("choice::with_both_installed");
        command.env("VIRTUAL_ENV", venv.path()).env("CUDA_HOME", install(second));
        assert_passes(&command.env("XDG_CACHE_HOME", venv.path()).output().unwrap());
    }
}

#[test]
#[ignore = "a child process of the test above"]
fn with_both_installed() {
    let before: Vec<_> = std::env::vars_os().collect();
    for (driver, gpu, major) in
        [("12.2", "sm_86", 12), ("13.0", "sm_70", 12), ("13.0", "sm_120", 13)]
    {
        let compiler = Compiler::new(driver.parse().unwrap(), gpu.parse().unwrap());
        assert_eq!(compiler.choice().unwrap().toolkit().release().unwrap().major(), major);

        let context = simulated(driver, gpu);
        let module = context.compile(DOUBLE).unwrap();
        assert_eq!(run_on(&module, &context, "run", &[21.0]), [42.0]);
    }
    assert_eq!(before, std::env::vars_os().collect::<Vec<_>>());
    assert!(!is_loaded("libcuda.so"));
}
