//! Turning the names of C++ into names that Rust takes.

use std::collections::BTreeMap;

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return static struct trait true try type typeof unsafe unsized use virtual where while yield";

/// These cannot be raw identifiers, or would be read as patterns.
const UNUSABLE: [&str; 9] = ["_", "crate", "self", "Self", "super", "None", "Some", "Ok", "Err"];

/// The names that are taken in one scope, each with the last number that was tried after it.
#[derive(Default)]
pub(super) struct Scope(BTreeMap<String, usize>);

impl Scope {
    fn unique(&mut self, base: &str) -> String {
        let mut number = self.0.get(base).copied().unwrap_or(1);
        let mut name = base.to_owned();
        while self.0.contains_key(&name) || name == "Self" {
            number += 1;
            name = format!("{base}{number}");
        }
        self.0.insert(name.clone(), 1);
        self.0.insert(base.into(), number);
        name
    }

    /// `OpsScaleFloat` for `ops::scale<float>`. A second one gets a number.
    pub fn type_name(&mut self, name: &str) -> String {
        let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let mut base: String =
            words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
        if !base.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            base.insert_str(0, "Kernel");
        }
        self.unique(&base)
    }

    /// The name of a parameter, a field or a constant: `r#type` for `type`, and `self_` for `self`.
    pub fn identifier(&mut self, name: &str) -> String {
        let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if !name.starts_with(|letter: char| !letter.is_ascii_digit()) {
            name.insert(0, '_');
        }
        if UNUSABLE.contains(&name.as_str()) {
            name.push('_');
        }
        let name = self.unique(&name);
        let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == name);
        if is_keyword { format!("r#{name}") } else { name }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_one_of_its_own_that_rust_takes() {
        let mut scope = Scope::default();
        let kernels = ["ops::scale<float>", "add_one", "add_one", "self", "_2d"];
        let names = kernels.map(|kernel| scope.type_name(kernel));
        assert_eq!(names, ["OpsScaleFloat", "AddOne", "AddOne2", "Self2", "Kernel2d"]);
        let names = ["x2", "x", "x", "type", "self", "_", "a$b"].map(|it| scope.identifier(it));
        assert_eq!(names, ["x2", "x", "x3", "r#type", "self_", "__", "a_b"]);
    }
}
