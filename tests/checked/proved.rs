//! How many kernels are proved completely, with their authors' launch shapes and exact lengths.

use fastrand::Rng;

use crate::ordinary;
use crate::real::{self, Real};
use crate::trial::{Side, Way};

/// A kernel counts as proved only if each of so many launches is.
const LAUNCHES: usize = 12;

/// Prints why each kernel that is not proved is not, and gives their names.
pub fn unproved<'k>(title: &str, kernels: &'k [Real]) -> Vec<&'k str> {
    let mut names = Vec::new();
    for (seed, kernel) in kernels.iter().enumerate() {
        let mut side = Side::new(Way::Checked);
        let random = &mut Rng::with_seed(seed as u64);
        let mut proofs = (0..LAUNCHES).map(|_| side.proof(&kernel.case(random)));
        if let Some(proof) = proofs.find(|proof| !proof.is_complete()) {
            proof.to_string().lines().take(2).for_each(|line| println!("{line}"));
            names.push(kernel.name.as_str());
        }
    }
    println!("{title}: {} of {} are proved", kernels.len() - names.len(), kernels.len());
    names
}

#[test]
fn gpt2_kernels_that_load_no_index_are_proved() {
    assert_eq!(unproved("GPT-2's kernels", &ordinary::gpt2()), [""; 0]);
}

#[test]
fn matrix_products_and_tritons_kernels_are_proved() {
    assert_eq!(unproved("tiled kernels", &real::tiled()), [""; 0]);
}

/// That one stays in bounds only because its block is a power of two.
#[test]
fn ordinary_kernels_are_proved_but_for_an_interleaved_reduction() {
    assert_eq!(unproved("ordinary kernels", &ordinary::all()), ["sum_tree_static"]);
}

#[cfg(feature = "toolkits")]
#[test]
fn four_in_five_of_candles_kernels_that_load_no_index_are_proved() {
    let kernels = crate::candle::all_with_no_loaded_index();
    let unproved = unproved("candle's kernels", &kernels);
    assert!(5 * unproved.len() <= kernels.len());
    let has_other_excuse = |name: &&str| {
        ["mul_mat", "dequantize_mul_mat", "col2im", "usin", "ucos"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    assert!(unproved.iter().all(has_other_excuse), "{unproved:?}");
}
