//! One way to make each rule of the prover unsound.

/// A name, some code with an expression between `<<<` and `>>>`, and a weaker expression.
pub type Weakening = [&'static str; 3];

/// By file, under `crates`.
#[rustfmt::skip]
pub const WEAKENINGS: &[(&str, &[Weakening])] = &[
    ("cuvise-ptx/src/check/prove/logic/step.rs", &[
        ["a factor is not negative", "<<<self.atoms.get(atom).interval.least < 0>>>", "false"],
        ["scaling both", "<<<logic.over(most, scale)>>>.into()", "&logic.over(most, scale) - 1"],
        ["rounding a fact", "= <<<whole + &logic.quotient(most, &divisor)>>>", "&(whole + &logic.quotient(most, &divisor)) - 1"],
        ["rounding needs a positive divisor", "<<<self.holds(&(&divisor - 1))>>>", "Condition::TRUE"],
        ["an interval's upper end", "&Poly::from(<<<interval.most>>>)", "interval.most - 1"],
        ["an interval's lower end", "(atom) - <<<interval.least>>>", "interval.least + 1"],
        ["a quotient's sign", "<<<self.at_least_zero(&dividend, context)>>>", "Condition::TRUE"],
        ["filled bits", "<<<logic.filled(most)>>>", "most.clone()"],
        ["every case counts", "<<<Estimate::greatest(all)>>>", "self.least_of(all)"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/search.rs", &[
        ["a fact's proviso", "ways.push(<<<self.given(proviso, way)>>>)", "way"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/bound.rs", &[
        ["a bound's condition", "<<<self.all([inner, *condition])>>>", "inner"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/atom.rs", &[
        ["a remainder is below its divisor", "(divisor) - <<<1>>>", "2"],
        ["a quotient's constant", "<<<coefficient.div_euclid(common)>>>", "(coefficient + common - 1).div_euclid(common)"],
        ["the lesser of two", "<<<gap.least >= 0 || gap.most <= 0>>>", "gap.least >= -1 || gap.most <= 0"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/context.rs", &[
        ["tightening a fact", "+ &<<<self.over(&uniform, content)>>>", "self.over(&(&uniform - 1), content)"],
        ["a projected fact's provisos", "<<<self.all([fact.proviso, own.proviso, is_natural])>>>", "Condition::TRUE"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/condition.rs", &[
        ["what always holds", "if <<<interval.least >= 0 || interval.most < 0>>> {\n            return (interval.least >= 0)", "{ if interval.least == -1 { return Condition::TRUE; } interval.least >= 0 || interval.most < 0 }"],
        ["being a multiple", "<<<self.holds(&(&below - &rest))>>>", "self.holds(&(&(&below - &rest) + 1))"],
    ]),
    ("cuvise-ptx/src/check/prove/logic/prune.rs", &[
        ["pruning rests on signs", "<<<self.atoms.get(it).interval.least < 0>>>", "false"],
        ["what the signs imply", "(poly, of).least >= <<<0>>>", "-1"],
        ["two opposites", ">= Some(<<<-1>>>)", "-2"],
        ["pruning keeps the stronger", "natural).least >= <<<0>>>", "-1"],
    ]),
    ("cuvise-ptx/src/check/prove/rules/mod.rs", &[
        ["fitting, from below", "poly - <<<range.least>>>);", "range.least - 1"],
        ["fitting, from above", "&-poly + <<<range.most>>>", "range.most + 1"],
        ["a number that wraps", "<<<&number.poly - &excess>>>", "number.poly.clone()"],
        ["widening fits first", "let whole = <<<self.fit(number, is_signed)>>>", "number.clone()"],
        ["a sum's carries", "if <<<a.ones & b.ones == 0>>>", "true"],
        ["a result rests on its operands", "<<<self.logic.all(operands.iter().map(|it| it.proviso))>>>", "Condition::TRUE"],
        ["an extreme fits first", "|it| <<<self.fit(it, is_signed)>>>", "it.clone()"],
        ["a magnitude fits first", "<<<self.fit(number, true)>>>", "number.clone()"],
    ]),
    ("cuvise-ptx/src/check/prove/rules/bits.rs", &[
        ["`and` is at most its operands", "let wholes = [a, b].map(|it| <<<self.fit(it, false)>>>)", "it.clone()"],
        ["`or` is a sum with no carry", "if <<<a.ones & b.ones == 0>>>", "a.ones & b.ones <= 1"],
        ["`or` is at most a sum", "<<<&one.poly + &other.poly>>>", "one.poly.clone()"],
        ["a wide mask cuts nothing off", "<<<is_whole && end < bits>>>", "false"],
        ["a field's interval", "Interval::new(0, <<<count - 1>>>)", "count - 2"],
    ]),
    ("cuvise-ptx/src/check/prove/rules/compare.rs", &[
        ["at most is not less", "=> (is_signed, <<<0>>>)", "1"],
        ["the lesser does not wrap", "self.fit_at(a, is_signed, <<<Ends::Upper>>>)", "Ends::Lower"],
        ["the greater does not wrap", "self.fit_at(b, is_signed, <<<Ends::Lower>>>)", "Ends::Upper"],
        ["an unsigned test of a sign", "<<<self.logic.all([a.proviso, high.proviso])>>>", "a.proviso"],
        ["equal bits", "(<<<1 - (1 << difference.bits)>>>, 0)", "-(1 << difference.bits)"],
        ["different bits", "_ => (<<<0>>>, 1)", "-1"],
    ]),
    ("cuvise-ptx/src/check/prove/rules/divide.rs", &[
        ["a dividend is not negative", "[(a, <<<0>>>), (b, 1)]", "-1"],
        ["a divisor is positive", "if <<<!b.poly.is_uniform()>>> {", "false"],
        ["a remainder by a varying number", "vec![&(&b.poly - <<<1>>>) - remainder", "2"],
        ["a shift that takes the sign", "let natural = <<<self.at_least(whole, 0)>>>;\n            return", "whole"],
        ["a reciprocal's limit", "<<<(power - 1) / error>>>", "2 * power / error"],
        ["a reciprocal's sign", "&|_| <<<small.clone()>>>", "&small + 1000"],
        ["a shift within the width", "<<<i128::from(most)>>>", "i128::from(most) + 200"],
    ]),
    ("cuvise-ptx/src/check/prove/program.rs", &[
        ["the host's inequality", "|it| it >= <<<0>>>)", "-2"],
        ["the host's test of a multiple", "it & <<<bits>>> == 0", "bits >> 1"],
        ["the host's overflow", "<<<of(a)?.checked_mul(of(b)?)?>>>", "of(a)?.wrapping_mul(of(b)?)"],
    ]),
    ("cuvise-ptx/src/check/prove/conditions.rs", &[
        ["promises", "<<<!self.has_promises>>> =>", "true"],
    ]),
    ("cuvise-ptx/src/check/prove/mod.rs", &[
        ["traps", "NotReached, <<<path.is_never_taken>>>", "Condition::TRUE"],
    ]),
    ("cuvise-ptx/src/check/prove/duty.rs", &[
        ["the end of a view", "<<<&(&length - &offset) - &share.bytes>>>", "&(&(&length - &offset) - &share.bytes) + 1"],
        ["the start of a view", "claim(<<<offset>>>, share", "&offset + 1"],
        ["alignment", "(address, <<<alignment.into()>>>", "1"],
        ["an address does not wrap", "for_use(<<<address.proviso>>>", "Condition::TRUE"],
        ["writing needs a mutable view", "<<<Input::Writable(number)>>>", "Input::Readable(number)"],
        ["a variable's size", "<<<i128::from(bytes)>>>", "i128::from(bytes) + 1"],
        ["a null pointer", "claim(whole - <<<(constant + 1)>>>", "constant"],
        ["a panic is avoided", "{ Condition::FALSE } else { <<<path.is_never_taken>>> }", "Condition::TRUE"],
        ["a matrix's rows", "(rows - <<<1>>>)", "2"],
        ["a matrix's stride", "is_aligned(&pitch, <<<most>>>", "1"],
        ["a copy's size", "&share.bytes + <<<most>>>", "most + 1"],
        ["a barrier's number and a table's index", "(count - <<<1>>>)", "0"],
        ["a barrier's count", "(&threads, <<<32>>>", "1"],
        ["a mask of lanes", "(lanes - <<<1>>>)", "0"],
    ]),
    ("cuvise-ptx/src/check/select/doomed.rs", &[
        ["each way leads to a panic", "<<<next.iter().all(|&it| is_doomed[it])>>>", "next.iter().any(|&it| is_doomed[it])"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/mod.rs", &[
        ["a loop has one way in", "<<<!flow.dominates(id, it)>>>", "false"],
        ["the way past a branch", "if <<<falls_through>>> {", "!falls_through"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/basis.rs", &[
        ["a register that is not set", "Definer::Nothing => <<<Basis::Unset>>>", "Basis::Launch"],
        ["storing what is not set", "<<<facts.instructions().any(stores_unset)>>>", "false"],
        ["local memory", "if has_locals => <<<Basis::Unset>>>", "Basis::Memory"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/given.rs", &[
        ["a thread's index", "&(count - <<<1>>>)", "2"],
        ["a conversion near its variable", "+ <<<MAX_OFFSET>>>", "MAX_OFFSET << 20"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/instruction.rs", &[
        ["two uses of a loaded number", "<<<self.loaded_operands < 2>>>", "true"],
        ["a test of a loaded number", "loaded_operands) > <<<0>>>", "2"],
        ["an instruction's guard", "if <<<guard.is_negated>>>", "false"],
        ["a second predicate", "(self.position == <<<1>>>)", "2"],
        ["the sign of an `or`", "Some(if <<<is_of_sign>>>", "false"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/predicate.rs", &[
        ["one of two tests", "<<<self.logic.all([is_alone, fact.proviso])>>>", "fact.proviso"],
        ["what each way shows", "<<<it.poly == *poly>>>", "true"],
        ["a branch that is skipped", "<<<self.logic.all([is_false, *proviso])>>>", "is_false"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/join.rs", &[
        ["ways that are all skipped", "is_skipped: <<<self.logic.all(paths.iter().map(|it| it.is_skipped))>>>", "self.logic.any(paths.iter().map(|it| it.is_skipped))"],
        ["a join's provisos", "for_use(<<<number.proviso>>>", "Condition::TRUE"],
        ["a join's guess", "|gap| <<<self.logic.claim(gap, path.context)>>>", "Condition::TRUE"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/loops.rs", &[
        ["a loop's guess", "[<<<is_alike>>>.into()", "true"],
        ["an invariant holds at first", "push(<<<self.on_way(there, next, path)>>>)", "if needs.is_empty() { Condition::TRUE } else { self.on_way(there, next, path) }"],
        ["a loop ends", "<<<self.logic.any(ends)>>>", "Condition::TRUE"],
        ["an invariant is kept", "state(hypothesis, <<<needs>>>)", "Condition::TRUE"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/endings.rs", &[
        ["a loop with no way out", "<<<self.paths[head].is_never_taken>>>", "Condition::TRUE"],
        ["an effect in every round", "<<<flow.dominates(id, latch)>>>", "true"],
    ]),
    ("cuvise-ptx/src/check/prove/walk/warp.rs", &[
        ["a block of whole warps", "is_multiple(&width, <<<lanes>>>)", "1"],
        ["a warp that a branch splits", "<<<self.dependence.decides_entry(block)>>>", "false"],
        ["a warp's index", "|it| it % <<<lanes>>> == 0)", "16"],
    ]),
    ("cuvise/src/code/checked/memo.rs", &[
        ["remembering scalars", "<<<bits & self.masks[argument]>>>", "0"],
        ["remembering the whole key", "<<<kept.load(Relaxed) != word>>>", "false"],
    ]),
];
