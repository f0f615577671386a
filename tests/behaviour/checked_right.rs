//! Right kernels that checks could stop, refuse or change.

use cuvise::internal::with_all_tests;
use cuvise::{ArgList, Attribute, ByValue, CheckedKernel, Launch, Result, Struct, View};

use crate::{Rig, Test};

pub const TESTS: &[Test] = tests_of![
    warp_that_a_loop_splits_is_whole_at_a_barrier_and_a_shuffle,
    kernel_that_fits_the_largest_block_still_does,
    parameters_may_fill_all_their_room,
    counted_barrier_leaves_a_kernel_all_its_shared_memory,
    barrier_may_be_met_with_a_count_and_without,
    atomics_on_bytes_work_at_each_place_of_each_view,
    atomics_on_halves_work_at_each_place_of_each_view,
    atomics_on_bytes_work_at_the_end_of_shared_memory,
    atomic_on_a_word_may_change_no_byte_outside,
    read_may_cross_the_edge_of_a_mutable_view_inside_a_shared_one,
    write_is_allowed_where_a_shared_view_covers_a_mutable_one,
    address_reaches_all_of_its_declared_view_and_no_more,
    table_is_looked_up_in_place,
    dynamic_shared_memory_may_be_addressed_from_zero,
    index_of_shared_memory_may_serve_for_the_element_before_it_in_a_view,
    struct_is_built_from_views,
    struct_is_laid_out_as_in_c,
    struct_orders_its_buffers_and_is_recorded,
    report_has_the_chain_of_inlined_calls,
    one_failure_among_many_queued_launches_is_told_with_its_details,
    failure_late_in_a_long_graph_is_told_by_each_replay,
];

fn fidelity(rig: &Rig, name: &str) -> Result<CheckedKernel> {
    with_all_tests(&rig.context.library(kernels::FIDELITY)?.checked(name)?)
}

/// `code` has the kernel `k`.
fn written(rig: &Rig, code: &str) -> Result<CheckedKernel> {
    let ptx = format!(".version 7.0\n.target sm_70\n.address_size 64\n{code}");
    with_all_tests(&rig.context.library(ptx)?.checked("k")?)
}

fn warp_that_a_loop_splits_is_whole_at_a_barrier_and_a_shuffle(rig: &Rig) -> Result<()> {
    let numbers = Vec::from_iter((0..90u8).map(f32::from));
    let x = rig.stream.to_device(&numbers)?;
    let mut out = rig.stream.zeroed::<f32>(64)?;
    let launch = Launch::new(1, 64).shared_memory(4 * 90);
    rig.stream.run(&fidelity(rig, "stage")?, launch, (&x, &mut out, 90u32))?;
    assert!(rig.stream.to_host(&out)?.iter().eq(numbers.iter().rev().take(64)));

    rig.stream.run(&fidelity(rig, "row_sum")?, Launch::new(2, 32), (&x, &mut out, 45u32))?;
    assert_eq!(rig.stream.to_host(out.slice(..2)?)?, [990.0, 3015.0]);
    Ok(())
}

fn kernel_that_fits_the_largest_block_still_does(rig: &Rig) -> Result<()> {
    let unchecked = rig.context.library(kernels::FIDELITY)?.kernel("blend")?;
    let threads = unchecked.attribute(cuvise::KernelAttribute::MAX_THREADS_PER_BLOCK)? as usize;
    let x = rig.stream.filled(3 * threads, 2.0f64)?;
    let steps = rig.stream.filled(9, 1u64)?;
    let mut out = rig.stream.zeroed::<f64>(threads)?;
    let arguments = (&x, &x, &x, &x, &steps, &mut out, 2u64, 2u64, 5u64);
    rig.stream.run(&fidelity(rig, "blend")?, Launch::new(1, threads as u32), arguments)?;
    assert_eq!(rig.stream.to_host(&out)?, vec![160.0; threads]);
    Ok(())
}

