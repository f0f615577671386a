//! Putting a call of the driver's `vprintf` in place of each `print!`.

use cuvise_ptx::internal::check::{Hole, Primitive};
use cuvise_ptx::internal::typed::{Instruction, Opcode, Operand, Type};

use super::edit::{Edits, Preamble};
use super::fold::{Base, Value};
use super::format::{Options, Piece, Reader};
use super::trace::{Trace, lanes, straight_before};
use super::unit::{Code, Unit};
use crate::{Error, Result};

const IMPORT: &str = "cuvise_print";
pub const DRIVERS: &str = "vprintf";

/// The most values that the driver prints in one call.
const MAX_VALUES: usize = 32;

struct Printer<'p, 'u, 'm, 'a> {
    trace: Trace<'u, 'm, 'a>,
    edits: &'p mut Edits,
    preamble: &'p mut Preamble,
    format: String,
    /// A register of 64 bits for each conversion.
    values: Vec<String>,
}

pub fn replace<'a>(
    unit: &Unit<'_, 'a>,
    code: &Code<'_, 'a>,
    edits: &mut Edits,
    preamble: &mut Preamble,
) -> Result<()> {
    // The stores before this place have been looked at.
    let mut cleared = 0;
    for (at, instruction) in code.instructions() {
        let Some(call) = instruction.call().filter(|it| it.callee.text == IMPORT) else { continue };
        let refuse = |what: &str| {
            let cause = format!("a `print!` or `println!` in {} has {what}", code.title());
            let fix = "print up to 32 numbers, `bool`s and constant strings, such as a struct's fields, \
                 with formats such as `{:8.2}`, `{:<8}` and `{:#06x}`";
            Error::invalid_code(cause, fix)
        };
        let mut trace = Trace::up_to(unit, code, at);
        let arguments = trace.argument(&call, 0, 64);
        let has_newline = trace.argument(&call, 1, 32) == Value::Number(1);
        let pieces = Reader { trace: &mut trace, edits }.pieces(&arguments);
        let pieces = pieces.ok_or_else(|| refuse("a format that is not constant"))?;

        let mut printer =
            Printer { trace, edits, preamble, format: String::new(), values: Vec::new() };
        pieces
            .into_iter()
            .try_for_each(|piece| printer.add(piece))
            .map_err(|what| refuse(&what))?;
        if printer.values.len() > MAX_VALUES {
            return Err(refuse("over 32 values"));
        }
        printer.format.extend(has_newline.then_some('\n'));
        let text = printer.call();
        edits.replace(&instruction.span, &text);

        for store in straight_before(code, at).filter(|it| it.span.start >= cleared) {
            forget_printers(store, &Trace::new(unit, code), edits);
        }
        cleared = instruction.span.end;
    }
    Ok(())
}

/// Has a store of a `fmt` function's address store 0, so that `core::fmt` can go.
fn forget_printers<'a>(store: &Instruction<'a>, trace: &Trace<'_, '_, 'a>, edits: &mut Edits) {
    let (Opcode::St, [to, values]) = (store.mnemonic.opcode, &store.operands[..]) else { return };
    let is_printer = |operand: &Operand<'a>| match trace.value(operand) {
        Value::Address(Base::Symbol(name), _) => {
            trace.unit.position_of(name).is_some() && name.contains("3fmt")
        }
        _ => false,
    };
    if lanes(values).iter().any(is_printer) {
        let kept = |it: &Operand<'a>| if is_printer(it) { Operand::Integer(0) } else { it.clone() };
        let values = match values {
            Operand::Vector(all) => Operand::Vector(all.iter().map(kept).collect()),
            only => kept(only),
        };
        edits.replace(&store.span, &format!("{} {to}, {values};", store.mnemonic));
    }
}

