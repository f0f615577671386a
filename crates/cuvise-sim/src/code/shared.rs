//! Where a kernel's shared variables lie. Unlike a GPU's they have gaps between them, so that an
//! overrun of one does not land in the next.

use crate::window::FIRST_SHARED;

const GAP: u64 = 256;

/// A static variable, or the dynamic part, which all `extern` variables share.
pub(crate) struct Area {
    /// The numbers that its variables have in the program.
    variables: Vec<usize>,
    name: String,
    pub start: u64,
    /// `None` for the dynamic part, whose size the launch gives.
    size: Option<u64>,
}

#[derive(Default)]
pub(crate) struct SharedLayout {
    pub areas: Vec<Area>,
    /// The bytes that a GPU would need for the static variables.
    pub declared: u64,
}

impl Area {
    #[inline]
    pub fn size(&self, dynamic: u32) -> u64 {
        self.size.unwrap_or(dynamic.into())
    }

    pub fn name(&self, dynamic: u32) -> String {
        let origin = if self.size.is_none() { " (sized by `Launch::shared_memory`)" } else { "" };
        format!("the {} bytes of shared `{}`{origin}", self.size(dynamic), self.name)
    }
}

impl SharedLayout {
    /// Adds a variable of the program. Dynamic ones come last.
    pub fn place(&mut self, variable: usize, name: &str, size: Option<u64>, alignment: u64) {
        let free = match self.areas.last_mut() {
            None => FIRST_SHARED,
            Some(Area { start, size: Some(size), .. }) => *start + *size + GAP,
            Some(dynamic) => return dynamic.variables.push(variable),
        };
        self.declared = self.declared.next_multiple_of(alignment).saturating_add(size.unwrap_or(0));
        self.areas.push(Area {
            variables: vec![variable],
            name: source_name(name).into(),
            start: free.next_multiple_of(alignment),
            size,
        });
    }

    pub fn address(&self, variable: usize) -> Option<u64> {
        self.areas.iter().find(|area| area.variables.contains(&variable)).map(|area| area.start)
    }

    /// The number of the last area that starts at or before `address`.
    #[inline]
    pub fn area_at(&self, address: u64) -> Option<usize> {
        self.areas.iter().rposition(|area| area.start <= address)
    }

    /// Relates an address to the nearest variable.
    pub fn describe(&self, address: u64, dynamic: u32) -> String {
        match self.areas.get(self.area_at(address + GAP / 2).unwrap_or(0)) {
            Some(area) => {
                format!("offset {} of {}", address as i64 - area.start as i64, area.name(dynamic))
            }
            None => {
                let offset = address as i64 - FIRST_SHARED as i64;
                format!("offset {offset} of shared memory, of which the kernel declares none")
            }
        }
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
