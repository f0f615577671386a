//! Directives and initialisers that a level does not allow.

use super::Rewriter;
use crate::fit::feature::Feature;
use crate::syntax::{Function, Item, Module, Operand, Span, Variable};

/// Directives that only guide optimisation or tools.
const HINTS: &[&str] = &[
    ".pragma",
    ".abi_preserve",
    ".abi_preserve_control",
    ".language",
    ".maxclusterrank",
    ".noreturn",
];

/// The most bytes of arguments that a kernel could take before PTX 8.1.
const SMALL_ARGUMENTS: u32 = 4352;

impl<'a> Rewriter<'a> {
    /// Handles a directive in a body. `span` leaves out its semicolon.
    pub(super) fn directive(&mut self, name: &'a str, span: Span) {
        match name {
            ".loc" => self.location(name, span),
            ".pragma" => self.check(name, span.start..span.end + 1),
            ".callprototype" => {
                let prototype = Function::parse_prototype(self.text, span.start + name.len());
                prototype.iter().for_each(|prototype| self.attributes(prototype));
            }
            _ => self.check(name, span),
        }
    }

    /// Handles what stands outside the bodies.
    pub(super) fn items(&mut self, module: &Module<'a>) {
        for item in &module.items {
            match item {
                Item::Function(function) => {
                    self.attributes(function);
                    self.arguments(function);
                }
                Item::Other { name, span } => self.check(name, span.clone()),
                _ => {}
            }
        }
    }

    fn attributes(&mut self, function: &Function<'a>) {
        for attribute in &function.attributes {
            self.check(attribute.name, attribute.span.clone());
        }
    }

    fn arguments(&mut self, function: &Function<'a>) {
        let features = self.rows("arguments").to_vec();
        if !function.is_kernel || features.is_empty() {
            return;
        }
        let bytes = function.signature().argument_bytes();
        if bytes > SMALL_ARGUMENTS {
            let construct = format!(".entry {} with {bytes} bytes of parameters", function.name);
            self.block(&construct, features, function.at);
        }
    }

    fn check(&mut self, name: &'a str, span: Span) {
        let text = self.text;
        let rows = self.rows(name).iter().copied();
        let features: Vec<_> =
            rows.filter(|row| row.may_match_operands(&text[span.clone()])).collect();
        if features.is_empty() {
            return;
        }
        if HINTS.contains(&name) {
            self.apply(name, "dropped a hint", span, String::new());
        } else {
            self.block(features[0].word().unwrap_or(name), features, span.start);
        }
    }

    /// Whether a variable may be declared in a way that the level lacks. The skim keeps none.
    pub(super) fn has_doubtful_variables(&mut self) -> bool {
        let text = self.text;
        !self.rows("mask.constant").is_empty()
            || self.rows(".global").iter().any(|row| row.may_match_operands(text))
    }

    pub(super) fn variables(&mut self, module: &Module<'a>) {
        for item in &module.items {
            match item {
                Item::Variable(variable) => {
                    self.check(".global", variable.at..variable.name_at);
                    self.initializer(variable);
                }
                Item::Function(function) => {
                    for parameter in function.results.iter().chain(&function.parameters) {
                        self.check(".param", parameter.at..parameter.name_at);
                    }
                }
                _ => {}
            }
        }
    }

    /// `0xff00(x)` is one byte of `x`. That of a constant can be worked out here.
    fn initializer(&mut self, variable: &Variable<'a>) {
        let Some(span) = variable.initializer.clone() else { return };
        if self.rows("mask.constant").is_empty() || !self.text[span.clone()].contains('(') {
            return;
        }
        let Ok(Some(mut value)) = variable.initial_value(self.text) else { return };
        let written = value.clone();
        let masks_an_address = fold_masks(&mut value);
        let features = Feature::missing("mask.address", self.level);
        if masks_an_address && !features.is_empty() {
            self.block("mask()", features, span.start);
        }
        if value != written {
            self.apply("mask()", "worked out the constant", span, format!(" {value}"));
        }
    }
}

/// Replaces each mask of a constant by its value, and says whether any other mask is left.
fn fold_masks(value: &mut Operand<'_>) -> bool {
    match value {
        Operand::Vector(items) => items.iter_mut().fold(false, |left, it| fold_masks(it) | left),
        Operand::Masked(mask, inner) => {
            let Operand::Integer(constant) = **inner else { return true };
            let byte = (constant & *mask).checked_shr(mask.trailing_zeros()).unwrap_or(0);
            *value = Operand::Integer(byte);
            false
        }
        _ => false,
    }
}
