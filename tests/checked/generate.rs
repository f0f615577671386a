//! Random kernels, made to try the pass's proofs, merging and index forms at their edges.
//!
//! Each redefines a few registers at random, and indexes small arrays with them. Most indices are
//! clamped to about the array's size, so that being off by one decides.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;

use crate::case::{Argument, Case, Memory};

/// The size of each variable, and about that of each view.
const BYTES: u32 = 64;

const HEAD: &str = r"
.version 8.0
.target sm_80
.address_size 64
.const .align 16 .b32 constants[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
.global .align 16 .b32 sink[16];
.extern .shared .align 16 .b8 dynamic[];
.func (.param .b32 old) exchange(.param .b64 at, .param .b32 new) {
    .reg .b64 %base; .reg .b32 %r<2>;
    ld.param.b64 %base, [at]; ld.param.b32 %r0, [new];
    ld.u32 %r1, [%base]; st.u32 [%base], %r0;
    st.param.b32 [old], %r1; ret;
}
.visible .entry k(.param .u64 input, .param .u64 output, .param .u64 table, .param .u64 result,
    .param .u32 a, .param .u32 b, .param .u64 long, .param .align 16 .b8 words[32]) {
.reg .b64 %input, %output, %table, %base, %at, %wide, %long; .reg .pred %p<3>;
.reg .b32 %r<4>, %i<8>, %count<3>, %sum, %value, %more, %short;
.shared .align 16 .b8 tile[64];
.local .align 16 .b8 stack[64];
ld.param.u64 %input, [input]; ld.param.u64 %output, [output]; ld.param.u64 %table, [table];
ld.param.u64 %long, [long]; ld.param.u32 %r1, [a]; ld.param.u32 %r2, [b];
mov.u32 %r0, %tid.x; mov.u32 %r3, %ctaid.x; mov.u32 %sum, 1;
setp.lt.u32 %p0, %r0, %r1; setp.eq.u32 %p1, %r2, 1;
st.local.v4.b32 [stack], {1, 2, 3, 4}; st.local.v4.b32 [stack+16], {5, 6, 7, 8};
st.local.v4.b32 [stack+32], {0, 1, 0, 2}; st.local.v4.b32 [stack+48], {9, 9, 3, 3};
";

const TAIL: &str = "ld.param.u64 %at, [result]; red.global.add.u32 [%at], %sum; ret;\n}\n";

/// Where an array is, once its address is in `%base`, or in `%short` if that has 32 bits.
struct Array {
    /// As a suffix, which is empty for a generic address.
    space: &'static str,
    is_short: bool,
    is_writable: bool,
    has_atomics: bool,
}

struct Writer<'r> {
    text: String,
    random: &'r mut Rng,
    labels: usize,
}

macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text, "{line}").unwrap()
    }};
}

pub fn kernel(random: &mut Rng) -> Arc<str> {
    let mut writer = Writer { text: HEAD.into(), random, labels: 0 };
    writer.statements(0);
    (writer.text + TAIL).into()
}

/// One that ends with so many nested loops, each of a single round, that the pass makes do with rough joins.
pub fn deep_kernel(random: &mut Rng) -> Arc<str> {
    let mut writer = Writer { text: HEAD.into(), random, labels: 0 };
    writer.statements(0);
    (writer.text + &nest() + TAIL).into()
}

pub fn nest() -> String {
    const DEPTH: usize = 48;
    let openings = (0..DEPTH).map(|it| format!("mov.u32 %round{it}, 0; NEST{it}:\n"));
    let closings = (0..DEPTH).rev().map(|it| {
        format!("add.u32 %round{it}, %round{it}, 1; setp.eq.u32 %again, %round{it}, 0; @%again bra NEST{it};\n")
    });
    let loops: String = openings.chain(closings).collect();
    format!(".reg .b32 %round<{DEPTH}>; .reg .pred %again;\n{loops}")
}

