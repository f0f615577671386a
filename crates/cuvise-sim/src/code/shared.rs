//! Where a kernel's shared variables lie. Unlike a GPU's they have gaps between them, so that an
//! overrun of one does not land in the next.

use cuvise_ptx::internal::check::{OWN_VARIABLES, source_name};

use crate::gpu::window::FIRST_SHARED;

const GAP: u64 = 256;

/// A static variable, or the dynamic part, which all `extern` variables share.
pub(crate) struct Area {
    /// The numbers that its variables have in the program.
    variables: Vec<usize>,
    /// `None` for a dynamic part that the source has no name for.
    name: Option<String>,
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
        let size = self.size(dynamic);
        match &self.name {
            Some(name) => format!("the {size} bytes of shared `{name}`{origin}"),
            None => format!("the {size} bytes of dynamic shared memory{origin}"),
        }
    }
}

impl SharedLayout {
    /// Adds a variable of the program. Dynamic ones come last.
    pub fn place(&mut self, variable: usize, name: &str, size: Option<u64>, alignment: u64) {
        let name =
            Some(source_name(name).to_owned()).filter(|name| !name.starts_with(OWN_VARIABLES));
        let free = match self.areas.last_mut() {
            None => FIRST_SHARED,
            Some(Area { start, size: Some(size), .. }) => *start + *size + GAP,
            Some(dynamic) => {
                dynamic.name = dynamic.name.take().or(name);
                return dynamic.variables.push(variable);
            }
        };
        self.declared = self.declared.next_multiple_of(alignment).saturating_add(size.unwrap_or(0));
        self.areas.push(Area {
            variables: vec![variable],
            name,
            start: free.next_multiple_of(alignment),
            size,
        });
    }

    /// A kernel that declares no variable finds its dynamic shared memory at 0.
    pub fn finish(&mut self) {
        if self.areas.is_empty() {
            self.areas.push(Area { variables: Vec::new(), name: None, start: 0, size: None });
        }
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
        let area = &self.areas[self.area_at(address + GAP / 2).unwrap_or(0)];
        format!("offset {} of {}", address as i64 - area.start as i64, area.name(dynamic))
    }
}