fn parameters_may_fill_all_their_room(rig: &Rig) -> Result<()> {
    let kernel = written(
        rig,
        ".visible .entry k(.param .u64 table, .param .u32 at, .param .align 4 .b8 words[4084]) {
        .reg .b32 %v, %i; .reg .b64 %a, %y;
        ld.param.u64 %y, [table]; ld.global.u64 %y, [%y]; ld.param.u32 %i, [at];
        mov.u64 %a, words; mad.wide.u32 %a, %i, 4, %a; ld.param.u32 %v, [%a];
        ld.param.u32 %i, [words+8]; add.u32 %v, %v, %i; st.global.u32 [%y], %v; ret; }",
    )?;
    let words: [u32; 1021] = std::array::from_fn(|index| index as u32);
    let mut y = rig.stream.zeroed::<u32>(1)?;
    let table = rig.stream.to_device(&[y.address()])?;
    let mut arguments = |at: u32, run: &dyn Fn(ArgList<'_>) -> Result<()>| {
        let mut list = ArgList::new();
        list.push(&table).push(at).push(ByValue(words)).writes(&mut y);
        run(list)
    };
    let launch = Launch::new(1, 1);
    arguments(1021, &|list| rig.stream.run(&kernel, launch, list))?;
    rig.assert_told("the parameter `words`");
    arguments(1020, &|list| rig.stream.run(&kernel, launch, list))?;
    assert_eq!(rig.stream.to_host(&y)?, [1022]);

    let mut list = ArgList::new();
    list.push(&table).push(7u32).push(ByValue(words)).writes(&mut y);
    let graph = rig.context.capture(|graph| graph.run(&kernel, launch, list))?;
    rig.stream.replay(&graph)?;
    assert_eq!(rig.stream.to_host(&y)?, [9]);
    Ok(())
}

fn counted_barrier_leaves_a_kernel_all_its_shared_memory(rig: &Rig) -> Result<()> {
    let kernel = written(
        rig,
        ".extern .shared .align 4 .b8 all[];
        .visible .entry k(.param .u64 y) { .reg .b32 %a, %n; .reg .b64 %y;
        mov.u32 %n, %dynamic_smem_size; mov.u32 %a, all; add.u32 %a, %a, %n;
        st.shared.u32 [%a+-4], %n; bar.sync 1, 32; ld.shared.u32 %n, [%a+-4];
        ld.param.u64 %y, [y]; st.global.u32 [%y], %n; ret; }",
    )?;
    let mut y = rig.stream.zeroed::<u32>(1)?;
    rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(48 << 10), (&mut y,))?;
    assert_eq!(rig.stream.to_host(&y)?, [48 << 10]);

    // Only the last few bytes that the GPU has are lost.
    let device = rig.context.device();
    let most = device.attribute(Attribute::MAX_SHARED_MEMORY_PER_BLOCK)?.unsigned_abs();
    let message = kernel.allow_shared_memory(most).unwrap_err().to_string();
    assert!(message.contains("whose checks take") && message.contains("8 bytes less"), "{message}");
    kernel.allow_shared_memory(most - 8)?;
    rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(most - 8), (&mut y,))?;
    assert_eq!(rig.stream.to_host(&y)?, [most - 8]);
    let refused = rig.stream.run(&kernel, Launch::new(1, 32).shared_memory(most), (&mut y,));
    assert!(refused.unwrap_err().to_string().contains("whose checks take"));
    Ok(())
}

