//! Each `pip install` that an error prints is run in a scratch environment, and mends the error.
//!
//! These need a machine whose system folders have no CUDA toolkit.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use cuvise::toolkit::{Emit, Ir, Link, Program};
use cuvise_sim::Machine;
use tempfile::TempDir;

use crate::{child, link_wheels, source, write};

struct Environment(TempDir);

impl Environment {
    /// A virtual environment with these wheels.
    fn with(wheels: &str) -> Self {
        let environment = Self(tempfile::tempdir().unwrap());
        let pip = environment.0.path().join("tools/pip");
        write(
            &pip,
            "#!/bin/sh\nexec python3 -m pip --python \"$VIRTUAL_ENV/bin/python\" -q \"$@\" --no-compile\n",
        );
        fs::set_permissions(pip, fs::Permissions::from_mode(0o755)).unwrap();
        environment.shell("python3 -m venv --without-pip \"$VIRTUAL_ENV\"");
        if !wheels.is_empty() {
            environment.shell(&format!("pip install {wheels}"));
        }
        environment
    }

    fn shell(&self, line: &str) {
        let path = format!("{}/tools:{}", self.0.path().display(), env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).env("PATH", path).env("VIRTUAL_ENV", self.0.path().join("venv"));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// The fix that `job` prints, unless it succeeds.
    fn fix_for(&self, job: &str) -> Option<String> {
        let mut command = child("fixes::job");
        command
            .env("VIRTUAL_ENV", self.0.path().join("venv"))
            .env("JOB", job)
            .env("CUVISE_CACHE", "off");
        let home = self.0.path().join("cuda");
        command.envs(home.exists().then_some(("CUDA_HOME", &home)));
        let output = command.output().unwrap();
        crate::assert_passes(&output);
        Some(
            String::from_utf8(output.stdout)
                .unwrap()
                .split_once("\n  fix: ")?
                .1
                .lines()
                .next()?
                .into(),
        )
    }

    /// Asserts that `job` fails with a fix that has `expected` for its command, and that it works.
    #[track_caller]
    fn assert_mends(&self, job: &str, expected: &str) {
        let fix = self.fix_for(job).unwrap_or_else(|| panic!("{job} needs no fix"));
        let command = &fix[fix.find("pip install").unwrap_or_else(|| panic!("{job}: {fix}"))..];
        let command = command.split([',', ';']).next().unwrap();
        assert_eq!(command, format!("pip install {expected}"));
        self.shell(command);
        assert_eq!(self.fix_for(job), None, "{job}, after `{command}`");
    }
}

#[test]
#[ignore = "a child process of the tests below"]
fn job() {
    let job = env::var("JOB").unwrap();
    let [task, driver, gpu] = job.split(' ').collect::<Vec<_>>()[..] else { panic!("{job}") };
    let machine = Machine::new(driver, gpu).unwrap();
    machine.stand_in(&format!(".version 7.8\n.target {gpu}\n.visible .entry run() {{ ret; }}"));
    let attempt = || -> cuvise::Result<()> {
        let context = machine.context()?;
        let compiler = context.compiler();
        let empty = Program::new("__global__ void run() {}");
        let link =
            |program: Program| compiler.link(&Link::new().compiled(&compiler.compile(&program)?));
        match task {
            "load" => drop(context.compile(crate::DOUBLE)?),
            "cubin" => drop(compiler.compile(&empty.emit(Emit::Cubin))?),
            "lto" => drop(link(empty.emit(Emit::LtoIr))?),
            "child" => drop(link(source("child_launch.cu").option("-rdc=true"))?),
            "ir" => drop(compiler.compile_ir(&Ir::text(include_str!("source/opaque.ll")))?),
            "assemble" => drop(context.load_ptx(
                ".version 8.3\n.target sm_90\n.address_size 64\n\
                 .visible .entry run() { fence.proxy.tensormap::generic.release.gpu; ret; }",
            )?),
            file => drop(compiler.compile(&source(file).emit(Emit::Ptx))?),
        }
        Ok(())
    };
    if let Err(error) = attempt() {
        println!("{error}");
    }
}

#[test]
fn fixes_lead_from_nothing_to_every_tool_of_cuda_13() {
    let environment = Environment::with("");
    let compiler = "nvidia-cuda-nvrtc~=13.0 nvidia-cuda-runtime~=13.0 nvidia-cuda-crt~=13.0 nvidia-cuda-cccl~=13.0";
    environment.assert_mends("load 13.0 sm_86", compiler);
    environment.assert_mends("curand.cu 13.0 sm_86", "nvidia-curand~=10.4.0");
    environment.assert_mends("ir 13.0 sm_100", "nvidia-nvvm~=13.5.0");
    // This compiler has dropped the GPU.
    let older = "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12 nvidia-cuda-cccl-cu12~=12.5";
    environment.assert_mends("load 13.0 sm_61", older);
}

#[test]
fn fixes_go_with_the_wheels_that_pytorch_installed() {
    let environment =
        Environment::with("nvidia-cuda-nvrtc-cu12==12.4.127 nvidia-cuda-runtime-cu12==12.4.127");
    environment.assert_mends(
        "mma.cu 12.8 sm_86",
        "nvidia-cuda-nvcc-cu12~=12.4.0 nvidia-cuda-cccl-cu12~=12.5.0",
    );
    environment.shell("pip install nvidia-cuda-cccl-cu12==12.4.127.post1");
    environment.assert_mends("../block_sort.cu 12.8 sm_86", "nvidia-cuda-cccl-cu12~=12.5.0");
    environment.assert_mends("curand.cu 12.8 sm_86", "nvidia-curand-cu12");
    environment.assert_mends("lto 12.8 sm_86", "nvidia-nvjitlink-cu12~=12.4.0");
    environment.assert_mends(
        "child 12.8 sm_86",
        "nvidia-cuda-runtime-cu12~=12.9 nvidia-nvjitlink-cu12~=12.9",
    );
    let newer = "nvidia-cuda-nvrtc-cu12~=12.8 nvidia-cuda-runtime-cu12~=12.8 nvidia-cuda-nvcc-cu12~=12.8 \
                 nvidia-cuda-cccl-cu12~=12.8";
    environment.assert_mends("cubin 12.8 sm_120", newer);
}

#[test]
fn fix_for_a_linker_older_than_the_other_wheels_installs_a_newer_linker() {
    let old = "nvidia-nvjitlink-cu12==12.4.127";
    let environment =
        Environment::with("nvidia-cuda-nvrtc-cu12~=12.9.0 nvidia-cuda-runtime-cu12~=12.9.0");
    for job in ["child 12.9 sm_90", "lto 12.9 sm_90"] {
        environment.shell(&format!("pip install {old}"));
        environment.assert_mends(job, "nvidia-nvjitlink-cu12~=12.9.0");
    }
}

#[test]
fn fixes_do_not_ask_for_what_is_installed() {
    let headers = "nvidia-cuda-runtime-cu12==12.2.140 nvidia-cuda-nvcc-cu12==12.2.140 nvidia-cuda-cccl-cu12==12.2.140";
    let environment = Environment::with(headers);
    link_wheels("cu12.0", &["cuda_nvrtc"], &environment.0.path().join("cuda"));
    environment.assert_mends(
        "half.cu 12.2 sm_86",
        "nvidia-cuda-nvrtc-cu12~=12.2.0 nvidia-cuda-cccl-cu12~=12.5.0",
    );
    // The wheel of CCCL that was there has no libcu++.
    assert_eq!(environment.fix_for("standard_cpp.cu 12.2 sm_86"), None);
    environment.assert_mends("assemble 12.2 sm_90", "nvidia-cuda-nvcc-cu12~=12.3");

    fs::remove_dir_all(environment.0.path().join("cuda")).unwrap();
    environment
        .shell("rm \"$VIRTUAL_ENV\"/lib/*/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc-builtins*");
    environment
        .assert_mends("cubin 12.2 sm_86", "--force-reinstall nvidia-cuda-nvrtc-cu12~=12.2.0");
}

#[test]
fn toolkit_outside_the_environment_needs_only_the_wheel_of_curand() {
    let environment = Environment::with("");
    std::os::unix::fs::symlink(crate::install("cu12"), environment.0.path().join("cuda")).unwrap();
    environment.assert_mends("curand.cu 12.2 sm_86", "nvidia-curand-cu12");
}

#[test]
fn fix_for_a_driver_of_cuda_11_installs_that() {
    let wheels = "nvidia-cuda-nvrtc-cu11~=11.1 nvidia-cuda-runtime-cu11~=11.1 nvidia-cuda-nvcc-cu11~=11.1 \
                  nvidia-cuda-cccl-cu11";
    Environment::with("").assert_mends("mma.cu 11.4 sm_86", wheels);
}
