//! The search, on trees of empty files that are shaped like real installs.

#![cfg(unix)]

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::{Compiler, ErrorKind};

const LINUX: Platform = Platform { is_windows: false, is_arm: false };

fn layouts() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts")
}

/// A machine's files below a temporary folder.
struct Disk(TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("café au lait ").tempdir().unwrap())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    /// Makes each `file` or `link -> target` of a list, below `folder`.
    fn files(self, folder: &str, list: &str) -> Self {
        for line in list.lines().filter(|line| !line.starts_with('#')) {
            let (file, target) = line.split_once(" -> ").unwrap_or((line, ""));
            let file = self.path(folder).join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            match target {
                "" => fs::write(file, "").unwrap(),
                _ => std::os::unix::fs::symlink(target, file).unwrap(),
            }
        }
        self
    }

    fn layout(self, folder: &str, name: &str) -> Self {
        self.files(folder, &fs::read_to_string(layouts().join(format!("{name}.txt"))).unwrap())
    }

    /// In a variable's value, `~` is the temporary folder.
    fn surroundings(&self, platform: Platform, variables: &[(&str, &str)]) -> Surroundings {
        let system = self.0.path().to_owned();
        let expand = |value: &str| value.replace('~', system.to_str().unwrap()).into();
        let variables =
            variables.iter().map(|(name, value)| (name.into(), expand(value))).collect();
        Surroundings { platform, variables, executable: None, loaded: Vec::new(), system }
    }

    fn search(&self, variables: &[(&str, &str)]) -> Toolkits {
        Toolkits::search(&self.surroundings(LINUX, variables))
    }
}

fn summary(toolkit: &Toolkit) -> String {
    let names: Vec<_> = toolkit.components().map(|(name, _)| name.to_string()).collect();
    format!("{} {}", toolkit.release().unwrap(), names.join(" "))
}

fn chosen(toolkits: &Toolkits, driver: &str, gpu: &str) -> String {
    let compiler =
        Compiler::new(driver.parse().unwrap(), gpu.parse().unwrap()).toolkits(toolkits.clone());
    let choice = compiler.choice().unwrap();
    format!("{} {}", choice.toolkit().release().unwrap(), choice.arch())
}