fn barrier_may_be_met_with_a_count_and_without(rig: &Rig) -> Result<()> {
    for meetings in [
        "@%p barrier.sync 1, 96; @!%p barrier.sync 1; barrier.sync 1, 96;",
        "@%p barrier.arrive 1, 96; @!%p barrier.sync 1; barrier.sync 0; barrier.sync 1, 96;",
        "@%p ret; barrier.sync 1; barrier.sync 1, 64; barrier.sync 1; barrier.sync 1, 64;",
        "mov.u32 %v, %nctaid.x; barrier.sync %v; barrier.red.popc.u32 %v, 0, %p; barrier.sync 0, 96;",
    ] {
        let code = format!(
            ".visible .entry k(.param .u64 y) {{ .reg .pred %p; .reg .b32 %v; .reg .b64 %y;
            mov.u32 %v, %tid.x; setp.ge.u32 %p, %v, 64; {meetings}
            ld.param.u64 %y, [y]; @!%p red.global.add.u32 [%y], 1; ret; }}"
        );
        let mut y = rig.stream.zeroed::<u32>(1)?;
        rig.stream.run(&written(rig, &code)?, Launch::new(2, 96), (&mut y,))?;
        assert_eq!(rig.stream.to_host(&y)?, [128], "{meetings}");
    }
    Ok(())
}

fn atomics_on_bytes_work_at_each_place_of_each_view(rig: &Rig) -> Result<()> {
    let count = fidelity(rig, "count_bytes")?;
    for start in 0..4 {
        for end in start + 1..=7 {
            let len = end - start;
            let mut bytes = rig.stream.filled(7, 100u8)?;
            let indices =
                rig.stream.to_device(&Vec::from_iter((0..3 * len as i32).map(|it| it / 3)))?;
            let launch = Launch::new(1, 3 * len as u32);
            rig.stream.run(&count, launch, (bytes.slice_mut(start..end)?, &indices))?;
            let expected: Vec<_> =
                (0..7).map(|at| if (start..end).contains(&at) { 103 } else { 100 }).collect();
            assert_eq!(rig.stream.to_host(&bytes)?, expected);

            for wrong in [-1, len as i32] {
                let index = rig.stream.to_device(&[wrong])?;
                rig.stream.run(
                    &count,
                    Launch::new(1, 1),
                    (bytes.slice_mut(start..end)?, &index),
                )?;
                // A word that lies wholly before the view is reported by its first byte.
                let index = if wrong < 0 && start == 0 { -4 } else { wrong };
                rig.assert_told(&format!("argument 1 is {len} but the index is {index} "));
                assert_eq!(rig.salvage(&bytes)?, expected);
            }
        }
    }
    Ok(())
}

fn atomics_on_halves_work_at_each_place_of_each_view(rig: &Rig) -> Result<()> {
    let flag = fidelity(rig, "flag_halves")?;
    let indices = rig.stream.to_device(&[0, 1, 2])?;
    for (start, end) in [(0, 1), (1, 2), (1, 3), (0, 3), (2, 3)] {
        let mut halves = rig.stream.filled(3, 0x1010u16)?;
        let len = (end - start) as u32;
        let expected: Vec<_> =
            (0..3).map(|at| if (start..end).contains(&at) { 0x1111 } else { 0x1010 }).collect();
        rig.stream.run(&flag, Launch::new(1, len), (halves.slice_mut(start..end)?, &indices))?;
        assert_eq!(rig.stream.to_host(&halves)?, expected);

        let past = rig.stream.to_device(&[len])?;
        rig.stream.run(&flag, Launch::new(1, 1), (halves.slice_mut(start..end)?, &past))?;
        rig.assert_told(&format!("the length of argument 1 is {len} but the index is {len} "));
        assert_eq!(rig.salvage(&halves)?, expected);
    }
    Ok(())
}

/// Adds 1 to the byte at `%a` of `space`, with a first guess of 0 for its word.
fn add_to_byte(space: &str) -> String {
    format!(
        "{{ .reg .b32 %s, %old, %new, %seen; .reg .pred %p;
        cvt.u32.u64 %s, %a; and.b32 %s, %s, 3; shl.b32 %s, %s, 3; and.b64 %a, %a, -4; mov.u32 %seen, 0;
        AGAIN: mov.u32 %old, %seen; bfe.u32 %new, %old, %s, 8; add.u32 %new, %new, 1; bfi.b32 %new, %new, %old, %s, 8;
        atom{space}.cas.b32 %seen, [%a], %old, %new; setp.ne.u32 %p, %seen, %old; @%p bra AGAIN; }}"
    )
}

