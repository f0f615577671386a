//! Arithmetic: a function of each lane's inputs.

use smallvec::SmallVec;

use crate::gpu::lanes::{Destination, Lanes, Registers, Slot, lanes, vectorised};

/// Computes a result in the lanes of a mask.
type Evaluate = Box<dyn Fn(&mut Registers, u32) + Send + Sync>;

pub(crate) struct Compute {
    pub run: Evaluate,
    pub to: Slot,
    pub inputs: SmallVec<[Slot; 3]>,
    pub spread: Spread,
}

/// When a result is undefined because an input is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spread {
    /// If any input is. The result counts as computed from it.
    Computed,
    /// If any input is. Bits only change places.
    Moved,
    /// Only if both of the first two are. Their bits are put side by side, and one may be padding.
    Packed,
    /// As for `Moved`, unless one input is defined and has this value, which decides the result.
    Absorbed(u64),
    /// If the input is that the third one selects, or the third one itself.
    Selected,
}

impl Compute {
    /// Calls `f` for the running lanes.
    pub fn new<const N: usize>(
        to: Destination,
        inputs: [Slot; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self::running(to, &inputs, move |registers, mask| {
            for lane in lanes(mask) {
                let result = f(inputs.map(|slot| registers[slot][lane]));
                registers[to.slot][lane] = result & to.bits;
            }
        })
    }

    /// For an `f` with no branch and no call, which the host can run for several lanes at once. It is
    /// called for idle lanes too.
    pub fn vector<const N: usize>(
        to: Destination,
        inputs: [Slot; N],
        f: impl Fn([u64; N]) -> u64 + Copy + Send + Sync + 'static,
    ) -> Self {
        Self::running(to, &inputs, move |registers, mask| {
            vectorised(
                #[inline(always)]
                || {
                    let results = for_all_lanes(registers, &inputs, f);
                    registers.write(to, mask, &results);
                },
            );
        })
    }

    fn running(
        to: Destination,
        inputs: &[Slot],
        run: impl Fn(&mut Registers, u32) + Send + Sync + 'static,
    ) -> Self {
        Self { run: Box::new(run), to: to.slot, inputs: inputs.into(), spread: Spread::Computed }
    }

    pub fn spreading(self, spread: Spread) -> Self {
        Self { spread, ..self }
    }
}

#[inline(always)]
fn for_all_lanes<const N: usize>(
    registers: &Registers,
    inputs: &[Slot; N],
    f: impl Fn([u64; N]) -> u64,
) -> Lanes {
    let inputs: [&Lanes; N] = std::array::from_fn(|index| &registers[inputs[index]]);
    let mut results = [0; 32];
    for (lane, result) in results.iter_mut().enumerate() {
        let mut values = [0; N];
        for (value, input) in values.iter_mut().zip(&inputs) {
            *value = input[lane];
        }
        *result = f(values);
    }
    results
}
