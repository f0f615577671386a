//! Finding the places where C++ plainly names a header, as the stamp of format 1 does.

use crate::reads::mention::Mention;

/// Each `#include` and `__has_include`, in order. It is `None` if only a preprocessor could tell
/// which file it names.
pub(super) fn includes(text: &str) -> impl Iterator<Item = Option<Mention>> {
    let mut end = 0;
    text.match_indices("include").filter_map(move |(start, word)| {
        if start < end {
            return None;
        }
        let before = &text[..start];
        let after = &text[start + word.len()..];
        let operand = if before.ends_with("__has_") {
            // Without parentheses it is the test for the feature itself.
            after.trim_start_matches("_next").trim_start().strip_prefix('(')?
        } else {
            let line = without_space(before).strip_suffix('#')?.trim_end_matches([' ', '\t']);
            (line.is_empty() || line.ends_with('\n') || line.ends_with("*/")).then_some(after)?
        };
        let operand = operand.trim_start_matches([' ', '\t']);
        let literal = || {
            let close = match operand.as_bytes().first()? {
                b'"' => '"',
                b'<' => '>',
                _ => return None,
            };
            let (name, _) =
                operand[1..].split_once(close).filter(|(name, _)| !name.contains('\n'))?;
            let start = text.len() - operand.len();
            end = start + name.len() + 2;
            Some(Mention { name: name.into(), is_quoted: close == '"', is_next: false })
        };
        Some((!after.starts_with("_next")).then(literal).flatten())
    })
}

/// Drops the blanks, continued lines and comments that may stand between `#` and a directive.
fn without_space(mut text: &str) -> &str {
    loop {
        text = text.trim_end_matches([' ', '\t']);
        let comment = || text.strip_suffix("*/")?.rsplit_once("/*").map(|(before, _)| before);
        match text.strip_suffix("\\\n").or_else(comment) {
            Some(shorter) => text = shorter,
            None => return text,
        }
    }
}
