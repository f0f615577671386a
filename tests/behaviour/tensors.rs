//! What a tensor library is built from: owned parts, shared owners, and arguments of its own types.

use std::cell::Cell;
use std::sync::Arc;
use std::thread;

use cuvise::ErrorKind::{InvalidArgument, InvalidState};
use cuvise::{ArgList, AsView, AsViewMut, Buffer, Error, Launch, Rectangle, Result, View, ViewMut};

use crate::{Rig, Test, assert_refused, kind, mix};

pub const TESTS: &[Test] = tests_of![
    refusal_gives_back_what_it_was_given,
    split_is_as_for_a_vector,
    parts_follow_the_work_before_the_split,
    work_on_one_part_does_not_wait_for_another,
    #[alone]
    block_goes_with_the_last_part,
    block_outlasts_the_work_on_each_dropped_part,
    parts_of_a_graphs_buffer_are_ordered_with_its_replays,
    parts_made_in_a_recording_keep_their_memory,
    host_borrows_one_part_while_a_graph_writes_another,
    part_is_the_bound_of_a_checked_kernel,
    cast_keeps_the_bytes_and_their_order_of_work,
    threads_write_through_a_shared_owner_in_turn,
    shared_owner_is_not_written_behind_another_librarys_back,
    one_buffer_is_input_and_output,
    kernel_may_overwrite_its_own_indices,
    copy_between_overlapping_ranges_is_refused,
    own_type_stands_where_a_buffer_can,
    own_type_is_asked_for_its_view_once,
];

fn split_is_as_for_a_vector(rig: &Rig) -> Result<()> {
    for at in 0..=4 {
        let mut expected = vec![1u16, 2, 3, 4];
        let mut head = rig.stream.to_device(&expected)?;
        let start = head.address();
        assert_refused(head.split_off(5), InvalidArgument, "4 elements at 5");
        let tail = head.split_off(at)?;
        assert_eq!(rig.stream.to_host(&tail)?, expected.split_off(at));
        assert_eq!(rig.stream.to_host(&head)?, expected);
        assert_eq!(tail.address(), if at == 4 { 0 } else { start + 2 * at as u64 });
        assert_eq!([head.context(), tail.context()], [&rig.context; 2]);
    }
    let mut units = rig.stream.zeroed::<()>(5)?;
    assert_eq!(units.split_off(2)?.len(), 3);
    assert_eq!(units.len(), 2);
    Ok(())
}

fn parts_follow_the_work_before_the_split(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let second = rig.context.stream()?;
    let third = rig.context.stream()?;
    let mut rest = rig.stream.filled(600, 1u32)?;
    mix(&second, &kernel, None, rest.slice_mut(300..)?, 1)?;
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let tail = rest.split_off(2)?;
        parts.push(std::mem::replace(&mut rest, tail));
    }
    for (index, part) in parts.iter().enumerate().rev() {
        assert_eq!(third.to_host(part)?, [if index < 150 { 1 } else { 4 }; 2]);
    }
    Ok(())
}

fn work_on_one_part_does_not_wait_for_another(rig: &Rig) -> Result<()> {
    let Some(machine) = &rig.machine else { return rig.skip("it needs the simulator's clock") };
    let other = rig.context.stream()?;
    let mut head = rig.stream.zeroed::<u32>(8)?;
    let mut tail = head.split_off(4)?;
    rig.stream.synchronize()?;
    let before = machine.critical_path();
    for value in 0..100 {
        rig.stream.fill(&mut head, value)?;
        other.fill(&mut tail, value)?;
    }
    assert_eq!(machine.critical_path() - before, 100);
    Ok(())
}

fn block_goes_with_the_last_part(rig: &Rig) -> Result<()> {
    const BYTES: usize = 8 << 20;
    let before = rig.bytes_taken()?;
    let mut head = rig.stream.zeroed::<u8>(BYTES)?;
    let mut middle = head.split_off(100)?;
    let tail = middle.split_off(100)?.cast::<u32>()?;
    drop((head, tail));
    assert!(rig.bytes_taken()? >= before + BYTES);
    drop(middle);
    assert!(rig.bytes_taken()? < before + BYTES);
    Ok(())
}

