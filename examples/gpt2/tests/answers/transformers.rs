//! The tests that run transformers itself.

use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, ensure};
use cuvise_sim::Machine;

use crate::program::{gpt2, printed};
use crate::reference::Reference;
use crate::{name_of, tiny_folder};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/answers");

fn ask(model: &str, prompt: &str, count: usize) -> Result<String> {
    let output = Command::new("python3")
        .arg(format!("{HERE}/reference.py"))
        .args([model, prompt, &count.to_string()])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "reference.py ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// With `CUVISE_RECORD=1`, this renews them.
#[test]
fn recorded_answers_are_those_of_transformers() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    // With the new tokens, that is more positions than a warp has lanes. The test of split
    // characters needs the first three new tokens to differ, and not to be in the prompt.
    let answer = ask(&name_of(&folder), "Seven owls read by lamplight", 8)?;
    let fresh: Reference = serde_json::from_str(&answer)?;
    let path = format!("{HERE}/tiny.json");
    if env::var_os("CUVISE_RECORD").is_some() {
        fs::write(&path, answer)?;
    }
    let recorded: Reference = serde_json::from_str(&fs::read_to_string(path)?)?;
    assert_eq!(recorded.prompt, fresh.prompt);
    assert_eq!(recorded.prompt_tokens, fresh.prompt_tokens);
    assert_eq!(recorded.new_tokens, fresh.new_tokens);
    assert_eq!(recorded.new_text, fresh.new_text);
    // On another CPU, the sixth decimal may round the other way.
    recorded.largest_difference(&fresh.logits, 1e-5).map(drop)
}

/// `GPT2_MODEL` names another model to check.
#[test]
fn real_model_matches_transformers() -> Result<()> {
    let model = env::var("GPT2_MODEL").unwrap_or("distilbert/distilgpt2".into());
    let count = 8;
    let reference: Reference =
        serde_json::from_str(&ask(&model, "The café by the river serves", count)?)?;

    let machine = Machine::new("11.8", "sm_86")?;
    let outcome = reference.check(&machine.context()?, &model);
    machine.finish()?;
    outcome?;

    let text = printed(gpt2(&model, &reference.prompt, count))?;
    assert_eq!(text, format!("{}{}\n", reference.prompt, reference.new_text));
    println!("{model} wrote {text:?}");
    Ok(())
}
