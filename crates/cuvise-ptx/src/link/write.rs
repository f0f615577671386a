//! Writing the linked text.
//!
//! PTX wants each name declared before its use. It has no way to announce a variable, and takes no prototype
//! that is `.extern` or comes after the body. So the text has prototypes, then variables, and then the rest.

use rustc_hash::FxHashSet;

use super::spelling::Spellings;
use super::symbols::{Resolution, Symbols};
use super::{Dialect, Linked, Origins, header};
use crate::lines::{Excerpts, InputFile, Line, Lines};
use crate::syntax::{Function, Item, Span, names_in};
use crate::{Refusal, RefusalKind};

/// The position of a module, and of an item in it.
type ItemAt = (usize, usize);

struct Writer<'s, 'a> {
    symbols: &'s Symbols<'a>,
    spellings: Spellings<'s, 'a>,
    /// One for each module.
    inputs: Vec<(InputFile, Lines)>,
    out: Excerpts,
    conflicts: Vec<(String, Refusal)>,
}

pub(super) fn write(symbols: &Symbols<'_>) -> Linked {
    let units = symbols.units.iter();
    let dialects = Vec::from_iter(units.clone().map(|unit| Dialect {
        version: unit.header.version,
        target: unit.header.target,
        has_samplers: names_in(unit.text, 0..unit.header.end).any(|it| it == "texmode_independent"),
    }));
    let inputs =
        units.enumerate().map(|(it, unit)| (InputFile::new(it, unit.name), Lines::new(unit.text)));
    let mut writer = Writer {
        symbols,
        spellings: Spellings::new(symbols),
        inputs: inputs.collect(),
        out: Excerpts::after(header(dialects.iter().copied()) + "\n.address_size 64"),
        conflicts: Vec::new(),
    };
    let kept = writer.kept();
    writer.prototypes(&kept);
    writer.variables(&kept);
    writer.rest(&kept);
    let origins = Origins { dialects, conflicts: writer.conflicts };
    Linked { text: writer.out.finish(), origins }
}

