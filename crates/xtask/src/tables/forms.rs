//! Instruction forms, and the notation of `forms.txt` that stands for many at once.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use cuvise::ptx::internal::typed::Type;
use regex::{Captures, Regex};

const REGISTERS: &str = ".reg .pred %p<4>; .reg .b8 %b<8>; .reg .b16 %h<8>; .reg .b32 %r<8>; \
                         .reg .b64 %d<8>;";

static CHOICE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<([^<>]*/[^<>]*)>").unwrap());
static VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"%\((\w+)(?:\*\.?[vx]?(\d*))?\)").unwrap());

/// One thing for an assembler to judge.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// Statements in a kernel.
    Statement(String),
    /// An attribute of a kernel, written after `@@`.
    Attribute(String),
    /// What stands at the top level, written after `^`. It has the kernel `k0`, if it needs one.
    TopLevel(String),
}

/// How the operands that are written `%(type)` are given.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Untyped,
    /// In registers that are declared with the type itself.
    Typed,
    /// In registers of twice the size.
    Wide,
    /// As constants, but for the first.
    Constant,
}

impl Form {
    pub fn statement(text: &str) -> Self {
        let text = text.trim();
        let is_ended = text.trim_end_matches(['}', ' ']).ends_with(';');
        Self::Statement(if is_ended { text.into() } else { format!("{text};") })
    }

    /// Whether it needs a module to itself.
    pub fn is_solo(&self) -> bool {
        !matches!(self, Self::Statement(_))
    }

    /// One line that defines the kernel of this number.
    pub fn module_line(&self, index: usize) -> String {
        let kernel = format!(".visible .entry k{index}(.param .u64 p)");
        match self {
            Self::Statement(text) => format!("{kernel} {{ {REGISTERS} {text} }}"),
            Self::Attribute(text) => format!("{kernel} {text} {{ ret; }}"),
            Self::TopLevel(text) if text.contains(" k0(") => text.clone(),
            Self::TopLevel(text) => format!("{kernel} {{ ret; }} {text}"),
        }
    }

    /// The number of the form that a kernel was made for.
    pub fn index_of(kernel: &str) -> Option<usize> {
        kernel.strip_prefix('k')?.parse().ok()
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Statement(text) | Self::Attribute(text) | Self::TopLevel(text)) = self;
        f.pad(text)
    }
}

/// All the forms that the lines of `text` stand for.
pub fn parse(text: &str) -> Vec<Form> {
    let mut forms = BTreeSet::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (pattern, styles) = match line.strip_prefix("* ") {
            Some(rest) => (rest, &[Style::Untyped, Style::Typed, Style::Wide, Style::Constant][..]),
            None => (line, &[Style::Untyped][..]),
        };
        for text in choices(pattern, 1) {
            match (text.strip_prefix("@@"), text.strip_prefix('^')) {
                (Some(attribute), _) => _ = forms.insert(Form::Attribute(attribute.into())),
                (_, Some(top)) => _ = forms.insert(Form::TopLevel(top.into())),
                _ => forms.extend(styles.iter().map(|&it| Form::statement(&values(&text, it)))),
            }
        }
    }
    forms.into_iter().collect()
}

/// Each way to make the choices in `pattern`, the first of which has this number.
fn choices(pattern: &str, number: usize) -> Vec<String> {
    let Some(choice) = CHOICE.captures(pattern) else { return vec![pattern.to_owned()] };
    let before = &pattern[..choice.get_match().start()];
    let after = &pattern[choice.get_match().end()..];
    let choose = |option| {
        let after = after.replace(&format!("${number}"), option);
        choices(&format!("{before}{option}{after}"), number + 1)
    };
    choice[1].split('/').flat_map(choose).collect()
}

/// Writes out each `%(type)` and `%(type*count)`.
fn values(text: &str, style: Style) -> String {
    let mut declarations = String::new();
    let mut number = 0;
    let mut value = |ty: Type| {
        number += 1;
        let (declaration, operand) = value(ty, style, number);
        declarations += &declaration;
        operand
    };
    let text = VALUE.replace_all(text, |found: &Captures<'_>| {
        let ty = Type::parse(&found[1]).unwrap_or(Type::B32);
        match found.get(2).and_then(|count| count.as_str().parse().ok()) {
            Some(count) => {
                format!("{{{}}}", (0..count).map(|_| value(ty)).collect::<Vec<_>>().join(","))
            }
            None => value(ty),
        }
    });
    declarations + &text
}

/// The declaration, if it needs one, and the text of the operand of this number.
fn value(ty: Type, style: Style, number: usize) -> (String, String) {
    use Type::{F16, F16x2, F32, F64};
    let untyped = |bits| {
        let letter = match bits {
            ..=8 => 'b',
            16 => 'h',
            32 => 'r',
            _ => 'd',
        };
        (String::new(), format!("%{letter}{}", number % 8))
    };
    let declared = |ty| (format!(".reg .{ty} v{number}; "), format!("v{number}"));
    match (style, ty) {
        (_, Type::B128) => declared(ty),
        (Style::Typed, F16 | F16x2 | F32 | F64) => declared(ty),
        (Style::Typed, _) if ty.is_integer() => declared(ty),
        (Style::Wide, _) => untyped(2 * ty.bits()),
        (Style::Constant, F32) if number > 1 => (String::new(), "0f40400000".into()),
        (Style::Constant, F64) if number > 1 => (String::new(), "0d4008000000000000".into()),
        (Style::Constant, _) if number > 1 => (String::new(), "3".into()),
        _ => untyped(ty.bits()),
    }
}