fn atomics_on_bytes_work_at_the_end_of_shared_memory(rig: &Rig) -> Result<()> {
    for declaration in [".shared .align 4 .b8 bins[7];", ".extern .shared .align 4 .b8 bins[];"] {
        let code = format!(
            "{declaration} .visible .entry k(.param .u64 y) {{ .reg .b32 %v; .reg .b64 %a, %b, %t, %y;
            mov.u32 %v, %tid.x; cvt.u64.u32 %t, %v; mov.u64 %b, bins; add.u64 %b, %b, %t;
            st.shared.u8 [%b], %v; bar.sync 0; mov.u64 %a, %b; {} bar.sync 0; ld.shared.u8 %v, [%b];
            ld.param.u64 %a, [y]; add.u64 %a, %a, %t; st.global.u8 [%a], %v; bar.sync 0; {} ret; }}",
            add_to_byte(".shared"),
            add_to_byte(".global"),
        );
        let mut y = rig.stream.zeroed::<u8>(7)?;
        rig.stream.run(&written(rig, &code)?, Launch::new(1, 7).shared_memory(7), (&mut y,))?;
        assert_eq!(rig.stream.to_host(&y)?, [2, 3, 4, 5, 6, 7, 8]);
    }
    Ok(())
}

fn atomic_on_a_word_may_change_no_byte_outside(rig: &Rig) -> Result<()> {
    let mut bytes = rig.stream.filled(4, 0x0fu8)?;
    for (atomic, inside, outside, result) in [
        ("atom.global.or.b32 %v, [%a], %v", 0x00f0_0000, 0x0100_0000u32, [0x0f, 0x0f, 0xff, 0x0f]),
        ("red.global.xor.b32 [%a], %v", 0x0000_0100, 0x0000_0101, [0x0f, 0x0e, 0xff, 0x0f]),
        ("red.global.and.b32 [%a], %v", 0xff00_00ffu32, 0xff00_00fe, [0x0f, 0, 0, 0x0f]),
    ] {
        let code = format!(
            ".visible .entry k(.param .u64 x, .param .u32 v) {{ .reg .b32 %v; .reg .b64 %a;
            ld.param.u64 %a, [x]; ld.param.u32 %v, [v]; and.b64 %a, %a, -4; {atomic}; ret; }}"
        );
        let kernel = written(rig, &code)?;
        rig.stream.run(&kernel, Launch::new(1, 1), (bytes.slice_mut(1..3)?, outside))?;
        rig.assert_told("the length of argument 1 is 2");
        rig.stream.run(&kernel, Launch::new(1, 1), (bytes.slice_mut(1..3)?, inside))?;
        assert_eq!(rig.salvage(&bytes)?, result);
    }
    Ok(())
}

fn read_may_cross_the_edge_of_a_mutable_view_inside_a_shared_one(rig: &Rig) -> Result<()> {
    let sum_pair = written(
        rig,
        ".visible .entry k(.param .u64 table, .param .u64 out) { .reg .b32 %x, %y; .reg .b64 %a;
        ld.param.u64 %a, [table]; ld.global.u64 %a, [%a];
        ld.global.v2.u32 {%x, %y}, [%a]; add.u32 %x, %x, %y;
        ld.param.u64 %a, [out]; st.global.u32 [%a], %x; ret; }",
    )?;
    let data = rig.stream.to_device(&[3u32, 4])?;
    let table = rig.stream.to_device(&[data.address()])?;
    let mut out = rig.stream.zeroed::<u32>(1)?;
    let mut list = ArgList::new();
    list.push(&table).push(&mut out).reads(&data).writes(data.alias_mut().into_slice(1..)?);
    rig.stream.run(&sum_pair, Launch::new(1, 1), list)?;
    assert_eq!(rig.stream.to_host(&out)?, [7]);
    Ok(())
}