#[test]
fn every_known_layout_resolves() {
    let all = "nvrtc ptxas nvvm headers cudart nvjitlink libdevice cudadevrt";
    let expected = [
        ("arch", "13.0", all),
        ("conda-linux-11.8", "11.8", "nvrtc nvvm cudart libdevice cudadevrt"),
        ("conda-linux-12.9", "12.9", all),
        ("conda-linux-13.1", "13.1", all),
        ("conda-win-11.8", "11.8", "nvrtc nvvm cudart libdevice"),
        ("conda-win-12", "12.9", all),
        ("conda-win-13.0.0", "13.0", all),
        ("conda-win-13", "13.2", all),
        ("debian", "12.4", all),
        ("system-linux-12", "12.9", all),
        ("system-linux-13", "13.0", all),
        ("system-win-12", "12.9", all),
        ("system-win-13", "13.0", all),
        ("wheel-linux-aarch64-cu13", "13.5", "nvrtc headers cudart cudadevrt"),
        ("wheel-linux-cu11", "11.8", "nvrtc ptxas nvvm headers cudart libdevice"),
        ("wheel-linux-cu12", "12.9", all),
        ("wheel-linux-cu13", "13.5", all),
        ("wheel-win-arm64-cu13", "13.5", "nvrtc headers cudart cudadevrt"),
        ("wheel-win-cu11", "11.8", "nvrtc ptxas nvvm headers cudart libdevice"),
        ("wheel-win-cu12", "12.9", all),
        ("wheel-win-cu13", "13.5", all),
        ("wsl2", "", ""),
    ];
    assert_eq!(
        expected.len(),
        layout::names_in(&layouts()).filter(|name| name.ends_with(".txt")).count()
    );
    for (name, release, components) in expected {
        let platform =
            Platform { is_windows: name.contains("-win-"), is_arm: name.contains("64-") };
        let folder = match (name.split('-').next().unwrap(), platform.is_windows) {
            ("conda", _) => "conda",
            ("wheel", true) => "venv/Lib/site-packages",
            ("wheel", false) => "venv/lib/python3.12/site-packages",
            _ => "",
        };
        let disk = Disk::new().layout(folder, name);
        let found = Toolkits::search(
            &disk.surroundings(platform, &[("CONDA_PREFIX", "~/conda"), ("VIRTUAL_ENV", "~/venv")]),
        );
        let summaries: Vec<_> = found.iter().map(summary).collect();
        assert_eq!(summaries.join("; "), format!("{release} {components}").trim(), "{name}");
        for toolkit in found.iter() {
            assert_eq!(toolkit.builtins.len(), 1, "{name}");
            for (_, path) in toolkit.components() {
                let text = path.to_str().unwrap();
                assert!(
                    path.exists() && !text.contains("stubs") && !text.contains(".alt"),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn choice_follows_the_driver_and_the_gpu() {
    let disk = Disk::new().layout("site", "wheel-linux-cu12").layout("site", "wheel-linux-cu13");
    let both = Toolkits::at(disk.path("site"));
    assert_eq!(chosen(&both, "12.2", "sm_86"), "12.9 sm_86");
    assert_eq!(chosen(&both, "13.0", "sm_70"), "12.9 sm_70");
    assert_eq!(chosen(&both, "13.0", "sm_120"), "13.5 sm_120");
    assert_eq!(chosen(&both, "11.8", "sm_86"), "12.9 sm_86");
    assert_eq!(chosen(&both, "14.0", "sm_130"), "13.5 sm_121");
    assert_eq!(chosen(&both, "11.4", "sm_35"), "12.9 sm_50");
}

#[test]
fn install_with_headers_beats_an_earlier_one_without() {
    let bare = "lib/libnvrtc.so.12\nlib/libnvrtc-builtins.so.12.4";
    let disk = Disk::new().files("bare", bare).layout("", "system-linux-12");
    assert_eq!(chosen(&disk.search(&[("CUDA_HOME", "~/bare")]), "12.4", "sm_86"), "12.9 sm_86");
}

#[test]
fn wheels_of_two_releases_in_one_folder_are_told_apart() {
    let disk = Disk::new().layout("site", "wheel-linux-cu11").layout("site", "wheel-linux-cu12");
    let disk = disk.files(
        "site",
        "nvidia_cuda_nvcc_cu11-11.8.89.dist-info/RECORD\nnvidia_cuda_nvcc-13.5.37.dist-info/RECORD",
    );
    let header = disk.path("site/nvidia/cuda_runtime/include/cuda_runtime_api.h");
    fs::write(header, "#define CUDART_VERSION  12090\n").unwrap();
    let found = Toolkits::at(disk.path("site"));
    assert_eq!(
        Vec::from_iter(found.iter().map(summary)),
        ["12.9 nvrtc headers cudart nvjitlink cudadevrt", "11.8 nvrtc ptxas nvvm cudart libdevice"]
    );
    assert!(found.iter().nth(1).unwrap().includes.is_empty());
}

#[test]
fn fix_for_an_old_linker_names_the_linker_in_every_kind_of_install() {
    let site = "env/lib/python3.12/site-packages";
    let old = "nvidia/nvjitlink/lib/libnvJitLink.so.12\nnvidia_nvjitlink_cu12-12.4.127.dist-info/RECORD\n\
               nvidia/cuda_runtime/lib/libcudadevrt.a\nnvidia/cuda_nvrtc/lib/libnvrtc.so.12.9.86";
    let whole = "lib/libnvJitLink.so.12.4.127\nlib/libnvrtc.so.12.9.86\nlib/libcudadevrt.a";
    let alone = "nvidia-nvjitlink-cu12~=12.9.0";
    let both = "nvidia-cuda-runtime-cu12~=12.9 nvidia-nvjitlink-cu12~=12.9";
    for (variable, folder, files, wheels) in [
        ("VIRTUAL_ENV", site, old, alone),
        ("CONDA_PREFIX", site, old, alone),
        ("CUVISE_TOOLKIT", site, old, alone),
        ("CONDA_PREFIX", "env", whole, both),
        ("CUDA_HOME", "env", whole, both),
        ("CUVISE_TOOLKIT", "env", whole, both),
    ] {
        let disk = Disk::new().files(folder, files);
        let compiler = Compiler::new(CudaVersion::new(12, 9), crate::Arch::new(90));
        let compiler = compiler.toolkits(disk.search(&[(variable, "~/env")]));
        let error = compiler.link(&crate::Link::new().ptx("call cudaLaunchDevice")).unwrap_err();
        let must_unset = variable == "CUVISE_TOOLKIT" && folder != site;
        let unset = if must_unset { "unset CUVISE_TOOLKIT; " } else { "" };
        assert_eq!(error.fix(), format!("{unset}pip install {wheels}"), "{variable}");
        assert!(std::error::Error::source(&error).is_some());
    }
}

#[test]
fn search_goes_in_the_documented_order() {
    let folders = ["loaded", "app", "conda", "home", "path", "tools", "libraries", "opt/cuda"];
    let sites = ["venv", "user/.local", "python"]
        .map(|prefix| format!("{prefix}/lib/python3.9/site-packages"));
    let disk =
        folders.iter().fold(Disk::new(), |disk, folder| disk.layout(folder, "conda-linux-13.1"));
    let disk = sites
        .iter()
        .fold(disk, |disk, site| disk.layout(site, "wheel-linux-cu12"))
        .files("", "python/bin/python3");
    let variables = [
        ("VIRTUAL_ENV", "~/venv"),
        ("CONDA_PREFIX", "~/conda"),
        ("CUDA_HOME", "~/home"),
        ("CUDA_PATH", "~/path"),
        ("HOME", "~/user"),
        ("PATH", "~/tools/bin:~/python/bin"),
        ("LD_LIBRARY_PATH", "~/libraries/targets/x86_64-linux/lib"),
    ];
    let mut surroundings = disk.surroundings(LINUX, &variables);
    surroundings.executable = Some(disk.path("app/bin/app"));
    surroundings.loaded =
        vec![disk.path("loaded/lib/libnvrtc.so.13"), disk.path("conda/lib/libm.so.6")];
    let origins = Vec::from_iter(
        Toolkits::search(&surroundings).iter().map(|toolkit| toolkit.origin().to_string()),
    );
    assert_eq!(
        origins.join(", "),
        "process, executable, VIRTUAL_ENV, CONDA_PREFIX, CUDA_HOME, CUDA_PATH, user site, Python, PATH, LD_LIBRARY_PATH, system"
    );
}

#[test]
fn pinned_install_is_the_only_one_even_if_it_is_missing() {
    let disk = Disk::new()
        .layout("", "system-linux-12")
        .layout("venv/lib/python3.9/site-packages", "wheel-linux-cu13");
    let site = "~/venv/lib/python3.9/site-packages";
    for pin in ["~/venv", site, &format!("{site}/nvidia"), &format!("{site}/nvidia/cu13")] {
        let found = disk.search(&[("CUVISE_TOOLKIT", pin)]);
        assert_eq!(
            Vec::from_iter(found.iter().map(Toolkit::release)),
            [Some(CudaVersion::new(13, 5))],
            "{pin}"
        );
        assert!(found.places().iter().all(|place| place.problem().is_none()), "{pin}");
    }
    let compiler = Compiler::new(CudaVersion::new(12, 2), "sm_86".parse().unwrap());
    let error =
        compiler.toolkits(disk.search(&[("CUVISE_TOOLKIT", "~/gone")])).choice().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoToolkit);
    assert!(error.cause().contains("gone, which is not a folder"), "{error}");
    assert!(error.fix().contains("pip install nvidia-cuda-nvrtc-cu12"), "{error}");
}

#[test]
fn dangling_cuda_home_is_named_and_the_search_goes_on() {
    let found =
        Disk::new().layout("", "system-linux-12").search(&[("CUDA_HOME", "~/usr/local/cuda-9")]);
    let problems: Vec<_> = found.places().iter().filter_map(Place::problem).collect();
    assert!(matches!(&problems[..], [one] if one.starts_with("CUDA_HOME is ")), "{problems:?}");
    assert_eq!(found.iter().count(), 1);
}

#[test]
fn debians_cuda_home_stands_for_usr() {
    let found = Disk::new().layout("", "debian").search(&[("CUDA_HOME", "~/usr/lib/cuda")]);
    let toolkits = Vec::from_iter(
        found.iter().map(|toolkit| (toolkit.origin(), toolkit.components().count())),
    );
    assert_eq!(toolkits, [(Origin::CudaHome, 8)]);
}

#[test]
fn pyenv_shims_lead_to_the_selected_python() {
    let disk = Disk::new().files("pyenv", "shims/python");
    let disk =
        disk.layout("pyenv/versions/3.11.9/lib/python3.11/site-packages", "wheel-linux-cu12");
    fs::write(disk.path("pyenv/version"), "3.11\n").unwrap();
    assert_eq!(disk.search(&[("PATH", "~/pyenv/shims")]).iter().count(), 1);
}

#[test]
fn relative_folders_stubs_and_broken_links_are_passed_over() {
    let disk = Disk::new().files("cuda", "lib/libnvrtc.so.12 -> gone\nlib/stubs/libnvrtc.so");
    let variables = [
        ("CUDA_HOME", "."),
        ("CUDA_PATH", "~/cuda"),
        ("LD_LIBRARY_PATH", ":.:~/cuda/lib/stubs"),
        ("PATH", "."),
    ];
    let found = disk.search(&variables);
    assert_eq!(found.iter().count(), 0);
    assert!(found.places().iter().all(|place| place.path().is_absolute()));
}

#[test]
fn every_windows_name_since_cuda_11_tells_its_release() {
    let windows = Platform { is_windows: true, is_arm: false };
    for (name, release) in [
        ("nvrtc64_110_0.dll", "11.0"),
        ("nvrtc64_111_0.dll", "11.1"),
        ("nvrtc64_112_0.dll", "11"),
        ("NVRTC64_120_0.DLL", "12"),
        ("nvrtc64_140_0.dll", "14"),
        ("nvrtc-builtins64_1210.dll", "12.10"),
        ("nvJitLink_130_0.dll", "13"),
        ("cudart64_110.dll", "11"),
        ("cudart64_12.dll", "12"),
    ] {
        assert_eq!(
            component::recognise(name, windows).unwrap().1.unwrap().to_string(),
            release,
            "{name}"
        );
    }
    assert!(component::recognise("nvvm64_33_0.dll", windows).is_some());
}

#[test]
fn hpc_sdk_is_found_with_its_curand() {
    let files = "compilers/bin/nvcc\ncuda/12.4/lib64/libnvrtc.so.12.4.127\n\
                 cuda/12.4/include/cuda_runtime.h\ncuda/11.8/lib64/libnvrtc.so.11.8.89\n\
                 math_libs/12.4/include/curand_kernel.h";
    let settings: [(&str, &[_]); 5] = [
        ("opt/nvidia/hpc_sdk/Linux_x86_64/24.5", &[]),
        ("sdk", &[("NVHPC_ROOT", "~/sdk")]),
        ("sdk", &[("PATH", "~/sdk/compilers/bin")]),
        ("sdk", &[("CUDA_HOME", "~/sdk/cuda")]),
        ("sdk", &[("CUVISE_TOOLKIT", "~/sdk")]),
    ];
    for (folder, variables) in settings {
        let disk = Disk::new().files(folder, files);
        let found = disk.search(variables);
        let summaries = Vec::from_iter(found.iter().map(summary));
        assert_eq!(summaries, ["12.4 nvrtc headers", "11.8 nvrtc"], "{variables:?}");
        assert!(found.iter().next().unwrap().has_folder_of(Headers::Curand));
        assert!(found.places().iter().all(|place| place.problem().is_none()), "{variables:?}");
    }
}
