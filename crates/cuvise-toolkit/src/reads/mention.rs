//! The names of headers in the lines that the compiler acted on.
//!
//! The listing shows the files that were entered, but not the places where a header was sought in
//! vain, and a file that appears in one of those changes the result. So the names are needed. A
//! name too many, as from a comment, costs only a look at a file that does not matter.

use std::collections::{BTreeSet, HashMap};

use memchr::memmem;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mention {
    pub name: String,
    /// Whether it is also sought beside the file that names it.
    pub is_quoted: bool,
    /// Whether the search starts after the folder of the file that names it.
    pub is_next: bool,
}

/// The header of each `#include` whose name is written out.
pub(crate) fn includes(text: &str) -> impl Iterator<Item = Mention> {
    memmem::find_iter(text.as_bytes(), "include").filter_map(|at| {
        let before = text[..at].trim_end();
        let is_directive = ["#", "%:", "*/"].iter().any(|lead| before.ends_with(lead));
        let after = &text[at + "include".len()..];
        literal(after.trim_start_matches("_next"), after.starts_with("_next"))
            .filter(|_| is_directive && !is_in_comment(&text[..at]))
    })
}

/// Whether what follows `before` is plainly in a `//` comment.
fn is_in_comment(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    line.split_once("//")
        .is_some_and(|(code, comment)| !code.contains(['"', '<']) && !comment.contains("*/"))
}

/// Whether what follows `before` is plainly in a `/* */` comment.
fn is_in_block_comment(before: &str) -> bool {
    let Some((code, comment)) = before.rsplit_once("/*") else { return false };
    let line = code.rsplit('\n').next().unwrap_or_default();
    // The listing may lack the end of a comment that starts in a condition.
    let may_be_cut = line.contains("elif") && comment.contains('\n');
    !comment.contains("*/")
        && !line.contains(['"', '\'', '<'])
        && !line.contains("//")
        && !may_be_cut
}

fn past_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// The `<name>` or `"name"` that `text` starts with.
fn literal(text: &str, is_next: bool) -> Option<Mention> {
    let text = past_blanks(text);
    let is_quoted = text.starts_with('"');
    let line = text.strip_prefix(['"', '<'])?.lines().next()?;
    let (name, _) = line.split_once(if is_quoted { '"' } else { '>' })?;
    Some(Mention { name: name.into(), is_quoted, is_next })
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !is_word(letter)).filter(|word| !word.is_empty())
}

/// Each place where `word` stands whole in `text`, outside comments.
fn uses<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    memmem::find_iter(text.as_bytes(), word).filter(move |at| {
        let is_whole =
            !text[..*at].ends_with(is_word) && !text[at + word.len()..].starts_with(is_word);
        is_whole && !is_in_comment(&text[..*at]) && !is_in_block_comment(&text[..*at])
    })
}

/// Whether `text` uses the time of the compile.
pub(crate) fn tells_time(text: &str) -> bool {
    ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|word| uses(text, word).next().is_some())
}

/// A `#define`.
struct Macro<'a> {
    name: &'a str,
    parameters: Option<&'a str>,
    body: &'a str,
}

impl<'a> Macro<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("define")?;
        let line = line.trim_start();
        let (name, rest) =
            line.split_at(line.find(|letter| !is_word(letter)).unwrap_or(line.len()));
        Some(match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((parameters, body)) => Self { name, parameters: Some(parameters.trim()), body },
            None => Self { name, parameters: None, body: rest },
        })
    }

    /// The macro or operator that this is just another name for.
    fn forwards_to(&self) -> Option<&'a str> {
        let body = self.body.split("//").next()?.trim();
        let body = body.strip_prefix('(').and_then(|body| body.strip_suffix(')')).unwrap_or(body);
        let Some(parameter) = self.parameters else { return Some(body) };
        let (callee, argument) = body.strip_suffix(')')?.split_once('(')?;
        let parameter = if parameter == "..." { "__VA_ARGS__" } else { parameter };
        (argument.trim() == parameter).then_some(callee.trim())
    }
}

/// What `__has_include` may have been asked. The listing does not show its operand once macros
/// have worked on it, so this follows the plain cases and gives up on the others.
#[derive(Default)]
pub(crate) struct Probes<'a> {
    macros: Vec<Macro<'a>>,
    /// The operator, and each macro that passes its argument on to it.
    operators: BTreeSet<&'a str>,
    /// The macros that probe for a name which depends on how they are used.
    opaque: BTreeSet<&'a str>,
    /// The names that the other macros probe for, wherever they are used.
    pub in_macros: Vec<Mention>,
}

