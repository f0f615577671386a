//! Checked kernels: where they work, what they report, and which wait is told.

use cuvise::{
    ArgList, Buffer, ByValue, CheckedKernel, Error, ErrorKind, Launch, Result, Stream, View,
    ViewMut, f16,
};
use pollster::block_on;

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    right_launch_gives_the_answer_and_no_report,
    overrun_reads_like_a_panic_and_is_told_once,
    view_is_the_bound_and_its_neighbours_are_untouched,
    write_through_a_shared_view_is_not_made,
    none_is_null_and_an_empty_view_has_no_element,
    misaligned_view_is_reported,
    index_from_memory_is_checked,
    shared_and_local_arrays_are_their_own_bounds,
    stopped_thread_holds_up_no_barrier_and_no_lock,
    matrix_is_checked_to_its_last_row,
    assertion_names_its_condition,
    function_pointer_is_called_and_its_table_is_checked,
    string_for_printf_is_checked,
    table_reaches_declared_views_only,
    pointer_in_a_struct_needs_its_view_declared,
    pinned_and_managed_memory_are_views_too,
    checked_and_unchecked_kernels_share_their_variables,
    argument_of_another_kind_is_refused_before_anything_is_queued,
    each_kind_of_wait_is_told,
    stream_that_follows_through_buffers_is_told_and_a_stranger_is_not,
    follower_is_told_though_the_launch_is_known_to_have_finished,
    wait_for_an_earlier_point_is_not_told,
    uploads_and_trimming_leave_the_violation_for_a_wait,
    violation_outlives_its_kernel_and_its_stream,
    many_failures_are_one_error,
    failure_whose_record_is_lost_is_told_to_its_own_wait,
    write_of_a_variable_comes_after_all_failures_and_spreads_none,
    kernel_that_indexes_by_a_constant_is_recorded,
    replay_reports_to_whichever_stream_it_is_on,
];

