//! The listing that NVRTC's front end writes when asked to: each file that it entered, and each
//! line that it read there.
//!
//! A line's first letter tells its kind. `N` is source, `S` is source that a condition skipped, and
//! `X` is the line before once its macros are expanded. `L 1 "name" 1` enters a file, and
//! `L 7 "name" 2` returns to one. The others are diagnostics.

use std::mem;

/// The file that NVRTC includes after the last line of every program.
const LAST: &str = "__nv_name_map";

pub(crate) struct Listing {
    /// The program itself, and then one for each time that a header was entered.
    pub visits: Vec<Visit>,
    /// Whether the front end read the program to its end.
    pub is_whole: bool,
}

#[derive(Default)]
pub(crate) struct Visit {
    /// The path of a file, or the name of a header in memory.
    pub name: String,
    /// The visit that led here.
    pub includer: usize,
    /// Each line that was read.
    text: Vec<u8>,
    is_finished: bool,
    /// The lines that no condition skipped, with continued ones joined.
    pub active: String,
    /// Those of them that had macros in them, expanded.
    pub expanded: String,
}

impl Visit {
    /// Whether the compiler saw `text` here, as far as it got.
    pub fn saw(&self, text: &str) -> bool {
        let seen = self.text.trim_ascii_end();
        match self.is_finished {
            true => text.as_bytes().trim_ascii_end() == seen,
            false => text.as_bytes().starts_with(seen),
        }
    }

    /// Whether the file is one that NVRTC has built in.
    pub fn is_built_in(&self) -> bool {
        self.name.starts_with("__nv_")
    }
}

impl Listing {
    pub fn parse(listing: &[u8]) -> Self {
        let mut visits = vec![Visit::default()];
        let mut is_whole = false;
        let mut current = 0;
        // The start of a line that ended in a backslash.
        let mut continued = Vec::new();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', listing) {
            let line = &listing[mem::replace(&mut start, end + 1)..end];
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let visit = &mut visits[current];
            match line {
                [kind @ (b'N' | b'S'), text @ ..] => {
                    visit.text.extend_from_slice(text);
                    visit.text.push(b'\n');
                    if let Some(head) = text.trim_ascii_end().strip_suffix(b"\\") {
                        continued.extend_from_slice(head);
                        continue;
                    }
                    continued.extend_from_slice(text);
                    let whole = String::from_utf8_lossy(&continued);
                    // An `#elif` counts as skipped even when its condition is evaluated.
                    if *kind == b'N' || whole.contains("elif") {
                        visit.active.push_str(&whole);
                        visit.active.push('\n');
                    }
                    continued.clear();
                }
                [b'X', text @ ..] => {
                    visit.expanded.push_str(&String::from_utf8_lossy(text));
                    visit.expanded.push('\n');
                }
                [b'L', ..] => match marker(&String::from_utf8_lossy(line)) {
                    Some((name, Some("1"))) => {
                        is_whole |= name == LAST && current == 0;
                        let name = name.into();
                        visits.push(Visit { name, includer: current, ..Visit::default() });
                        current = visits.len() - 1;
                    }
                    Some((_, Some("2"))) => {
                        visit.is_finished = true;
                        current = visit.includer;
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        Self { visits, is_whole }
    }
}

/// The name in a line such as `L 1 "name" 1`, and the flag after it.
fn marker(line: &str) -> Option<(&str, Option<&str>)> {
    let (name, flags) = line.split_once('"')?.1.rsplit_once('"')?;
    Some((name, flags.split_whitespace().next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visits_have_their_text_their_includer_and_their_active_lines() {
        let listing = Listing::parse(
            b"L 1 \"p.cu\"\nN#inc\\\nNlude A\nX#include <a.h>\nL 1 \"/i/a.h\" 1\nN#if 0\nSno\n\
              S#elif B\nL 9 \"renamed\"\nNL 1 \"in a string\" 1\nL 3 \"p.cu\" 2\n\
              L 1 \"/i/b.h\" 1\nNcut\nC \"/i/b.h\" 2 1 cannot open source file \"c.h\"\n",
        );
        let [program, a, b] = &listing.visits[..] else { panic!("there are three visits") };
        assert_eq!((&*program.active, &*program.expanded), ("#include A\n", "#include <a.h>\n"));
        assert_eq!(a.active, "#if 0\n#elif B\nL 1 \"in a string\" 1\n");
        assert!(a.saw("#if 0\nno\n#elif B\nL 1 \"in a string\" 1") && !a.saw("#if 0\nno\n"));
        assert!(b.name == "/i/b.h" && b.includer == 0 && b.saw("cut\n#include <c.h>"));
        assert!(!listing.is_whole);
    }
}
