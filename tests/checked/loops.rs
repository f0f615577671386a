//! Loops whose start, end and step are loaded, so that a lean kernel tests them on the GPU.
//!
//! Their counters often lie where a type wraps, and their addresses end near the edge of a view.

use std::fmt::Write;
use std::sync::Arc;

use cuvise::Launch;
use cuvise_sim::Machine;
use fastrand::Rng;

use crate::case::{Case, Memory};
use crate::trial::Trial;
use crate::{LAUNCHES_OF_EACH, launches};

/// About how many words each view has.
const WORDS: i64 = 64;

/// Each thread loads its [`Numbers`].
const HEAD: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .u64 numbers, .param .u64 in, .param .u64 indices, .param .u64 out, .param .u64 sums) {
.reg .b64 %in, %indices, %out, %at, %wide, %start64, %end64, %step64, %bias64, %first, %c64, %bump<3>, %by<3>, %to<4>;
.reg .b32 %id, %start32, %end32, %step32, %bias32, %c32, %i, %sum, %value, %index<4>; .reg .pred %p, %q;
ld.param.u64 %in, [in]; ld.param.u64 %indices, [indices]; ld.param.u64 %out, [out];
cvta.to.global.u64 %in, %in; cvta.to.global.u64 %indices, %indices; cvta.to.global.u64 %out, %out;
mov.u32 %id, %tid.x; mov.u32 %sum, 0; ld.param.u64 %at, [numbers]; mad.wide.u32 %at, %id, 40, %at;
ld.global.u64 %start64, [%at]; ld.global.u64 %end64, [%at+8]; ld.global.u32 %step32, [%at+16];
ld.global.u64 %bias64, [%at+24]; ld.global.u64 %first, [%at+32];
cvt.u32.u64 %start32, %start64; cvt.u32.u64 %end32, %end64; cvt.u32.u64 %bias32, %bias64;
.reg .b64 %next; .reg .b32 %left; mad.lo.s64 %next, %first, 4, %in; mov.u32 %left, 3;
";

/// A second loop, whose head is where the first one ends.
const SEQUEL: &str = "ld.global.u32 %value, [%next]; add.u32 %sum, %sum, %value;
add.s64 %next, %next, 4; sub.u32 %left, %left, 1; setp.ne.u32 %p, %left, 0; @%p bra DONE;
";

const TAIL: &str = "ld.param.u64 %at, [sums]; mad.wide.u32 %at, %id, 4, %at;
st.global.u32 [%at], %sum; ret;\n}\n";

/// What a launch must know of a kernel, to come close to being right.
struct Form {
    bits: u32,
    is_signed: bool,
    /// The loop goes on while the counter has this to its end.
    relation: &'static str,
    /// `None` if it is loaded.
    step: Option<i32>,
}

struct Numbers {
    start: i64,
    end: i64,
    step: i64,
    /// What makes an index of the counter.
    bias: i64,
    /// The index of the first round.
    first: i64,
}

struct Writer<'w> {
    form: &'w Form,
    random: &'w mut Rng,
    /// What comes before the loop, in it, and after its accesses.
    before: String,
    body: String,
    after: String,
}

macro_rules! emit {
    ($text:expr, $($format:tt)*) => { writeln!($text, $($format)*).unwrap() };
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, options: [T; N]) -> T {
    options[random.usize(..N)]
}

impl Form {
    fn new(random: &mut Rng) -> Self {
        let relation = pick(random, ["lt", "lt", "le", "gt", "ge", "ne", "ne"]);
        let size = pick(random, [1, 1, 2, 3, 4, 4]);
        let step = (random.u8(..3) > 0).then(|| size * direction(relation, random));
        Self { bits: pick(random, [32, 32, 64]), is_signed: random.bool(), relation, step }
    }

    fn sign(&self) -> char {
        if self.is_signed { 's' } else { 'u' }
    }

