//! Words that lie partly outside a view or a variable.
//!
//! Compilers make an atomic on 8 or 16 bits from a load and a compare-and-swap of the word around it.
//! That is right on a GPU wherever the word lies, as long as the other bytes stay as they are.

use cuvise_ptx::internal::syntax::Space;

use super::parcel::Access;
use super::view::View;
use crate::check::finding::Outcome;
use crate::gpu::window::space_of;

/// A bit for each byte of a word.
pub(crate) const WHOLE_WORD: u32 = 0b1111;

impl View<'_, '_> {
    /// The bytes of one lane's word that the launch may access in this mode.
    pub fn bytes_inside(&mut self, access: &Access<'_>, lane: usize) -> Outcome<u32> {
        let address = access.addresses[lane];
        if !address.is_multiple_of(4) || self.may_access(access, address, 4)? {
            return Ok(WHOLE_WORD);
        }
        let mut inside = 0;
        for byte in 0..4 {
            inside |= u32::from(self.may_access(access, address + byte, 1)?) << byte;
        }
        Ok(inside)
    }

    fn may_access(&mut self, access: &Access<'_>, address: u64, len: usize) -> Outcome<bool> {
        let intent = access.mode.intent();
        Ok(match space_of(address) {
            Space::Shared => {
                self.shared_variable(address, access.actor.warp).is_some_and(|(index, base)| {
                    (address - base) as usize + len <= self.own.shared[index].bytes.extent().len()
                })
            }
            Space::Global if self.global().window(address, len, intent).is_none() => {
                let (global, host) = self.in_turn(access.actor)?;
                host.permit(address, len, access.mode)
                    .map(|permit| global.open(permit, intent))
                    .is_ok()
            }
            _ => true,
        })
    }
}
