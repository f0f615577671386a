//! Launches that the host proves, beside those of the same kernel that it does not.

use cuvise::ErrorKind::InvalidArgument;
use cuvise::sys::CUfunction_attribute;
use cuvise::{ArgList, Attribute, CheckedKernel, KernelAttribute, Launch, Result, Struct};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    proved_and_faulty_launches_take_turns,
    kernel_with_loaded_indices_keeps_only_their_tests,
    launch_that_is_right_but_not_proved_still_runs,
    graph_has_proved_and_tested_launches,
    poison_passes_through_a_proved_launch,
    pointers_in_a_struct_and_raw_addresses_are_proved,
    all_variants_share_the_variables_of_their_kernel,
    allowed_shared_memory_holds_for_a_later_variant,
    both_kinds_of_kernel_have_the_same_properties,
    attribute_that_is_set_holds_for_each_variant,
    cooperative_launch_may_be_checked,
    threads_that_share_a_kernel_each_get_their_own_verdict,
];

/// `code` has the kernel `k`.
fn written(rig: &Rig, code: &str) -> Result<CheckedKernel> {
    let ptx = format!(".version 7.0\n.target sm_70\n.address_size 64\n{code}");
    rig.context.library(ptx)?.checked("k")
}

fn proved_and_faulty_launches_take_turns(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.filled(100, 1.0f32)?;
    let launch = Launch::linear(101);
    for _ in 0..2 {
        let mut y = rig.stream.zeroed::<f32>(100)?;
        assert!(saxpy.proof(launch, (2.0f32, &x, &mut y, 100u32))?.is_complete());
        rig.stream.run(&saxpy, launch, (2.0f32, &x, &mut y, 100u32))?;
        assert_eq!(rig.stream.to_host(&y)?, [2.0; 100]);

        let proof = saxpy.proof(launch, (2.0f32, &x, &mut y, 101u32))?;
        assert!(proof.to_string().contains("404 bytes of argument 2, which has 400"), "{proof}");
        rig.stream.run(&saxpy, launch, (2.0f32, &x, &mut y, 101u32))?;
        rig.assert_told("is 100 but the index is 100");
    }
    Ok(())
}

fn kernel_with_loaded_indices_keeps_only_their_tests(rig: &Rig) -> Result<()> {
    let gather = rig.checked("gather")?;
    let x = rig.stream.to_device(&[5.0f32, 6.0])?;
    let [right, wrong] = [[1u32, 0, 1], [1, 2, 1]].map(|it| rig.stream.to_device(&it));
    let mut y = rig.stream.zeroed::<f32>(3)?;
    let launch = Launch::linear(3);
    let right = right?;
    let proof = gather.proof(launch, (&x, &right, &mut y, 3u32))?;
    assert!(!proof.is_complete() && !proof.needs_all_tests(), "{proof}");
    assert_eq!(proof.to_string().matches("PTX line").count(), 1, "{proof}");
    rig.stream.run(&gather, launch, (&x, &right, &mut y, 3u32))?;
    assert_eq!(rig.stream.to_host(&y)?, [6.0, 5.0, 6.0]);
    rig.stream.run(&gather, launch, (&x, &wrong?, &mut y, 3u32))?;
    rig.assert_told("the length of argument 1 is 2 but the index is 2");
    Ok(())
}

fn launch_that_is_right_but_not_proved_still_runs(rig: &Rig) -> Result<()> {
    let kernel = written(
        rig,
        ".visible .entry k(.param .u64 y, .param .u32 n) { .reg .b32 %i, %n; .reg .b64 %y;
        ld.param.u64 %y, [y]; ld.param.u32 %n, [n]; mov.u32 %i, %tid.x;
        add.u32 %i, %i, %n; rem.u32 %i, %i, 4; mad.wide.u32 %y, %i, 4, %y; st.global.u32 [%y], 9; ret; }",
    )?;
    let mut y = rig.stream.zeroed::<u32>(4)?;
    let launch = Launch::new(1, 4);
    assert!(kernel.proof(launch, (&mut y, u32::MAX))?.needs_all_tests());
    rig.stream.run(&kernel, launch, (&mut y, u32::MAX))?;
    assert_eq!(rig.stream.to_host(&y)?, [9; 4]);
    Ok(())
}

