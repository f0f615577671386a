//! The functions that the driver gives every module.

use super::step::Cx;
use crate::check::finding::Outcome;
use crate::code::Builtin;
use crate::report::Kind;

/// The instructions that a call counts as, in each lane.
const STEPS: u64 = 16;

impl Cx<'_, '_, '_> {
    pub fn builtin(&mut self, builtin: Builtin, lane: usize, arguments: [u64; 4]) -> Outcome<u64> {
        let [first, second, third, fourth] = arguments;
        match builtin {
            Builtin::GridHandle | Builtin::GridSynchronise
                if !self.team.grid.shape.is_cooperative =>
            {
                let message = "the grid can only synchronise in a cooperative launch";
                match builtin {
                    Builtin::GridHandle => Ok(0),
                    _ => self.fail(Kind::Trap, lane, message),
                }
            }
            Builtin::GridHandle => Ok(self.team.grid.workspace),
            Builtin::GridSynchronise => Ok(0),
            Builtin::Printf => {
                self.team.steps += STEPS;
                self.printf(lane, first, second)
            }
            Builtin::Malloc => {
                self.team.steps += STEPS;
                Ok(self.team.memory.in_turn(self.actor)?.1.allocate(first))
            }
            Builtin::Free if first == 0 || self.team.memory.free(self.actor, first)? => Ok(0),
            Builtin::Free => {
                let message = format!("free of {first:#x}, which is not a live result of malloc");
                self.fail(Kind::UseAfterFree, lane, message)
            }
            Builtin::AssertFail => {
                let condition = self.string(lane, first)?;
                let file = self.string(lane, second)?;
                let function = self.string(lane, fourth)?;
                let line = third as u32;
                let message = format!("{file}:{line}: {function}: assertion `{condition}` failed");
                self.fail(Kind::Assertion, lane, message)
            }
        }
    }
}
