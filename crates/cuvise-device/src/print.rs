//! Printing from a kernel. `Embed` reads the format when it builds, and calls the driver's `printf`.

/// Prints from a kernel, as `std`'s does. The text appears when the host next waits for the launch.
///
/// ```
/// use cuvise_device::{global_index, kernel, println};
///
/// #[kernel]
/// pub fn show(x: &[f32]) {
///     let i = global_index().x;
///     println!("x[{i:2}] is {:.3}", x[i]);
/// }
/// # fn main() {}
/// ```
///
/// It takes up to 32 numbers, `bool`s and constant strings, with a constant width and precision. `Embed` refuses
/// anything else, and padding that C's `printf` lacks, such as a centred number. Floats look as they do in C: `nan`,
/// `1.5e+20`, and with no precision up to 7 digits, or 15 for an `f64`. On the CPU, nothing is printed.
#[doc(alias = "printf")]
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($format:tt)*) => { $crate::internal::print(::core::format_args!($($format)*), true) };
}

/// [`println!`] with no newline at the end.
#[macro_export]
macro_rules! print {
    ($($format:tt)*) => { $crate::internal::print(::core::format_args!($($format)*), false) };
}