fn graph_has_proved_and_tested_launches(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.filled(4, 1.0f32)?;
    let [mut y, mut short] = [rig.stream.zeroed::<f32>(4)?, rig.stream.zeroed(3)?];
    let launch = Launch::linear(4);
    let proved = rig.context.capture(|it| it.run(&saxpy, launch, (2.0f32, &x, &mut y, 4u32)))?;
    let both = rig.context.capture(|graph| {
        graph.run(&saxpy, launch, (1.0f32, &x, &mut y, 4u32))?;
        graph.run(&saxpy, launch, (1.0f32, &x, &mut short, 4u32))
    })?;
    rig.stream.replay(&proved)?;
    rig.stream.replay(&proved)?;
    assert_eq!(rig.stream.to_host(&y)?, [4.0; 4]);
    rig.stream.replay(&both)?;
    rig.assert_told("the length of argument 3 is 3");
    Ok(())
}

fn poison_passes_through_a_proved_launch(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.zeroed::<f32>(3)?;
    let [mut y, mut z] = [rig.stream.zeroed::<f32>(4)?, rig.stream.zeroed(4)?];
    let launch = Launch::linear(4);
    rig.stream.run(&saxpy, launch, (1.0f32, &x, &mut y, 4u32))?;
    assert!(saxpy.proof(launch, (1.0f32, &y, &mut z, 4u32))?.is_complete());
    // It is refused if the failure has been seen already.
    if rig.stream.run(&saxpy, launch, (1.0f32, &y, &mut z, 4u32)).is_ok() {
        rig.assert_told("the length of argument 2 is 3");
        assert!(rig.stream.to_host(&z).is_err());
    }
    let _ = rig.stream.synchronize();
    assert!(rig.stream.to_host(&y).is_err());
    Ok(())
}

fn pointers_in_a_struct_and_raw_addresses_are_proved(rig: &Rig) -> Result<()> {
    let body = "{ .reg .b32 %n; .reg .b64 %y; ld.param.u64 %y, [PLACE]; ld.param.u32 %n, [COUNT];
        mad.wide.u32 %y, %n, 4, %y; st.global.u32 [%y], 9; ret; }";
    let with = |parameters, place, count| {
        let body = body.replace("PLACE", place).replace("COUNT", count);
        written(rig, &format!(".visible .entry k({parameters}) {body}"))
    };
    let launch = Launch::new(1, 1);
    let mut y = rig.stream.zeroed::<u32>(4)?;
    let in_struct = with(".param .align 8 .b8 job[16]", "job+8", "job")?;
    assert!(in_struct.proof(launch, (Struct((3u32, &mut y)),))?.is_complete());
    assert!(in_struct.proof(launch, (Struct((4u32, &mut y)),))?.needs_all_tests());
    rig.stream.run(&in_struct, launch, (Struct((3u32, &mut y)),))?;

    let plain = with(".param .u64 y, .param .u32 n", "y", "n")?;
    let second = y.address() + 4;
    let mut inside = ArgList::new();
    inside.push(second).push(3u32).writes(&mut y);
    assert!(plain.proof(launch, inside)?.needs_all_tests());
    let mut inside = ArgList::new();
    inside.push(second).push(1u32).writes(&mut y);
    assert!(plain.proof(launch, &mut inside)?.is_complete());
    rig.stream.run(&plain, launch, inside)?;
    assert_eq!(rig.stream.to_host(&y)?, [0, 0, 9, 9]);
    Ok(())
}

fn all_variants_share_the_variables_of_their_kernel(rig: &Rig) -> Result<()> {
    // It counts its launches, and writes the count to `y[(n + tid) % 2]`, or to where `at` says.
    let kernel = written(
        rig,
        ".global .u32 count; .visible .entry k(.param .u64 y, .param .u64 at, .param .u32 n) {
        .reg .pred %p; .reg .b32 %i, %n, %v; .reg .b64 %y, %at;
        ld.param.u64 %y, [y]; ld.param.u64 %at, [at]; ld.param.u32 %n, [n]; mov.u32 %i, %tid.x;
        atom.global.add.u32 %v, [count], 1; add.u32 %i, %i, %n; rem.u32 %i, %i, 2;
        mad.wide.u32 %y, %i, 4, %y; atom.global.max.u32 %n, [%y], %v; setp.eq.u64 %p, %at, 0; @%p ret;
        ld.global.u32 %i, [%at]; mad.wide.u32 %y, %i, 4, %y; atom.global.max.u32 %n, [%y], %v; ret; }",
    )?;
    let mut y = rig.stream.zeroed::<u32>(2)?;
    let zero = rig.stream.zeroed::<u32>(1)?;
    let launch = Launch::new(1, 2);
    let mut verdicts = Vec::new();
    for (at, n) in [(None, 0), (Some(&zero), 0), (None, u32::MAX)] {
        let proof = kernel.proof(launch, (&mut y, at, n))?;
        verdicts.push((proof.is_complete(), proof.needs_all_tests()));
        rig.stream.run(&kernel, launch, (&mut y, at, n))?;
    }
    assert_eq!(verdicts, [(true, false), (false, false), (false, true)]);
    assert_eq!(rig.stream.to_host(&y)?.into_iter().max(), Some(5));
    Ok(())
}