    /// The counter's type, as a number of 64 bits.
    fn wrap(&self, value: i64) -> i64 {
        match (self.bits, self.is_signed) {
            (32, true) => (value as i32).into(),
            (32, false) => (value as u32).into(),
            _ => value,
        }
    }

    fn kernel(&self, random: &mut Rng) -> Arc<str> {
        let [before, body, after] = Default::default();
        let code = Writer { form: self, random, before, body, after }.code();
        let sequel = if random.u8(..4) == 0 { SEQUEL } else { "" };
        format!("{HEAD}{code}{sequel}{TAIL}").into()
    }

    fn numbers(&self, is_alone: bool, random: &mut Rng) -> Numbers {
        let step = i64::from(self.step.unwrap_or_else(|| match random.u8(..16) {
            0 => pick(random, [i32::MIN, i32::MAX, 1 << 30, -1 << 30, 1 << 16]),
            // This may never end, and another thread's fault would not change that.
            1 if is_alone && random.u8(..4) == 0 => 0,
            _ => random.i32(1..6) * direction(self.relation, random),
        }));
        let travel = step * random.i64(0..7);
        let wraps_at = if self.is_signed { 1 << (self.bits - 1) } else { 0_i64 };
        let anchor = pick(random, [100, 100, 100, 1 << 31, 1 << 32, 0, wraps_at, wraps_at]);
        let start = anchor.wrapping_sub(pick(random, [0, travel])).wrapping_add(random.i64(-4..5));
        let slip = if self.relation == "ne" && random.u8(..8) > 0 { 0 } else { random.i64(-2..3) };
        let end = start.wrapping_add(travel + slip);
        let spare = random.i64(-1..12);
        let first = match (step > 0, random.bool()) {
            (true, true) => spare,
            (true, false) => WORDS - 1 - spare - travel,
            (false, true) => WORDS - 1 - spare,
            (false, false) => spare - travel,
        };
        Numbers { start, end, step, bias: first.wrapping_sub(self.wrap(start)), first }
    }

    fn case(&self, ptx: &Arc<str>, random: &mut Rng) -> Case {
        let threads = if ptx.contains("IN_PLACE") { 1 } else { pick(random, [1, 1, 2]) };
        let words = |Numbers { start, end, step, bias, first }| [start, end, step, bias, first];
        let numbers: Vec<_> =
            (0..threads).flat_map(|_| words(self.numbers(threads == 1, random))).collect();
        let mut view = |is_mutable| {
            let mut words: Vec<_> =
                (0..WORDS + random.i64(0..3)).map(|_| random.u32(..WORDS as u32)).collect();
            for _ in 0..pick(random, [0, 0, 0, 4]) {
                words[random.usize(..WORDS as usize)] = pick(random, [64, 66, u32::MAX, 1 << 31]);
            }
            Memory::of(&words, is_mutable)
        };
        let case = Case::new(ptx, "k", 1, threads).input(&numbers).passing(view(false));
        case.passing(view(true)).passing(view(true)).output(&[0u32; 2])
    }
}

/// Usually the one that leads to the end. The other ends a loop only by wrapping.
fn direction(relation: &str, random: &mut Rng) -> i32 {
    let usual = match relation {
        "lt" | "le" => 1,
        "gt" | "ge" => -1,
        _ => pick(random, [1, -1]),
    };
    if random.u8(..10) == 0 { -usual } else { usual }
}

