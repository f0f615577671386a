//! The cubin, fatbin, object and library readers never panic.

#![no_main]

use cuvise_image::internal::find;
use cuvise_image::{Cubin, Fatbin, check_library, check_object};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = (Cubin::parse(input), check_object(input), check_library(input));
    for found in find(input).iter().flatten() {
        let _ = (found.code.summary(), found.code.ptx());
    }
    for entry in Fatbin::parse(input).iter().flat_map(Fatbin::entries) {
        let _ = entry.contents().map(|contents| Cubin::parse(&contents));
    }
});