pub fn case(ptx: &Arc<str>, random: &mut Rng) -> Case {
    let mut array = |is_mutable| {
        let len = random.choice([15, 16, 16, 16, 17, 20, 64]).unwrap();
        Memory::of(&Vec::from_iter((0..len).map(|_| random.u32(..17))), is_mutable)
    };
    let [input, output, first, second] = [false, true, false, true].map(&mut array);
    let mut number = || match random.u8(..8) {
        0 => random
            .choice([u32::MAX, u32::MAX - 1, 1 << 31, (1 << 31) - 1, 1 << 30, (1 << 30) + 1])
            .unwrap(),
        1 => random.u32(14..18),
        _ => random.u32(..5),
    };
    let numbers = [number(), number()].map(Argument::Int);
    let long = random.choice([0, 1, 2, 3, 15, 16, u64::MAX, 1 << 32, (1 << 62) + 1]).unwrap();
    let threads = random.choice([1, 1, 2, 4, 8, 16, 17, 32]).unwrap();
    let case = Case { shared_bytes: BYTES, ..Case::new(ptx, "k", random.u32(1..3), threads) };
    let case = case.passing(input).passing(output).table([first, second]).output(&[0u32]);
    case.with(numbers[0])
        .with(numbers[1])
        .with(Argument::Long(long))
        .with(Argument::Words([3, 1, 4, 1, 5, 9, 2, 6]))
}

