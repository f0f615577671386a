//! What the check pass says that a kernel reads and writes, which decides where poison goes.

use cuvise::ptx::internal::check::{Footprint, check};
use cuvise::ptx::internal::cut::{Builds, Usage};

const READ: Usage = Usage { reads: true, writes: false };
const WRITE: Usage = Usage { reads: false, writes: true };
const BOTH: Usage = Usage { reads: true, writes: true };

fn footprint(ptx: &str, kernel: &str) -> Footprint {
    let builds = Builds::new([ptx]).unwrap();
    check(&builds.all()[0], &[kernel]).unwrap().plans.remove(0).unwrap().footprint
}

#[test]
fn output_that_is_never_loaded_is_only_written() {
    for kernel in [
        "strided_tanh",
        "through_shared",
        "asserting",
        "one_hot",
        "keep_positive",
        "prefix_of_varying_length",
        "mark_first_zero",
    ] {
        let Footprint { pointers, searched, variables } = footprint(kernels::OUTPUTS, kernel);
        assert_eq!(pointers, [READ, WRITE], "{kernel}");
        assert_eq!(searched, Usage::default(), "{kernel}");
        assert!(variables.is_empty(), "{kernel}");
    }
}

#[test]
fn each_input_is_read() {
    assert_eq!(footprint(kernels::OUTPUTS, "sum_of_varying_length").pointers, [READ, WRITE, READ]);
}

#[test]
fn sum_and_atomic_read_their_output() {
    for kernel in ["accumulate", "total"] {
        assert_eq!(footprint(kernels::OUTPUTS, kernel).pointers, [READ, BOTH], "{kernel}");
    }
}

#[test]
fn loaded_pointer_may_reach_any_view() {
    assert_ne!(footprint(kernels::OUTPUTS, "through_loaded_pointer").searched, Usage::default());
}

#[test]
fn variables_are_those_that_it_names_or_can_find_in_memory() {
    let ptx = ".version 7.0\n.target sm_60\n.address_size 64
.global .u32 input; .global .u32 output; .global .u32 published; .const .u32 factor;
.visible .entry named(.param .u64 table) { .reg .b32 %v, %f; .reg .b64 %a, %b;
    ld.global.u32 %v, [input]; ld.const.u32 %f, [factor]; mul.lo.u32 %v, %v, %f; st.global.u32 [output], %v;
    ld.param.u64 %a, [table]; mov.u64 %b, published; st.global.u64 [%a], %b; }
.visible .entry searched(.param .u64 table) { .reg .b32 %v; .reg .b64 %a;
    ld.global.u32 %v, [input]; ld.param.u64 %a, [table]; ld.global.u64 %a, [%a]; st.global.u32 [%a], %v; }";
    let builds = Builds::new([ptx]).unwrap();
    let plans = check(&builds.all()[0], &["named", "searched"]).unwrap().plans;
    let usages = |index: usize| Vec::from_iter(plans[index].clone().unwrap().footprint.variables);
    let of = |name: &str, usage| (name.to_owned(), usage);
    assert_eq!(usages(0), [of("factor", READ), of("input", READ), of("output", WRITE)]);
    assert_eq!(usages(1), [of("input", READ), of("published", WRITE)]);
}
