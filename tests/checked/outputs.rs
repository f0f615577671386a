//! Which arguments `capture` takes a kernel to replace.

use cuvise::ptx::internal::check::pure_outputs;

fn outputs(kernel: &str) -> Option<Vec<usize>> {
    pure_outputs(kernels::OUTPUTS.as_bytes(), kernel).map(Vec::from_iter)
}

#[test]
fn argument_that_is_only_written_at_fixed_places_is_a_pure_output() {
    for kernel in ["strided_tanh", "sum_of_varying_length", "through_shared", "asserting"] {
        assert_eq!(outputs(kernel), Some(vec![1]), "{kernel}");
    }
}

#[test]
fn argument_that_is_read_or_written_at_varying_places_is_not() {
    for kernel in [
        "accumulate",
        "total",
        "one_hot",
        "keep_positive",
        "prefix_of_varying_length",
        "mark_first_zero",
    ] {
        assert_eq!(outputs(kernel), Some(vec![]), "{kernel}");
    }
}

#[test]
fn nothing_is_known_of_an_untraced_or_missing_kernel() {
    assert_eq!(outputs("through_loaded_pointer"), None);
    assert_eq!(outputs("absent"), None);
    assert_eq!(pure_outputs(b"not PTX", "one_hot"), None);
}