impl Writer<'_> {
    fn pick<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.random.usize(..N)]
    }

    fn register(&mut self) -> &'static str {
        self.pick(["%r0", "%r1", "%r2", "%r3"])
    }

    fn guard(&mut self) -> &'static str {
        self.pick(["", "", "", "", "@%p0 ", "@!%p0 ", "@%p1 "])
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..self.random.usize(1..6 - 2 * depth.min(2)) {
            match self.random.u8(..if depth < 2 { 20 } else { 16 }) {
                0..=4 => self.arithmetic(),
                5 => emit!(
                    self,
                    "setp.{}.s32 %p{}, {}, 2;",
                    self.pick(["lt", "ne"]),
                    self.pick([0, 1]),
                    self.register()
                ),
                6..=11 => self.accesses(),
                12 | 13 => self.accesses_at_one_index(),
                14 => self.spread(),
                15 => emit!(self, "setp.eq.u32 %p2, {}, 16; @%p2 trap;", self.register()),
                16 => self.branch(depth),
                17 => self.switch(),
                18 => self.walk(),
                _ => self.repeat(depth),
            }
        }
    }

    fn arithmetic(&mut self) {
        let [to, from, register] = [(); 3].map(|()| self.register());
        let small = self.pick(["1", "2", "3", "7", "-1", register, register]);
        let shift = self.pick([1, 1, 2, 30, 31, 32]);
        let guard = self.guard();
        let operation = self.pick([
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "and.b32",
            "or.b32",
            "xor.b32",
            "min.s32",
            "max.u32",
            "add.sat.s32",
        ]);
        match self.random.u8(..8) {
            0 => emit!(
                self,
                "{guard}{} {to}, {from}, {shift};",
                self.pick(["shl.b32", "shr.u32", "shr.s32"])
            ),
            1 => emit!(
                self,
                "{guard}{} {to}, {from}, 3;",
                self.pick(["div.u32", "div.s32", "rem.u32", "rem.s32"])
            ),
            2 => emit!(self, "{guard}selp.b32 {to}, {from}, {small}, %p0;"),
            _ => emit!(self, "{guard}{operation} {to}, {from}, {small};"),
        }
    }

    fn array(&mut self) -> Array {
        let (code, space) = match self.random.u8(..16) {
            0 | 1 => ("cvta.to.global.u64 %base, %input;", ".global"),
            2 | 3 => ("cvta.to.global.u64 %base, %output;", ".global"),
            4 => ("mov.b64 %base, %output;", ""),
            5 => ("selp.b64 %base, %input, %output, %p1;", ".global"),
            6 => ("ld.global.u64 %base, [%table];", ""),
            7 => ("ld.global.u64 %base, [%table+8];", ".global"),
            8 | 9 => ("mov.u32 %short, tile;", ".shared"),
            10 if self.random.bool() => ("mov.u32 %short, dynamic;", ".shared"),
            10 => ("mov.u64 %base, dynamic;", ".shared"),
            11 => ("mov.u64 %base, stack;", ".local"),
            12 => ("mov.u64 %base, constants;", ".const"),
            13 => ("mov.u64 %base, words;", ".param"),
            14 => ("mov.u64 %base, sink;", ".global"),
            _ => ("cvta.shared.u64 %base, tile; selp.b64 %base, %base, %output, %p0;", ""),
        };
        emit!(self, "{code}");
        let is_read_only = matches!(space, ".const" | ".param");
        let is_input = code.contains("%input") || code.contains("[%table]");
        Array {
            space,
            is_short: code.contains("%short"),
            is_writable: !is_read_only && (!is_input || self.random.u8(..12) == 0),
            has_atomics: space != ".local",
        }
    }

    /// Puts into `to` an index that is mostly below `count`.
    fn index(&mut self, to: &str, count: u32) {
        let from = self.register();
        let most = self.pick([count - 1, count - 1, count / 2 - 1, count / 2 - 1, count]);
        match self.random.u8(..8) {
            0 => emit!(self, "mov.b32 {to}, {from};"),
            1 => emit!(self, "rem.{}32 {to}, {from}, {};", self.pick(["u", "s"]), most + 1),
            2 => emit!(self, "min.{}32 {to}, {from}, {most};", self.pick(["u", "s"])),
            3 => emit!(self, "bfe.u32 {to}, {from}, 0, {};", (most + 1).ilog2()),
            4 => emit!(
                self,
                "and.b32 {to}, {from}, {}; {} {to}, {to}, 1;",
                most & !1,
                self.pick(["or.b32", "xor.b32", "add.s32", "sub.s32"])
            ),
            _ => emit!(self, "and.b32 {to}, {from}, {most};"),
        }
    }

    /// Gives the register that holds an element's address.
    fn element(&mut self, array: &Array, stride: u32) -> &'static str {
        self.index("%i0", if array.space == ".param" { 32 } else { BYTES } / stride);
        if array.is_short {
            emit!(self, "mad.lo.s32 %short, %i0, {stride}, %short;");
            return "%short";
        }
        let sign = self.pick(["u", "s"]);
        match self.random.u8(..8) {
            0 => emit!(self, "shl.b64 %wide, %long, {};", stride.ilog2()),
            1 => emit!(self, "mul.lo.s32 %i0, %i0, {stride}; cvt.{sign}64.{sign}32 %wide, %i0;"),
            2 | 3 => emit!(
                self,
                "cvt.{sign}64.{sign}32 %wide, %i0; shl.b64 %wide, %wide, {};",
                stride.ilog2()
            ),
            _ => emit!(self, "mul.wide.{sign}32 %wide, %i0, {stride};"),
        }
        emit!(self, "add.s64 %at, %base, %wide;");
        "%at"
    }

    /// A few accesses near one element, between which a register may change.
    fn accesses(&mut self) {
        let array = self.array();
        // What one launch leaves in a variable, the next would read.
        let is_write_only = self.text.ends_with("sink;\n");
        let width = self.pick([1, 4, 4, 4, 8]);
        let stride = if self.random.u8(..12) == 0 { 2 } else { width };
        let at = self.element(&array, stride);
        let mut guard = self.guard();
        for _ in 0..self.pick([1, 1, 2, 3]) {
            let offset = self.pick([0, 0, 0, 0, 1, 1, 2, -1]) * width as i32;
            self.access(&array, guard, &format!("[{at}+{offset}]"), width, is_write_only);
            match self.random.u8(..12) {
                0 => emit!(
                    self,
                    "{}add.s{} {at}, {at}, {width};",
                    self.guard(),
                    if array.is_short { 32 } else { 64 }
                ),
                1 => emit!(self, "not.pred %p0, %p0;"),
                2 => guard = self.guard(),
                3 | 4 => self.skip(),
                _ => {}
            }
        }
        if array.space.is_empty() && array.is_writable && self.random.bool() {
            emit!(
                self,
                "{{ .param .b64 x; .param .b32 y; .param .b32 z; st.param.b64 [x], {at}; st.param.b32 [y], 5;"
            );
            emit!(
                self,
                "call.uni (z), exchange, (x, y); ld.param.b32 %value, [z]; add.u32 %sum, %sum, %value; }}"
            );
        }
    }

    /// One access to each of a few arrays, near the same index.
    fn accesses_at_one_index(&mut self) {
        self.index("%i0", BYTES / 4);
        emit!(self, "mul.wide.{}32 %wide, %i0, 4;", self.pick(["u", "s"]));
        for _ in 0..self.pick([2, 3]) {
            let (code, space) = self.pick([
                ("mov.b64 %base, %input;", ".global"),
                ("mov.b64 %base, %output;", ".global"),
                ("mov.u64 %base, dynamic;", ".shared"),
            ]);
            let is_writable = !code.contains("%input");
            let array = Array { space, is_short: false, is_writable, has_atomics: true };
            emit!(self, "{code} add.s64 %at, %base, %wide;");
            let address = format!("[%at+{}]", self.pick([0, 0, 0, 0, 4, -4]));
            self.access(&array, "", &address, 4, false);
        }
    }

    /// A short way forward, which a test can be shared across. A second label may follow its own.
    fn skip(&mut self) {
        let [after, second] = [(); 2].map(|()| self.label());
        emit!(self, "@%p{} bra {after}; add.u32 %sum, %sum, 7; {after}:", self.pick([0, 1]));
        if self.random.bool() {
            emit!(self, "{second}:");
        }
    }

    fn access(
        &mut self,
        array: &Array,
        guard: &str,
        address: &str,
        width: u32,
        is_write_only: bool,
    ) {
        let space = array.space;
        let (ty, values) = match width {
            1 => ("u8", "%value"),
            4 => ("u32", "%value"),
            _ => ("v2.u32", "{%value, %more}"),
        };
        emit!(self, "mov.b32 %value, 2; mov.b32 %more, 3;");
        if !is_write_only && (!array.is_writable || self.random.bool()) {
            emit!(self, "{guard}ld{space}.{ty} {values}, {address};");
            emit!(self, "mad.lo.u32 %sum, %sum, 31, %value; xor.b32 %sum, %sum, %more;");
            if self.random.u8(..4) == 0 {
                emit!(self, "mov.b32 {}, %value;", self.register());
            }
        } else if array.has_atomics && width == 4 && self.random.bool() {
            emit!(self, "{guard}red{space}.add.u32 {address}, 1;");
        } else {
            emit!(self, "{guard}st{space}.{ty} {address}, {values};");
        }
    }

    /// Eight like loads whose indices have nothing in common.
    fn spread(&mut self) {
        for index in 0..8 {
            match self.random.u8(..4) {
                0 => self.index(&format!("%i{index}"), BYTES / 4),
                _ => {
                    emit!(self, "xor.b32 %i{index}, %r0, {index}; and.b32 %i{index}, %i{index}, 7;")
                }
            }
        }
        for index in 0..8 {
            emit!(self, "mul.wide.s32 %wide, %i{index}, 4; add.s64 %at, %input, %wide;");
            emit!(self, "ld.global.u32 %value, [%at]; add.u32 %sum, %sum, %value;");
        }
    }

    fn branch(&mut self, depth: usize) {
        let after = self.label();
        emit!(self, "@%p{} bra {after};", self.pick([0, 1]));
        self.statements(depth + 1);
        emit!(self, "{after}:");
    }

    fn switch(&mut self) {
        let [table, first, second] = [(); 3].map(|()| self.label());
        self.index("%i0", 2);
        emit!(self, "{table}: .branchtargets {first}, {second}; brx.idx %i0, {table};");
        emit!(self, "{first}: add.u32 %sum, %sum, 5; {second}:");
    }

    /// A pointer that moves on in a loop.
    fn walk(&mut self) {
        let top = self.label();
        self.index("%count2", BYTES / 4);
        emit!(self, "min.u32 %count2, %count2, 20; mov.b64 %at, %output;");
        emit!(
            self,
            "{top}: red.global.add.u32 [%at], 1; add.s64 %at, %at, {};",
            self.pick([4, 4, 4, 8, 2, -4])
        );
        emit!(self, "setp.ne.u32 %p2, %count2, 0; sub.u32 %count2, %count2, 1; @%p2 bra {top};");
    }

    fn repeat(&mut self, depth: usize) {
        let top = self.label();
        emit!(self, "mov.u32 %count{depth}, 0; {top}:");
        self.statements(depth + 1);
        emit!(
            self,
            "add.u32 {0}, {0}, 1; add.u32 %count{depth}, %count{depth}, 1;",
            self.register()
        );
        emit!(self, "setp.lt.u32 %p2, %count{depth}, 3; @%p2 bra {top};");
    }
}
