//! Work that the closure of a graph gives to an ordinary stream, where it runs once.

use cuvise::ErrorKind::InvalidState;
use cuvise::{Buffer, Capture, Graph, Launch, Result};

use crate::{Rig, Test, assert_refused, mix};

pub const TESTS: &[Test] = tests_of![
    sum_that_is_zeroed_once_is_refused,
    each_use_of_what_the_graph_writes_is_refused,
    input_that_changes_between_two_reads_is_refused,
    record_refuses_it_too,
    inputs_may_be_made_and_uploaded,
    scratch_that_the_graph_replaces_first_may_be_made,
    result_that_a_kernel_only_writes_may_be_made,
    result_that_a_kernel_writes_at_varying_places_is_refused,
    record_refuses_inputs_that_are_computed_or_set_late,
    other_ranges_and_other_threads_are_no_concern,
];

type Use<'a> = &'a dyn Fn(&mut Buffer<u32>) -> Result<()>;

/// Records `to = 3 * to + from + 1`.
fn step(
    rig: &Rig,
    graph: &Capture,
    from: Option<&Buffer<u32>>,
    to: &mut Buffer<u32>,
) -> Result<()> {
    graph.run(&rig.checked("mix")?, Launch::linear(4), (from, to, 1u32, 4u32))
}

/// What `output` holds after each of two replays.
fn twice(rig: &Rig, graph: &Graph, output: &Buffer<u32>) -> Result<[Vec<u32>; 2]> {
    let replay = || rig.stream.replay(graph).and_then(|()| rig.stream.to_host(output));
    Ok([replay()?, replay()?])
}

fn sum_that_is_zeroed_once_is_refused(rig: &Rig) -> Result<()> {
    let mut output = rig.stream.zeroed(4)?;
    let makers: [&dyn Fn() -> Result<Buffer<u32>>; 4] = [
        &|| rig.stream.zeroed(4),
        &|| rig.stream.to_device(&[0; 4]),
        &|| rig.stream.zeroed(8)?.split_off(4),
        &|| rig.stream.zeroed::<u8>(16)?.cast(),
    ];
    for make in makers {
        let captured = rig.context.capture(|graph| {
            let mut sum = make()?;
            step(rig, graph, None, &mut sum)?;
            graph.copy(&sum, &mut output)
        });
        assert_refused(captured, InvalidState, "`Context::record`");
    }
    let plain = rig.context.capture(|graph| {
        let arguments = (None::<&Buffer<u32>>, &mut rig.stream.plain::<u32>(4)?, 1u32, 4u32);
        graph.run(&rig.checked("mix")?, Launch::linear(4), arguments)
    });
    assert_refused(plain, InvalidState, "`Context::record`");
    Ok(())
}

fn each_use_of_what_the_graph_writes_is_refused(rig: &Rig) -> Result<()> {
    let stream = &rig.stream;
    let kernel = rig.kernel("mix")?;
    let checked = rig.checked("mix")?;
    let mut x = stream.zeroed::<u32>(4)?;
    let other_graph = rig.context.capture(|graph| graph.fill(&mut x, 1))?;
    let uses: [Use<'_>; 9] = [
        &|x| stream.fill(x.slice_mut(3..)?, 0),
        &|x| stream.upload(&[0; 4], x),
        &|x| stream.to_host(&*x).map(drop),
        &|x| pollster::block_on(stream.to_host_async(&*x)).map(drop),
        &|x| stream.copy(&*x, &mut stream.zeroed(4)?),
        &|x| mix(stream, &kernel, None, x, 1),
        &|x| stream.run(&checked, Launch::linear(4), (None::<&Buffer<u32>>, x, 1u32, 4u32)),
        &|x| stream.external(cuvise::ArgList::new().writes(x), |_| ()),
        &|_| stream.replay(&other_graph),
    ];
    for eager in uses {
        let before = rig
            .context
            .capture(|graph| eager(&mut x).and_then(|()| step(rig, graph, None, &mut x)));
        assert_refused(before, InvalidState, "the graph writes them");
        let after = rig.context.capture(|graph| graph.fill(&mut x, 1).and_then(|()| eager(&mut x)));
        assert_refused(after, InvalidState, "the graph writes them");
    }

    let mut pinned = rig.context.pinned(4)?;
    let stale = rig
        .context
        .capture(|graph| graph.copy(&x, &mut pinned).and_then(|()| pinned.read().map(drop)));
    assert_refused(stale, InvalidState, "the graph writes them");
    Ok(())
}

