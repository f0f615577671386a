//! Work that the closure of a graph gives to an ordinary stream, where it runs once.

use cuvise::ErrorKind::InvalidState;
use cuvise::{ArgList, Buffer, Capture, Graph, Launch, Rectangle, Result, Stream};

use crate::{Rig, Test, assert_refused, mix};

pub const TESTS: &[Test] = tests_of![
    sum_that_is_zeroed_once_is_refused,
    each_use_of_what_the_graph_writes_is_refused,
    input_that_changes_between_two_reads_is_refused,
    record_refuses_it_too,
    inputs_may_be_made_and_uploaded,
    scratch_that_the_graph_replaces_first_may_be_made,
    result_that_a_kernel_writes_may_not,
    inputs_that_are_computed_or_set_late_are_refused,
    work_of_another_thread_on_the_graphs_memory_is_refused,
    variables_follow_the_rule_of_buffers,
    unrelated_work_of_other_threads_is_never_refused,
    other_ranges_are_no_concern,
    pinned_input_may_be_uploaded,
    rectangle_with_no_gaps_replaces_its_destination,
    output_of_a_graph_that_is_made_meanwhile_is_set_only_once,
    table_is_only_read_by_a_kernel_that_stores_through_a_loaded_address,
];

/// `count` returns `counter` and adds one, and `scale` returns `factor`.
const VARIABLES: &str = ".version 7.0\n.target sm_60\n.address_size 64
.global .u32 counter; .global .u32 other; .global .u32 table; .const .u32 factor;
.visible .entry reset() { st.global.u32 [counter], 0; }
.visible .entry touch_other() { .reg .b32 %v; ld.global.u32 %v, [table]; st.global.u32 [other], %v; }
.visible .entry count(.param .u64 x) { .reg .b32 %v, %w; .reg .b64 %a; ld.global.u32 %w, [table];
    atom.global.add.u32 %v, [counter], 1; add.u32 %v, %v, %w; ld.param.u64 %a, [x]; st.global.u32 [%a], %v; }
.visible .entry store_at(.param .u64 address) { .reg .b32 %v; .reg .b64 %a; ld.global.u32 %v, [table];
    ld.param.u64 %a, [address]; ld.global.u64 %a, [%a]; add.u32 %v, %v, 1; st.global.u32 [%a], %v; }
.visible .entry scale(.param .u64 x) { .reg .b32 %v; .reg .b64 %a;
    ld.const.u32 %v, [factor]; ld.param.u64 %a, [x]; st.global.u32 [%a], %v; }";

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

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
    for is_registered in [false, true] {
        let on_host = rig.context.capture(|graph| {
            let mut sum = if is_registered {
                rig.context.register(vec![0u32; 4])
            } else {
                rig.context.pinned(4)
            }?;
            graph.run(
                &rig.checked("mix")?,
                Launch::linear(4),
                (None::<&Buffer<u32>>, &mut sum, 1u32, 4u32),
            )
        });
        assert_refused(on_host, InvalidState, "`Context::record`");
    }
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
        &|x| on_another_thread(|| stream.external(cuvise::ArgList::new().writes(x), |_| ())),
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
        rig.stream.upload(&[100; 4], &mut late)?;
        step(rig, graph, Some(&late), &mut output)?;
        assert_eq!(rig.stream.to_host(&made)?, [1, 2, 3, 4]);
        Ok(())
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

/// A kernel may leave some of it as it is, and that would then carry over from replay to replay.
fn result_that_a_kernel_writes_may_not(rig: &Rig) -> Result<()> {
    let gather = rig.checked("gather")?;
    let from = rig.stream.to_device(&[10u32, 20])?;
    let indices = rig.stream.to_device(&[1, 0])?;
    let captured = rig.context.capture(|graph| {
        let mut result = rig.stream.zeroed::<u32>(4)?;
        graph.run(&gather, Launch::linear(2), (&from, &indices, &mut result, 2))?;
        step(rig, graph, None, &mut result)
    });
    assert_refused(captured, InvalidState, "the graph writes them");
    Ok(())
}

