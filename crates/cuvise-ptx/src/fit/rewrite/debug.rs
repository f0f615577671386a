//! Debug information that a level does not allow. Dropping it changes no result.

use super::Rewriter;
use crate::Change;
use crate::syntax::{Item, Module, Span};

/// The section that holds the names of inlined functions, which `.loc` refers to.
const NAMES: &str = ".debug_str";

impl<'a> Rewriter<'a> {
    /// `.loc 1 2 3, function_name …, inlined_at …` keeps its first three numbers.
    pub(super) fn location(&mut self, name: &'a str, span: Span) {
        if !self.rows(".loc.inlined_at").is_empty()
            && let Some(comma) = self.text[span.clone()].find(',')
        {
            let clauses = span.start + comma..span.end;
            self.apply(name, "dropped the record of inlining", clauses, String::new());
        }
    }

    /// The sections refer to each other, so if one has a form that is too new, they all go.
    pub(super) fn debug_sections(&mut self, module: &Module<'a>) {
        let sections = module.items.iter().filter_map(|item| match item {
            Item::Section { name, span } if name.starts_with(".debug_") => Some((*name, span)),
            _ => None,
        });
        self.drops_debug_info = sections.clone().any(|(_, span)| self.has_too_new_form(span));
        if self.drops_debug_info {
            let keeps_names = self.rows(".loc.inlined_at").is_empty();
            for (_, span) in sections.filter(|&(name, _)| !(name == NAMES && keeps_names)) {
                self.apply(".section", "dropped debug information", span.clone(), String::new());
            }
        }
    }

    /// The `debug` option of `.target` is refused in a file with no debug information.
    pub fn debug_option(&mut self, module: &Module<'a>) -> Option<Change> {
        let is_info = |item: &Item<'_>| matches!(item, Item::Section { name: ".debug_info", .. });
        let has_info = module.items.iter().any(is_info) && !self.drops_debug_info;
        self.replace(module.header.debug.clone().filter(|_| !has_info)?, String::new());
        Some(Change::Cleaned { what: "removed `debug` from a file with no debug information" })
    }

    /// A colon ends a label, and a minus makes a negative number or a difference of labels.
    fn has_too_new_form(&mut self, section: &Span) -> bool {
        let text = &self.text[section.clone()];
        let rows = self.rows(".section");
        let mut lines = text.lines().map(|line| line.split("//").next().unwrap_or_default());
        !rows.is_empty() && lines.any(|line| rows.iter().any(|row| row.may_match_operands(line)))
    }
}