fn write_is_allowed_where_a_shared_view_covers_a_mutable_one(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let arena = rig.stream.to_device(&[10.0f32, 1.0, 2.0])?;
    let run = |n: u32| {
        let mut list = ArgList::new();
        list.push(1.0f32).push(arena.address() + 4).push(arena.address()).push(n);
        list.reads(&arena).writes(arena.alias_mut().into_slice(..1)?);
        rig.stream.run(&saxpy, Launch::linear(n as usize), list)
    };
    run(1)?;
    assert_eq!(rig.stream.to_host(&arena)?, [11.0, 1.0, 2.0]);
    run(2)?;
    rig.assert_told("a write of 4 bytes at offset 4 ");
    assert_eq!(rig.stream.to_host(arena.slice(1..)?)?, [1.0, 2.0]);
    Ok(())
}

fn address_reaches_all_of_its_declared_view_and_no_more(rig: &Rig) -> Result<()> {
    let x = rig.stream.to_device(&[10u32, 11, 12, 13, 14, 15])?;
    let mut y = rig.stream.zeroed::<u32>(1)?;
    for (address, at, expected) in [
        ("[%x+-4]", 0, Some(12)),
        ("[%x+-12]", 0, None),
        ("[%indexed]", -2, Some(11)),
        ("[%indexed]", 1, Some(14)),
        ("[%indexed]", -3, None),
        ("[%indexed]", 2, None),
        ("[%indexed+-4]", -1, Some(11)),
        ("[%indexed+-4]", -2, None),
    ] {
        let code = format!(
            ".visible .entry k(.param .u64 inner, .param .s32 at, .param .u64 y) {{
            .reg .b32 %v; .reg .b64 %x, %y, %indexed;
            ld.param.u64 %x, [inner]; ld.param.u64 %y, [y]; ld.param.s32 %v, [at];
            mad.wide.s32 %indexed, %v, 4, %x; ld.global.u32 %v, {address}; st.global.u32 [%y], %v; ret; }}"
        );
        let mut list = ArgList::new();
        list.push(x.address() + 12).push(at).push(&mut y).reads(x.slice(1..5)?);
        rig.stream.run(&written(rig, &code)?, Launch::new(1, 1), list)?;
        match expected {
            Some(value) => assert_eq!(rig.stream.to_host(&y)?, [value]),
            None => rig.assert_told("the length of declared view 1 is 4"),
        }
    }
    Ok(())
}

fn table_is_looked_up_in_place(rig: &Rig) -> Result<()> {
    let look = written(
        rig,
        ".const .align 4 .u32 table[4] = {5, 6, 7, 8};
        .visible .entry k(.param .u64 x, .param .u64 y) { .reg .b32 %t, %v; .reg .b64 %x, %y, %a;
        ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mov.u32 %t, %tid.x;
        mad.wide.u32 %x, %t, 4, %x; mad.wide.u32 %y, %t, 4, %y; ld.global.u32 %v, [%x]; and.b32 %v, %v, 3;
        mov.u64 %a, table; mad.wide.u32 %a, %v, 4, %a; ld.const.u32 %v, [%a]; st.global.u32 [%y], %v; ret; }",
    )?;
    let x = rig.stream.to_device(&[3u32, 0, 6])?;
    rig.stream.run(&look, Launch::new(1, 3), (&x, x.alias_mut()))?;
    assert_eq!(rig.stream.to_host(&x)?, [8, 5, 7]);

    let angles = [0.5f32, 1e9, -3e20];
    let x = rig.stream.to_device(&angles)?;
    rig.stream.run(&fidelity(rig, "sines")?, Launch::new(1, 3), (&x, x.alias_mut()))?;
    for (sine, angle) in rig.stream.to_host(&x)?.into_iter().zip(angles) {
        assert!((f64::from(sine) - f64::from(angle).sin()).abs() < 1e-6, "{angle}: {sine}");
    }
    Ok(())
}