/// Adds 1 to `n` elements.
fn add_one<'a>(
    stream: &Stream,
    add_bias: &CheckedKernel,
    x: impl Into<ViewMut<'a, f32>>,
    n: u32,
) -> Result<()> {
    stream.run(add_bias, Launch::linear(n as usize), (x.into(), None::<View<'_, f32>>, n))
}

/// A buffer of three ones, which a launch on `stream` has overrun.
fn overrun(rig: &Rig, stream: &Stream) -> Result<Buffer<f32>> {
    let mut x = stream.zeroed(3)?;
    add_one(stream, &rig.checked("add_bias")?, &mut x, 4)?;
    Ok(x)
}

fn right_launch_gives_the_answer_and_no_report(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let x = rig.stream.to_device(&[1.0f32, 2.0, 3.0])?;
    let mut y = rig.stream.to_device(&[10.0f32, 20.0, 30.0])?;
    for launch in [Launch::linear(3), Launch::linear(3).dependent(), Launch::linear(0)] {
        rig.stream.run(&saxpy, launch, (2.0f32, &x, &mut y, 3u32))?;
    }
    assert_eq!(rig.stream.to_host(&y)?, [14.0, 28.0, 42.0]);
    Ok(())
}

fn overrun_reads_like_a_panic_and_is_told_once(rig: &Rig) -> Result<()> {
    let gather = rig.checked("gather")?;
    let from = rig.stream.filled(9, 1.0f32)?;
    let indices = rig.stream.zeroed::<i32>(71)?;
    let mut to = rig.stream.zeroed::<f32>(70)?;
    rig.stream.run(&gather, Launch::new(3, 32), (&from, &indices, &mut to, 71))?;

    let message = rig.violation();
    let [title, what, thread, fix] = message.lines().collect::<Vec<_>>()[..] else {
        panic!("{message}")
    };
    let (place, line) = title.trim_end_matches(':').split_once(", PTX line ").unwrap();
    assert_eq!(place, "kernel `gather` panicked at everyday.cu:11:5");
    let instruction = kernels::EVERYDAY.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap();
    assert!(instruction.contains("st.global"), "{instruction}");
    assert_eq!(
        what.trim(),
        "index out of bounds: the length of argument 3 is 70 but the index is 70 \
         (a write of 4 bytes at offset 280 of 280 bytes)"
    );
    assert_eq!(thread.trim(), "in block [2, 0, 0], thread [6, 0, 0]");
    assert!(fix.starts_with("  fix: "));
    assert_eq!(rig.salvage(&to)?, [1.0; 70]);
    Ok(())
}

fn view_is_the_bound_and_its_neighbours_are_untouched(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.zeroed::<f32>(6)?;
    add_one(&rig.stream, &rig.checked("add_bias")?, x.slice_mut(2..4)?, 3)?;
    rig.assert_told("the length of argument 1 is 2 but the index is 2");
    assert_eq!(rig.salvage(&x)?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    Ok(())
}

fn write_through_a_shared_view_is_not_made(rig: &Rig) -> Result<()> {
    let x = rig.stream.filled(3, 1.0f32)?;
    rig.stream.run(&rig.checked("saxpy")?, Launch::linear(3), (2.0f32, &x, &x, 3u32))?;
    rig.assert_told("of argument 3, which is read-only");
    assert_eq!(rig.stream.to_host(&x)?, [1.0; 3]);
    Ok(())
}

fn none_is_null_and_an_empty_view_has_no_element(rig: &Rig) -> Result<()> {
    let add_bias = rig.checked("add_bias")?;
    let bias = rig.stream.filled(2, 5.0f32)?;
    let mut x = rig.stream.zeroed::<f32>(2)?;
    for bias in [Some(&bias), None] {
        rig.stream.run(&add_bias, Launch::linear(2), (&mut x, bias, 2u32))?;
    }
    assert_eq!(rig.stream.to_host(&x)?, [6.0; 2]);

    rig.stream.run(&add_bias, Launch::linear(2), (None::<&mut Buffer<f32>>, &bias, 2u32))?;
    rig.assert_told("argument 1, which is null");
    add_one(&rig.stream, &add_bias, x.slice_mut(1..1)?, 1)?;
    rig.assert_told("the length of argument 1 is 0");
    Ok(())
}

fn misaligned_view_is_reported(rig: &Rig) -> Result<()> {
    let from = rig.stream.zeroed::<f32>(9)?;
    let mut to = rig.stream.zeroed::<f32>(8)?;
    rig.stream.run(
        &rig.checked("copy_vectors")?,
        Launch::linear(2),
        (from.slice(1..)?, &mut to, 2u32),
    )?;
    rig.assert_told("of argument 1 is not aligned to 16 bytes");
    Ok(())
}

fn index_from_memory_is_checked(rig: &Rig) -> Result<()> {
    let gather = rig.checked("gather")?;
    let from = rig.stream.zeroed::<f32>(4)?;
    let mut to = rig.stream.zeroed::<f32>(2)?;
    for wrong in [4, -1, i32::MAX, i32::MIN] {
        let indices = rig.stream.to_device(&[3, wrong])?;
        rig.stream.run(&gather, Launch::linear(2), (&from, &indices, &mut to, 2))?;
        rig.assert_told(&format!("the length of argument 1 is 4 but the index is {wrong} "));
    }
    Ok(())
}

fn shared_and_local_arrays_are_their_own_bounds(rig: &Rig) -> Result<()> {
    let from = rig.stream.zeroed::<f32>(999)?;
    let mut to = rig.stream.zeroed::<f32>(999)?;
    rig.stream.run(&rig.checked("transpose")?, Launch::new(1, (8, 9)), (&from, &mut to, 16))?;
    rig.assert_told("the shared variable `");

    let mut runs = rig.stream.zeroed::<i32>(9)?;
    rig.stream.run(&rig.checked("sort_runs")?, Launch::new(1, 1), (&mut runs, 9))?;
    rig.assert_told("the local variable `");
    Ok(())
}

fn stopped_thread_holds_up_no_barrier_and_no_lock(rig: &Rig) -> Result<()> {
    let block_sums = rig.checked("block_sums")?;
    let x = rig.stream.filled(128, 1u32)?;
    let mut sums = rig.stream.zeroed::<u32>(1)?;
    let launch = Launch::new(1, 128);
    rig.stream.run(&block_sums, launch.shared_memory(512), (&x, &mut sums))?;
    assert_eq!(rig.stream.to_host(&sums)?, [128]);
    rig.stream.run(&block_sums, launch.shared_memory(508), (&x, &mut sums))?;
    rig.assert_told("dynamic shared memory");
    rig.stream.run(&block_sums, launch.shared_memory(512), (x.slice(..7)?, &mut sums))?;
    rig.assert_told("the length of argument 1 is 7");

    let mut lock = rig.stream.zeroed::<i32>(1)?;
    let mut counts = rig.stream.zeroed::<i32>(2)?;
    let indices = rig.stream.to_device(&[0, 2, 1, 1])?;
    rig.stream.run(
        &rig.checked("count_locked")?,
        Launch::new(4, 1),
        (&mut lock, &mut counts, &indices),
    )?;
    rig.assert_told("the length of argument 2 is 2");
    Ok(())
}

fn matrix_is_checked_to_its_last_row(rig: &Rig) -> Result<()> {
    let square = rig.checked("square_tile")?;
    let a = rig.stream.filled(256, f16::ONE)?;
    let mut c = rig.stream.zeroed::<f32>(256)?;
    rig.stream.run(&square, Launch::new(1, 32), (&a, &mut c, 16u32))?;
    assert_eq!(rig.stream.to_host(&c)?, [16.0; 256]);
    rig.stream.run(&square, Launch::new(1, 32), (&a, c.slice_mut(..255)?, 16u32))?;
    rig.assert_told("of argument 2 runs past its end");
    rig.stream.run(&square, Launch::new(1, 31), (&a, &mut c, 16u32))?;
    rig.assert_told("needs a whole warp");
    Ok(())
}

fn assertion_names_its_condition(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.to_device(&[4, 3, 8])?;
    rig.stream.run(&rig.checked("halve_evens")?, Launch::new(1, 3), (&mut x,))?;
    rig.assert_told("% 2 == 0` at everyday.cu:");
    assert_eq!(rig.salvage(&x)?, [2, 3, 4]);
    Ok(())
}

fn function_pointer_is_called_and_its_table_is_checked(rig: &Rig) -> Result<()> {
    let call_step = rig.checked("call_step")?;
    let mut x = rig.stream.to_device(&[1, 10])?;
    for which in [0u32, 1] {
        rig.stream.run(&call_step, Launch::new(1, 1), (&mut x, which))?;
    }
    assert_eq!(rig.stream.to_host(&x)?, [12, 10]);
    rig.stream.run(&call_step, Launch::new(1, 1), (x.slice_mut(..1)?, 1u32))?;
    rig.assert_told("the length of argument 1 is 1");
    rig.stream.run(&call_step, Launch::new(1, 1), (&mut x, 2u32))?;
    rig.assert_told("the variable `steps`");
    Ok(())
}

fn string_for_printf_is_checked(rig: &Rig) -> Result<()> {
    let say = rig.checked("say")?;
    let name = rig.stream.to_device(b"four\0")?;
    rig.stream.run(&say, Launch::new(1, 1), (&name, 4))?;
    rig.stream.synchronize()?;
    rig.machine.iter().for_each(|machine| assert_eq!(machine.output(), "four has 4\n"));
    rig.stream.run(&say, Launch::new(1, 1), (name.slice(..4)?, 4))?;
    rig.assert_told("the length of argument 1 is 4");
    Ok(())
}

fn table_reaches_declared_views_only(rig: &Rig) -> Result<()> {
    let add_all = rig.checked("add_all")?;
    // The longer list does not fit in the kernel's parameters.
    for count in [3, 200] {
        let inputs =
            (0..count).map(|_| rig.stream.filled(2, 1.0f32)).collect::<Result<Vec<_>>>()?;
        let mut sum = rig.stream.zeroed::<f32>(2)?;
        let table = rig.stream.to_device(&Vec::from_iter(inputs.iter().map(Buffer::address)))?;
        let output = rig.stream.to_device(&[sum.address()])?;
        let mut run = |declared: &[Buffer<f32>], is_mutable| {
            let mut args = ArgList::new();
            args.push(&table).push(count).push(&output).push(2u32);
            declared.iter().for_each(|input| _ = args.reads(input));
            if is_mutable {
                args.writes(&mut sum)
            } else {
                args.reads(&sum)
            };
            rig.stream.run(&add_all, Launch::linear(2), args)
        };
        run(&inputs, true)?;
        rig.stream.synchronize()?;
        run(&inputs[1..], true)?;
        rig.assert_told("`ArgList::reads`");
        run(&inputs, false)?;
        rig.assert_told(&format!("declared view {}, which is read-only", count + 1));
        assert_eq!(rig.salvage(&sum)?, [count as f32; 2]);
    }
    Ok(())
}

fn pointer_in_a_struct_needs_its_view_declared(rig: &Rig) -> Result<()> {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Slice(u64, u32);

    let negate = rig.checked("negate_slice")?;
    let mut x = rig.stream.filled(2, 1.0f32)?;
    let slice = ByValue(Slice(x.address(), 2));
    let mut args = ArgList::new();
    args.push(slice).writes(&mut x);
    rig.stream.run(&negate, Launch::linear(2), args)?;
    rig.stream.run(&negate, Launch::linear(2), (slice,))?;
    rig.assert_told("in no buffer of this launch");
    assert_eq!(rig.stream.to_host(&x)?, [-1.0; 2]);
    Ok(())
}

fn pinned_and_managed_memory_are_views_too(rig: &Rig) -> Result<()> {
    let add_bias = rig.checked("add_bias")?;
    let mut pinned = rig.context.pinned::<f32>(3)?;
    add_one(&rig.stream, &add_bias, &mut pinned, 4)?;
    assert_eq!(kind(pinned.read()), ErrorKind::Violation);
    pinned.clear_poison();
    assert_eq!(*pinned.read()?, [1.0; 3]);

    let mut managed = rig.stream.managed::<f32>(3)?;
    add_one(&rig.stream, &add_bias, &mut managed, 4)?;
    rig.assert_told("the length of argument 1 is 3");
    assert_eq!(rig.salvage(&managed)?, [1.0; 3]);
    Ok(())
}

fn checked_and_unchecked_kernels_share_their_variables(rig: &Rig) -> Result<()> {
    let library = rig.context.library(kernels::EVERYDAY)?;
    let unchecked = library.kernel("permute")?;
    let checked = library.checked("permute")?;
    let from = rig.stream.to_device(&[5, 6, 7, 8])?;
    let mut to = rig.stream.zeroed::<i32>(4)?;
    rig.stream.write_global(unchecked.module(), "order", &[1, 0, 3, 2])?;
    unsafe { rig.stream.launch(&unchecked, Launch::new(1, 1), (&from, &mut to))? };
    rig.stream.run(&checked, Launch::new(1, 4), (&from, &mut to))?;
    assert_eq!(rig.stream.to_host(&to)?, [6, 5, 8, 7]);
    assert_eq!(rig.stream.read_global::<u32>(checked.module(), "permutations")?, [2]);
    assert_eq!(unchecked.module().signatures().len(), 1);

    rig.stream.write_global(checked.module(), "order", &[1, 0, 4, 2])?;
    rig.stream.run(&checked, Launch::new(1, 4), (&from, &mut to))?;
    rig.assert_told("the length of argument 1 is 4 but the index is 4");
    Ok(())
}

fn argument_of_another_kind_is_refused_before_anything_is_queued(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let histogram = rig.checked("histogram")?;
    let x = rig.stream.filled(3, 1.0f32)?;
    let mut y = rig.stream.zeroed::<f32>(3)?;
    let stream = &rig.stream;
    let launch = Launch::linear(3);
    stream.run(&saxpy, launch, (1.0f32, &x, &mut y, 3u32))?;
    let raw = x.address() as *const f32;
    for (result, words) in [
        (
            stream.run(&saxpy, launch, (2, &x, &mut y, 3)),
            "argument 1 is an integer, and the kernel takes a float",
        ),
        (stream.run(&saxpy, launch, (2f32, &x, &mut y, 3f32)), "argument 4 is a float"),
        (
            stream.run(&saxpy, launch, (2f32, x.address(), &mut y, 3)),
            "argument 2 is an integer, and the kernel takes a pointer",
        ),
        (stream.run(&saxpy, launch, (2f32, 0u64, &mut y, 3)), "argument 2 is an integer"),
        (stream.run(&saxpy, launch, (2f32, raw, &mut y, 3)), "argument 2 is a raw pointer"),
        (stream.run(&saxpy, launch, (2f32, ByValue(raw), &mut y, 3)), "argument 2 is plain bytes"),
        (stream.run(&saxpy, launch, (2f32, &x, &mut y)), "it takes 4 arguments, and got 3"),
        (stream.run(&saxpy, launch, (2f64, &x, &mut y, 3)), "argument 1 has 8 bytes"),
        (stream.run(&histogram, launch, (&x, &mut y, &x)), "argument 3 is a buffer"),
    ] {
        let error: Error = result.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words),
            "{error}"
        );
    }
    assert_eq!(stream.to_host(&y)?, [1.0; 3]);
    Ok(())
}

fn each_kind_of_wait_is_told(rig: &Rig) -> Result<()> {
    type Wait = fn(&Stream, &Buffer<f32>) -> Result<()>;
    fn poll(is_done: impl Fn() -> Result<bool>) -> Result<()> {
        while !is_done()? {}
        Ok(())
    }
    let waits: [Wait; 10] = [
        |stream, _| stream.synchronize(),
        |stream, _| stream.context().synchronize(),
        |stream, _| stream.event()?.synchronize(),
        |stream, _| poll(|| stream.is_done()),
        |stream, _| stream.event().and_then(|event| poll(|| event.is_done())),
        |stream, _| block_on(stream.into_future()),
        |stream, _| block_on(stream.event()?.into_future()),
        |stream, x| stream.to_host(x).map(drop),
        |stream, x| block_on(stream.to_host_async(x)).map(drop),
        |stream, _| {
            let other = stream.context().stream()?;
            other.wait(&stream.event()?)?;
            other.synchronize()
        },
    ];
    for (index, wait) in waits.into_iter().enumerate() {
        let x = overrun(rig, &rig.stream)?;
        assert_eq!(
            wait(&rig.stream, &x).map_err(|it| it.kind()),
            Err(ErrorKind::Violation),
            "{index}"
        );
        x.clear_poison();
        wait(&rig.stream, &x)?;
        rig.context.synchronize()?;
    }

    overrun(rig, &rig.stream)?;
    let (sender, receiver) = std::sync::mpsc::channel();
    rig.stream.callback(move |outcome| sender.send(outcome).unwrap())?;
    rig.violation();
    assert_eq!(kind(receiver.recv().unwrap()), ErrorKind::Violation);
    Ok(())
}

fn stream_that_follows_through_buffers_is_told_and_a_stranger_is_not(rig: &Rig) -> Result<()> {
    let [middle, last, stranger] = [(); 3].map(|()| rig.context.stream().unwrap());
    let x = overrun(rig, &rig.stream)?;
    let mut copy = middle.zeroed(3)?;
    middle.copy(&x, &mut copy)?;
    stranger.to_host(&stranger.zeroed::<u8>(1)?)?;
    stranger.synchronize()?;
    assert_eq!(kind(last.to_host(&copy)), ErrorKind::Violation);
    rig.context.synchronize()
}

fn follower_is_told_though_the_launch_is_known_to_have_finished(rig: &Rig) -> Result<()> {
    let other = rig.context.stream()?;
    let weights = rig.stream.filled(3, 1.0f32)?;
    let mut y = rig.stream.zeroed::<f32>(3)?;
    rig.stream.run(&rig.checked("saxpy")?, Launch::linear(4), (2f32, &weights, &mut y, 4u32))?;
    rig.context.trim()?;
    // Two readers are in no order.
    other.to_host(&weights)?;
    assert_eq!(kind(other.to_host(&y)), ErrorKind::Violation);
    rig.context.synchronize()
}

fn wait_for_an_earlier_point_is_not_told(rig: &Rig) -> Result<()> {
    let other = rig.context.stream()?;
    let earlier = rig.stream.filled(1, 7u8)?;
    let before = rig.stream.event()?;
    overrun(rig, &rig.stream)?;
    rig.context.trim()?;
    before.synchronize()?;
    other.to_host(&earlier)?;
    rig.violation();
    Ok(())
}

fn uploads_and_trimming_leave_the_violation_for_a_wait(rig: &Rig) -> Result<()> {
    overrun(rig, &rig.stream)?;
    for bytes in [4, 1 << 20, 40 << 20] {
        rig.stream.to_device(&vec![0u8; bytes])?;
    }
    rig.context.trim()?;
    rig.violation();
    Ok(())
}

fn violation_outlives_its_kernel_and_its_stream(rig: &Rig) -> Result<()> {
    let x = overrun(rig, &rig.context.stream()?)?;
    assert!(rig.stream.to_host(&x).unwrap_err().to_string().contains("`add_bias`"));
    overrun(rig, &rig.context.stream()?)?;
    assert_eq!(kind(rig.context.synchronize()), ErrorKind::Violation);

    overrun(rig, &rig.stream)?;
    rig.context.trim()?;
    rig.checked("saxpy")?;
    rig.assert_told("`add_bias`");
    rig.context.synchronize()
}

fn failure_whose_record_is_lost_is_told_to_its_own_wait(rig: &Rig) -> Result<()> {
    let add_bias = rig.checked("add_bias")?;
    let mut x = rig.stream.zeroed::<f32>(1)?;
    let mut y = rig.stream.zeroed::<f32>(1)?;
    (0..20).try_for_each(|_| add_one(&rig.stream, &add_bias, &mut x, 2))?;
    let between = rig.stream.event()?;
    add_one(&rig.stream, &add_bias, &mut y, 2)?;
    rig.context.trim()?;
    assert_eq!(kind(between.synchronize()), ErrorKind::Violation);
    between.synchronize()?;
    assert_eq!(kind(rig.stream.to_host(&y)), ErrorKind::Violation);
    rig.stream.synchronize()
}

fn write_of_a_variable_comes_after_all_failures_and_spreads_none(rig: &Rig) -> Result<()> {
    let permute = rig.checked("permute")?;
    let [writer, older] = [(); 2].map(|()| rig.context.stream().unwrap());
    overrun(rig, &rig.stream)?;
    writer.write_global(permute.module(), "permutations", &[7u32])?;
    for bystander in [older, rig.context.stream()?] {
        assert_eq!(bystander.to_host(&bystander.zeroed::<u8>(1)?)?, [0]);
        bystander.synchronize()?;
    }
    assert_eq!(writer.read_global::<u32>(permute.module(), "permutations")?, [7]);
    assert_eq!(kind(writer.synchronize()), ErrorKind::Violation);
    rig.context.synchronize()
}

fn kernel_that_indexes_by_a_constant_is_recorded(rig: &Rig) -> Result<()> {
    let permute = rig.checked("permute")?;
    let from = rig.stream.to_device(&[5, 6, 7, 8])?;
    let mut to = rig.stream.zeroed::<i32>(4)?;
    let graph =
        rig.context.capture(|graph| graph.run(&permute, Launch::new(1, 4), (&from, &mut to)))?;
    rig.stream.write_global(permute.module(), "order", &[1, 0, 3, 2])?;
    rig.stream.replay(&graph)?;
    assert_eq!(rig.stream.to_host(&to)?, [6, 5, 8, 7]);
    Ok(())
}

fn many_failures_are_one_error(rig: &Rig) -> Result<()> {
    let add_bias = rig.checked("add_bias")?;
    let mut x = rig.stream.zeroed::<f32>(100)?;
    for _ in 0..2 {
        for len in 1..=100 {
            add_one(&rig.stream, &add_bias, x.slice_mut(..len)?, 1000)?;
        }
        let message = rig.violation();
        assert!(
            message.contains("argument 1 is 1 but") && message.contains("later launches"),
            "{message}"
        );
    }
    Ok(())
}

fn replay_reports_to_whichever_stream_it_is_on(rig: &Rig) -> Result<()> {
    let gather = rig.checked("gather")?;
    let other = rig.context.stream()?;
    let from = rig.stream.to_device(&[5.0f32, 6.0])?;
    let mut indices = rig.stream.zeroed::<i32>(1)?;
    let mut to = rig.stream.zeroed::<f32>(1)?;
    let mut graph = rig
        .context
        .capture(|graph| graph.run(&gather, Launch::linear(1), (&from, &indices, &mut to, 1)))?;
    for stream in [&rig.stream, &other, &other] {
        stream.upload(&[2], &mut indices)?;
        stream.replay(&graph)?;
        assert_eq!(kind(stream.synchronize()), ErrorKind::Violation);
        stream.upload(&[1], &mut indices)?;
        stream.replay(&graph)?;
        assert_eq!(stream.to_host(&to)?, [6.0]);
    }
    let short = from.slice(..1)?;
    graph.update(|graph| graph.run(&gather, Launch::linear(1), (short, &indices, &mut to, 1)))?;
    other.replay(&graph)?;
    drop((graph, gather));
    assert!(rig.stream.to_host(&to).unwrap_err().to_string().contains("argument 1 is 1 but"));
    rig.context.synchronize()
}
