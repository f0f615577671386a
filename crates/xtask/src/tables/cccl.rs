//! The instruction forms that CCCL's generated headers wrap. They are read from the installed
//! headers on each run, and none is kept.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};

use super::forms::Form;

pub fn forms(toolkit: &Path) -> Result<Vec<Form>> {
    let statement =
        Regex::new(r#"(?s)\basm(?: volatile)?\s*\(((?:\s*"(?:[^"\\]|\\.)*")+)(.*?)\);\n"#)?;
    let literal = Regex::new(r#""((?:[^"\\]|\\.)*)""#)?;
    let constraint = Regex::new(r#""[=+]?(\w)"\s*\(\s*(\w*)"#)?;
    let placeholder = Regex::new(r"%%|%(\d+)|//[^\\]*|\\[nt]")?;

    let folder = toolkit.join("include/cccl/cuda/__ptx/instructions/generated");
    let mut forms = Vec::new();
    for entry in fs::read_dir(&folder)? {
        let header = fs::read_to_string(entry?.path())?;
        for found in statement.captures_iter(&header) {
            let template: String =
                literal.captures_iter(&found[1]).map(|it| it[1].to_owned()).collect();
            let operands: Vec<_> = constraint.captures_iter(&found[2]).collect();
            let fill = |token: &Captures<'_>| match token.get(1) {
                Some(number) => {
                    let number = number.as_str().parse::<usize>().unwrap_or(0);
                    operands
                        .get(number)
                        .map_or_else(String::new, |it| operand(&it[1], &it[2], number))
                }
                None => if &token[0] == "%%" { "%" } else { " " }.to_owned(),
            };
            forms.push(Form::statement(&placeholder.replace_all(&template, fill)));
        }
    }
    ensure!(forms.len() > 1000, "only {} forms were found in {}", forms.len(), folder.display());
    forms.sort();
    forms.dedup();
    Ok(forms)
}

/// A register of the kind that a constraint asks for, or a constant that its argument allows.
fn operand(constraint: &str, argument: &str, number: usize) -> String {
    let register = number % 8;
    match (constraint, argument) {
        ("n", "__size") => "128".into(),
        ("n", "__imm_reg_count") => "64".into(),
        ("n", _) => "0".into(),
        ("h", _) => format!("%h{register}"),
        ("l" | "d", _) => format!("%d{register}"),
        _ => format!("%r{register}"),
    }
}
