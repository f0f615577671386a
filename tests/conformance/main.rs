//! The driver's rules at the raw API. The same probes run on the simulator and, with
//! `--features gpu`, on hardware, and every difference from the expected answer is printed.
//!
//! No probe provokes undefined behaviour. A difference means that the simulator must be corrected.

#![allow(clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]

use std::ffi::CStr;

use cuvise::Driver;
use cuvise_sim::Machine;

macro_rules! code {
    ($api:ident.$name:ident($($arg:expr),*)) => { $api.$name.unwrap()($($arg),*).0 };
}

macro_rules! new {
    ($api:ident.$name:ident($($arg:expr),*)) => {{
        let mut out = std::mem::zeroed();
        assert_eq!(code!($api.$name(&mut out $(, $arg)*)), 0, stringify!($name));
        out
    }};
}

mod clients;
mod planted;
mod resources;
mod work;

const EMPTY: &CStr =
    c".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k() .reqntid 32 { ret; }";

/// A rule, the answer that it should give, and the answer that it gave.
type Row = (&'static str, u32, u32);

#[test]
fn driver_keeps_the_rules() {
    let driver =
        if cfg!(feature = "gpu") { Driver::load() } else { Machine::default().driver() }.unwrap();
    let context = driver.device(0).unwrap().primary_context().unwrap();
    let rows = [work::probe, resources::probe].map(|probe| unsafe { probe(&context) }).concat();
    let differences: Vec<_> = rows
        .iter()
        .filter(|row| row.1 != row.2)
        .map(|(rule, expected, actual)| format!("{rule}: {actual}, not {expected}"))
        .collect();
    println!("{} of {} rules hold on {driver}", rows.len() - differences.len(), rows.len());
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
