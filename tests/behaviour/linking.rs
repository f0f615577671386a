//! Libraries of inputs that use each other's functions and variables.

use cuvise::ErrorKind::*;
use cuvise::{Launch, Library, Policy, Result};

use crate::{Rig, Test, assert_refused};

pub const TESTS: &[Test] = tests_of![
    kernel_uses_a_function_and_a_variable_of_an_input_before_or_after_it,
    access_in_another_input_is_checked_and_named_by_its_own_line,
    kernels_of_two_inputs_see_one_copy_of_a_variable,
    private_names_stay_apart_and_the_host_finds_them,
    weak_definitions_are_one_and_give_way_to_a_strong_one,
    initial_values_point_into_later_inputs,
    function_pointer_passes_between_inputs_that_share_no_name,
    dynamic_shared_memory_is_not_bound_to_a_kernel_of_its_name,
    weak_function_is_taken_from_the_input_for_the_oldest_gpu,
    name_that_cannot_be_linked_stops_only_its_users,
    kernel_is_not_held_to_the_target_of_an_input_that_it_does_not_use,
    each_input_keeps_its_source_files,
    name_of_an_input_stays_text,
];

/// Inputs called `a.ptx` and so on, whose own text starts on line 4. In that text, `KERNEL k OPEN` opens a kernel
/// with one output, and `GIVE` stores `%v` there.
fn library(rig: &Rig, inputs: &[&str]) -> Result<Library> {
    let mut linker = rig.context.linker();
    for (text, letter) in inputs.iter().zip('a'..) {
        linker = linker.ptx(module("sm_60", text)).named(format!("{letter}.ptx"));
    }
    linker.library()
}

fn module(target: &str, text: &str) -> String {
    let text = text
        .replace("KERNEL", ".visible .entry")
        .replace(
            "OPEN",
            "(.param .u64 out) { .reg .b32 %v, %w; .reg .b64 %a, %p; ld.param.u64 %a, [out];",
        )
        .replace("GIVE", "st.u32 [%a], %v; }");
    format!(".version 7.8\n.target {target}\n.address_size 64\n{text}")
}

/// What one checked launch gives.
fn run(rig: &Rig, library: &Library, kernel: &str) -> Result<u32> {
    let mut out = rig.stream.zeroed::<u32>(1)?;
    rig.stream.run(&library.checked(kernel)?, Launch::new(1, 1), (&mut out,))?;
    Ok(rig.stream.to_host(&out)?[0])
}

fn kernel_uses_a_function_and_a_variable_of_an_input_before_or_after_it(rig: &Rig) -> Result<()> {
    for [a, b] in [[kernels::CALLER, kernels::LIBRARY], [kernels::LIBRARY, kernels::CALLER]] {
        let library = rig.context.linker().ptx(a).ptx(b).library()?;
        let checked = library.checked("call_library")?;
        let mut x = rig.stream.to_device(&[1.0f32, 5.0])?;
        assert!(checked.proof(Launch::new(1, 2), (&mut x,))?.is_complete());
        rig.stream.run(&checked, Launch::new(1, 2), (&mut x,))?;
        assert_eq!(rig.stream.to_host(&x)?, [9.0, 33.0]);

        rig.stream.write_global(checked.module(), "factor", &[1])?;
        let unchecked = library.kernel("call_library")?;
        unsafe { rig.stream.launch(&unchecked, Launch::new(1, 2), (&mut x,))? };
        assert_eq!(rig.stream.to_host(&x)?, [19.0, 67.0]);
    }
    Ok(())
}

fn access_in_another_input_is_checked_and_named_by_its_own_line(rig: &Rig) -> Result<()> {
    let caller = ".extern .func put(.reg .b64 to); KERNEL k OPEN call put, (%a); }";
    let library =
        library(rig, &[caller, ".visible .func put(.reg .b64 to) {\n\nst.u32 [to+4], 1; }"])?;
    assert_refused(run(rig, &library, "k"), Violation, "PTX line 6 of b.ptx");
    let proof =
        library.checked("k")?.proof(Launch::new(1, 1), (&mut rig.stream.zeroed::<u32>(1)?,))?;
    assert!(proof.to_string().contains("PTX line 6 of b.ptx"), "{proof}");

    let uncheckable = "\n.visible .func put(.reg .b64 to) {\n alloca.u64 to, 8; }";
    let library = self::library(rig, &[caller, uncheckable])?;
    assert_refused(library.checked("k"), Unsupported, "line 6 of b.ptx");
    Ok(())
}

fn kernels_of_two_inputs_see_one_copy_of_a_variable(rig: &Rig) -> Result<()> {
    let count = |name| format!("KERNEL {name} OPEN atom.global.add.u32 %v, [n], 1; GIVE");
    let user = format!(".extern .global .u32 unused, n; {}", count("first"));
    let owner =
        format!(".visible .global .u32 other = 1, n = 10, last[2] = {{3, 4}}; {}", count("second"));
    for order in [["first", "second"], ["second", "first"]] {
        let library = library(rig, &[&user, &owner])?;
        assert_eq!([run(rig, &library, order[0])?, run(rig, &library, order[1])?], [10, 11]);
    }
    Ok(())
}

