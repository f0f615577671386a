//! Random kernels that compute their indices, made to try the prover's rules at their edges.
//!
//! Each value is made from earlier ones, most often the latest. Guards, loops and traps lie between them, and
//! accesses are few, so that a good part of the kernels can be proved.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;

use crate::case::{Argument, Case};

/// The most that a launch gives of each kind of memory.
const BYTES: usize = 2048;

const HEAD: &str = r"
.version 8.0
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u64 table, .param .u64 output, .param .u32 a, .param .u32 b, .param .u32 c,
    .param .u64 long) {
.reg .b64 %table, %output, %long, %at, %wide, %other; .reg .pred %p, %q; .reg .b16 %half;
.reg .b32 %a, %b, %c, %x, %y, %block, %width, %blocks, %all, %stride, %short, %r<200>;
ld.param.u64 %table, [table]; ld.param.u64 %output, [output]; ld.param.u64 %long, [long];
ld.param.u32 %a, [a]; ld.param.u32 %b, [b]; ld.param.u32 %c, [c];
mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %block, %ctaid.x;
mov.u32 %width, %ntid.x; mov.u32 %blocks, %nctaid.x;
mad.lo.u32 %all, %block, %width, %x; mul.lo.u32 %stride, %blocks, %width;
";

const UNIFORM: [&str; 6] = ["%a", "%a", "%b", "%c", "%width", "%stride"];

struct Writer<'r> {
    text: String,
    random: &'r mut Rng,
    /// The registers that are set here, oldest first.
    values: Vec<String>,
    names: usize,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text, "{line}").unwrap()
    }};
}

pub fn kernel(random: &mut Rng) -> String {
    let values = ["%y", "%block", "%x", "%all"].map(String::from).into();
    let mut writer = Writer { text: HEAD.into(), random, values, names: 0 };
    writer.block(0);
    writer.text + "ret;\n}\n"
}

