//! Fitting never panics, and fitting twice equals fitting once.

#![no_main]

use cuvise_ptx::{Arch, CudaVersion, Fitter, Policy};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (driver, gpu) = [((11, 0), 52), ((11, 8), 80), ((12, 4), 90), ((13, 5), 120)][input.len() % 4];
    let fitter = Fitter::new(CudaVersion::new(driver.0, driver.1), Arch::new(gpu)).policy(Policy::AllowPreVolta);
    if let Ok(once) = fitter.fit(input) {
        assert_eq!(fitter.fit(once.text()).unwrap().text(), once.text());
    }
});