fn inputs_that_are_computed_or_set_late_are_refused(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let x = rig.stream.zeroed(4)?;
    let mut input = rig.stream.zeroed(4)?;
    let mut output = rig.stream.zeroed(4)?;
    let (advance, ()) = rig.context.record(|stream| mix(stream, &kernel, None, &mut input, 1))?;
    let computations: [Use<'_>; 4] = [
        &|input| rig.stream.copy(&x, input),
        &|input| mix(&rig.stream, &kernel, Some(x.view()), input, 1),
        &|input| mix(&rig.stream, &kernel, None, input, 1),
        &|_| rig.stream.replay(&advance),
    ];
    for compute in computations {
        let recorded = rig
            .context
            .record(|stream| compute(&mut input).and_then(|()| stream.copy(&input, &mut output)));
        assert_refused(recorded, InvalidState, "computed");
        let captured = rig
            .context
            .capture(|graph| compute(&mut input).and_then(|()| graph.copy(&input, &mut output)));
        assert_refused(captured, InvalidState, "computed");
    }
    let late = rig.context.capture(|graph| {
        graph.copy(&input, &mut output)?;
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

fn work_of_another_thread_on_the_graphs_memory_is_refused(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let plain = &rig.stream;
    let made = rig.context.record(|stream| {
        let mut sum = on_another_thread(|| plain.zeroed::<u32>(4))?;
        mix(stream, &kernel, None, &mut sum, 1)
    });
    assert_refused(made, InvalidState, "the graph writes them");

    let mut input = plain.zeroed::<u32>(4)?;
    let mut output = plain.zeroed::<u32>(4)?;
    for is_whole in [true, false] {
        let computed = rig.context.record(|stream| {
            let end = if is_whole { 4 } else { 1 };
            on_another_thread(|| mix(plain, &kernel, None, input.slice_mut(..end)?, 1))?;
            stream.copy(&input, &mut output)
        });
        assert_refused(computed, InvalidState, "computed");
    }

    let (graph, ()) = rig.context.record(|stream| {
        on_another_thread(|| plain.upload(&[1, 2, 3, 4], &mut input))?;
        stream.copy(&input, &mut output)
    })?;
    assert_eq!(twice(rig, &graph, &output)?, [[1, 2, 3, 4]; 2]);
    Ok(())
}

fn variables_follow_the_rule_of_buffers(rig: &Rig) -> Result<()> {
    let library = rig.context.library(VARIABLES)?;
    let module = rig.context.load_ptx(VARIABLES)?;
    let one = Launch::new(1, 1);
    let plain = &rig.stream;
    let out = plain.zeroed::<u32>(1)?;
    for way in ["checked", "of a library", "of a module"] {
        let kernel =
            |name| if way == "of a module" { module.kernel(name) } else { library.kernel(name) };
        let launch = |stream: &Stream, name| {
            let mut args = cuvise::ArgList::new();
            if matches!(name, "count" | "scale") {
                args.push(out.alias_mut());
            }
            match way {
                "checked" => stream.run(&library.checked(name)?, one, args),
                _ => unsafe { stream.launch(&kernel(name)?, one, args) },
            }
        };
        let set_factor =
            |value: u32| plain.write_global(kernel("scale")?.module(), "factor", &[value]);

        let reset =
            rig.context.record(|stream| launch(plain, "reset").and(launch(stream, "count")));
        assert_refused(reset, InvalidState, "the variable `counter`");
        let (earlier, ()) = rig.context.record(|stream| launch(stream, "reset"))?;
        let replayed =
            rig.context.record(|stream| plain.replay(&earlier).and(launch(stream, "count")));
        assert_refused(replayed, InvalidState, "the variable `counter`");
        let between = rig.context.record(|stream| {
            launch(stream, "scale")?;
            on_another_thread(|| set_factor(2))?;
            launch(stream, "scale")
        });
        assert_refused(between, InvalidState, "the variable `factor`");
        let captured =
            rig.context.capture(|graph| graph.fill(out.alias_mut(), 0).and(set_factor(2)));
        assert_refused(captured, InvalidState, "cannot be recorded");

        // They share only a table that no kernel writes.
        let (graph, ()) = rig.context.record(|stream| {
            launch(stream, "reset")?;
            on_another_thread(|| launch(plain, "touch_other").and(set_factor(3)))?;
            launch(stream, "count")
        })?;
        assert_eq!(twice(rig, &graph, &out)?, [[0]; 2], "{way}");
    }
    Ok(())
}

fn unrelated_work_of_other_threads_is_never_refused(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let plain = &rig.stream;
    let context = &rig.context;
    let weights = plain.filled(4, 2u32)?;
    let mut ours = plain.zeroed::<u32>(8)?;
    // This graph makes the two parts share one allocation.
    let _holder = context.capture(|graph| graph.fill(&mut ours, 0))?;
    let mut theirs = ours.split_off(4)?;
    let (their_graph, ()) =
        context.record(|it| mix(it, &kernel, Some(weights.view()), &mut theirs, 0))?;
    let mut serve = || {
        mix(plain, &kernel, Some(weights.view()), &mut theirs, 1)?;
        plain.replay(&their_graph)?;
        plain.to_host(&plain.to_device(&[1u32; 4])?)?;
        plain.to_host(&weights)?;
        context.synchronize()
    };
    context.record(|_| on_another_thread(&mut serve))?;
    let (graph, ()) = context.record(|stream| {
        on_another_thread(&mut serve)?;
        stream.fill(&mut ours, 0)?;
        mix(stream, &kernel, Some(weights.view()), &mut ours, 1)?;
        on_another_thread(&mut serve)
    })?;
    assert_eq!(twice(rig, &graph, &ours)?, [[3; 4]; 2]);
    Ok(())
}

fn other_ranges_are_no_concern(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.zeroed::<u32>(4)?;
    let graph = rig.context.capture(|graph| {
        let (mut constant, result) = x.split_at_mut(2)?;
        rig.stream.upload(&[5, 6], &mut constant)?;
        graph.copy(&constant, result)
    })?;
    assert_eq!(twice(rig, &graph, &x)?, [[5, 6, 5, 6]; 2]);
    Ok(())
}

fn pinned_input_may_be_uploaded(rig: &Rig) -> Result<()> {
    let mut input = rig.context.pinned::<u32>(2)?;
    let mut output = rig.stream.zeroed(2)?;
    let graph = rig.context.capture(|graph| {
        rig.stream.upload(&[1, 2], &mut input)?;
        graph.copy(&input, &mut output)
    })?;
    assert_eq!(twice(rig, &graph, &output)?, [[1, 2]; 2]);
    Ok(())
}

fn rectangle_with_no_gaps_replaces_its_destination(rig: &Rig) -> Result<()> {
    let matrix = rig.stream.to_device(&[1u32, 2, 3, 4])?;
    let mut column = rig.stream.zeroed(3)?;
    let mut capture = |shape: Rectangle| {
        rig.context.capture(|graph| {
            rig.stream.fill(&mut column, 9)?;
            graph.copy_2d(&matrix, &mut column, shape.source_pitch(2))
        })
    };
    assert_refused(capture(Rectangle::new(1, 2).destination_pitch(2)), InvalidState, "writes them");
    let graph = capture(Rectangle::new(1, 2))?;
    assert_eq!(twice(rig, &graph, &column)?, [[1, 3, 9]; 2]);
    Ok(())
}

fn output_of_a_graph_that_is_made_meanwhile_is_set_only_once(rig: &Rig) -> Result<()> {
    let captured = rig.context.capture(|graph| {
        let (_, mut sum) = rig.context.record(|stream| stream.zeroed(4))?;
        step(rig, graph, None, &mut sum)
    });
    assert_refused(captured, InvalidState, "the graph writes them");
    Ok(())
}

fn table_is_only_read_by_a_kernel_that_stores_through_a_loaded_address(rig: &Rig) -> Result<()> {
    let store_at = rig.context.library(VARIABLES)?.checked("store_at")?;
    let page = || -> Result<_> {
        let page = rig.stream.zeroed::<u32>(1)?;
        Ok((rig.stream.to_device(&[page.address()])?, page))
    };
    let store = |stream: &Stream, (address, page): &mut (Buffer<u64>, Buffer<u32>)| {
        let mut arguments = ArgList::new();
        arguments.push(&*address).writes(page);
        stream.run(&store_at, Launch::new(1, 1), arguments)
    };
    let [mut ours, mut theirs] = [page()?, page()?];
    let (graph, ()) = rig.context.record(|stream| {
        on_another_thread(|| store(&rig.stream, &mut theirs))?;
        store(stream, &mut ours)
    })?;
    assert_eq!(twice(rig, &graph, &ours.1)?, [[1]; 2]);
    Ok(())
}
