//! PTX that rustc has made with no `Embed`. `cargo xtask rust` adds real builds of `foreign/kernels.rs`.

use std::path::PathBuf;
use std::{env, fs};

use cuvise::ptx::Fitter;
use cuvise::ptx::internal::cut::Builds;
use cuvise::{ErrorKind, Launch};

use super::on_each_driver;

/// The same kernels, with each of rustc's habits in brief.
const SKETCH: &str = include_str!("foreign/sketch.ptx");

fn all() -> Vec<String> {
    let folder = env::var_os("CUVISE_RUST_PTX").map(|it| PathBuf::from(it).join("foreign"));
    let built = folder.into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    built.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).chain([SKETCH.into()]).collect()
}

#[test]
fn kernels_run_checked_and_a_panic_is_a_violation() {
    for ptx in all() {
        on_each_driver(&ptx, |stream, library| {
            let mut y = stream.to_device(&Vec::from_iter(0..32_u32))?;
            let swap = library.checked("swap_neighbours")?;
            stream.run(&swap, Launch::new(1, 32), (&mut y, 32_usize))?;
            assert_eq!(stream.to_host(&y)?, Vec::from_iter((0..32).map(|it| it ^ 1)));

            let [a, b] = [b"abcd", b"abce"].map(|it| stream.to_device(it).unwrap());
            let mut same = stream.zeroed::<u32>(5)?;
            let compare = library.checked("compare_starts")?;
            stream.run(&compare, Launch::new(1, 5), (&a, &b, 4_usize, &mut same))?;
            assert_eq!(stream.to_host(&same)?, [1, 1, 1, 1, 0]);
            stream.run(&compare, Launch::new(1, 5), (&a, &b, 3_usize, &mut same))?;
            let error = stream.to_host(&same).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Violation);
            assert!(error.to_string().contains("thread [4, 0, 0]"), "{error}");
            Ok(())
        });
    }
}

#[test]
fn whole_module_loads() {
    for ptx in all() {
        on_each_driver(&ptx, |stream, _| {
            stream.context().load_ptx(&ptx)?.kernel("swap_neighbours").map(drop)
        });
    }
}

#[test]
fn panics_tie_no_kernels_together() {
    for ptx in all() {
        let builds = Builds::new([ptx]).unwrap();
        let build = &builds.all()[0];
        assert!(!build.has_state("swap_neighbours") && !build.has_state("compare_starts"));
    }
}

#[test]
fn header_is_raised_no_further_than_the_instructions_need() {
    let fitter = Fitter::new("12.2".parse().unwrap(), "sm_86".parse().unwrap());
    for (instruction, expected) in [
        ("shfl.bfly.b32 %r0, %r0, 1, 31;", ".version 3.2 .target sm_30"),
        ("shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;", ".version 6.3 .target sm_30"),
        ("match.any.sync.b32 %r0, %r0, -1;", ".version 6.3 .target sm_75"),
        ("cp.async.mbarrier.arrive.shared.b64 [%r0];", ".version 8.2 .target sm_86"),
    ] {
        let ptx =
            format!(".version 3.2 .target sm_30 .entry k() {{ .reg .b32 %r0; {instruction} }}");
        let fitted = fitter.fit(&ptx).unwrap();
        assert!(fitted.text().starts_with(expected), "{}", fitted.text());
    }
}

#[test]
fn driver_refuses_such_a_header_as_it_stands() {
    let context = cuvise_sim::Machine::default().context().unwrap();
    let _entered = context.enter().unwrap();
    for (version, is_taken) in [("3.2", false), ("6.0", true)] {
        let ptx = format!(
            ".version {version} .target sm_30 .address_size 64 .entry k() {{ .reg .b32 %r0; \
             shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; }}\0"
        );
        let load = context.device().driver().table().cuModuleLoadData.unwrap();
        // SAFETY: the text ends in a NUL.
        let status = unsafe { load(&mut std::ptr::null_mut(), ptx.as_ptr().cast()) };
        assert_eq!(status == cuvise::sys::CUresult::CUDA_SUCCESS, is_taken, "{status:?}");
    }
}
