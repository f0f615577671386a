//! Shuffles, votes and their kin, as functions of what the lanes bring.

use crate::check::{Cause, Doubt, Origin, Origins};
use crate::code::{ExchangeKind, Shuffle, Vote};
use crate::gpu::access::Actor;
use crate::gpu::lanes::{Lanes, ballot, has_lane, lanes, lanes_where};
use crate::gpu::number::Reduction;

/// What the lanes at an exchange bring to it.
pub(super) struct Inputs<'a> {
    /// The lanes that take part.
    pub present: u32,
    pub members: &'a Lanes,
    /// The first is the value that lanes share.
    pub values: [&'a Lanes; 3],
    /// Where that value is undefined.
    pub doubt: Doubt,
}

/// A value and a predicate for each lane.
pub(super) struct Outputs {
    pub values: [Lanes; 2],
    /// Where the value is undefined.
    pub doubt: Doubt,
}

/// `origins` is given if a shuffle from a lane that takes no part is undefined.
pub(super) fn exchange(
    kind: ExchangeKind,
    inputs: &Inputs<'_>,
    actor: Actor,
    origins: Option<&mut Origins>,
) -> Outputs {
    let mut outputs = Outputs { values: [[0; 32]; 2], doubt: Doubt::default() };
    if let ExchangeKind::Shuffle(mode) = kind {
        shuffle(mode, inputs, actor, origins, &mut outputs);
        return outputs;
    }
    let fellows = |lane: usize| inputs.members[lane] as u32 & inputs.present;
    let mut previous = None;
    for lane in lanes(inputs.present) {
        let depends_on_lane = matches!(kind, ExchangeKind::Elect | ExchangeKind::Match { .. });
        let results = match previous {
            Some((members, results)) if members == fellows(lane) && !depends_on_lane => results,
            _ => among(kind, inputs.values[0], fellows(lane), lane),
        };
        previous = Some((fellows(lane), results));
        [outputs.values[0][lane], outputs.values[1][lane]] = results;
    }
    outputs.doubt = match kind {
        // Programs mask the bits of lanes that they do not care about.
        ExchangeKind::Vote(Vote::Ballot) | ExchangeKind::Match { .. } => inputs.doubt,
        _ if inputs.doubt.lanes == 0 => inputs.doubt,
        _ => inputs
            .doubt
            .in_lanes(lanes_where(inputs.present, |lane| fellows(lane) & inputs.doubt.lanes != 0)),
    }
    .computed();
    outputs
}

fn among(kind: ExchangeKind, values: &Lanes, members: u32, lane: usize) -> [u64; 2] {
    match kind {
        ExchangeKind::Synchronise | ExchangeKind::Shuffle(_) => [0; 2],
        ExchangeKind::Elect => {
            let leader = members.trailing_zeros();
            [leader.into(), (leader as usize == lane).into()]
        }
        ExchangeKind::Vote(vote) => {
            let ayes = ballot(values) & members;
            let verdict = match vote {
                Vote::Ballot => ayes,
                Vote::All => (ayes == members).into(),
                Vote::Any => (ayes != 0).into(),
                Vote::Uniform => (ayes == members || ayes == 0).into(),
            };
            [verdict.into(), 0]
        }
        ExchangeKind::Match { ty, wants_all } => {
            let alike =
                lanes_where(members, |other| (values[other] ^ values[lane]) & ty.mask() == 0);
            [
                if wants_all && alike != members { 0 } else { alike.into() },
                (alike == members).into(),
            ]
        }
        ExchangeKind::Reduce { reduction, is_absolute, keeps_nan } => {
            let kept = if is_absolute { reduction.ty.mask() >> 1 } else { u64::MAX };
            [reduce(reduction, keeps_nan, lanes(members).map(|lane| values[lane] & kept)), 0]
        }
    }
}

fn reduce(reduction: Reduction, keeps_nan: bool, values: impl Iterator<Item = u64>) -> u64 {
    let combine = |a, b| match reduction.ty.format() {
        Some(format) if keeps_nan && (format.decode(a).is_nan() || format.decode(b).is_nan()) => {
            format.nan()
        }
        _ => reduction.apply(a, b),
    };
    values.reduce(combine).unwrap_or(0)
}

fn shuffle(
    mode: Shuffle,
    inputs: &Inputs<'_>,
    actor: Actor,
    origins: Option<&mut Origins>,
    outputs: &mut Outputs,
) {
    let [values, amounts, bounds] = inputs.values;
    let [results, is_in_range] = &mut outputs.values;
    let mut sources = [0; 32];
    let mut strangers = 0;
    for lane in 0..32 {
        let own = lane as i64;
        let by = amounts[lane] as i64 & 31;
        let segment = bounds[lane] as i64 >> 8 & 31;
        let limit = own & segment | bounds[lane] as i64 & 31 & !segment;
        let (source, is_inside) = match mode {
            Shuffle::Up => (own - by, own - by >= limit),
            Shuffle::Down => (own + by, own + by <= limit),
            Shuffle::Butterfly => (own ^ by, own ^ by <= limit),
            Shuffle::Index => {
                (own & segment | by & !segment, own & segment | by & !segment <= limit)
            }
        };
        let source = if is_inside { source as usize % 32 } else { lane };
        results[lane] = if has_lane(inputs.present, source) { values[source] } else { 0 };
        is_in_range[lane] = is_inside.into();
        sources[lane] = source as u64;
        let takes_part = has_lane(inputs.members[lane] as u32 & inputs.present | 1 << lane, source);
        strangers |= u32::from(!takes_part) << lane;
    }
    if inputs.doubt.lanes != 0 {
        let is_undefined = |lane: usize| has_lane(inputs.doubt.lanes, sources[lane] as usize);
        outputs.doubt = inputs.doubt.in_lanes(lanes_where(inputs.present, is_undefined));
    }
    if let (lanes @ 1.., Some(origins)) = (strangers & inputs.present, origins) {
        outputs.doubt =
            origins.add(Origin { actor, cause: Cause::Shuffle, lanes, sources }).or(outputs.doubt);
    }
}