fn private_names_stay_apart_and_the_host_finds_them(rig: &Rig) -> Result<()> {
    // `max` is an instruction too, and `done` a label.
    let own = |value: u32, kernel: &str| {
        format!(
            ".global .u32 max = {value}; .global .u32 g1; .shared .u32 done; .extern .shared .b8 tile[];
            .func (.reg .b32 r) get() {{
                .reg .b32 get<2>;
                st.global.u32 [g1], {value}; ld.global.u32 get1, [g1];
                ld.global.u32 r, [max]; max.u32 r, r, 0; add.u32 r, r, get1;
            }}
            KERNEL {kernel} OPEN call (%v), get; {{ bra done; done: }} GIVE"
        )
    };
    let a = own(1, "ka") + ".extern .func (.reg .b32 r) of_b();";
    let b = own(20, "kb") + ".visible .func (.reg .b32 r) of_b() { mov.u32 r, 300; }";
    let apart = library(rig, &[&a, &b])?;
    rig.stream.write_global(apart.checked("kb")?.module(), "max", &[50u32])?;
    assert_eq!([run(rig, &apart, "ka")?, run(rig, &apart, "kb")?], [2, 70]);

    let a = a + "KERNEL both OPEN call (%v), get; call (%w), of_b; add.u32 %v, %v, %w; GIVE";
    let together = library(rig, &[&a, &b.replace("mov.u32 r, 300", "call (r), get")])?;
    assert_eq!(run(rig, &together, "both")?, 42);
    let module = together.checked("both")?.module().clone();
    assert_refused(rig.stream.read_global::<u32>(&module, "max"), NotFound, "`input2$max`");
    assert_eq!(rig.stream.read_global::<u32>(&module, "input2$max")?, [20]);
    Ok(())
}

fn weak_definitions_are_one_and_give_way_to_a_strong_one(rig: &Rig) -> Result<()> {
    let user = |name| {
        format!(
            ".weak .global .u32 n = 10; .weak .func (.reg .b32 r) step() {{ mov.u32 r, 1; }}
            .weak .entry of_both OPEN ld.global.u32 %v, [n]; GIVE
            KERNEL {name} OPEN call (%w), step; atom.global.add.u32 %v, [n], %w; GIVE"
        )
    };
    let strong = ".visible .func (.reg .b32 r) step() { mov.u32 r, 100; }";
    for (third, expected) in [("", [10, 11, 12]), (strong, [10, 110, 210])] {
        let library = library(rig, &[&user("ka"), &user("kb"), third])?;
        assert_eq!(library.signatures().len(), 3);
        let results = ["ka", "kb", "of_both"].map(|kernel| run(rig, &library, kernel).unwrap());
        assert_eq!(results, expected);
    }
    Ok(())
}

fn initial_values_point_into_later_inputs(rig: &Rig) -> Result<()> {
    let a = ".extern .global .u64 middle; .extern .func (.param .b32 r) seven();
        .visible .global .u32 end = 35;
        .global .u64 start = generic(middle), function = seven;
        KERNEL k OPEN ld.global.u64 %p, [function];
            { .param .b32 r; it: .callprototype (.param .b32 _) _(); call (r), %p, it; ld.param.b32 %w, [r]; }
            ld.global.u64 %p, [start]; ld.u64 %p, [%p]; ld.u32 %v, [%p]; add.u32 %v, %v, %w; GIVE";
    let b = ".extern .global .u32 end; .visible .global .u64 middle = generic(end);
        .visible .func (.param .b32 r) seven() { st.param.b32 [r], 7; }";
    for inputs in [[a, b], [b, a]] {
        assert_eq!(run(rig, &library(rig, &inputs)?, "k")?, 42);
    }
    Ok(())
}

fn function_pointer_passes_between_inputs_that_share_no_name(rig: &Rig) -> Result<()> {
    let function =
        |name, value| format!(".func (.param .b32 r) {name}() {{ st.param.b32 [r], {value}; }}");
    let maker = function("right", 42) + "KERNEL make OPEN mov.u64 %p, right; st.u64 [%a], %p; }";
    let caller = function("wrong", 7)
        + ".global .u64 own = wrong; KERNEL k OPEN ld.u64 %p, [%a];
        { .param .b32 r; it: .callprototype (.param .b32 _) _(); call (r), %p, it; ld.param.b32 %v, [r]; } GIVE";
    let library = library(rig, &[&maker, "", &caller])?;
    let mut cell = rig.stream.zeroed::<u32>(2)?;
    for kernel in ["make", "k"] {
        rig.stream.run(&library.checked(kernel)?, Launch::new(1, 1), (&mut cell,))?;
    }
    assert_eq!(rig.stream.to_host(&cell)?[0], 42);
    Ok(())
}