fn block_outlasts_the_work_on_each_dropped_part(rig: &Rig) -> Result<()> {
    let streams = [rig.stream.clone(), rig.context.stream()?, rig.context.stream()?];
    let mut rest = rig.stream.filled(400, 7u32)?;
    let mut copies = Vec::new();
    for stream in streams.iter().cycle().take(100) {
        let part = rest.split_off(rest.len() - 4)?;
        let mut copy = stream.zeroed(4)?;
        stream.copy(&part, &mut copy)?;
        copies.push(copy);
    }
    let _reused = rig.stream.filled(400, 0u32)?;
    rig.stream.synchronize()?;
    for copy in &copies {
        assert_eq!(rig.stream.to_host(copy)?, [7; 4]);
    }
    Ok(())
}

fn parts_of_a_graphs_buffer_are_ordered_with_its_replays(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let other = rig.context.stream()?;
    let mut head = rig.stream.zeroed::<u32>(4)?;
    let (graph, ()) = rig.context.record(|stream| mix(stream, &kernel, None, &mut head, 1))?;
    let mut tail = head.split_off(1)?;
    other.fill(&mut tail, 2)?;
    rig.stream.replay(&graph)?;
    drop(graph);
    assert_eq!(other.to_host(&head)?, [1]);
    drop(head);
    let last = tail.split_off(2)?;
    assert_eq!(other.to_host(&tail)?, [7, 7]);
    assert_eq!(other.to_host(&last)?, [7]);
    Ok(())
}

fn parts_made_in_a_recording_keep_their_memory(rig: &Rig) -> Result<()> {
    let (graph, tail) = rig.context.record(|stream| {
        let tail = stream.to_device(&[1u8, 0, 2, 0, 3, 0])?.split_off(2)?.cast::<u16>()?;
        stream.filled(6, 9u8)?;
        Ok::<_, Error>(tail)
    })?;
    rig.stream.replay(&graph)?;
    assert_eq!(rig.context.stream()?.to_host(&tail)?, [2, 3]);
    Ok(())
}

fn host_borrows_one_part_while_a_graph_writes_another(rig: &Rig) -> Result<()> {
    let mut head = rig.context.pinned::<u32>(4)?;
    let mut tail = head.split_off(2)?;
    let (graph, ()) = rig.context.record(|stream| stream.fill(&mut tail, 5))?;
    let mut borrowed = head.write()?;
    rig.stream.replay(&graph)?;
    borrowed.fill(1);
    assert_eq!(*tail.read()?, [5, 5]);
    assert_eq!(*borrowed, [1, 1]);
    Ok(())
}

fn part_is_the_bound_of_a_checked_kernel(rig: &Rig) -> Result<()> {
    let mut head = rig.stream.zeroed::<u32>(4)?;
    let tail = head.split_off(2)?;
    let arguments = (None::<&Buffer<u32>>, &mut head, 1u32, 3u32);
    rig.stream.run(&rig.checked("mix")?, Launch::linear(3), arguments)?;
    rig.assert_told("the length of argument 2 is 2");
    assert_eq!(rig.stream.to_host(&tail)?, [0, 0]);
    Ok(())
}

fn cast_keeps_the_bytes_and_their_order_of_work(rig: &Rig) -> Result<()> {
    let file: Vec<u8> = [&[0xff][..], &1.5f64.to_le_bytes(), &(-2.0f64).to_le_bytes()].concat();
    let numbers = rig.stream.to_device(&file[1..])?.cast::<f64>()?;
    assert_eq!(rig.context.stream()?.to_host(&numbers)?, [1.5, -2.0]);
    assert_eq!(numbers.cast::<u16>()?.len(), 8);
    assert!(rig.stream.zeroed::<u8>(0)?.cast::<f64>()?.is_empty());

    assert_refused(rig.stream.to_device(&file)?.cast::<f64>(), InvalidArgument, "17 bytes");
    let misaligned = rig.stream.to_device(&file)?.split_off(1)?;
    assert_refused(misaligned.cast::<f64>(), InvalidArgument, "aligned to 8");
    assert_eq!(kind(rig.stream.to_device(&file)?.cast::<()>()), InvalidArgument);
    Ok(())
}

fn threads_write_through_a_shared_owner_in_turn(rig: &Rig) -> Result<()> {
    let saxpy = rig.checked("saxpy")?;
    let ones = Arc::new(rig.stream.filled(4, 1.0f32)?);
    let sum = Arc::new(rig.stream.zeroed::<f32>(4)?);
    let add_ones = || {
        let stream = rig.context.stream()?;
        (0..25).try_for_each(|_| {
            stream.run(&saxpy, Launch::linear(4), (1.0f32, &ones, sum.alias_mut(), 4u32))
        })
    };
    thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(add_ones))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(rig.stream.to_host(&sum)?, [100.0; 4]);
    Ok(())
}

