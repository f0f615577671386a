//! Recursion, as branches and a stack.
//!
//! A recursive function is printed once, after the kernel. A call puts its arguments in registers, pushes what it
//! needs later and the number of its place, and branches there. The function keeps its variables on the stack.
//!
//! The stack is a local array, and all this is ordinary code that is checked like the rest. So a kernel that
//! overwrites its own stack still reaches nothing else.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Flattener;
use super::call::{MISMATCH, copy};
use super::frame::{Frame, Home, Printed};
use super::live::Liveness;
use crate::Refusal;
use crate::check::Cause;
use crate::syntax::{Function, Variable};
use crate::typed::{Call, Instruction, Name, Operand, Type};

/// Our frames can be larger than a compiler's, so the stack has twice the context's size, and this much more.
const SPARE_BYTES: u32 = 2048;

/// A thread has 512 KiB of local memory in all.
const MAX_BYTES: u32 = 384 << 10;

/// To find what a call must save takes a pass over its function.
const MAX_CALLS: usize = 512;

/// What the top of the stack is always a multiple of.
const ALIGNMENT: u64 = 16;

pub(super) struct Recursion<'m, 'a> {
    /// The functions that are known to need the stack.
    known: FxHashSet<&'a str>,
    /// Those that have turned out to need it too. If there are any, the kernel must be printed again.
    pub found: FxHashSet<&'a str>,
    stack_size: u32,
    /// The stack's name, and the register that has how many of its bytes are taken.
    stack: String,
    top: String,
    /// Those that have been called, with the position of each by its name.
    routines: Vec<Routine<'m, 'a>>,
    positions: FxHashMap<&'a str, usize>,
    /// That of the function which is being printed.
    current: Option<Rc<Layout>>,
}

/// How to call a recursive function.
#[derive(Clone)]
struct Routine<'m, 'a> {
    function: &'m Function<'a>,
    entry: String,
    arguments: Vec<Carrier>,
    results: Vec<Carrier>,
    /// Where each call of it goes on.
    returns: Vec<String>,
}

/// The registers in which one argument or result is passed.
#[derive(Clone)]
struct Carrier {
    registers: Vec<String>,
    /// Those of each.
    bits: u32,
}

/// The variables in one frame of the stack.
#[derive(Default)]
pub(super) struct Layout {
    /// The register that has the address of each, and its offset.
    variables: Vec<(String, u64)>,
    bytes: u64,
}

impl Layout {
    pub fn add(&mut self, address: String, variable: &Variable<'_>) -> Printed<()> {
        let alignment = variable.alignment().filter(|it| (1..=ALIGNMENT).contains(it));
        let alignment = alignment.ok_or("a variable on its stack is aligned to over 16 bytes")?;
        let size = variable.size().filter(|&it| it <= MAX_BYTES.into());
        let offset = self.bytes.next_multiple_of(alignment);
        self.bytes = offset + size.ok_or("a variable is larger than any stack")?;
        self.variables.push((address, offset));
        Ok(())
    }

    fn size(&self) -> u64 {
        self.bytes.next_multiple_of(ALIGNMENT)
    }
}

impl<'a> Recursion<'_, 'a> {
    pub fn of(known: FxHashSet<&'a str>, stack_size: u32) -> Self {
        Self {
            known,
            found: FxHashSet::default(),
            stack_size,
            stack: String::new(),
            top: String::new(),
            routines: Vec::new(),
            positions: FxHashMap::default(),
            current: None,
        }
    }

    pub fn has(&self, function: &str) -> bool {
        self.known.contains(function)
    }

    /// `None` if there is no stack.
    pub fn stack_size(&self) -> Option<u32> {
        (!self.known.is_empty()).then_some(self.stack_size)
    }

    fn bytes(&self) -> u32 {
        self.stack_size.saturating_mul(2).saturating_add(SPARE_BYTES).min(MAX_BYTES)
    }
}

