//! What the fuzzer has found, each reduced to its cause.

use cuvise_ptx::{Arch, CudaVersion, Fitter, RefusalKind};

#[test]
fn fraction_in_a_function_attribute_is_refused() {
    let ptx = ".version 7.0\n.target sm_70\n.entry k() .maxntid .8 { ret; }";
    let refusal = Fitter::new(CudaVersion::new(11, 0), Arch::new(70)).fit(ptx).unwrap_err();
    assert_eq!((refusal.kind(), refusal.line()), (RefusalKind::Malformed, Some(3)));
}