pub fn case(ptx: &Arc<str>, random: &mut Rng) -> Case {
    let block = [random.choice([1, 2, 3, 4, 8, 13, 32]).unwrap(), random.u32(1..3), 1];
    let table: Vec<_> = (0..64).map(|_| random.u32(..40).wrapping_sub(2)).collect();
    let case = Case { block, ..Case::new(ptx, "k", random.u32(1..4), 1) }.shared(BYTES);
    let case = case.input(&table).output(&[0u8; BYTES]);
    let case = case.ints([40, 12, 5].map(|most| random.usize(..=most)));
    case.with(Argument::Long(random.u64(..40)))
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *self.random.choice(options).unwrap()
    }

    fn sign(&mut self) -> char {
        self.pick(&['s', 'u'])
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn varying(&mut self) -> String {
        let back = self.random.usize(..self.values.len()).min(self.random.usize(..3));
        self.values[self.values.len() - 1 - back].clone()
    }

    fn uniform(&mut self) -> String {
        match self.random.u8(..8) {
            0..4 => self.pick(&UNIFORM).into(),
            4..7 => self.pick(&[0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32]).to_string(),
            _ => self.pick(&[-1, -2, -4, -8, 0x7fff_ffff, i32::MIN, 1 << 30, 0xffff]).to_string(),
        }
    }

    fn operand(&mut self) -> String {
        if self.random.u8(..3) == 0 { self.varying() } else { self.uniform() }
    }

    /// Sets `%p`.
    fn compare(&mut self) {
        let relation = self.pick(&["lt", "lt", "le", "gt", "ge", "ge", "eq", "ne"]);
        let a = if self.random.u8(..5) == 0 { self.pick(&UNIFORM).into() } else { self.varying() };
        let (sign, b) = (self.sign(), self.operand());
        match self.random.u8(..8) {
            0 => {
                let from = self.sign();
                emit!(
                    self,
                    "cvt.{from}64.{from}32 %wide, {a}; setp.{relation}.{sign}64 %p, %wide, %long;"
                );
            }
            1 | 2 => {
                self.compare();
                let join = self.pick(&["and", "or", "and", "or", "xor"]);
                emit!(self, "setp.{relation}.{sign}32 %q, {a}, {b}; {join}.pred %p, %p, %q;");
            }
            _ => emit!(self, "setp.{relation}.{sign}32 %p, {a}, {b};"),
        }
    }

    fn value(&mut self) {
        let (to, sign) = (self.name("%r"), self.sign());
        let a = if self.random.u8(..6) == 0 { self.pick(&UNIFORM).into() } else { self.varying() };
        let (b, c) = (self.operand(), self.operand());
        let shift = self.pick(&["1", "2", "3", "5", "31", "32", "%c"]);
        match self.random.u8(..20) {
            0..6 => {
                let operation =
                    self.pick(&["add", "add", "sub", "mul.lo", "min", "max", "div", "rem"]);
                emit!(self, "{operation}.{sign}32 {to}, {a}, {b};");
            }
            6 => emit!(self, "sub.{sign}32 {to}, {b}, {a};"),
            7 => emit!(self, "mad.lo.{sign}32 {to}, {a}, {b}, {c};"),
            8 | 9 => {
                let operation = self.pick(&["and", "and", "or", "xor"]);
                emit!(self, "{operation}.b32 {to}, {a}, {b};");
            }
            10 => emit!(self, "shl.b32 {to}, {a}, {shift};"),
            11 => emit!(self, "shr.{sign}32 {to}, {a}, {shift};"),
            12 => {
                self.compare();
                emit!(self, "selp.b32 {to}, {a}, {b}, %p;");
            }
            13 => {
                self.compare();
                emit!(self, "mov.u32 {to}, {a}; @%p add.u32 {to}, {b}, {c};");
            }
            14 => {
                let operation =
                    self.pick(&["neg.s32", "abs.s32", "not.b32", "popc.b32", "clz.b32"]);
                emit!(self, "{operation} {to}, {a};");
            }
            15 => {
                let reciprocal =
                    self.pick(&[0xaaaa_aaab_u32, 0x5555_5556, 0x2492_4925, 0x9249_2493]);
                emit!(
                    self,
                    "mul.hi.{sign}32 {to}, {a}, {reciprocal}; shr.{sign}32 {to}, {to}, {shift};"
                );
            }
            16 => {
                let (start, length) = (self.random.u8(..4), self.pick(&[0, 1, 3, 31]));
                emit!(self, "bfe.{sign}32 {to}, {a}, {start}, {length};");
            }
            17 => {
                let bits = self.pick(&[8, 16]);
                emit!(self, "cvt.u16.u32 %half, {a}; cvt.{sign}32.{sign}{bits} {to}, %half;");
            }
            18 => {
                let operation = self.pick(&["add", "sub", "mul.lo", "div", "rem", "min"]);
                emit!(
                    self,
                    "cvt.{sign}64.{sign}32 %wide, {a}; {operation}.{sign}64 %wide, %wide, %long;"
                );
                emit!(self, "cvt.u32.u64 {to}, %wide;");
            }
            _ if self.random.bool() => {
                emit!(self, "mul.wide.{sign}32 %at, {a}, 4; add.u64 %at, %at, %table;");
                emit!(self, "ld.global.u32 {to}, [%at];");
            }
            _ => {
                // The two arms of a branch.
                let [other, end] = ["L", "L"].map(|it| self.name(it));
                self.compare();
                emit!(self, "@%p bra {other}; add.u32 {to}, {a}, {b}; bra {end};");
                emit!(self, "{other}: mov.u32 {to}, {c}; {end}:");
            }
        }
        self.values.push(to);
    }

    fn access(&mut self) {
        let (index, sign) = (self.varying(), self.sign());
        let bytes = self.pick(&[1, 1, 2, 4]);
        let scale = self.pick(&[bytes, bytes, bytes, 1, 2 * bytes]);
        let offset = bytes * self.pick(&[0, 0, 0, 1, -1, 16]);
        let mut guard = "";
        if self.random.u8(..6) == 0 {
            self.compare();
            guard = self.pick(&["@%p", "@!%p"]);
        }
        let bits = 8 * bytes;
        if self.random.u8(..5) == 0 {
            emit!(self, "mov.u32 %short, dynamic; mad.lo.u32 %short, {index}, {scale}, %short;");
            return emit!(self, "{guard} st.shared.u{bits} [%short+{offset}], 1;");
        }
        match self.random.u8(..4) {
            0 => emit!(
                self,
                "mul.lo.u32 %short, {index}, {scale}; cvt.{sign}64.{sign}32 %at, %short;"
            ),
            1 => {
                let other = self.pick(&UNIFORM);
                emit!(self, "cvt.{sign}64.{sign}32 %wide, {index}; cvt.s64.s32 %other, {other};");
                emit!(self, "mad.lo.s64 %at, %other, %long, %wide; mul.lo.s64 %at, %at, {scale};");
            }
            _ => emit!(self, "mul.wide.{sign}32 %at, {index}, {scale};"),
        }
        emit!(self, "add.u64 %at, %at, %output; {guard} st.global.u{bits} [%at+{offset}], 1;");
    }

    /// A counter, and perhaps a second value that moves with it, or doubles.
    fn repeat(&mut self, depth: u8) {
        let [counter, second, head, end] = ["%r", "%r", "L", "L"].map(|it| self.name(it));
        let sign = self.sign();
        let mut start = if self.random.bool() { "0".into() } else { self.varying() };
        let mut bound = if self.random.u8(..4) == 0 { self.varying() } else { self.uniform() };
        let step = self.pick(&["1", "1", "2", "4", "%width", "%stride", "%c"]);
        let (mut advance, mut goes_on) = (format!("add.u32 {counter}, {counter}, {step};"), "lt");
        match self.random.u8(..8) {
            0 => goes_on = self.pick(&["ne", "le"]),
            1 | 2 => {
                (start, bound) = (bound, start);
                advance = format!("sub.u32 {counter}, {counter}, {step};");
                goes_on = self.pick(&["gt", "gt", "ge", "ne"]);
            }
            3 => {
                (start, bound, goes_on) = (bound, "0".into(), "gt");
                advance = format!("shr.{sign}32 {counter}, {counter}, 1;");
            }
            4 => {
                start = "1".into();
                advance = format!("shl.b32 {counter}, {counter}, 1;");
            }
            _ => {}
        }
        let test = format!("setp.{goes_on}.{sign}32 %p, {counter}, {bound};");
        let (first, by) = (self.operand(), self.operand());
        emit!(self, "mov.u32 {counter}, {start}; mov.u32 {second}, {first};");
        let form = self.random.u8(..6);
        match form {
            0 => emit!(self, "{head}:"),
            1 | 2 => emit!(self, "{head}: {test} @!%p bra {end};"),
            _ => emit!(self, "{test} @!%p bra {end}; {head}:"),
        }
        let pair =
            if self.random.bool() { [second.clone(), counter] } else { [counter, second.clone()] };
        self.values.extend(pair);
        self.block(depth + 1);
        let mut guard = "";
        match self.random.u8(..8) {
            0 => {
                self.compare();
                guard = "@%p";
            }
            1 => {
                self.compare();
                emit!(self, "@%p bra {end};");
            }
            _ => {}
        }
        emit!(self, "{guard} add.u32 {second}, {second}, {by}; {advance}");
        match form {
            1 | 2 => emit!(self, "bra {head}; {end}:"),
            _ => emit!(self, "{test} @%p bra {head}; {end}:"),
        }
    }

    /// It ends with an access. What it sets is not used after it.
    fn block(&mut self, depth: u8) {
        let outer = self.values.len();
        let mut has_access = false;
        for _ in 0..self.random.u8(u8::from(depth == 0)..4 - depth) {
            match self.random.u8(..12) {
                0 | 1 if depth < 2 => {
                    self.repeat(depth);
                    has_access = true;
                }
                2 if depth < 2 => {
                    let (end, not) = (self.name("L"), self.pick(&["", "!"]));
                    self.compare();
                    emit!(self, "@{not}%p bra {end};");
                    self.block(depth + 1);
                    emit!(self, "{end}:");
                    has_access = true;
                }
                3 | 4 => {
                    self.compare();
                    let ending = self.pick(&["@%p ret", "@!%p ret", "@%p ret", "@%p trap"]);
                    emit!(self, "{ending};");
                }
                _ => self.value(),
            }
        }
        if !has_access || self.random.u8(..3) == 0 {
            self.access();
        }
        self.values.truncate(outer);
    }
}