impl<'m, 'a> Flattener<'_, 'm, 'a> {
    pub(super) fn start_stack(&mut self) {
        if self.recursion.stack_size().is_none() {
            return;
        }
        let bytes = self.recursion.bytes();
        let declare = |name: &str| format!(".local .align {ALIGNMENT} .b8 {name}[{bytes}]");
        self.recursion.stack = self.names.variable("stack", declare);
        self.recursion.top = self.names.register(Type::B32);
        self.put(format!("mov.u32 {}, 0;", self.recursion.top));
    }

    /// Puts `call`, which is statement `index` of `caller`.
    pub(super) fn call_recursively(
        &mut self,
        caller: &mut Frame<'a>,
        instruction: &Instruction<'a>,
        call: &Call<'_, 'a>,
        index: usize,
        callee: &'m Function<'a>,
    ) -> Result<(), Refusal> {
        let source = self.source;
        let refuse = |reason| source.refuse(instruction.span.start, callee.name, reason);
        // A function that was inlined into a recursive one may be entered again by this call.
        if self.recursion.current.is_some() {
            self.recursion.found.extend(self.callers.iter().skip(2));
        }
        if self.recursion.routines.iter().map(|it| it.returns.len()).sum::<usize>() >= MAX_CALLS {
            return Err(refuse("the kernel has over 512 calls of recursive functions"));
        }
        let position = self.routine(callee).map_err(refuse)?;
        let back = self.names.label();
        let routine = &mut self.recursion.routines[position];
        let number = routine.returns.len();
        routine.returns.push(back.clone());
        let entry = routine.entry.clone();
        let arguments = routine.arguments.clone();
        let results = routine.results.clone();

        self.carry(caller, call.arguments, &arguments, Direction::Out).map_err(refuse)?;
        let saved = self.saved_across(caller, index).map_err(refuse)?;
        let slots = saved.iter().map(|(_, ty)| slot_bytes(*ty));
        let bytes = (slots.sum::<u64>() + 4).next_multiple_of(ALIGNMENT);
        self.grow(caller, instruction, bytes);
        let area = self.address_below_top(bytes);
        self.exchange(&saved, &area, Direction::In);
        self.put(format!("st.local.b32 [{area}+{}], {number}; bra {entry}; {back}:", bytes - 4));

        let area = self.address_below_top(bytes);
        self.exchange(&saved, &area, Direction::Out);
        self.shrink(bytes);
        self.point_at_variables();
        self.carry(caller, call.results, &results, Direction::In).map_err(refuse)
    }

    /// Prints each recursive function that has been called.
    pub(super) fn recursive_functions(&mut self) -> Result<(), Refusal> {
        let mut ends = Vec::new();
        while let Some(routine) = self.recursion.routines.get(ends.len()).cloned() {
            self.put("exit;");
            ends.push(self.recursive_function(&routine)?);
        }
        for (position, end) in ends.into_iter().enumerate() {
            self.put(format!("{end}:"));
            let place = self.address_below_top(4);
            let number = self.names.register(Type::B32);
            let is_it = self.names.register(Type::Pred);
            self.put(format!("ld.local.b32 {number}, [{place}];"));
            let mut returns = std::mem::take(&mut self.recursion.routines[position].returns);
            let last = returns.pop().expect("a routine is made by a call");
            for (own, back) in returns.iter().enumerate() {
                self.put(format!("setp.eq.u32 {is_it}, {number}, {own}; @{is_it} bra {back};"));
            }
            self.put(format!("bra {last};"));
        }
        Ok(())
    }

    /// Gives the label at which its code goes on, to find the call that it returns to.
    fn recursive_function(&mut self, routine: &Routine<'m, 'a>) -> Result<String, Refusal> {
        let Routine { function, entry, arguments, results, .. } = routine;
        let source = self.source;
        let refuse = |reason| source.refuse(function.at, function.name, reason);
        let mut frame = self.frame(function)?;
        let layout = Rc::new(frame.move_to_stack(&mut self.names).map_err(refuse)?);
        let body = frame.body();
        let operands =
            |names: &[Name<'a>]| Vec::from_iter(names.iter().copied().map(Operand::Name));
        self.recursion.current = Some(Rc::clone(&layout));
        self.callers.push(function.name);

        self.put(format!("{entry}:"));
        if let Some(first) = body.instructions().next() {
            self.grow(&frame, first, layout.size());
        }
        self.point_at_variables();
        self.carry(&mut frame, &operands(&body.parameters), arguments, Direction::In)
            .map_err(refuse)?;
        self.body(&mut frame)?;
        self.put(format!("{}:", frame.end.clone().unwrap_or_default()));
        self.carry(&mut frame, &operands(&body.results), results, Direction::Out)
            .map_err(refuse)?;
        self.shrink(layout.size());
        self.callers.pop();
        let end = self.names.label();
        self.put(format!("bra {end};"));
        Ok(end)
    }

    /// The position of the routine of `function`.
    fn routine(&mut self, function: &'m Function<'a>) -> Printed<usize> {
        if let Some(&position) = self.recursion.positions.get(function.name) {
            return Ok(position);
        }
        let mut carriers = |all: &[Variable<'a>]| -> Printed<Vec<_>> {
            all.iter().map(|variable| self.carrier(variable)).collect()
        };
        let arguments = carriers(&function.parameters)?;
        let results = carriers(&function.results)?;
        let entry = self.names.label();
        let Recursion { routines, positions, .. } = &mut self.recursion;
        positions.insert(function.name, routines.len());
        routines.push(Routine { function, entry, arguments, results, returns: Vec::new() });
        Ok(routines.len() - 1)
    }

    fn carrier(&mut self, variable: &Variable<'a>) -> Printed<Carrier> {
        const MAX_CARRIED: u64 = 4096;
        let size = variable.size().filter(|it| (1..=MAX_CARRIED).contains(it));
        let size =
            size.ok_or("it is recursive, and is passed a predicate or over 4 KiB at once")?;
        let zeros = (size | variable.alignment().unwrap_or(1) | 8).trailing_zeros();
        let ty = [Type::B8, Type::B16, Type::B32, Type::B64][zeros as usize];
        let registers = (0..size >> zeros).map(|_| self.names.register(ty)).collect();
        Ok(Carrier { registers, bits: ty.bits() })
    }

    /// Copies between `operands` of `frame` and their `carriers`. `In` is towards the operands.
    fn carry(
        &mut self,
        frame: &mut Frame<'a>,
        operands: &[Operand<'a>],
        carriers: &[Carrier],
        direction: Direction,
    ) -> Printed<()> {
        for (operand, Carrier { registers, bits }) in operands.iter().zip(carriers) {
            let home = frame.home(self.source, &mut self.names, operand)?;
            let bytes = u64::from(bits / 8);
            for (register, offset) in registers.iter().zip((0..).map(|it| it * bytes)) {
                let piece = match &home {
                    Home::Memory(name) => Home::Memory(format!("{name}+{offset}")),
                    Home::Register(..) if registers.len() == 1 => home.clone(),
                    Home::Register(..) => return Err(MISMATCH),
                };
                let carrier = Home::Register(register.clone(), *bits);
                self.put(match direction {
                    Direction::In => copy(&carrier, &piece, bytes)?,
                    Direction::Out => copy(&piece, &carrier, bytes)?,
                });
            }
        }
        Ok(())
    }

    /// The registers that the statement `call` of `frame` must save, the widest first.
    fn saved_across(&mut self, frame: &mut Frame<'a>, call: usize) -> Printed<Vec<(String, Type)>> {
        if self.recursion.current.is_none() {
            return Ok(Vec::new());
        }
        let mut saved = Vec::new();
        for name in Liveness::of(&frame.body()).across(call) {
            match name.register() {
                Some(register) => {
                    let text = frame.name(self.source, &mut self.names, name)?;
                    let whole = text.split('.').next().unwrap_or_default();
                    let lanes = match register.lanes {
                        1 => &[""],
                        lanes => &[".x", ".y", ".z", ".w"][..lanes.into()],
                    };
                    saved.extend(lanes.iter().map(|lane| (format!("{whole}{lane}"), register.ty)));
                }
                None => match frame.home(self.source, &mut self.names, &Operand::Name(name))? {
                    Home::Register(word, _) => saved.push((word, Type::B64)),
                    Home::Memory(_) => {}
                },
            }
        }
        saved.sort_by_key(|(_, ty)| std::cmp::Reverse(ty.bits()));
        Ok(saved)
    }

    /// Copies between registers and their slots at `area`. `In` is towards the stack.
    fn exchange(&mut self, saved: &[(String, Type)], area: &str, direction: Direction) {
        let byte = self.names.register(Type::B16);
        let mut offset = 0;
        for (register, ty) in saved {
            let slot = format!("[{area}+{offset}]");
            self.put(match (ty.bits(), direction) {
                (1, Direction::In) => {
                    format!("selp.b16 {byte}, 1, 0, {register}; st.local.b8 {slot}, {byte};")
                }
                (1, Direction::Out) => {
                    format!("ld.local.u8 {byte}, {slot}; setp.ne.u16 {register}, {byte}, 0;")
                }
                (bits, Direction::In) => format!("st.local.b{bits} {slot}, {register};"),
                (bits, Direction::Out) => format!("ld.local.b{bits} {register}, {slot};"),
            });
            offset += slot_bytes(*ty);
        }
    }

    /// Takes `bytes` more of the stack, for the sake of `instruction`.
    fn grow(&mut self, frame: &Frame<'a>, instruction: &Instruction<'a>, bytes: u64) {
        let top = self.recursion.top.clone();
        let is_full = self.names.register(Type::Pred);
        let bytes = bytes.min(u64::from(MAX_BYTES) + ALIGNMENT);
        self.put(format!("add.u32 {top}, {top}, {bytes};"));
        self.put(format!("setp.gt.u32 {is_full}, {top}, {};", self.recursion.bytes()));
        self.mark(frame, &instruction.span, Some(Cause::Stack(self.recursion.stack_size)));
        self.put(format!("@{is_full} trap;"));
    }

    fn shrink(&mut self, bytes: u64) {
        self.put(format!("sub.u32 {0}, {0}, {bytes};", self.recursion.top));
    }

    /// A new register with the address that lies `bytes` below the top.
    fn address_below_top(&mut self, bytes: u64) -> String {
        let address = self.names.register(Type::B64);
        let Recursion { stack, top, .. } = &self.recursion;
        let code = format!(
            "mov.u64 {address}, {stack}; mad.wide.u32 {address}, {top}, 1, {address}; \
             sub.u64 {address}, {address}, {bytes};"
        );
        self.put(code);
        address
    }

    /// Sets the addresses of the current function's variables, whose frame is at the top.
    fn point_at_variables(&mut self) {
        let Some(layout) = self.recursion.current.clone() else { return };
        let start = self.address_below_top(layout.size());
        for (address, offset) in &layout.variables {
            self.put(format!("add.u64 {address}, {start}, {offset};"));
        }
    }
}

#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

fn slot_bytes(ty: Type) -> u64 {
    ty.bits().div_ceil(8).into()
}