fn input_that_changes_between_two_reads_is_refused(rig: &Rig) -> Result<()> {
    let mut input = rig.stream.zeroed(4)?;
    let mut output = rig.stream.zeroed(4)?;
    let captured = rig.context.capture(|graph| {
        for value in [1, 2] {
            rig.stream.fill(&mut input, value)?;
            step(rig, graph, Some(&input), &mut output)?;
        }
        Ok(())
    });
    assert_refused(captured, InvalidState, "after a use in the graph");
    Ok(())
}

fn record_refuses_it_too(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let mut x = rig.stream.zeroed(4)?;
    let recorded = rig.context.record(|stream| {
        rig.stream.fill(&mut x, 0)?;
        mix(stream, &kernel, None, &mut x, 1)
    });
    assert_refused(recorded, InvalidState, "the stream that `record` gives");
    Ok(())
}

fn inputs_may_be_made_and_uploaded(rig: &Rig) -> Result<()> {
    let mut late = rig.stream.zeroed(4)?;
    let mut output = rig.stream.zeroed(4)?;
    let graph = rig.context.capture(|graph| {
        let made = rig.stream.to_device(&[1, 2, 3, 4])?;
        graph.fill(&mut output, 0)?;
        step(rig, graph, Some(&made), &mut output)?;
        step(rig, graph, Some(&rig.stream.zeroed(4)?), &mut output)?;
        step(rig, graph, Some(&late), &mut output)?;
        assert_eq!(rig.stream.to_host(&made)?, [1, 2, 3, 4]);
        rig.stream.upload(&[100; 4], &mut late)?;
        rig.context.synchronize()
    })?;
    assert_eq!(twice(rig, &graph, &output)?, [[122, 131, 140, 149]; 2]);
    Ok(())
}

fn scratch_that_the_graph_replaces_first_may_be_made(rig: &Rig) -> Result<()> {
    let ones = rig.stream.filled(4, 1)?;
    let mut output = rig.stream.zeroed(4)?;
    let graph = rig.context.capture(|graph| {
        // The next buffer of this size gets the same memory, and none of its past.
        drop(rig.stream.filled(4, 9u32)?);
        let mut unset = unsafe { rig.stream.uninit(4)? };
        graph.copy(&ones, &mut unset)?;
        step(rig, graph, None, &mut unset)?;

        let mut joined = rig.stream.zeroed(4)?;
        graph.fill(joined.slice_mut(..1)?, 7)?;
        graph.copy(unset.slice(1..)?, joined.slice_mut(1..)?)?;
        step(rig, graph, None, &mut joined)?;

        let mut padded = rig.stream.zeroed(4)?;
        graph.copy(joined.slice(..2)?, padded.slice_mut(1..3)?)?;
        graph.copy(&padded, &mut output)
    })?;
    assert_eq!(twice(rig, &graph, &output)?, [[0, 22, 13, 0]; 2]);

    let half_replaced = rig.context.capture(|graph| {
        let mut sum = rig.stream.zeroed(4)?;
        graph.fill(sum.slice_mut(..3)?, 0)?;
        step(rig, graph, None, &mut sum)
    });
    assert_refused(half_replaced, InvalidState, "the graph writes them");
    Ok(())
}