fn shared_owner_is_not_written_behind_another_librarys_back(rig: &Rig) -> Result<()> {
    let other = rig.context.stream()?;
    let x = other.filled(4, 1u32)?;
    rig.stream.external(ArgList::new().reads(x.slice(..2)?), |_| -> Result<()> {
        // A stream that has read the buffer, and follows all its uses, is still asked about a write.
        rig.stream.synchronize()?;
        assert_eq!(other.to_host(&x)?, [1; 4]);
        assert_refused(other.fill(x.alias_mut(), 2), InvalidState, "another library has borrowed");
        other.fill(x.alias_mut().into_slice(2..)?, 3)?;
        rig.stream.fill(x.alias_mut().into_slice(..1)?, 4)
    })??;
    rig.stream.external(ArgList::new().writes(x.alias_mut()), |_| {
        assert_refused(other.to_host(&x), InvalidState, "another library has borrowed");
        let lent_twice = other.external(ArgList::new().reads(&x), |_| ());
        assert_refused(lent_twice, InvalidState, "another library has borrowed");
    })?;
    assert_eq!(other.to_host(&x)?, [4, 1, 3, 3]);
    Ok(())
}

fn one_buffer_is_input_and_output(rig: &Rig) -> Result<()> {
    let x = rig.stream.to_device(&[1.0f32, 2.0])?;
    rig.stream.run(&rig.checked("saxpy")?, Launch::linear(2), (2.0f32, &x, x.alias_mut(), 2u32))?;
    assert_eq!(rig.context.stream()?.to_host(&x)?, [3.0, 6.0]);

    // Through pointers in memory, the kernel reads all of it and writes the half that is mutable.
    let y = rig.stream.to_device(&[1.0f32, 2.0, 3.0, 4.0])?;
    let inputs = rig.stream.to_device(&[y.address(), y.address() + 8])?;
    let add_all = rig.checked("add_all")?;
    let add_halves_into = |address: u64| {
        let output = rig.stream.to_device(&[address])?;
        let mut arguments = ArgList::new();
        arguments.push(&inputs).push(2u32).push(&output).push(2u32);
        arguments.reads(&y).writes(y.alias_mut().into_slice(2..)?);
        rig.stream.run(&add_all, Launch::linear(2), arguments)
    };
    add_halves_into(y.address() + 8)?;
    assert_eq!(rig.stream.to_host(&y)?, [1.0, 2.0, 4.0, 6.0]);
    add_halves_into(y.address())?;
    rig.assert_told("read-only");
    Ok(())
}

fn kernel_may_overwrite_its_own_indices(rig: &Rig) -> Result<()> {
    let from = rig.stream.to_device(&[5.0f32, 6.0])?;
    let indices = rig.stream.to_device(&[1i32, 0])?;
    let in_place = (&from, &indices, indices.alias_mut().cast::<f32>()?, 2i32);
    rig.stream.run(&rig.checked("gather")?, Launch::linear(2), in_place)?;
    assert_eq!(rig.stream.to_host(indices.slice(..)?.cast::<f32>()?)?, [6.0, 5.0]);
    Ok(())
}

fn copy_between_overlapping_ranges_is_refused(rig: &Rig) -> Result<()> {
    let x = rig.stream.to_device(&[1u8, 2, 3, 4, 5, 6, 7, 8])?;
    let from = |start| x.alias_mut().into_slice(start..);
    let two_of = |start| from(start)?.into_slice(..2);
    rig.stream.copy(&x, x.alias_mut())?;
    assert_refused(rig.stream.copy(x.slice(..2)?, two_of(1)?), InvalidArgument, "overlap");
    assert_eq!(
        kind(rig.context.capture(|graph| graph.copy(x.slice(1..3)?, two_of(0)?))),
        InvalidArgument
    );
    rig.stream.copy(x.slice(..2)?, two_of(2)?)?;
    assert_eq!(rig.stream.to_host(&x)?, [1, 2, 1, 2, 5, 6, 7, 8]);

    // Columns of one matrix lie between each other, and share no byte.
    let columns = Rectangle::new(2, 2).source_pitch(4).destination_pitch(4);
    rig.stream.copy_2d(&x, from(0)?, columns)?;
    assert_refused(rig.stream.copy_2d(&x, from(1)?, columns), InvalidArgument, "overlap");
    assert_refused(
        rig.stream.copy_2d(x.slice(1..)?, from(0)?, columns),
        InvalidArgument,
        "overlap",
    );
    rig.stream.copy_2d(x.slice(2..)?, from(0)?, columns)?;
    assert_eq!(rig.stream.to_host(&x)?, [1, 2, 1, 2, 7, 8, 7, 8]);
    Ok(())
}