impl<'a> Printer<'_, '_, '_, 'a> {
    /// The error says what cannot be printed.
    fn add(&mut self, piece: Piece<'a>) -> Result<(), String> {
        match piece {
            Piece::Text(text, options) => {
                let spare =
                    options.width.map_or(0, usize::from).saturating_sub(text.chars().count());
                let before = match options.alignment() {
                    Some('>') => spare,
                    Some('^') => spare / 2,
                    _ => 0,
                };
                let fill = options.fill().to_string();
                let text = fill.repeat(before) + &text + &fill.repeat(spare - before);
                self.format += &text.replace('%', "%%").replace('\0', "\\0");
                Ok(())
            }
            Piece::Value(hole, value, options) => {
                self.format += &up_to_precision(hole, options).ok_or_else(|| {
                    format!("a `{hole}` with padding that the driver's `printf` lacks")
                })?;
                self.add_value(hole, value).ok_or_else(|| format!("a value of the form `{hole}`"))
            }
            Piece::Other(ty) if ty.contains(' ') && !ty.contains([';', ',']) => Err(ty),
            Piece::Other(ty) => Err(format!("a `{ty}`")),
        }
    }

    fn add_value(&mut self, hole: Hole, value: Value<'a>) -> Option<()> {
        let bits = hole.ty.bits();
        let is_signed = matches!((hole.ty, hole.style), (Primitive::Signed(_), None | Some('?')));
        let ty = Type::parse(&format!("{}{bits}", if is_signed { 's' } else { 'u' }))?;
        let value = self.trace.convert(value, ty, 64, self.edits);
        let mut register = self.trace.in_register(value, 64, self.edits)?;
        let mut compute =
            |mnemonic, bits, sources: &str| self.trace.compute(mnemonic, bits, sources, self.edits);

        let conversion = match (hole.ty, hole.style, hole.precision) {
            (Primitive::Char, ..) | (_, Some('b'), _) | (Primitive::Bool, _, Some(_)) => {
                return None;
            }
            (Primitive::Signed(_) | Primitive::Unsigned(_), Some('e'), _) => return None,
            (Primitive::Bool, ..) => {
                let [yes, no] = ["true", "false"].map(|it| literal(it, self.preamble));
                let [yes, no] = [yes, no].map(|it| compute("cvta.global.u64", 64, &it));
                let is_true = compute("setp.ne.u64", 1, &format!("{register}, 0"));
                register = compute("selp.b64", 64, &format!("{yes}, {no}, {is_true}"));
                "s".into()
            }
            (Primitive::Float(_), style, places) => {
                if bits == 32 {
                    let low = compute("cvt.u32.u64", 32, &register);
                    register = compute("cvt.f64.f32", 64, &low);
                }
                match (style, places) {
                    (Some('e'), _) => format!(".{}e", places.unwrap_or(6)),
                    (_, Some(places)) => format!(".{places}f"),
                    _ => format!(".{}g", if bits == 32 { 7 } else { 15 }),
                }
            }
            (_, Some(letter @ ('x' | 'X')), _) => format!("ll{letter}"),
            _ => if is_signed { "lld" } else { "llu" }.into(),
        };
        self.format += &conversion;
        self.values.push(register);
        Some(())
    }

    fn call(mut self) -> String {
        self.preamble.declare(&format!(
            ".extern .func (.param .b32 printed) {DRIVERS}(.param .b64 format, .param .b64 values);"
        ));
        let format = literal(&self.format, self.preamble);
        let trace = &mut self.trace;
        trace.put(format_args!("{{\n.local .align 8 .b8 list[{}];", 8 * self.values.len().max(1)));
        trace.put(".param .b64 format;\n.param .b64 values;\n.param .b32 printed;");
        for (index, value) in self.values.iter().enumerate() {
            trace.put(format_args!("st.local.b64 [list+{}], {value};", 8 * index));
        }
        let format = trace.compute("cvta.global.u64", 64, &format, self.edits);
        let list = trace.compute("cvta.local.u64", 64, "list", self.edits);
        trace.put(format_args!("st.param.b64 [format], {format};\nst.param.b64 [values], {list};"));
        trace.put(format_args!("call.uni (printed), {DRIVERS}, (format, values);\n}}"));
        self.trace.text
    }
}

/// A conversion of `printf` as far as its width, if one pads as Rust does.
fn up_to_precision(hole: Hole, options: Options) -> Option<String> {
    let is_number = hole.ty != Primitive::Bool;
    let is_hexadecimal = matches!(hole.style, Some('x' | 'X'));
    let has_plus = options.has_plus() && is_number;
    // `printf` gives no sign to what it takes as unsigned, and no `0x` to 0.
    let is_unsigned = is_hexadecimal || matches!(hole.ty, Primitive::Unsigned(_));
    let mut prefix = String::from(if has_plus && is_unsigned { "+" } else { "" });
    if is_hexadecimal && options.is_alternate() {
        prefix += "0x";
    }
    let sign = if has_plus && !is_unsigned { "+" } else { "" };
    let width = options.width.map_or(0, usize::from).saturating_sub(prefix.len());
    let alignment = options.alignment().unwrap_or(if is_number { '>' } else { '<' });
    let padding = match (alignment, options.fill()) {
        _ if width == 0 => String::new(),
        _ if options.has_zeros() && is_number => format!("0{width}"),
        ('<', ' ') => format!("-{width}"),
        ('>', ' ') if prefix.is_empty() => width.to_string(),
        _ => return None,
    };
    Some(format!("{prefix}%{sign}{padding}"))
}

/// The name of a C string.
fn literal(text: &str, preamble: &mut Preamble) -> String {
    let bytes: String = text.bytes().map(|byte| format!("{byte}, ")).collect();
    let declare =
        |name: &str| format!(".global .align 1 .b8 {name}[{}] = {{{bytes}0}};\n", text.len() + 1);
    preamble.name("text", text, declare)
}
