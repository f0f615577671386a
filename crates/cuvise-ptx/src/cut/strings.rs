//! Cutting the names of inlined functions, of which a module with line information has one for each.

use std::collections::BTreeSet;

use memchr::memmem::find_iter;
use rustc_hash::FxHashMap;

use super::index::{Index, Part, PartId, PartKind};
use crate::syntax::Span;

/// How `.loc` begins to name one.
const MENTION: &str = "function_name";

/// A section of so many bytes is not worth cutting.
const SHORT: usize = 1024;

/// By label, the text from that label to the next.
pub(super) type Strings = FxHashMap<Box<str>, Span>;

impl Index<'_> {
    /// `section` with only the strings that `kept` name. `None` if it is short, or if one is named by
    /// more than its label.
    pub(super) fn strings_for(&self, section: &Part, kept: &[PartId]) -> Option<String> {
        if section.span.len() <= SHORT {
            return None;
        }
        let strings = self.strings.get_or_init(|| self.find_strings());
        let mut named = BTreeSet::new();
        for part in kept.iter().map(|&id| &self.parts[id]).filter(|it| it.kind != PartKind::Strings)
        {
            let text = &self.text[part.span.clone()];
            for at in find_iter(text.as_bytes(), MENTION) {
                let (label, _) = text[at + MENTION.len()..].split_once(',')?;
                named.insert(strings.get(label.trim()).map(|span| (span.start, span.end))?);
            }
        }
        named.retain(|(start, _)| section.span.contains(start));
        let entries: String =
            named.into_iter().map(|(start, end)| &self.text[start..end]).collect();
        Some(if entries.is_empty() {
            entries
        } else {
            format!(".section .debug_str {{ {entries}}}")
        })
    }

    fn find_strings(&self) -> Strings {
        let mut strings = Strings::default();
        for Part { span, .. } in self.parts.iter().filter(|part| part.kind == PartKind::Strings) {
            let text = &self.text[span.clone()];
            let mut end = text.rfind('}').unwrap_or(text.len());
            for (colon, _) in text[..end].rmatch_indices(':') {
                let before = text[..colon].trim_end();
                let label =
                    before.rsplit([' ', '\t', '\r', '\n', '{', ':']).next().unwrap_or(before);
                let start = before.len() - label.len();
                strings.insert(label.into(), span.start + start..span.start + end);
                end = start;
            }
        }
        strings
    }
}
