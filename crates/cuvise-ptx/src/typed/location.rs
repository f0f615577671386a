//! Where in the source an instruction came from.

use std::fmt;

use rustc_hash::FxHashMap;

/// A chain of inlined calls is cut after this many places.
const MAX_CHAIN: usize = 32;

/// A place in the source that the PTX was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Position {
    /// The number of a `.file` directive.
    pub file: u64,
    pub line: u64,
    pub column: u64,
}

/// A `.loc` directive. It displays as PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// Where the instructions that follow were written.
    pub position: Position,
    /// The call that the compiler inlined them for.
    pub call: Option<InlinedCall<'a>>,
}

/// A call that a compiler has inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InlinedCall<'a> {
    /// The label that the function's name is counted from, in the section `.debug_str`.
    pub label: &'a str,
    /// How many bytes after that label the name starts.
    pub offset: u64,
    /// Where the call was written.
    pub position: Position,
}

/// Follows one function's locations in their order. Each names only its nearest call, whose own is
/// in the latest location of that place.
#[derive(Debug, Default)]
pub struct Chains(FxHashMap<Position, Vec<Position>>);

impl Chains {
    /// The place of `location`, and then that of each call that it lies in.
    pub fn follow(&mut self, location: Location<'_>) -> &[Position] {
        let mut chain = vec![location.position];
        if let Some(InlinedCall { position, .. }) = &location.call {
            let callers =
                self.0.get(position).map_or(std::slice::from_ref(position), Vec::as_slice);
            chain.extend(callers.iter().take(MAX_CHAIN - 1));
        }
        self.0.entry(location.position).insert_entry(chain).into_mut()
    }
}

impl Position {
    fn parse(numbers: &str) -> Option<Self> {
        let mut numbers = numbers.split_whitespace().map(|it| it.parse().ok());
        Some(Self { file: numbers.next()??, line: numbers.next()??, column: numbers.next()?? })
    }
}

impl<'a> Location<'a> {
    /// Reads what follows `.loc`. Clauses that are not understood are left out.
    pub(super) fn parse(operands: &'a str) -> Option<Self> {
        let (position, clauses) = operands.split_once(',').unwrap_or((operands, ""));
        Some(Self { position: Position::parse(position)?, call: InlinedCall::parse(clauses) })
    }
}

impl<'a> InlinedCall<'a> {
    fn parse(clauses: &'a str) -> Option<Self> {
        let (function, call) = clauses.split_once(',')?;
        let function = function.trim().strip_prefix("function_name")?;
        let (label, offset) = function.split_once('+').unwrap_or((function, "0"));
        let is_name = |label: &&str| {
            label.chars().all(|letter| letter.is_ascii_alphanumeric() || "_$.".contains(letter))
        };
        Some(Self {
            label: Some(label.trim()).filter(is_name)?,
            offset: offset.trim().parse().ok()?,
            position: Position::parse(call.trim().strip_prefix("inlined_at")?)?,
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".loc {}", self.position)?;
        let Some(InlinedCall { label, offset, position }) = self.call else { return Ok(()) };
        let offset = if offset == 0 { String::new() } else { format!("+{offset}") };
        write!(f, ", function_name {label}{offset}, inlined_at {position}")
    }
}