fn dynamic_shared_memory_may_be_addressed_from_zero(rig: &Rig) -> Result<()> {
    let reverse = written(
        rig,
        ".visible .entry k(.param .u64 out) { .reg .b32 %t; .reg .b64 %o, %p, %m;
        ld.param.u64 %p, [out]; mov.u32 %t, %tid.x; mul.wide.u32 %o, %t, 4;
        st.shared.u32 [%o], %t; bar.sync 0; xor.b64 %m, %o, 124; ld.shared.u32 %t, [%m];
        add.u64 %p, %p, %o; st.global.u32 [%p], %t; ret; }",
    )?;
    let mut out = rig.stream.zeroed::<u32>(32)?;
    rig.stream.run(&reverse, Launch::new(1, 32).shared_memory(128), (&mut out,))?;
    assert!(rig.stream.to_host(&out)?.into_iter().eq((0..32).rev()));
    rig.stream.run(&reverse, Launch::new(1, 32).shared_memory(124), (&mut out,))?;
    rig.assert_told("the length of dynamic shared memory is 124");
    Ok(())
}

fn index_of_shared_memory_may_serve_for_the_element_before_it_in_a_view(rig: &Rig) -> Result<()> {
    let shift = written(
        rig,
        ".extern .shared .align 4 .b8 all[];
        .visible .entry k(.param .u64 y, .param .u32 first) { .reg .pred %p; .reg .b32 %t, %f; .reg .b64 %o, %s, %y;
        ld.param.u32 %f, [first]; mov.u32 %t, %tid.x; setp.lt.u32 %p, %t, %f; @%p ret;
        mul.wide.u32 %o, %t, 4; mov.u64 %s, all; add.s64 %s, %s, %o; ld.param.u64 %y, [y]; add.s64 %y, %y, %o;
        st.shared.u32 [%s], %t; st.global.u32 [%y+-4], %t; ret; }",
    )?;
    let launch = Launch::new(1, 4).shared_memory(16);
    let mut y = rig.stream.zeroed::<u32>(4)?;
    rig.stream.run(&shift, launch, (y.slice_mut(1..)?, 1u32))?;
    assert_eq!(rig.stream.to_host(&y)?, [0, 1, 2, 3]);
    rig.stream.run(&shift, launch, (y.slice_mut(1..)?, 0u32))?;
    rig.assert_told("the index is -1");
    Ok(())
}

