//! The typed view: what words, names and instructions decode to.

use cuvise_ptx::internal::syntax::{self, Space};
use cuvise_ptx::internal::typed::{
    Body, Comparison, Extent, Flag, Instruction, Intent, Location, Meaning, Memory, Mnemonic,
    Module, Opcode, Operand, Position, Qualifier, RegisterPart, Rounding, Shape, Special,
    StateSpace, Statement, Suffix, Type,
};

const TOP: &str = ".version 8.0 .target sm_90 .global .u32 g; .func f(); .func f() { ret; }";

/// Decodes `statements` in a kernel that has a parameter `p` and some registers.
fn with_body<T>(statements: &str, inspect: impl FnOnce(&Body<'_>) -> T) -> T {
    let text = format!(
        "{TOP} .entry k(.param .u64 p) {{ .reg .b32 %r<8>; .reg .b64 %a; .reg .pred %p; {statements} }}"
    );
    let parsed = syntax::Module::parse(&text).unwrap();
    let module = Module::new(&text, &parsed.items);
    inspect(&module.body(module.functions().last().unwrap()).unwrap())
}

fn with_instruction<T>(statement: &str, inspect: impl FnOnce(&Instruction<'_>) -> T) -> T {
    with_body(statement, |body| inspect(body.instructions().last().unwrap()))
}

/// What the last operand of each instruction means.
fn meanings(statements: &str) -> Vec<Meaning> {
    let last = |it: &Instruction<'_>| it.operands.last().unwrap().names()[0].meaning;
    with_body(statements, |body| body.instructions().map(last).collect())
}

#[test]
fn words_become_enums_and_print_as_they_were() {
    let convert = Mnemonic::parse("cvt.rn.satfinite.e4m3x2.f32").unwrap();
    assert_eq!(convert.all::<Type>().collect::<Vec<_>>(), [Type::E4m3x2, Type::F32]);
    assert!(convert.get() == Some(Rounding::Rn) && convert.has(Flag::Satfinite));

    let text = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes";
    let copy = Mnemonic::parse(text).unwrap();
    assert_eq!((copy.opcode, copy.to_string()), (Opcode::CpAsyncBulk, text.into()));
    assert_eq!(copy.suffixes[2], Suffix::Qualified(Qualifier::Mbarrier, "complete_tx::bytes"));

    assert!(Mnemonic::parse("setp.lo.u32").unwrap().has(Comparison::Lo));
    assert!(Mnemonic::parse("mul.lo.u32").unwrap().has(Flag::Lo));
    let shape = Mnemonic::parse("mma .sync.m16n8k32").unwrap().get();
    assert_eq!(shape, Some(Shape { m: 16, n: 8, k: Some(32) }));
}

#[test]
fn names_resolve_by_declaration() {
    let found = meanings(
        "mov.u64 %a, p; mov.u64 %a, g; mov.u64 %a, f; .local .u32 l; mov.u64 %a, l;
         mov.u32 %r0, %tid.y; mov.u32 %r0, %envreg12; mov.u32 %r0, %r8;
         .reg .v2 .f32 v; mov.f32 %r0, v.y; mov.f32 %r0, v.z;",
    );
    use Meaning::*;
    assert!(matches!(
        found[..],
        [
            Parameter(_),
            ModuleVariable(_, Space::Global),
            Function(_),
            Variable(_, Space::Local),
            Special(self::Special::Tid, Some(1)),
            Special(self::Special::Envreg, Some(12)),
            Undeclared,
            Register(element),
            Undeclared,
        ] if element.part == Some(RegisterPart::Element(1)) && element.ty == Type::F32
    ));
}

#[test]
fn inner_declaration_hides_an_outer_one_from_there_to_its_brace() {
    let read = "mov.b32 %r0, %r1;";
    let [outer, before, inner, after] =
        meanings(&format!("{read} {{ {read} .reg .pred %r1; {read} }} {read}"))[..]
    else {
        unreachable!()
    };
    assert!(outer == before && outer == after);
    assert!(matches!(inner, Meaning::Register(register) if register.ty == Type::Pred));

    let [family, other] = meanings(".reg .f32 %r1<3>; mov.b32 %r0, %r12; mov.b32 %r0, %r2;")[..]
    else {
        unreachable!()
    };
    assert!(
        matches!((family, other), (Meaning::Register(a), Meaning::Register(b)) if a.id != b.id)
    );
}

#[test]
fn label_is_seen_in_all_of_its_own_block() {
    let targets = meanings("bra x; { bra x; x: } { bra x; x: } { bra x; } x:");
    assert!(targets.iter().all(|it| matches!(it, Meaning::Label(_))));
    assert!(targets[0] == targets[3] && targets[0] != targets[1] && targets[1] != targets[2]);
}

#[test]
fn tables_prototypes_and_locations_are_statements() {
    let text = "t: .branchtargets x; s: .callprototype (.param .b32 _) _ (.param .b8 _[12]);
        .loc 1 20 3, function_name n, inlined_at 1 9 1
        x: { .param .b32 r; .param .b8 a[12]; call (r), %a, (a), s; }";
    with_body(text, |body| {
        let [
            Statement::Targets { targets, .. },
            Statement::Prototype { label: prototype, parameters, .. },
            Statement::Location(Location {
                position: Position { file: 1, line: 20, column: 3 },
                ..
            }),
            Statement::Label(x),
            Statement::Instruction(call),
        ] = &body.statements[..]
        else {
            panic!("{body:#?}")
        };
        assert_eq!((targets[0].meaning, parameters[0].size()), (Meaning::Label(*x), Some(12)));
        let call = call.call().unwrap();
        assert_eq!(call.candidates.unwrap().meaning, Meaning::Label(*prototype));
        assert_eq!((call.results.len(), call.callee.text, call.arguments.len()), (1, "%a", 1));
        assert_eq!(body.first_unknown(), None);
    });
}

#[test]
fn what_is_not_understood_is_marked() {
    for statement in [
        "warp9.go %r0;",
        "add.shiny.u32 %r0, %r1, %r2;",
        "add.u32 %r0, %r1, missing;",
        "@missing ret;",
        "ld.u32 %r0, g[1];",
        ".reg .q7 odd;",
        ".odd x;",
        "t: .branchtargets nowhere;",
    ] {
        assert!(with_body(statement, |body| body.first_unknown().is_some()), "{statement}");
    }
}

#[test]
fn registers_read_and_written_are_told_apart() {
    for (statement, written, read) in [
        ("@!%p add.u32 %r0, %r1, 4;", "%r0", "%p %r1"),
        ("ld.v2.u32 {%r0, _}, [%a+4];", "%r0", "%a"),
        ("st.u32 [%a], %r0;", "", "%a %r0"),
        ("vmad.s32.s32.s32 %r0, -%r1, %r2, %r3;", "%r0", "%r1 %r2 %r3"),
        ("shfl.sync.up.b32 %r0|%p, %r1, 1, 0, %r2;", "%r0 %p", "%r1 %r2"),
        ("bar.sync %r0;", "", "%r0"),
        ("bar.red.popc.u32 %r0, 0, !%p;", "%r0", "%p"),
        ("nanosleep.u32 %r0;", "", "%r0"),
        ("call f, (%r0);", "", "f %r0"),
        ("call (%r1), f;", "%r1", "f"),
        ("tex.1d.v2.f16x2.s32 {%r0, %r1}|%p, [%a, {%r2}];", "%r0 %r1 %p", "%a %r2"),
        ("wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r0}, %a, %a;", "%r0", "%r0 %a %a"),
    ] {
        with_instruction(statement, |instruction| {
            let texts = [instruction.written(), instruction.read()]
                .map(|names| names.iter().map(|name| name.text).collect::<Vec<_>>().join(" "));
            assert_eq!(texts, [written, read], "{statement}");
            assert_eq!(instruction.to_string(), statement);
        });
    }
}

/// The accesses of an instruction, in words.
fn accesses(statement: &str) -> Vec<String> {
    let size = |extent: &Extent<'_, '_>| match extent {
        Extent::Bytes(bytes) => bytes.to_string(),
        Extent::Given { size, .. } => size.to_string(),
        Extent::Tensor => "a tensor".into(),
        Extent::Tile => "a tile".into(),
        Extent::AtMost { most, size } => format!("{size} of {most}"),
        Extent::Row { bytes, lanes } => format!("{bytes} in {lanes} lanes"),
        Extent::Matrix { rows, bytes, stride } => {
            format!("{rows} of {bytes} by {}", stride.map_or("default".into(), Operand::to_string))
        }
    };
    with_instruction(statement, |instruction| match instruction.memory() {
        Memory::Untouched => Vec::new(),
        Memory::Opaque => vec!["opaque".into()],
        Memory::Accesses(accesses) => Vec::from_iter(accesses.iter().map(|access| {
            let space = access.space.map_or("generic", StateSpace::as_str);
            let verb = match access.intent {
                Intent::Read => "read",
                Intent::Write => "write",
                Intent::Update => "update",
            };
            format!("{verb} {space} {}: {}", access.address, size(&access.extent))
        })),
    })
}

#[test]
fn each_access_has_its_space_and_its_extent() {
    for (statement, expected) in [
        ("add.u32 %r0, %r1, %r2;", &[][..]),
        ("prefetch.global.L2 [%a];", &[]),
        ("ld.global.nc.v4.u16 {%r0, %r1, %r2, %r3}, [%a+-8];", &["read global [%a+-8]: 8"]),
        ("st.u8 [g], %r0;", &["write generic [g]: 1"]),
        ("atom.shared.add.noftz.f16x2 %r0, [%r1], %r2;", &["update shared [%r1]: 4"]),
        (
            "cp.async.ca.shared.global [%r0], [%a], 16, %r1;",
            &["write shared [%r0]: 16", "read global [%a]: %r1 of 16"],
        ),
        (
            "cp.async.ca.shared.global.L2::cache_hint [%r0], [%a], 4, %a;",
            &["write shared [%r0]: 4", "read global [%a]: 4"],
        ),
        (
            "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%r0], [%a], %r1, [%r2];",
            &[
                "write shared::cta [%r0]: %r1",
                "read global [%a]: %r1",
                "update shared::cta [%r2]: 8",
            ],
        ),
        (
            "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%a, {%r1}], [%r0];",
            &["write global [%a, {%r1}]: a tensor", "read shared::cta [%r0]: a tile"],
        ),
        (
            "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r0, %r1}, [%r2];",
            &["read shared [%r2]: 16 in 16 lanes"],
        ),
        (
            "wmma.load.b.sync.aligned.col.m8n32k16.global.f16 {%r0}, [%a], %r1;",
            &["read global [%a]: 32 of 32 by %r1"],
        ),
        (
            "wmma.store.d.sync.aligned.row.m8n32k16.f32 [%a], {%r0};",
            &["write generic [%a]: 8 of 128 by default"],
        ),
        ("call f;", &["opaque"]),
        ("tex.1d.v2.f16x2.s32 {%r0, %r1}, [%a, {%r2}];", &["opaque"]),
        ("ld.shiny.u32 %r0, [%a];", &["opaque"]),
        ("ld.u32 %r0, g[1];", &["opaque"]),
    ] {
        assert_eq!(accesses(statement), expected, "{statement}");
    }
}