/// A window on shared storage, as in candle.
#[derive(Clone)]
struct Tensor {
    storage: Arc<Buffer<f32>>,
    start: usize,
    len: usize,
}

impl AsView for Tensor {
    type Element = f32;

    fn as_view(&self) -> View<'_, f32> {
        self.storage.slice(self.start..self.start + self.len).unwrap()
    }
}

impl AsViewMut for Tensor {
    fn as_view_mut(&mut self) -> ViewMut<'_, f32> {
        self.storage.alias_mut().into_slice(self.start..self.start + self.len).unwrap()
    }
}

fn own_type_stands_where_a_buffer_can(rig: &Rig) -> Result<()> {
    mod launchers {
        include!(concat!(env!("OUT_DIR"), "/kernels.launchers.rs"));
    }
    let stream = &rig.stream;
    let storage = Arc::new(stream.zeroed(4)?);
    let mut x = Tensor { storage: Arc::clone(&storage), start: 0, len: 2 };
    let mut y = Tensor { start: 2, ..x.clone() };
    stream.upload(&[1.0, 2.0], &mut x)?;
    stream.copy(&x, &mut y)?;

    let library = rig.context.library(kernels::SAXPY)?;
    let saxpy = library.checked("saxpy")?;
    let launch = Launch::linear(2);
    stream.run(&saxpy, launch, (1.0f32, &x, &mut y, 2u32))?;
    stream.run(&saxpy, launch, (1.0f32, Some(&Arc::new(x.clone())), Some(&mut y), 2u32))?;
    stream.run(&saxpy, launch, ArgList::new().push(1.0f32).push(&x).push(&mut y).push(2u32))?;
    unsafe { stream.launch(&library.kernel("saxpy")?, launch, (1.0f32, &x, &mut y, 2u32))? };
    launchers::saxpy::Saxpy::new(&library).run(stream, launch, 1.0, &x, &mut y, 2)?;
    assert_eq!(rig.context.stream()?.to_host(&y)?, [6.0, 12.0]);

    stream.run(&saxpy, Launch::linear(3), (0.0f32, &storage, &mut x, 3u32))?;
    rig.assert_told("the length of argument 3 is 2");
    Ok(())
}

fn own_type_is_asked_for_its_view_once(rig: &Rig) -> Result<()> {
    /// It gives the long buffer the first time, and then the short one.
    struct Fickle {
        buffers: [Buffer<f32>; 2],
        times_asked: Cell<usize>,
    }

    impl AsView for Fickle {
        type Element = f32;

        fn as_view(&self) -> View<'_, f32> {
            self.buffers[self.times_asked.replace(1)].view()
        }
    }

    let saxpy = rig.checked("saxpy")?;
    let buffers = [rig.stream.filled(4, 1.0)?, rig.stream.filled(1, 9.0)?];
    let x = Fickle { buffers, times_asked: Cell::new(0) };
    let mut y = rig.stream.zeroed::<f32>(4)?;
    for stream in [&rig.stream, &rig.stream, &rig.context.stream()?] {
        x.times_asked.set(0);
        stream.run(&saxpy, Launch::linear(4), (1.0f32, &x, &mut y, 4u32))?;
    }
    assert_eq!(rig.stream.to_host(&y)?, [3.0; 4]);
    Ok(())
}

fn refusal_gives_back_what_it_was_given(rig: &Rig) -> Result<()> {
    let error = rig.stream.to_device(&[1u8, 2, 3])?.cast::<u16>().unwrap_err();
    assert!(error.take_back::<Buffer<u16>>().is_none());
    let bytes: Buffer<u8> = error.clone().take_back().unwrap();
    assert!(error.take_back::<Buffer<u8>>().is_none());

    let error = cuvise::dlpack::export(bytes, &[2, 2], &rig.stream).unwrap_err();
    assert_eq!(rig.stream.to_host(&error.take_back::<Buffer<u8>>().unwrap())?, [1, 2, 3]);

    let error = unsafe { rig.stream.adopt::<u64>(256, usize::MAX, "owner") }.unwrap_err();
    assert_eq!(error.take_back(), Some("owner"));

    let memory: Arc<[u32]> = [4, 5].into();
    let _first = rig.context.register_read_only(Arc::clone(&memory))?;
    let error = rig.context.register_read_only(Arc::clone(&memory)).unwrap_err();
    assert_eq!(error.take_back(), Some(memory));
    Ok(())
}