fn dynamic_shared_memory_is_not_bound_to_a_kernel_of_its_name(rig: &Rig) -> Result<()> {
    let a = ".extern .shared .align 4 .b8 tile[]; KERNEL k OPEN mov.u32 %v, tile; and.b32 %v, %v, 3; GIVE";
    for link in ["", ".weak .global .u32 n;"] {
        let b = format!("{link} KERNEL tile OPEN mov.u32 %v, 5; GIVE");
        let library = library(rig, &[&format!("{link} {a}"), &b])?;
        assert_eq!([run(rig, &library, "k")?, run(rig, &library, "tile")?], [0, 5]);
    }
    Ok(())
}

fn weak_function_is_taken_from_the_input_for_the_oldest_gpu(rig: &Rig) -> Result<()> {
    let weak = |body| format!(".weak .global .u32 n; .weak .func (.reg .b32 r) f() {{ {body}; }}");
    let newer = module("sm_90", &weak("mov.u32 r, %clusterid.x"));
    let older = module("sm_60", &(weak("mov.u32 r, 5") + "KERNEL k OPEN call (%v), f; GIVE"));
    let library = rig.context.linker().ptx(newer).ptx(older).policy(Policy::Strict).library()?;
    assert_eq!(run(rig, &library, "k")?, 5);
    Ok(())
}

fn name_that_cannot_be_linked_stops_only_its_users(rig: &Rig) -> Result<()> {
    let user = ".extern .func f(); .extern .func g(.reg .b64 x); .extern .global .u32 n[4];
        .extern .global .u64 q; .visible .global .u64 p = generic(q);
        KERNEL twice() { call f; } KERNEL wider() { .reg .b64 x; call g, (x); }
        KERNEL longer() { st.global.u32 [n+12], 1; } KERNEL ring() { st.global.u64 [p], 0; }
        KERNEL fine OPEN mov.u32 %v, 5; GIVE";
    let owner = |name, value| {
        format!(
            ".visible .global .u32 own = {value}; .visible .func f() {{ red.global.add.u32 [own], 1; }}
            KERNEL {name} OPEN call f; ld.global.u32 %v, [own]; GIVE"
        )
    };
    let rest = ".visible .func g(.reg .b32 x) { ret; } .visible .global .u32 n[2];
        .extern .global .u64 p; .visible .global .u64 q = generic(p);";
    let library = library(rig, &[user, &owner("kb", 10), &owner("kc", 20), rest])?;
    for (kernel, words) in [
        ("twice", "line 4 of a.ptx: `f` is defined in both b.ptx and c.ptx"),
        ("wider", "`g` has another kind or size than its definition in d.ptx"),
        ("longer", "`n` has another kind or size"),
        ("ring", "each other's addresses"),
    ] {
        assert_refused(library.checked(kernel), InvalidCode, words);
        assert_refused(library.kernel(kernel), InvalidCode, words);
    }
    assert_eq!(["fine", "kb", "kc"].map(|kernel| run(rig, &library, kernel).unwrap()), [5, 11, 21]);
    Ok(())
}

fn kernel_is_not_held_to_the_target_of_an_input_that_it_does_not_use(rig: &Rig) -> Result<()> {
    let a = module(
        "sm_60",
        ".extern .func f(); KERNEL near OPEN mov.u32 %v, 5; GIVE KERNEL far() { call f; }",
    );
    let b = module("sm_121", ".visible .func f() { ret; }").replace("7.8", "8.8");
    let library = rig.context.linker().ptx(a).ptx(b).policy(Policy::Strict).library()?;
    assert_eq!(run(rig, &library, "near")?, 5);
    if rig.context.device().arch().number() < 121 {
        assert_refused(library.checked("far"), IncompatibleCode, "sm_121");
    }
    Ok(())
}

fn each_input_keeps_its_source_files(rig: &Rig) -> Result<()> {
    let end =
        |file| format!("\n.file 1 \"{file}\"\n.section .debug_str {{\nname: .b8 102, 0\n}}\n");
    let a = ".extern .func put(.reg .b64 to); KERNEL k OPEN\n.loc 1 10 1\ncall put, (%a); }";
    let b = ".visible .func put(.reg .b64 to) {\n.loc 1 20 1
        .loc 1 30 1, function_name name, inlined_at 1 20 1\nst.u32 [to+4], 1; }";
    let library = library(rig, &[&(a.to_owned() + &end("a.cu")), &(b.to_owned() + &end("b.cu"))])?;
    for words in ["panicked at b.cu:30:1", "called at b.cu:20:1", "called at a.cu:10:1"] {
        assert_refused(run(rig, &library, "k"), Violation, words);
    }
    Ok(())
}

fn name_of_an_input_stays_text(rig: &Rig) -> Result<()> {
    let a = module("sm_60", ".extern .func (.reg .b32 r) f(); KERNEL k OPEN call (%v), f; GIVE");
    let b = module("sm_60", ".visible .func (.reg .b32 r) f() // a comment\r\n{ mov.u32 r, 5; }");
    let linker = rig.context.linker().ptx(a).named("é\n}\0 /* \\").ptx(b).named("\r.version 1");
    assert_eq!(run(rig, &linker.library()?, "k")?, 5);
    Ok(())
}
