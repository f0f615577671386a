//! Directives that a lowered header no longer allows.

use super::Rewriter;
use crate::feature::Feature;
use crate::syntax::{Item, Module, Span};
use crate::{PtxVersion, Signature};

/// Directives that only guide optimisation or tools.
const HINTS: &[&str] =
    &[".pragma", ".abi_preserve", ".abi_preserve_control", ".language", ".maxclusterrank"];

/// The most bytes of arguments that a kernel could take before PTX 8.1.
const SMALL_ARGUMENTS: u32 = 4352;

impl<'a> Rewriter<'a> {
    /// Handles a directive in a body. `span` leaves out its semicolon.
    pub(super) fn directive(&mut self, name: &'a str, span: Span) {
        match name {
            ".loc" if self.level.version < PtxVersion::new(7, 2) => {
                if let Some(comma) = self.text[span.clone()].find(',') {
                    self.apply(
                        name,
                        "dropped the record of inlining",
                        span.start + comma..span.end,
                        String::new(),
                    );
                }
            }
            ".pragma" => self.check(name, span.start..span.end + 1),
            ".reg" => self.check(name, span),
            _ => {}
        }
    }

    /// Handles what stands outside the bodies.
    pub fn items(&mut self, module: &Module<'a>) {
        for item in &module.items {
            match item {
                Item::Function(function) => {
                    for attribute in &function.attributes {
                        self.check(attribute.name, attribute.span.clone());
                    }
                    let bytes = Signature::of(function).argument_bytes();
                    let features = Feature::missing("arguments", self.level);
                    if function.is_kernel && bytes > SMALL_ARGUMENTS && !features.is_empty() {
                        self.block(
                            &format!(".entry {} with {bytes} bytes of parameters", function.name),
                            features,
                            function.at,
                        );
                    }
                }
                Item::Other { name, span } => self.check(name, span.clone()),
                _ => {}
            }
        }
    }

    fn check(&mut self, name: &'a str, span: Span) {
        let features = self.missing(name, span.clone());
        if features.is_empty() {
        } else if HINTS.contains(&name) {
            self.apply(name, "dropped a hint", span, String::new());
        } else {
            self.block(if name == ".reg" { ".b128" } else { name }, features, span.start);
        }
    }
}