impl Writer<'_> {
    fn pick<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        pick(self.random, options)
    }

    fn code(mut self) -> String {
        let bits = self.form.bits;
        let step = self.form.step.map_or(format!("%step{bits}"), |step| step.to_string());
        if let Some(step) = self.form.step {
            emit!(self.before, "mov.u32 %step32, {step};");
        }
        emit!(self.before, "cvt.s64.s32 %step64, %step32; mov.b{bits} %c{bits}, %start{bits};");
        // The first access moves, so a loop that would go on for long soon has a fault.
        for number in 0..self.pick([1, 1, 2, 3]) {
            self.access(number);
        }

        let count = format!("add.s{bits} %c{bits}, %c{bits}, {step};");
        let (compare, stays, leaves) = self.comparison();
        let Self { body, after, random, .. } = &mut self;
        let round = match random.u8(..10) {
            0..=3 => format!("{body}{after}{count} {compare} {stays} bra LOOP;"),
            4..=5 => format!("{body}{after}{count} {compare} {leaves} bra DONE; bra LOOP;"),
            6 => format!("{body}{compare} {count} {after}{stays} bra LOOP;"),
            7 => format!("{body}{compare} {leaves} bra DONE; {after}{count} bra LOOP;"),
            8 => format!("{compare} {leaves} bra DONE; {body}{after}{count} bra LOOP;"),
            _ => format!(
                "{body}setp.gt.u32 %q, %sum, 999; @%q bra DONE; {after}{count} {compare} {stays} bra LOOP;"
            ),
        };
        let entry = match self.random.u8(..6) {
            0 => "bra LOOP; NEVER: exit;".into(),
            1 => format!("{compare} {stays} bra LOOP; bra DONE;"),
            2 | 3 => format!("{compare} {leaves} bra DONE;"),
            4 => "ALSO:".into(),
            _ => String::new(),
        };
        format!("{}{entry}\nLOOP:\n{round}\nDONE:\n", self.before)
    }

    /// One way to write the loop's condition, and the guards for which it holds and does not.
    fn comparison(&mut self) -> (String, &'static str, &'static str) {
        let Form { bits, mut relation, .. } = *self.form;
        let other = |relation, pairs: [[&'static str; 2]; 3]| {
            let pair = pairs.into_iter().find(|pair| pair.contains(&relation));
            pair.map_or(relation, |[one, other]| if one == relation { other } else { one })
        };
        let mut operands = [format!("%c{bits}"), format!("%end{bits}")];
        let mut guards = ["@%p", "@!%p"];
        if self.random.bool() {
            operands.reverse();
            relation = other(relation, [["lt", "gt"], ["le", "ge"], ["ne", "ne"]]);
        }
        if self.random.bool() {
            guards.reverse();
            relation = other(relation, [["lt", "ge"], ["le", "gt"], ["ne", "eq"]]);
        }
        let compare =
            format!("setp.{relation}.{}{bits} %p, {};", self.form.sign(), operands.join(", "));
        (compare, guards[0], guards[1])
    }

    fn access(&mut self, number: usize) {
        let is_store = self.random.u8(..4) == 0;
        if self.random.u8(..3) == 0 {
            self.address("%indices", number);
            return self.gather(is_store);
        }
        self.address(if is_store { "%out" } else { "%in" }, number);
        let is_optional = number > 0 && self.random.u8(..4) == 0;
        let guard = if is_optional { self.pick(["@%q", "@%q bra SKIP;"]) } else { "" };
        emit!(
            self.body,
            "setp.gt.u32 %q, %sum, 99; {}",
            guard.replace("SKIP", &format!("SKIP{number}"))
        );
        for offset in self.pick([&[0][..], &[0], &[4, 0], &[-4, 4]]) {
            match is_store {
                true => emit!(self.body, "st.global.u32 [%at+{offset}], 7;"),
                false => emit!(
                    self.body,
                    "ld.global.u32 %value, [%at+{offset}]; mad.lo.u32 %sum, %sum, 3, %value;"
                ),
            }
        }
        if guard.ends_with(';') {
            emit!(self.body, "SKIP{number}:");
        }
    }

    /// Goes through some indices that start at `%at`, as an unrolled loop does.
    fn gather(&mut self, is_store: bool) {
        let sign = self.pick(['s', 'u']);
        let is_in_place = is_store && self.random.u8(..3) == 0;
        let view = match is_store {
            true if is_in_place => "%indices /* IN_PLACE */",
            true => "%out",
            false => "%in",
        };
        for it in 0..self.pick([1, 2, 4]) {
            emit!(self.body, "ld.global.u32 %index{it}, [%at+{}];", 4 * it);
            emit!(self.body, "mad.wide.{sign}32 %to{it}, %index{it}, 4, {view};");
            match is_store {
                true => emit!(self.body, "st.global.u32 [%to{it}], 7;"),
                false => emit!(
                    self.body,
                    "ld.global.u32 %value, [%to{it}]; mad.lo.u32 %sum, %sum, 3, %value;"
                ),
            }
        }
    }

    /// Sets `%at` to this round's place in `view`.
    fn address(&mut self, view: &str, number: usize) {
        let bits = self.form.bits;
        let sign = self.form.sign();
        let any_sign = self.pick(['s', 's', 'u']);
        let low = if bits == 32 { "mov.u32 %i, %c32;" } else { "cvt.u32.u64 %i, %c64;" };
        let whole = if bits == 32 {
            format!("cvt.{sign}64.{sign}32 %wide, %c32;")
        } else {
            "mov.u64 %wide, %c64;".into()
        };
        let index = format!("{low} add.s32 %i, %i, %bias32;");
        let code = match self.random.u8(..if number == 0 { 9 } else { 11 }) {
            0 | 1 => format!("{index} mad.wide.{any_sign}32 %at, %i, 4, {view};"),
            2 => {
                format!("{whole} add.s64 %wide, %wide, %bias64; mad.lo.s64 %at, %wide, 4, {view};")
            }
            3 => format!(
                "{index} mul.wide.s32 %wide, %i, -4; add.s64 %at, {view}, %wide; add.s64 %at, %at, 252;"
            ),
            4 => format!("{index} sub.s32 %i, 63, %i; mad.wide.{any_sign}32 %at, %i, 4, {view};"),
            5 | 9 if number > 0 || self.form.step.is_some() => format!(
                "{low} sub.s32 %i, %i, %start32; mul.lo.s32 %i, %i, %step32; mad.wide.s32 %at, %i, 12, {view};"
            ),
            5..=8 => return self.bump(view, number),
            _ => format!("mad.lo.s64 %at, %first, 4, {view};"),
        };
        emit!(self.body, "{code}");
    }

    /// A pointer that each round moves on.
    fn bump(&mut self, view: &str, number: usize) {
        emit!(self.before, "mad.lo.s64 %bump{number}, %first, 4, {view};");
        let by = match self.random.u8(..8) {
            0 => format!("mov.u64 %by{number}, {};", self.pick([4, -4, 12])),
            1 => format!("mul.wide.u32 %by{number}, %step32, 4;"),
            3..=5 if number > 0 => {
                format!("and.b64 %by{number}, %bias64, 1; shl.b64 %by{number}, %by{number}, 2;")
            }
            2 => format!("mul.wide.s32 %by{number}, %step32, {};", self.pick([12, -4])),
            _ => format!("mul.wide.s32 %by{number}, %step32, 4;"),
        };
        emit!(self.before, "{by}");
        emit!(self.body, "mov.u64 %at, %bump{number};");
        emit!(self.after, "add.s64 %bump{number}, %bump{number}, %by{number};");
    }
}

