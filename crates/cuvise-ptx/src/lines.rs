//! Finding the line that a byte of the text is on.
//!
//! A cut stands for some parts of a longer text, and has that text's line numbers. Where it leaves out many
//! lines, a *marker* says which comes next. In a text that is linked from several inputs, another kind of
//! marker says which input the lines are of.

use std::fmt;
use std::sync::Arc;

use memchr::memmem;

/// A marker is a line of this and a number.
const MARKER: &str = "\n// cuvise-line ";

/// The other kind has the position of the input, and its name.
const INPUT_MARKER: &str = "\n// cuvise-input ";

/// The most empty lines that are written out. With no such limit, each cut would be as long as its file.
const MAX_BLANKS: usize = 64;

/// A line of the user's PTX.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// Counted from 1.
    pub number: usize,
    /// The name of its input, if there are several.
    pub input: Option<Arc<str>>,
}

impl Line {
    /// That of the byte at `offset`.
    pub(crate) fn at(text: &[u8], offset: usize) -> Self {
        let input = inputs(&text[..offset.min(text.len())]).last();
        Self { number: line_of(text, offset), input: input.map(|(_, input)| input.name) }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.number)?;
        self.input.iter().try_for_each(|name| write!(f, " of {name}"))
    }
}

/// One of the inputs of a linked text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputFile {
    pub position: usize,
    /// It is ASCII and one line, so it cannot leave its comment.
    pub name: Arc<str>,
}

impl InputFile {
    pub fn new(position: usize, name: &str) -> Self {
        let plain = |it: char| if it.is_ascii_graphic() || it == ' ' { it } else { '?' };
        Self { position, name: name.chars().map(plain).collect::<String>().into() }
    }
}

/// Each stretch of a linked text, by where it starts.
pub(crate) fn inputs(text: &[u8]) -> impl Iterator<Item = (usize, InputFile)> {
    memmem::find_iter(text, INPUT_MARKER).filter_map(|at| {
        let rest = &text[at + INPUT_MARKER.len()..];
        let line = str::from_utf8(&rest[..memchr::memchr(b'\n', rest)?]).ok()?;
        let (position, name) = line.split_once(' ')?;
        Some((at, InputFile::new(position.parse().ok()?, name)))
    })
}

/// The input of the byte at `offset`, given what [`inputs`] has found.
pub(crate) fn input_at(inputs: &[(usize, InputFile)], offset: usize) -> Option<&InputFile> {
    inputs[..inputs.partition_point(|(at, _)| *at < offset)].last().map(|(_, input)| input)
}

/// The line, counted from 1, of the byte at `offset`.
pub(crate) fn line_of(text: &[u8], offset: usize) -> usize {
    line_after(1, &text[..offset.min(text.len())])
}

/// The line that `text` ends on, if it starts on `line`.
pub(crate) fn line_after(line: usize, text: &[u8]) -> usize {
    match markers(text).last() {
        Some(Marker { end, line }) => line + breaks_in(&text[end..]),
        None => line + breaks_in(text),
    }
}

/// A text that is put together from pieces of others, each of which keeps its line.
pub(crate) struct Excerpts {
    text: String,
    /// Where the text ends.
    input: Option<usize>,
    line: usize,
}

impl Excerpts {
    pub fn after(header: String) -> Self {
        Self { line: line_after(1, header.as_bytes()), input: None, text: header }
    }

    pub fn push(&mut self, input: Option<&InputFile>, line: usize, piece: &str) {
        let gap =
            match (input.filter(|it| Some(it.position) != self.input), line.checked_sub(self.line))
            {
                (Some(InputFile { position, name }), _) => {
                    self.input = Some(*position);
                    format!("{INPUT_MARKER}{position} {name}{MARKER}{line}\n")
                }
                (None, Some(0)) => " ".to_owned(),
                (None, Some(breaks @ ..=MAX_BLANKS)) => "\n".repeat(breaks),
                (None, _) => format!("{MARKER}{line}\n"),
            };
        self.text.extend([&gap, piece]);
        self.line = line_after(line, piece.as_bytes());
    }

    pub fn finish(self) -> String {
        self.text + "\n"
    }
}

/// The same text with empty lines in place of its markers, for tools that do not know them.
pub fn without_line_markers(text: &str) -> String {
    let mut out = String::new();
    let mut copied = 0;
    let mut line = 1;
    for marker in markers(text.as_bytes()) {
        let piece = &text[copied..marker.end];
        let piece = &piece[..piece.rfind(MARKER).unwrap_or(0)];
        line += breaks_in(piece.as_bytes());
        out.extend([piece, &"\n".repeat(marker.line.saturating_sub(line).max(1))]);
        line = marker.line;
        copied = marker.end;
    }
    out + &text[copied..]
}

#[derive(Clone, Copy, Debug)]
struct Marker {
    /// Where the next line starts.
    end: usize,
    /// The number of that line.
    line: usize,
}

fn markers(text: &[u8]) -> impl Iterator<Item = Marker> {
    static FINDER: std::sync::LazyLock<memmem::Finder<'_>> =
        std::sync::LazyLock::new(|| memmem::Finder::new(MARKER));
    FINDER.find_iter(text).filter_map(|at| {
        let start = at + MARKER.len();
        let digits = &text[start..][..memchr::memchr(b'\n', &text[start..])?];
        let line = str::from_utf8(digits).ok()?.parse().ok()?;
        (1..=crate::MAX_TEXT)
            .contains(&line)
            .then_some(Marker { end: start + digits.len() + 1, line })
    })
}

fn breaks_in(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// Finds the lines of offsets that come in rising order, reading the text once.
pub(crate) struct LineCounter<'a> {
    text: &'a [u8],
    counted: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), counted: 0, line: 1 }
    }

    pub fn line_of(&mut self, offset: usize) -> usize {
        self.line = line_after(self.line, &self.text[self.counted..offset]);
        self.counted = offset;
        self.line
    }
}

/// Finds the lines of offsets that come in any order.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// The offset of each line break.
    breaks: Vec<usize>,
    markers: Vec<Marker>,
    inputs: Vec<(usize, InputFile)>,
}

impl Lines {
    /// Reads `text` once.
    pub fn new(text: &str) -> Self {
        let text = text.as_bytes();
        Self {
            breaks: memchr::memchr_iter(b'\n', text).collect(),
            markers: markers(text).collect(),
            inputs: inputs(text).collect(),
        }
    }

    /// The line, counted from 1, of the byte at `offset`.
    pub fn line_of(&self, offset: usize) -> usize {
        let breaks_before = |offset| self.breaks.partition_point(|&at| at < offset);
        match self.markers[..self.markers.partition_point(|it| it.end <= offset)].last() {
            Some(marker) => marker.line + breaks_before(offset) - breaks_before(marker.end),
            None => 1 + breaks_before(offset),
        }
    }

    /// The same with its input.
    pub fn locate(&self, offset: usize) -> Line {
        let input = input_at(&self.inputs, offset).map(|input| Arc::clone(&input.name));
        Line { number: self.line_of(offset), input }
    }

    /// Corrects each `line 12` in the log of a compiler that has counted the lines of the text itself.
    pub fn renumber(&self, log: &str) -> String {
        const WORD: &str = "line ";
        let mut pieces = log.split(WORD);
        let mut out = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let counted = piece[..piece.len() - rest.len()].parse::<usize>().ok();
            let break_before = counted.and_then(|line| self.breaks.get(line.checked_sub(2)?));
            match break_before {
                Some(at) => out.push_str(&format!("{}{rest}", self.locate(at + 1))),
                None => out.extend([WORD, piece]),
            }
        }
        out
    }
}
