//! Putting a kernel's report into words.

use super::Description;
use crate::ptx::internal::check::mailbox::Record;
use crate::ptx::internal::check::{Cause, Extent, Member, Place, Region, Subject};
use crate::ptx::internal::syntax::Space;
use crate::ptx::internal::typed::Intent;
use crate::{Error, ErrorKind};

const BOUNDS: &str =
    "match the lengths and the launch's shape to the buffers, or correct the kernel's index";
const CORRECT: &str = "correct the kernel, or the arguments that led it there";

/// How far past a view's end an address of no certain source is still told as an overrun of it.
const NEAR: u64 = 1 << 20;

/// What went wrong at one instruction.
struct Finding<'a> {
    what: String,
    fix: &'static str,
    place: &'a Place,
}

/// The memory that some accesses were meant for.
struct Meant {
    name: String,
    extent: Extent,
    /// Where the lowest of them starts in it.
    offset: i64,
    /// What to do if it is too short.
    fix: &'static str,
}

pub(super) fn lost() -> Error {
    let cause =
        "a checked kernel failed while the report of an earlier one was unread, so its own is lost";
    Error::new(ErrorKind::Violation, cause, "correct the violation that came before it")
}

pub(super) fn describe(record: &Record, kernel: Option<Description>) -> Error {
    let site =
        kernel.as_ref().and_then(|kernel| Some((kernel, kernel.plan.sites.get(record.site)?)));
    let Some((kernel, site)) = site else { return lost() };
    let plain = |what: String| Finding { what, fix: CORRECT, place: &site.place };
    let value = record.value as u32;
    let cause = match &site.cause {
        Cause::OneOf(causes) => {
            record.extent.index().and_then(|it| causes.get(it)).unwrap_or(&causes[0])
        }
        cause => cause,
    };
    let Finding { what, fix, place } = match cause {
        Cause::Access { subject, reading, members } => {
            let arguments = kernel.plan.kinds.len();
            match meant(subject, record, reading.offset(record.value), arguments) {
                Some(meant) => wrong_access(&meant, members),
                None => stray_access(subject, record.value, &members[0]),
            }
        }
        Cause::OneOf(_) => plain("an access was out of bounds".into()),
        Cause::Mask => plain(format!(
            "the mask {value:#010x} of a warp's instruction lacks this thread's lane"
        )),
        Cause::Trap => plain("it ran `trap`".into()),
        Cause::Assertion(Some(text)) => plain(format!("assertion failed: {text}")),
        Cause::Assertion(None) => plain("an assertion failed".into()),
        Cause::Call => plain("it called a pointer that is no function of that signature".into()),
        Cause::Branch(targets) => {
            plain(format!("it branched to target {value}, and there are {targets}"))
        }
        Cause::Barrier => {
            plain(format!("{value} is not a barrier's number, or its count of threads"))
        }
        Cause::PartialWarp => plain(format!(
            "a matrix instruction needs a whole warp, and only lanes {value:#010x} came to it"
        )),
    };
    let source = place.source.as_ref().map(|source| format!("{source}, ")).unwrap_or_default();
    let title = format!("kernel `{}` panicked at {source}PTX line {}:", kernel.name, place.line);
    let thread = format!("in block {:?}, thread {:?}", record.block, record.thread);
    Error::new(ErrorKind::Violation, title, fix).because(what).because(thread)
}

/// `None` for an address that is near nothing.
fn meant(subject: &Subject, record: &Record, offset: i64, arguments: usize) -> Option<Meant> {
    let extent = record.extent;
    let argument = |index: usize| match index.checked_sub(arguments) {
        None => format!("argument {}", index + 1),
        Some(declared) => format!("declared view {}", declared + 1),
    };
    Some(match subject {
        Subject::Region(Region::Argument(index)) => {
            Meant { name: argument(*index), extent, offset, fix: BOUNDS }
        }
        Subject::Candidate(index) if record.value < extent.bytes() + NEAR => {
            Meant { name: argument(*index), extent, offset, fix: BOUNDS }
        }
        Subject::Region(Region::DynamicShared) => {
            let fix = "ask for more with `Launch::shared_memory`, or correct the kernel's index";
            Meant { name: "dynamic shared memory".into(), extent, offset, fix }
        }
        Subject::Variable { name, space, bytes } => Meant {
            name: format!("the {} `{name}`", variable_in(*space)),
            extent: Extent::new(*bytes, 1, true),
            offset,
            fix: "match the block's shape and the arguments to the kernel, or correct its index",
        },
        Subject::Anything(None | Some(Space::Global)) => {
            let offset = record.value.wrapping_sub(record.start);
            if extent.is_null() || offset >= extent.bytes() + NEAR {
                return None;
            }
            let name = extent.index().map_or_else(|| "a declared view".to_owned(), argument);
            let fix = "correct the pointer or its index, and declare each buffer that the kernel reaches \
                       through one with `ArgList::reads` or `writes`";
            Meant { name, extent, offset: offset as i64, fix }
        }
        Subject::Candidate(_) | Subject::Anything(_) => return None,
    })
}