#[test]
fn seeded_launches_of_loops_with_loaded_ends_agree_with_the_judge() {
    let mut trial = Trial::new();
    for seed in 0..launches(4800).div_ceil(LAUNCHES_OF_EACH) {
        let random = &mut Rng::with_seed(seed);
        let form = Form::new(random);
        let ptx = form.kernel(random);
        for _ in 0..LAUNCHES_OF_EACH {
            let case = form.case(&ptx, random);
            if let Err(why) = trial.compare(&case, false) {
                panic!("seed {seed}: {why}\n{ptx}\n{:?}", Case { ptx: "".into(), ..case });
            }
        }
    }
    trial.tally.conclude("loops with loaded ends");
}

/// A right launch of one of the kernels of `indexed.cu`.
fn indexed_case(ptx: &Arc<str>, random: &mut Rng) -> Case {
    let floats = |len| Vec::from_iter((0..len).map(|it| it as f32));
    let rows = random.usize(1..4);
    let width = random.usize(1..40);
    let name = pick(
        random,
        [
            "spmv_thread",
            "spmv_warp",
            "spmv_long",
            "embedding",
            "embedding_long",
            "gather",
            "scatter",
        ],
    );
    let mut below = |bound, len| Vec::from_iter((0..len).map(|_| random.u32(..bound as u32)));
    let long = |all: &[u32]| Vec::from_iter(all.iter().map(|&it| u64::from(it)));
    let indices = |all: &[u32]| match name.ends_with("long") {
        true => Memory::of(&long(all), false),
        false => Memory::of(all, false),
    };
    match name {
        "gather" | "scatter" => {
            let order = Vec::from_iter((0..width as u32).rev());
            let case = Case::new(ptx, name, 2, 4).output(&floats(width)).input(&order);
            case.input(&floats(width)).int(width)
        }
        "embedding" | "embedding_long" => {
            let case = Case::new(ptx, name, rows as u32, 8).output(&floats(rows * width));
            case.passing(indices(&below(5, rows))).input(&floats(5 * width)).int(width)
        }
        _ => {
            let lanes = if name == "spmv_warp" { 32 } else { 1 };
            let entries = width * lanes.min(8);
            let mut starts = below(entries, rows);
            starts.sort_unstable();
            starts.push(entries as u32);
            let case = Case::linear(ptx, name, rows * lanes).output(&floats(rows));
            let case = case.passing(indices(&starts)).input(&below(9, entries));
            case.input(&floats(entries)).input(&floats(9)).int(rows)
        }
    }
}

