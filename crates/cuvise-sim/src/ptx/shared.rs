//! Where a kernel's shared variables lie. Unlike a GPU's they have gaps between them, so that an
//! overrun of one does not land in the next.

use super::address::FIRST_SHARED;

const GAP: u64 = 256;

struct Variable {
    index: usize,
    name: String,
    start: u64,
    /// `None` for the dynamic part, whose size the launch gives.
    size: Option<u64>,
}

#[derive(Default)]
pub(super) struct Layout {
    variables: Vec<Variable>,
    /// The bytes that a GPU would need for the static variables.
    pub declared: u64,
}

impl Layout {
    /// Adds the module's variable `index`. Dynamic ones come last, and all have one address.
    pub fn place(&mut self, index: usize, name: &str, size: Option<u64>, alignment: u64) {
        let free = self
            .variables
            .last()
            .map_or(0, |last| last.size.map_or(last.start, |size| last.start + size + GAP));
        let start = (FIRST_SHARED + free).next_multiple_of(alignment) - FIRST_SHARED;
        self.declared = self.declared.next_multiple_of(alignment).saturating_add(size.unwrap_or(0));
        self.variables.push(Variable { index, name: source_name(name).into(), start, size });
    }

    pub fn address(&self, index: usize) -> Option<u64> {
        self.variables.iter().find(|it| it.index == index).map(|it| FIRST_SHARED + it.start)
    }

    /// The bytes from the first variable to the end of the last, gaps included.
    pub fn span(&self, dynamic: u64) -> usize {
        self.variables.last().map_or(0, |last| last.start + last.size.unwrap_or(dynamic)) as usize
    }

    pub fn holds(&self, offset: i64, len: usize, dynamic: u64) -> bool {
        self.variables.iter().any(|it| {
            let inside = u64::try_from(offset - it.start as i64);
            inside.is_ok_and(|inside| inside + len as u64 <= it.size.unwrap_or(dynamic))
        })
    }

    /// Relates an offset to the nearest variable.
    pub fn describe(&self, offset: i64, dynamic: u64) -> String {
        let nearest = self.variables.iter().rfind(|it| it.start as i64 <= offset + GAP as i64 / 2);
        let Some(Variable { name, start, size, .. }) = nearest.or(self.variables.first()) else {
            return format!("offset {offset} of shared memory, of which the kernel declares none");
        };
        let (offset, bytes) = (offset - *start as i64, size.unwrap_or(dynamic));
        let origin = if size.is_none() { ", as `Launch::shared_memory` gave them" } else { "" };
        format!("offset {offset} of the {bytes} bytes of shared `{name}`{origin}")
    }
}

/// `tile` for `_ZZ4blurE4tile`, which is how C++ names a variable of the function `blur`.
fn source_name(name: &str) -> &str {
    let local = name.match_indices('E').find_map(|(at, _)| {
        let counted = &name[at + 1..];
        let local = counted.trim_start_matches(|c: char| c.is_ascii_digit());
        (counted[..counted.len() - local.len()].parse() == Ok(local.len())).then_some(local)
    });
    local.filter(|_| name.starts_with("_ZZ")).unwrap_or(name)
}
