//! Running other people's known-answer kernels on the simulator.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cuvise::{ArgList, Launch};
use cuvise_sim::{Kind, Machine};
use serde_json::Value;

/// Instructions whose results may differ in the last bits.
const APPROXIMATE: [&str; 7] =
    ["rcp.approx", "sqrt.approx", "rsqrt", "sin.", "cos.", "lg2.", "ex2."];

fn bytes(case: &Value, key: &str) -> Result<Vec<u8>> {
    let hex = case[key].as_str().unwrap_or_default();
    (0..hex.len() / 2).map(|index| Ok(u8::from_str_radix(&hex[2 * index..][..2], 16)?)).collect()
}

fn launch(machine: &Machine, case: &Value, ptx: &str, len: usize) -> Result<Vec<u8>> {
    let context = machine.context()?;
    let stream = context.stream()?;
    let kernel = context.load_ptx(ptx)?.kernel(case["entry"].as_str().context("no entry")?)?;
    let mut input = stream.to_device(&bytes(case, "input_hex_le")?)?;
    let mut output = stream.zeroed::<u8>(len)?;
    let mut args = ArgList::new();
    let names = case["args"].as_array().context("no args")?;
    for name in names.iter().take(kernel.parameter_sizes().map_or(0, <[_]>::len)) {
        args.push(if name == "input" { input.address() } else { output.address() });
    }
    args.writes(&mut input).writes(&mut output);
    let number = |value: &Value| value.as_u64().unwrap_or(0) as u32;
    let shape = Launch::new(1, [0, 1, 2].map(|axis| number(&case["block"][axis])))
        .shared_memory(number(&case["dynamic_shared_bytes"]));
    // SAFETY: the simulator checks every access.
    unsafe { stream.launch(&kernel, shape, args) }?;
    Ok(stream.to_host(&output)?)
}

fn agrees(actual: &[u8], expected: &[u8], ty: &Value, tolerance: f64) -> bool {
    let floats = |bytes: &[u8]| -> Vec<f64> {
        match ty.as_str() {
            Some("f32") => {
                bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect()
            }
            _ => bytes.as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect(),
        }
    };
    let is_near = |(a, b): (f64, f64)| {
        a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance * b.abs().max(1.0)
    };
    actual == expected
        || (ty == "f32" || ty == "f64")
            && floats(actual).into_iter().zip(floats(expected)).all(is_near)
}

pub fn run(folder: &Path) -> Result<()> {
    let cases: Vec<Value> = serde_json::from_str(&fs::read_to_string(folder.join("cases.json"))?)?;
    let mut wrong = 0;
    let mut refused = 0;
    for case in &cases {
        let name = &case["name"];
        let expected = bytes(case, "expected_hex_le")?;
        let ptx = fs::read_to_string(folder.join(case["file"].as_str().context("no file")?))?;
        // The vectors test arithmetic, and some of them are careless about the rest.
        let machine: Machine = "driver=13.5,gpu=sm_120,races=off,uninitialised=off".parse()?;
        let tolerance = if APPROXIMATE.iter().any(|name| ptx.contains(name)) { 1e-6 } else { 0.0 };
        match launch(&machine, case, &ptx, expected.len()) {
            Ok(actual) if agrees(&actual, &expected, &case["output_type"], tolerance) => {}
            Ok(actual) => {
                wrong += 1;
                println!("{name} is wrong: {actual:02x?}, not {expected:02x?}");
            }
            Err(_) if machine.reports().iter().any(|report| report.kind() == Kind::Internal) => {
                bail!("{name} broke the simulator")
            }
            Err(error) => {
                refused += 1;
                println!("{name} did not run: {error}");
            }
        }
    }
    println!("{} right, {wrong} wrong, {refused} not run", cases.len() - wrong - refused);
    ensure!(wrong == 0 && refused * 20 <= cases.len(), "none may be wrong, and 95% must run");
    Ok(())
}