fn allowed_shared_memory_holds_for_a_later_variant(rig: &Rig) -> Result<()> {
    let kernel = written(
        rig,
        ".extern .shared .align 4 .b8 all[];
        .visible .entry k(.param .u32 n) { .reg .b32 %a, %n; ld.param.u32 %n, [n];
        mov.u32 %a, all; add.u32 %a, %a, %n; st.shared.u32 [%a+-4], 1; bar.sync 1, 32; ret; }",
    )?;
    let most =
        rig.context.device().attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK)?.unsigned_abs();
    kernel.allow_shared_memory(most)?;
    rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(most), (most,))?;
    rig.stream.synchronize()?;
    // The tests take eight bytes for their barrier.
    rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(most - 8), (most,))?;
    rig.assert_told("dynamic shared memory");
    Ok(())
}

fn both_kinds_of_kernel_have_the_same_properties(rig: &Rig) -> Result<()> {
    let carveout = CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
    macro_rules! properties {
        ($kernel:expr) => {{
            let kernel = $kernel;
            kernel.set_attribute(carveout, 50)?;
            kernel.allow_shared_memory(1024)?;
            (
                (kernel.name().to_owned(), kernel.parameter_sizes().map(<[u32]>::to_vec)),
                (kernel.attribute(carveout)?, kernel.attribute(KernelAttribute::REGISTERS)?),
                (kernel.default_block(), kernel.best_occupancy(0)?),
                kernel.blocks_per_multiprocessor(128, 1024)?,
                kind(kernel.set_attribute(KernelAttribute::REGISTERS, 8)),
            )
        }};
    }
    let library = rig.context.library(kernels::SAXPY)?;
    assert_eq!(properties!(library.checked("saxpy")?), properties!(library.kernel("saxpy")?));
    Ok(())
}

fn attribute_that_is_set_holds_for_each_variant(rig: &Rig) -> Result<()> {
    let limit = KernelAttribute::MAX_DYNAMIC_SHARED_BYTES;
    for is_prepared in [false, true] {
        let kernel = written(
            rig,
            ".extern .shared .align 4 .b8 all[];
            .visible .entry k(.param .u32 n) { .reg .b32 %a, %n; ld.param.u32 %n, [n];
            mov.u32 %a, all; add.u32 %a, %a, %n; st.shared.u32 [%a], 1; bar.sync 1, 32; ret; }",
        )?;
        if is_prepared {
            kernel.prepare()?;
        }
        kernel.set_attribute(limit, 1000)?;
        assert_eq!(kernel.attribute(limit)?, 1000);
        let run = |bytes, at: u32| {
            rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(bytes), (at,))
        };
        // The first of each pair is proved, and the second has tests.
        assert_eq!([run(1004, 0), run(1004, 2000)].map(kind), [InvalidArgument; 2]);
        run(1000, 0)?;
        run(1000, 2000)?;
        rig.assert_told("dynamic shared memory");
    }
    Ok(())
}

fn cooperative_launch_may_be_checked(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.filled(2, 1.0f32)?;
    let mut y = rig.stream.zeroed::<f32>(2)?;
    let launch = Launch::new(1, 32).cooperative();
    rig.stream.run(&saxpy, launch, (3.0f32, &x, &mut y, 2u32))?;
    assert_eq!(rig.stream.to_host(&y)?, [3.0, 3.0]);
    rig.stream.run(&saxpy, launch, (3.0f32, &x, &mut y, 3u32))?;
    rig.assert_told("the index is 2");
    Ok(())
}

fn threads_that_share_a_kernel_each_get_their_own_verdict(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let work = |len: usize| -> Result<()> {
        let stream = rig.context.stream()?;
        let x = stream.zeroed::<f32>(len)?;
        for n in (1..40u32).cycle().take(120) {
            let mut y = stream.zeroed::<f32>(len)?;
            stream.run(&saxpy, Launch::linear(40), (1.0f32, &x, &mut y, n))?;
            assert_eq!(stream.synchronize().is_ok(), n as usize <= len);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [19, 20, 21].map(|len| scope.spawn(move || work(len)));
        threads.into_iter().try_for_each(|it| it.join().unwrap())
    })
}