fn result_that_a_kernel_only_writes_may_be_made(rig: &Rig) -> Result<()> {
    let checked = rig.checked("gather")?;
    let of_module = rig.context.load_ptx(kernels::EVERYDAY)?.kernel("gather")?;
    let of_library = rig.context.library(kernels::EVERYDAY)?.kernel("gather")?;
    let from = rig.stream.to_device(&[10u32, 20, 30, 40])?;
    let indices = rig.stream.to_device(&[3, 2, 1, 0])?;
    let mut output = rig.stream.zeroed(4)?;
    for unchecked in [None, Some(&of_module), Some(&of_library)] {
        let graph = rig.context.capture(|graph| {
            let mut result = rig.stream.zeroed::<u32>(4)?;
            let arguments = (&from, &indices, &mut result, 4);
            match unchecked {
                Some(kernel) => unsafe { graph.launch(kernel, Launch::linear(4), arguments) },
                None => graph.run(&checked, Launch::linear(4), arguments),
            }?;
            step(rig, graph, None, &mut result)?;
            graph.copy(&result, &mut output)
        })?;
        assert_eq!(twice(rig, &graph, &output)?, [[121, 91, 61, 31]; 2]);
    }

    let also_the_input = rig.context.capture(|graph| {
        let x = rig.stream.zeroed::<u32>(4)?;
        graph.run(&checked, Launch::linear(4), (&x, &indices, x.alias_mut(), 4))
    });
    assert_refused(also_the_input, InvalidState, "the graph writes them");
    let by_no_thread = rig.context.capture(|graph| {
        let mut sum = rig.stream.zeroed::<u32>(4)?;
        graph.run(&checked, Launch::linear(0), (&from, &indices, &mut sum, 4))?;
        step(rig, graph, None, &mut sum)
    });
    assert_refused(by_no_thread, InvalidState, "the graph writes them");
    Ok(())
}

/// Each replay would leave its 1 beside those of earlier ones.
fn result_that_a_kernel_writes_at_varying_places_is_refused(rig: &Rig) -> Result<()> {
    let one_hot = rig.context.library(kernels::OUTPUTS)?.checked("one_hot")?;
    let index = rig.stream.zeroed::<u32>(1)?;
    let captured = rig.context.capture(|graph| {
        graph.run(&one_hot, Launch::new(1, 1), (&index, &mut rig.stream.zeroed::<f32>(4)?))
    });
    assert_refused(captured, InvalidState, "`Context::record`");
    Ok(())
}

fn record_refuses_inputs_that_are_computed_or_set_late(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let x = rig.stream.zeroed(4)?;
    let mut input = rig.stream.zeroed(4)?;
    let mut output = rig.stream.zeroed(4)?;
    let computations: [Use<'_>; 3] = [
        &|input| rig.stream.copy(&x, input),
        &|input| mix(&rig.stream, &kernel, Some(x.view()), input, 1),
        &|input| mix(&rig.stream, &kernel, None, input, 1),
    ];
    for compute in computations {
        let recorded = rig
            .context
            .record(|stream| compute(&mut input).and_then(|()| stream.copy(&input, &mut output)));
        assert_refused(recorded, InvalidState, "computed");
    }
    let late = rig.context.record(|stream| {
        stream.copy(&input, &mut output)?;
        rig.stream.fill(&mut input, 1)
    });
    assert_refused(late, InvalidState, "after a use in the graph");

    let (graph, ()) = rig.context.record(|stream| {
        rig.stream.fill(&mut input, 7)?;
        rig.stream.upload(&[1, 2], input.slice_mut(2..)?)?;
        stream.copy(&input, &mut output)
    })?;
    assert_eq!(twice(rig, &graph, &output)?, [[7, 7, 1, 2]; 2]);
    Ok(())
}

fn other_ranges_and_other_threads_are_no_concern(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.zeroed::<u32>(4)?;
    let earlier = rig.context.capture(|graph| graph.fill(&mut x, 1))?;
    let graph = rig.context.capture(|graph| {
        std::thread::scope(|scope| scope.spawn(|| rig.stream.replay(&earlier)).join().unwrap())?;
        let (mut constant, result) = x.split_at_mut(2)?;
        rig.stream.upload(&[5, 6], &mut constant)?;
        graph.copy(&constant, result)
    })?;
    assert_eq!(twice(rig, &graph, &x)?, [[5, 6, 5, 6]; 2]);
    Ok(())
}