fn variable_in(space: Space) -> &'static str {
    match space {
        Space::Shared => "shared variable",
        Space::Local => "local variable",
        Space::Const => "constant",
        Space::Param => "parameter",
        Space::Global | Space::Reg => "variable",
    }
}

fn access(member: &Member) -> String {
    let verb = match member.intent {
        Intent::Read => "a read",
        Intent::Write => "a write",
        _ => "an atomic update",
    };
    let least = if member.is_variable { "at least " } else { "" };
    let unit = if member.bytes == 1 { "byte" } else { "bytes" };
    format!("{verb} of {least}{} {unit}", member.bytes)
}

/// Finds the first of `members` that is wrong. If none is in any other way, they are misaligned.
fn wrong_access<'a>(meant: &Meant, members: &'a [Member]) -> Finding<'a> {
    let Meant { name, extent, .. } = meant;
    let offset_of = |member: &Member| i128::from(meant.offset) + i128::from(member.offset);
    let judge = |member: &'a Member| {
        let offset = offset_of(member);
        let access = access(member);
        let (what, fix) = if extent.is_null() {
            (format!("{access} through {name}, which is null"), "pass a buffer")
        } else if !member.is_supported {
            (format!("{access} to {name}, which takes no such access"), CORRECT)
        } else if member.intent != Intent::Read && !extent.is_mutable() {
            let what = format!(
                "{access} at offset {offset} of {name}, which is read-only: it was passed as `&`"
            );
            (what, "pass it as `&mut`, and check the order of the arguments")
        } else if offset < 0 || offset + i128::from(member.bytes) > extent.bytes().into() {
            (overrun(meant, offset, member), meant.fix)
        } else {
            return None;
        };
        Some(Finding { what, fix, place: &member.place })
    };
    members.iter().find_map(judge).unwrap_or_else(|| {
        let strictest =
            members.iter().rev().max_by_key(|member| member.alignment).unwrap_or(&members[0]);
        let Member { alignment, is_variable, place, .. } = strictest;
        let doubt = if *is_variable { "runs past its end, or " } else { "" };
        let what = format!(
            "{} at offset {} of the {} bytes of {name} {doubt}is not aligned to {alignment} bytes",
            access(strictest),
            offset_of(strictest),
            extent.bytes(),
        );
        Finding {
            what,
            fix: "start the view, and each row in it, at a multiple of that many bytes",
            place,
        }
    })
}

fn overrun(meant: &Meant, offset: i128, member: &Member) -> String {
    let Meant { name, extent, .. } = meant;
    let bytes = i128::from(extent.bytes());
    let detail = format!("{} at offset {offset} of {bytes} bytes", access(member));
    let element = i128::from(extent.element());
    // A wide access can start inside. What is wrong is its first element that is not.
    let index = if offset < 0 { offset.div_euclid(element) } else { offset.max(bytes) / element };
    let length = bytes / element;
    format!(
        "index out of bounds: the length of {name} is {length} but the index is {index} ({detail})"
    )
}

fn stray_access<'a>(subject: &Subject, address: u64, member: &'a Member) -> Finding<'a> {
    let access = access(member);
    let (what, fix) = match subject {
        Subject::Candidate(_) => {
            (format!("{access} outside each argument that its pointer can come from"), BOUNDS)
        }
        Subject::Anything(Some(space)) if *space != Space::Global => (
            format!(
                "{access} at {address:#x}, which is misaligned or in no {}",
                variable_in(*space)
            ),
            CORRECT,
        ),
        _ if address == 0 => (format!("{access} through a null pointer"), CORRECT),
        _ => (
            format!("{access} at {address:#x}, which is misaligned or in no buffer of this launch"),
            "correct the pointer, or declare its buffer with `ArgList::reads` or `writes`",
        ),
    };
    Finding { what, fix, place: &member.place }
}
