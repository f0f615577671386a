//! Fitting, cutting and decoding never panic, and fitting twice equals fitting once.

#![no_main]

use cuvise_ptx::internal::cut::Builds;
use cuvise_ptx::internal::{syntax, typed};
use cuvise_ptx::{Arch, CudaVersion, Fitter, Policy};

const MACHINES: [(CudaVersion, Arch); 4] = [
    (CudaVersion::new(11, 0), Arch::new(52)),
    (CudaVersion::new(11, 8), Arch::new(80)),
    (CudaVersion::new(12, 4), Arch::new(90)),
    (CudaVersion::new(13, 5), Arch::new(120)),
];

fn exercise(input: &[u8]) {
    let (driver, gpu) = MACHINES[input.len() % MACHINES.len()];
    let fitter = Fitter::new(driver, gpu).policy(Policy::AllowPreVolta);
    if let Ok(once) = fitter.fit(input) {
        assert_eq!(fitter.fit(once.text()).unwrap().text(), once.text());
    }
    let Ok(builds) = Builds::new([input]) else { return };
    for build in builds.all() {
        build.kernel_names().for_each(|kernel| drop(build.cut(&builds.family(kernel))));
        let parsed = syntax::Module::parse(build.text()).unwrap();
        let module = typed::Module::new(build.text(), &parsed.items);
        for body in module.functions().filter_map(|function| module.body(function).ok()) {
            body.instructions().for_each(|it| drop((it.memory(), it.read(), it.to_string())));
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise(input));
