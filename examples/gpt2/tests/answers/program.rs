//! The program as a user runs it, on good input and on bad.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use cuvise::ErrorKind;
use cuvise_sim::Machine;
use safetensors::Dtype;
use serde_json::json;

use crate::random_model::TINY;
use crate::reference::Reference;
use crate::{name_of, tiny_folder};

pub fn gpt2(model: &str, prompt: &str, count: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.args(["--model", model, "--tokens", &count.to_string(), prompt]);
    command
}

/// The standard output of a run that must succeed, and say where it ran.
pub fn printed(mut command: Command) -> Result<String> {
    let output = command.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && errors.contains("Running on the "), "{errors}");
    Ok(String::from_utf8(output.stdout)?)
}

/// The run must end with an error that has these words. A panic has another exit code.
pub fn refuses(mut command: Command, words: &str) -> Result<()> {
    let output = command.output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.code() == Some(1), "it ended with {}:\n{errors}", output.status);
    ensure!(errors.contains(words), "the message lacks `{words}`:\n{errors}");
    Ok(())
}

/// What the tiny model makes of the reference's prompt.
fn expected_output(reference: &Reference) -> String {
    // The program holds back a character whose last bytes have not come.
    let text = reference.new_text.trim_end_matches(char::REPLACEMENT_CHARACTER);
    format!("{}{text}\n", reference.prompt)
}

#[test]
fn prints_what_transformers_generates() -> Result<()> {
    let reference = Reference::tiny()?;
    let folder = tiny_folder(|_| {})?;
    for flags in [&[][..], &["--direct"]] {
        let mut command = gpt2(&name_of(&folder), &reference.prompt, reference.new_tokens.len());
        command.args(flags);
        assert_eq!(printed(command)?, expected_output(&reference));
    }
    Ok(())
}

#[test]
fn takes_names_without_a_prefix_and_a_config_saved_on_windows() -> Result<()> {
    let reference = Reference::tiny()?;
    let folder = tiny_folder(|model| {
        let tensors = model.tensors.clone().into_iter();
        model.tensors = tensors.map(|(name, it)| (name.replace("transformer.", ""), it)).collect();
    })?;
    let path = folder.path().join("config.json");
    fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path)?.replace('\n', "\r\n")))?;
    let command = gpt2(&name_of(&folder), &reference.prompt, reference.new_tokens.len());
    assert_eq!(printed(command)?, expected_output(&reference));
    Ok(())
}

#[test]
fn joins_a_character_from_two_tokens_and_stops_at_the_end_of_text() -> Result<()> {
    let reference = Reference::tiny()?;
    let folder = tiny_folder(|model| {
        // The model's first three choices now mean the two bytes of é, and the end.
        for (&token, byte) in reference.new_tokens.iter().zip("é".bytes()) {
            model.token_bytes.swap(token as usize, byte.into());
        }
        model.config["eos_token_id"] = reference.new_tokens[2].into();
    })?;
    let command = gpt2(&name_of(&folder), &reference.prompt, reference.new_tokens.len());
    assert_eq!(printed(command)?, format!("{}é\n", reference.prompt));
    Ok(())
}

#[test]
fn missing_folder_or_file_is_named() -> Result<()> {
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        let folder = tiny_folder(|_| {})?;
        fs::remove_file(folder.path().join(file))?;
        refuses(gpt2(&name_of(&folder), "a", 1), &format!("has no {file}"))?;
    }
    refuses(gpt2("./nowhere", "a", 1), "`./nowhere` is not a folder, nor a name")
}

#[test]
fn file_that_is_cut_short_is_named() -> Result<()> {
    for (file, words) in [
        ("config.json", "cannot use config.json"),
        ("tokenizer.json", "cannot use tokenizer.json"),
        ("model.safetensors", "model.safetensors is cut short"),
    ] {
        let folder = tiny_folder(|_| {})?;
        let path = folder.path().join(file);
        let whole = fs::read(&path)?;
        for len in [0, 5, whole.len() - 1] {
            fs::write(&path, &whole[..len])?;
            refuses(gpt2(&name_of(&folder), "a", 1), words)?;
        }
    }
    Ok(())
}

#[test]
fn prompt_must_be_there_and_fit() -> Result<()> {
    let folder = tiny_folder(|_| {})?;
    let model = name_of(&folder);
    refuses(gpt2(&model, "", 1), "the prompt is empty")?;
    refuses(gpt2(&model, &"a".repeat(TINY.positions), 1), "exceed the model's 48 positions")?;
    refuses(gpt2(&model, "a", TINY.positions), "exceed the model's 48 positions")?;
    printed(gpt2(&model, "a", TINY.positions - 1)).map(drop)
}

#[test]
fn config_of_another_model_is_refused() -> Result<()> {
    for (name, value, words) in [
        ("model_type", json!("llama"), "model_type is \"llama\""),
        ("activation_function", json!("relu"), "activation_function is \"relu\""),
        ("tie_word_embeddings", json!(false), "tie_word_embeddings is false"),
        ("n_head", json!(0), "n_head is 0"),
        ("n_head", json!(3), "n_embd is not a multiple of n_head"),
        ("n_embd", json!(u32::MAX), "n_embd is 4294967295"),
        ("n_embd", json!(64), "wte.weight has the shape [257, 68], but config.json implies"),
        ("n_layer", json!(3), "h.2.ln_1.weight"),
    ] {
        let folder = tiny_folder(|model| model.config[name] = value)?;
        refuses(gpt2(&name_of(&folder), "a", 1), words)?;
    }
    Ok(())
}

#[test]
fn tensor_of_another_type_is_named() -> Result<()> {
    let folder = tiny_folder(|model| {
        let tensor = model.tensors.get_mut("transformer.ln_f.bias").expect("GPT-2 has it");
        tensor.dtype = Dtype::F16;
        tensor.bytes.truncate(2 * TINY.width);
    })?;
    refuses(gpt2(&name_of(&folder), "a", 1), "ln_f.bias is F16")
}

#[test]
fn only_a_driver_without_a_gpu_gives_way_to_the_simulator() -> Result<()> {
    const CUDA_ERROR_DEVICE_UNAVAILABLE: u32 = 46;
    const CUDA_ERROR_NO_DEVICE: u32 = 100;
    const CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: u32 = 803;
    let failure_after = |code| {
        let machine = Machine::default();
        machine.fail("cuInit", code);
        gpt2::machine::context(machine.driver()).err().map(|error| error.kind())
    };
    assert_eq!(failure_after(CUDA_ERROR_NO_DEVICE), None);
    assert_eq!(failure_after(CUDA_ERROR_DEVICE_UNAVAILABLE), Some(ErrorKind::NoDevice));
    assert_eq!(failure_after(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH), Some(ErrorKind::DriverMismatch));
    Ok(())
}