fn struct_is_built_from_views(rig: &Rig) -> Result<()> {
    let kernel = fidelity(rig, "in_struct")?;
    let x = rig.stream.to_device(&[1.0f32, 2.0, 3.0, 4.0])?;
    let mut y = rig.stream.zeroed::<f32>(4)?;
    let launch = Launch::new(1, 2);
    rig.stream.run(&kernel, launch, (Struct((x.slice(1..)?, &mut y, 2.0f32, 3)),))?;
    assert_eq!(rig.stream.to_host(&y)?, [4.0, 6.0, 8.0, 0.0]);

    rig.stream.run(&kernel, launch, (Struct((x.slice(1..)?, &mut y, 0.0f32, 4)),))?;
    rig.assert_told("the length of the field at byte 0 of argument 1 is 3 but the index is 3");
    rig.stream.run(&kernel, launch, (Struct((&x, &y, 1.0f32, 1)),))?;
    rig.assert_told("the field at byte 8 of argument 1, which is read-only");
    rig.stream.run(&kernel, launch, (Struct((None::<View<'_, f32>>, &mut y, 1.0f32, 1)),))?;
    rig.assert_told("which is null");

    let unchecked = rig.context.library(kernels::FIDELITY)?.kernel("in_struct")?;
    unsafe { rig.stream.launch(&unchecked, launch, (Struct((&x, &mut y, 1.0f32, 4)),))? };
    assert_eq!(rig.salvage(&y)?, [5.0, 8.0, 11.0, 4.0]);
    Ok(())
}

fn struct_is_laid_out_as_in_c(rig: &Rig) -> Result<()> {
    let x = rig.stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = rig.stream.zeroed::<f32>(2)?;
    let pair = Struct((3i8, Struct((&x, 2i16)), &mut y));
    rig.stream.run(&fidelity(rig, "nested")?, Launch::new(1, 2), (pair,))?;
    assert_eq!(rig.stream.to_host(&y)?, [3.0, 9.0]);
    Ok(())
}

fn struct_orders_its_buffers_and_is_recorded(rig: &Rig) -> Result<()> {
    let kernel = fidelity(rig, "in_struct")?;
    let other = rig.context.stream()?;
    let x = other.filled(3, 1.0f32)?;
    let mut y = other.zeroed::<f32>(3)?;
    let launch = Launch::new(1, 3);
    let graph = rig
        .context
        .capture(|graph| graph.run(&kernel, launch, (Struct((&x, &mut y, 2.0f32, 3)),)))?;
    rig.stream.run(&kernel, launch, (Struct((&x, &mut y, 5.0f32, 3)),))?;
    drop(x);
    rig.stream.replay(&graph)?;
    assert_eq!(other.to_host(&y)?, [7.0; 3]);
    Ok(())
}

fn report_has_the_chain_of_inlined_calls(rig: &Rig) -> Result<()> {
    let x = rig.stream.zeroed::<f32>(1)?;
    let mut y = rig.stream.zeroed::<f32>(1)?;
    rig.stream.run(&fidelity(rig, "slopes")?, Launch::new(1, 1), (&x, &mut y))?;
    let message = rig.violation();
    let source = include_str!("../../kernels/fidelity.cu");
    let line_of = |words| 1 + source.lines().position(|line| line.contains(words)).unwrap();
    let places: Vec<usize> = message
        .split("fidelity.cu:")
        .skip(1)
        .filter_map(|it| it.split(':').next()?.parse().ok())
        .collect();
    assert_eq!(places, ["float element(", "float slope(", "= slope("].map(line_of), "{message}");
    assert_eq!(message.matches("called at").count(), 2, "{message}");
    Ok(())
}

fn one_failure_among_many_queued_launches_is_told_with_its_details(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.filled(2, 1.0f32)?;
    let mut y = rig.stream.zeroed::<f32>(1)?;
    for failing in [0, 64, 1500] {
        for number in 0..1600 {
            let n = if number == failing { 2u32 } else { 1 };
            rig.stream.run(&saxpy, Launch::new(1, 2), (1.0f32, &x, &mut y, n))?;
        }
        let message = rig.violation();
        assert!(message.contains("argument 3 is 1 but") && !message.contains("later"), "{message}");
    }
    assert_eq!(rig.salvage(&y)?, [4800.0]);
    Ok(())
}

fn failure_late_in_a_long_graph_is_told_by_each_replay(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.filled(2, 1.0f32)?;
    let mut y = rig.stream.zeroed::<f32>(1)?;
    let graph = rig.context.capture(|graph| {
        (0..1100).try_for_each(|number| {
            let n = if number == 1050 { 2u32 } else { 1 };
            graph.run(&saxpy, Launch::new(1, 2), (1.0f32, &x, &mut y, n))
        })
    })?;
    for _ in 0..2 {
        rig.stream.run(&saxpy, Launch::new(1, 1), (1.0f32, &x, &mut y, 1u32))?;
        rig.stream.synchronize()?;
        rig.stream.replay(&graph)?;
        rig.assert_told("argument 3 is 1 but");
    }
    assert_eq!(rig.salvage(&y)?, [2202.0]);
    Ok(())
}
