//! The tiny model's logits and tokens, on each machine.

use anyhow::{Context, Result};
use cuvise_sim::Machine;

use crate::reference::Reference;
use crate::{name_of, tiny_folder};

#[test]
fn tiny_model_matches_transformers_on_old_and_new_drivers() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    for driver in ["11.0", "12.2", "13.0"] {
        println!("driver {driver}");
        let machine = Machine::new(driver, "a100")?;
        let outcome = Reference::tiny()?.check(&machine.context()?, &name_of(&folder));
        machine.finish()?;
        outcome.with_context(|| format!("on driver {driver}"))?;
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask gpt2` runs it, with a real assembler in CUVISE_PTXAS"]
fn tiny_model_matches_transformers_with_the_registers_of_a_real_assembler() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    let ptxas = std::env::var("CUVISE_PTXAS")?;
    for gpu in ["t4", "h100"] {
        let machine: Machine = format!("driver=12.9,gpu={gpu},ptxas={ptxas}").parse()?;
        let outcome = Reference::tiny()?.check(&machine.context()?, &name_of(&folder));
        machine.finish()?;
        outcome.with_context(|| format!("on {gpu}"))?;
    }
    Ok(())
}

#[cfg(feature = "gpu")]
#[test]
fn tiny_model_matches_transformers_on_the_gpu() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    let context = cuvise::Driver::load()?.device(0)?.primary_context()?;
    Reference::tiny()?.check(&context, &name_of(&folder))
}