#[test]
fn seeded_launches_of_kernels_with_loaded_indices_agree_with_the_judge() {
    let ptx = kernels::INDEXED.into();
    let mut trial = Trial::new();
    for seed in 0..launches(1200) {
        let random = &mut Rng::with_seed(seed);
        let mut case = indexed_case(&ptx, random);
        let mistakes = pick(random, [0, 1, 1, 2, 3]);
        (0..mistakes).for_each(|_| case.spoil(random));
        if let Err(why) = trial.compare(&case, mistakes == 0) {
            panic!("seed {seed}: {why}\n{:?}", Case { ptx: "".into(), ..case });
        }
    }
    trial.tally.conclude("kernels with loaded indices");
}

/// The report on one row of a matrix with ten columns.
fn report_on_row(starts: [i32; 2], columns: &[i32], values: usize) -> String {
    let context = Machine::default().context().unwrap();
    let stream = context.stream().unwrap();
    let spmv = context.library(kernels::INDEXED).unwrap().checked("spmv_thread").unwrap();
    let [starts, columns] = [&starts[..], columns].map(|it| stream.to_device(it).unwrap());
    let [mut y, values, x] = [1, values, 10].map(|len| stream.zeroed::<f32>(len).unwrap());
    stream.run(&spmv, Launch::linear(1), (&mut y, &starts, &columns, &values, &x, 1)).unwrap();
    stream.synchronize().unwrap_err().to_string()
}

#[test]
fn report_on_a_row_names_an_index_that_it_uses() {
    let with = |at: usize, column| {
        let mut columns = [1; 23];
        columns[at] = column;
        columns
    };
    let mut cases = vec![
        (report_on_row([0, 23], &[1; 23], 13), "argument 4 is 13 but the index is 13"),
        (report_on_row([0, i32::MAX], &[1; 23], 99), "argument 3 is 23 but the index is 23"),
        (report_on_row([-2, 7], &[1; 23], 23), "is 23 but the index is -2"),
    ];
    for at in 0..23 {
        cases.push((
            report_on_row([0, 23], &with(at, 12), 23),
            "argument 5 is 10 but the index is 12",
        ));
        cases.push((
            report_on_row([0, 23], &with(at, -3), 23),
            "argument 5 is 10 but the index is -3",
        ));
    }
    for (report, words) in cases {
        assert!(report.contains(words), "{report}");
    }
}