impl<'s, 'a> Writer<'s, 'a> {
    fn item(&self, (unit, item): ItemAt) -> &'s (Item<'a>, Span) {
        &self.symbols.units[unit].items[item]
    }

    /// One declaration of each thing, and what declares nothing. Debug information other than lines is
    /// left out, as it describes a whole module.
    fn kept(&mut self) -> Vec<ItemAt> {
        let mut kept = Vec::new();
        let mut open = FxHashSet::default();
        for (user, unit) in self.symbols.units.iter().enumerate() {
            for (position, (item, _)) in unit.items.iter().enumerate() {
                let is_chosen = |name| unit.symbol(name).is_some_and(|it| it.item == position);
                let name = match item {
                    Item::Function(it) if is_chosen(it.name) => it.name,
                    Item::Variable(it) if is_chosen(it.name) => it.name,
                    Item::Alias { name, .. } if unit.symbol(name).is_some() => name,
                    Item::Function(_) | Item::Variable(_) | Item::AddressSize => continue,
                    Item::Section { name, .. } if *name != ".debug_str" => continue,
                    _ => {
                        kept.push((user, position));
                        continue;
                    }
                };
                let called = |other: usize| self.symbols.units[other].name;
                let (cause, fix) = match self.symbols.bind(user, name) {
                    Resolution::To(definer) if definer != user => continue,
                    Resolution::Open if !open.insert(name) => continue,
                    Resolution::To(_) | Resolution::Open => (None, ""),
                    Resolution::Ambiguous(one, other) => (
                        Some(format!("is defined in both {} and {}", called(one), called(other))),
                        "leave one of them out, or make one definition `static`",
                    ),
                    Resolution::Mismatched(other) => (
                        Some(format!(
                            "has another kind or size than its definition in {}",
                            called(other)
                        )),
                        "declare it in one header, and compile both again",
                    ),
                };
                if let Some(cause) = cause {
                    self.refuse((user, position), name, &cause, fix);
                }
                kept.push((user, position));
            }
        }
        kept
    }

    fn refuse(&mut self, at @ (unit, _): ItemAt, name: &str, cause: &str, fix: &str) {
        let (input, lines) = &self.inputs[unit];
        let line =
            Line { number: lines.line_of(self.item(at).1.start), input: Some(input.name.clone()) };
        let refusal = Refusal::new(RefusalKind::Malformed, format!("`{name:.80}` {cause}"), fix);
        let spelled = self.spellings.of(unit, name).unwrap_or_else(|| name.to_owned());
        self.conflicts.push((spelled, refusal.on_line(line).about(name, None)));
    }

    /// Writes these parts of one item, and then `end`.
    fn push(&mut self, at @ (unit, _): ItemAt, spans: &[Span], end: &str) {
        let (item, _) = self.item(at);
        let pieces = spans.iter().map(|span| self.spellings.respell(unit, item, span.clone()));
        let text = Vec::from_iter(pieces).join(" ") + end;
        let (input, lines) = &self.inputs[unit];
        self.out.push(Some(input), lines.line_of(spans[0].start), &text);
    }

    fn prototypes(&mut self, kept: &[ItemAt]) {
        for &at in kept {
            let (Item::Function(function), _) = self.item(at) else { continue };
            let Function { start, end, body, attributes, is_kernel, .. } = function;
            let end = body.map_or(*end, |body| body - 1);
            // A kernel's prototype takes no attribute, and no prototype takes a pragma.
            let unwanted = attributes.iter().filter(|it| *is_kernel || it.name == ".pragma");
            let mut spans = Vec::new();
            let mut from = *start;
            for attribute in unwanted {
                spans.push(from..attribute.span.start);
                from = attribute.span.end;
            }
            spans.push(from..end);
            // The line may end in a comment.
            self.push(at, &spans, "\n;");
        }
    }

    /// Each comes after those whose address it starts with.
    fn variables(&mut self, kept: &[ItemAt]) {
        let variables = kept.iter().filter(|&&at| matches!(self.item(at).0, Item::Variable(_)));
        let mut pending: Vec<_> = variables.rev().map(|&at| (at, false)).collect();
        let mut begun = FxHashSet::default();
        let mut written = FxHashSet::default();
        while let Some((at, is_ready)) = pending.pop() {
            if !is_ready && begun.insert(at) {
                pending.push((at, true));
                pending.extend(self.pointees(at).into_iter().map(|it| (it, false)));
            } else if is_ready {
                written.insert(at);
                self.variable(at, self.pointees(at).iter().all(|it| written.contains(it)));
            }
        }
    }

    /// The variables that the initial value of this one names, as far as they are defined.
    fn pointees(&self, at @ (user, _): ItemAt) -> Vec<ItemAt> {
        let units = &self.symbols.units;
        let (Item::Variable(variable), _) = self.item(at) else { return Vec::new() };
        let named =
            variable.initializer.iter().flat_map(|it| names_in(units[user].text, it.clone()));
        let definition = |name| {
            units[user].symbol(name)?;
            let Resolution::To(definer) = self.symbols.bind(user, name) else { return None };
            units[definer].variable(name)?;
            Some((definer, units[definer].symbol(name)?.item))
        };
        named.filter_map(definition).collect()
    }

    /// Gives it a declaration of its own, though it may have shared one.
    fn variable(&mut self, at: ItemAt, has_pointees: bool) {
        let (Item::Variable(variable), span) = self.item(at) else { return };
        if !has_pointees {
            let cause = "and the variables that it points to start with each other's addresses";
            self.refuse(
                at,
                variable.name,
                cause,
                "set one of them from a kernel, or use `Linker::link`",
            );
        }
        self.push(at, &[span.start..variable.type_end, variable.name_at..variable.end], ";");
    }

    fn rest(&mut self, kept: &[ItemAt]) {
        for &at in kept {
            match self.item(at) {
                (Item::Variable(_) | Item::Function(Function { body: None, .. }), _) => {}
                // `.file` has no semicolon, and ends with its line.
                (_, span) => self.push(at, std::slice::from_ref(span), "\n"),
            }
        }
    }
}
