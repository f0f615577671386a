//! Costs that must not grow with the job, counted in driver calls.

use cuvise::Launch;

use crate::{count, on};

fn work(calls: &[&'static str]) -> usize {
    calls.iter().filter(|call| call.starts_with("cuMem")).count()
}

#[test]
fn kernel_that_was_asked_for_before_needs_no_driver_call() {
    on("", |machine, context| {
        let module = context.load_ptx(kernels::SAXPY)?;
        let first = module.kernel("saxpy")?;
        let (again, calls) = machine.calls(|| module.kernel("saxpy"));
        assert_eq!((again?.as_raw(), calls), (first.as_raw(), vec![]));
        Ok(())
    });
}

#[test]
fn graph_keeps_each_kernel_once_however_often_it_is_looked_up() {
    on("", |_, context| {
        let module = context.load_ptx(kernels::SAXPY)?;
        let graph = context.capture(|graph| {
            (0..100).try_for_each(|_| unsafe {
                graph.launch(
                    &module.kernel("saxpy")?,
                    Launch::new(1, 1),
                    (0.0f32, 0u64, 0u64, 0u32),
                )
            })
        })?;
        assert_eq!(format!("{graph:?}").matches("saxpy").count(), 1);
        Ok(())
    });
}

#[test]
fn fill_makes_at_most_four_copies_whatever_its_length() {
    on("", |machine, context| {
        let stream = context.stream()?;
        for (len, expected_calls) in [(1000, 2), (1 << 27, 6), (1 << 31, 6)] {
            let mut buffer = unsafe { stream.uninit::<f64>(len) }?;
            // A graph that is never replayed shows the calls, and spares the simulator the work.
            let (graph, calls) =
                machine.calls(|| context.capture(|graph| graph.fill(&mut buffer, 0.1)));
            assert_eq!(work(&calls), expected_calls, "{len}");
            drop(graph?);
        }
        Ok(())
    });
}

#[test]
fn streams_that_hand_a_buffer_back_and_forth_reuse_their_events() {
    on("", |machine, context| {
        let streams = [context.stream()?, context.stream()?];
        let mut buffer = streams[0].zeroed::<u32>(1)?;
        let mut hand_over =
            || (0..100).try_for_each(|round| streams[round % 2].fill(&mut buffer, 1));
        hand_over()?;
        let (result, calls) = machine.calls(hand_over);
        assert_eq!(count(&calls, "cuEventCreate"), 0);
        result
    });
}