impl<'a> Probes<'a> {
    /// `texts` has every definition of a macro that the compiler saw.
    pub fn new(texts: impl Iterator<Item = &'a str>) -> Self {
        let macros = texts.flat_map(str::lines).filter_map(Macro::parse).collect();
        let mut probes = Self { macros, ..Self::default() };
        probes.operators.extend(["__has_include", "__has_include_next"]);
        let mut users = HashMap::<&str, Vec<usize>>::new();
        for (index, definition) in probes.macros.iter().enumerate() {
            for word in words(definition.body) {
                users.entry(word).or_default().push(index);
            }
        }
        let mut pending = Vec::from_iter(probes.operators.iter().copied());
        while let Some(word) = pending.pop() {
            for index in users.get(word).into_iter().flatten() {
                pending.extend(probes.classify(*index));
            }
        }
        probes
    }

    /// Sorts a macro that mentions a probe. Gives its name if that is now known to probe too.
    fn classify(&mut self, index: usize) -> Option<&'a str> {
        let definition = &self.macros[index];
        let name = definition.name;
        if definition.forwards_to().is_some_and(|callee| self.operators.contains(callee)) {
            return self.operators.insert(name).then_some(name);
        }
        let parameters = definition.parameters.unwrap_or_default();
        let is_parameter = |word: &str| parameters.split(',').any(|it| it.trim() == word);
        let is_fixed = |mention: &Mention| !words(&mention.name).any(is_parameter);
        match self.operands(definition.body, |_| true) {
            Ok(mentions) if mentions.iter().all(is_fixed) => {
                self.in_macros.extend(mentions);
                None
            }
            _ => self.opaque.insert(name).then_some(name),
        }
    }

    /// The names that `text` probes for outside its definitions, or else a line that hides one.
    pub fn in_text<'t>(&self, text: &'t str) -> Result<Vec<Mention>, &'t str> {
        self.operands(text, |line| Macro::parse(line).is_none())
    }

    fn operands<'t>(
        &self,
        text: &'t str,
        counts: impl Fn(&str) -> bool,
    ) -> Result<Vec<Mention>, &'t str> {
        let line_at = |at: usize| {
            let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
            text[start..].lines().next().unwrap_or_default()
        };
        let mut mentions = Vec::new();
        for word in self.operators.iter().chain(&self.opaque) {
            for at in uses(text, word).filter(|at| counts(line_at(*at))) {
                if self.opaque.contains(word) {
                    return Err(line_at(at));
                }
                // With no operand it is the test for the operator itself.
                let Some(operand) = past_blanks(&text[at + word.len()..]).strip_prefix('(') else {
                    continue;
                };
                let is_direct = word.starts_with("__has_include");
                let mention = literal(operand, word.ends_with("_next"))
                    .filter(|mention| is_direct || mention.is_quoted || !self.expands(mention));
                mentions.push(mention.ok_or_else(|| line_at(at))?);
            }
        }
        Ok(mentions)
    }

    /// Whether a part of the name is a macro, which expands on its way through another.
    fn expands(&self, mention: &Mention) -> bool {
        let is_macro =
            |word| self.macros.iter().any(|it| it.parameters.is_none() && it.name == word);
        words(&mention.name).any(is_macro)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probed(text: &str) -> Option<String> {
        let probes = Probes::new([text].into_iter());
        let mentions = probes.in_text(text).ok()?.into_iter().chain(probes.in_macros);
        let names = BTreeSet::from_iter(mentions.map(|mention| mention.name));
        Some(Vec::from_iter(names).join(" "))
    }

    #[test]
    fn every_spelling_of_an_include_is_found() {
        let text = "#include <a>\n\x0c # include\"b\"\n%:include <c>\n# /*\n*/ include /*\n*/ <d>\n\
                    #include_next <e>\n// #include <no>\nint include <no>;\n/* // */ #include <f>";
        let names = Vec::from_iter(includes(text).map(|mention| mention.name));
        assert_eq!(names, ["a", "b", "c", "d", "e", "f"]);
    }

    #[test]
    fn probe_is_followed_through_plain_macros() {
        let text = "#ifdef __has_include\n#define EARLY HAS(<a.h>) && 1\n\
                    #define HAS(x) __has_include(x)\n#define ALIAS HAS\n#define UNUSED(x) HAS(<x.h>)\n\
                    #if ALIAS(<b.h>) || __has_include (\"c.h\")\n#endif // __has_include(C)\n\
                    /* see\n __has_include(D) */";
        assert_eq!(probed(text).unwrap(), "a.h b.h c.h");
    }

    #[test]
    fn probe_whose_name_a_macro_makes_is_unknown() {
        for text in [
            "#if __has_include(NAME)",
            "#define HAS(x) __has_include(<x.h>)\n#define IT HAS(a)\n#if IT",
            "#define HAS(x) __has_include(x)\n#define a b\n#if HAS(<a.h>)",
            "char glob[] = \"/*\";\n#if __has_include(NAME)",
        ] {
            assert_eq!(probed(text), None, "{text}");
        }
    }
}
