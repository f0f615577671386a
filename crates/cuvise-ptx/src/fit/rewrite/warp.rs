//! Rules for instructions that the lanes of a warp run together.

use super::site::{Rule, Site, move_unless_sink};
use crate::typed::Opcode::*;
use crate::typed::Type::*;
use crate::typed::{Flag, Operand, Operation, Suffix};

pub(super) const RULES: &[Rule] =
    &[("reduced with shuffles", reduction), ("elected the lowest lane by a ballot", election)];

/// Sets `%%live` to the members that have not exited, and `%%lane` to this lane.
fn roll_call(members: &Operand<'_>) -> String {
    format!(
        ".reg .b32 %%live, %%lane; .reg .pred %%p; mov.u32 %%lane, %laneid; \
         setp.eq.u32 %%p, %%lane, %%lane; vote.sync.ballot.b32 %%live, %%p, {members};"
    )
}

/// A whole warp takes five shuffles. Any other set of lanes takes two for each halving, and one.
fn reduction(site: &Site<'_>) -> Option<String> {
    let (Redux, [ty @ (U32 | S32 | B32)], [d, a, members]) = site.parts() else { return None };
    site.only(|suffix| matches!(suffix, Suffix::Flag(Flag::Sync) | Suffix::Operation(_)))?;
    let combine = format!("{}.{ty} %%sum, %%sum, %%v;", site.mnemonic.get::<Operation>()?);

    let butterfly: String = [16, 8, 4, 2, 1]
        .map(|distance| format!("shfl.sync.bfly.b32 %%v, %%sum, {distance}, 31, -1; {combine} "))
        .concat();
    // Each lane starts linked to the member below it. In each round it adds what that lane has, and
    // takes over its link, so the highest member ends with everything.
    let chain = format!(
        "mov.u32 %%link, %lanemask_lt; and.b32 %%link, %%link, %%live; bfind.u32 %%link, %%link; \
         popc.b32 %%left, %%live; \
         %%round: setp.ge.s32 %%p, %%link, 0; selp.b32 %%from, %%link, %%lane, %%p; \
         shfl.sync.idx.b32 %%v, %%sum, %%from, 31, %%live; \
         shfl.sync.idx.b32 %%link, %%link, %%from, 31, %%live; @%%p {combine} \
         add.u32 %%left, %%left, 1; shr.u32 %%left, %%left, 1; \
         setp.gt.u32 %%p, %%left, 1; @%%p bra %%round; \
         bfind.u32 %%from, %%live; shfl.sync.idx.b32 %%sum, %%sum, %%from, 31, %%live;"
    );
    Some(format!(
        "{} .reg .b32 %%sum, %%v, %%link, %%from, %%left; mov.b32 %%sum, {a}; \
         setp.ne.b32 %%p, %%live, -1; @%%p bra %%some; {butterfly}bra %%done; \
         %%some: {chain} %%done: mov.b32 {d}, %%sum;",
        roll_call(members)
    ))
}

/// PTX promises only that the same members always elect the same lane.
fn election(site: &Site<'_>) -> Option<String> {
    let (Elect, [], [Operand::Pair(results), members]) = site.parts() else { return None };
    site.only_among(&[Flag::Sync])?;
    let [leader, is_leader] = &**results;
    Some(format!(
        "{} brev.b32 %%live, %%live; clz.b32 %%live, %%live; setp.eq.u32 %%p, %%live, %%lane;{}{}",
        roll_call(members),
        move_unless_sink("b32", leader, "%%live"),
        move_unless_sink("pred", is_leader, "%%p"),
    ))
}
