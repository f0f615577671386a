//! A violation follows the data of its launch, and nothing else.

use std::sync::mpsc;

use cuvise::ErrorKind::Violation;
use cuvise::{
    ArgList, Buffer, CheckedKernel, Launch, Rectangle, Result, Stream, View, ViewMut, dlpack,
};
use pollster::block_on;

use crate::{Rig, Test, assert_refused, kind};

pub const TESTS: &[Test] = tests_of![
    failed_request_gets_its_error_whoever_has_waited,
    right_request_gets_its_answer_whatever_else_has_failed,
    each_way_out_fails_each_time,
    failed_download_leaves_the_slice_alone,
    copies_carry_poison_byte_by_byte,
    kernels_spread_it_through_dropped_buffers_and_other_streams,
    it_crosses_to_another_context,
    sound_data_and_new_buffers_clear_it,
    reused_output_recovers_once_the_program_has_been_told,
    launch_that_the_driver_refuses_recovers_nothing,
    clearing_takes_its_place_in_the_order,
    graph_gives_no_earlier_requests_answer,
    graph_poisons_only_what_comes_from_its_failed_launch,
    variables_carry_it_until_they_are_written,
    download_is_judged_at_its_own_place,
    each_of_many_failures_reaches_its_own_download,
    each_of_many_failures_reaches_its_own_event,
    each_failure_reaches_its_own_callback,
    write_through_a_loaded_address_recovers_only_a_sole_output,
    wait_takes_no_violation_of_a_stream_that_has_only_other_bytes,
    dropped_part_of_a_split_passes_its_poison_on_and_clears_no_other,
    graph_cannot_clear_its_output,
];

/// `look_up` sets `to[thread]` to `table[index]`. `keep` and `recall` do that through a variable.
const PTX: &str = ".version 7.0\n.target sm_60\n.address_size 64\n.global .u32 kept;
.visible .entry look_up(.param .u64 table, .param .u32 index, .param .u64 to) { .reg .b32 %v, %t; .reg .b64 %a;
    ld.param.u64 %a, [table]; ld.param.u32 %v, [index]; mad.wide.u32 %a, %v, 4, %a; ld.global.u32 %v, [%a];
    ld.param.u64 %a, [to]; mov.u32 %t, %tid.x; mad.wide.u32 %a, %t, 4, %a; st.global.u32 [%a], %v; }
.visible .entry look_up_by(.param .u64 table, .param .u64 index, .param .u64 to) { .reg .b32 %v; .reg .b64 %a;
    ld.param.u64 %a, [index]; ld.global.u32 %v, [%a];
    ld.param.u64 %a, [table]; mad.wide.u32 %a, %v, 4, %a; ld.global.u32 %v, [%a];
    ld.param.u64 %a, [to]; st.global.u32 [%a], %v; }
.visible .entry keep(.param .u64 table, .param .u32 index) { .reg .b32 %v; .reg .b64 %a;
    ld.param.u64 %a, [table]; ld.param.u32 %v, [index]; mad.wide.u32 %a, %v, 4, %a; ld.global.u32 %v, [%a];
    st.global.u32 [kept], %v; }
.visible .entry store_at(.param .u64 address) { .reg .b64 %a;
    ld.param.u64 %a, [address]; ld.global.u64 %a, [%a]; st.global.u32 [%a], 5; }
.visible .entry recall(.param .u64 to) { .reg .b32 %v; .reg .b64 %a;
    ld.global.u32 %v, [kept]; ld.param.u64 %a, [to]; st.global.u32 [%a], %v; }";

/// Shared weights, and the kernel that requests run on them. An index past 2 fails.
struct Server {
    look_up: CheckedKernel,
    table: Buffer<u32>,
}

impl Server {
    fn new(rig: &Rig) -> Result<Self> {
        let look_up = rig.context.library(PTX)?.checked("look_up")?;
        Ok(Self { look_up, table: rig.stream.to_device(&[100, 101, 102])? })
    }

    fn answer<'a>(
        &self,
        stream: &Stream,
        index: u32,
        to: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        self.pick(stream, self.table.view(), index, to.into())
    }

    fn pick(
        &self,
        stream: &Stream,
        from: View<'_, u32>,
        index: u32,
        to: ViewMut<'_, u32>,
    ) -> Result<()> {
        stream.run(&self.look_up, Launch::new(1, to.len() as u32), (from, index, to))
    }

    fn request(&self, stream: &Stream, index: u32) -> Result<Buffer<u32>> {
        let mut answer = stream.zeroed(2)?;
        self.answer(stream, index, &mut answer).map(|()| answer)
    }
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(result: Result<T>, index: u32) {
    assert_refused(result, Violation, &format!("but the index is {index} "));
}

/// An `x` for each element that is poisoned, and a `.` for each other.
fn pattern<K>(stream: &Stream, buffer: &Buffer<u32, K>) -> String {
    let mark = |at| match stream.to_host(buffer.slice(at..=at).unwrap()).map_err(|it| it.kind()) {
        Ok(_) => '.',
        Err(Violation) => 'x',
        Err(other) => panic!("{other:?}"),
    };
    (0..buffer.len()).map(mark).collect()
}

fn failed_request_gets_its_error_whoever_has_waited(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let other = rig.context.stream()?;
    let context = &rig.context;
    let waits: [&dyn Fn(Stream) -> Result<()>; 5] = [
        &|stream| stream.synchronize(),
        &|stream| block_on(stream.event()?.into_future()),
        &|stream| other.wait(&stream.event()?).and_then(|()| other.synchronize()),
        &|_| std::thread::scope(|scope| scope.spawn(|| context.synchronize()).join().unwrap()),
        &|stream| {
            drop(stream);
            context.synchronize()
        },
    ];
    for (wait, index) in waits.into_iter().zip(7..) {
        let stream = context.stream()?;
        let answer = server.request(&stream, index)?;
        assert_names(wait(stream), index);
        assert_names(other.to_host(&answer), index);
        assert_names(rig.stream.to_host(&answer), index);
        context.synchronize()?;
    }
    Ok(())
}

fn right_request_gets_its_answer_whatever_else_has_failed(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let other = rig.context.stream()?;
    let failed = server.request(&rig.stream, 7)?;
    assert_eq!(other.to_host(&server.request(&other, 1)?)?, [101; 2]);
    other.synchronize()?;
    assert_eq!(rig.stream.to_host(&server.request(&rig.stream, 0)?)?, [100; 2]);
    assert_eq!(block_on(rig.stream.to_host_async(&server.request(&rig.stream, 2)?))?, [102; 2]);
    let large = rig.stream.zeroed::<u8>(9 << 20)?;
    assert_eq!(block_on(rig.stream.to_host_async(&large))?, rig.stream.to_host(&large)?);
    rig.stream.external(ArgList::new().reads(&server.table), |_| ())?;

    // None of that has taken the violation.
    assert_names(rig.stream.synchronize(), 7);
    assert_names(rig.stream.to_host(&failed), 7);
    Ok(())
}

fn each_way_out_fails_each_time(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let stream = &rig.stream;
    type Way<'a> = &'a dyn Fn(&mut Buffer<u32>) -> Result<()>;
    let ways: [Way<'_>; 9] = [
        &|x| stream.to_host(&*x).map(drop),
        &|x| stream.download(&*x, &mut [0; 2]),
        &|x| block_on(stream.to_host_async(&*x)).map(drop),
        &|x| stream.external(ArgList::new().reads(&*x), |_| unreachable!()),
        &|x| stream.external(ArgList::new().writes(x), |_| unreachable!()),
        &|x| {
            let mut pinned = rig.context.pinned(2)?;
            stream.copy(&*x, &mut pinned)?;
            pinned.read().map(drop).or_else(|_| pinned.write().map(drop))
        },
        &|x| {
            let mut plain = stream.plain(2)?;
            stream.copy(&*x, &mut plain).and_then(|()| plain.share().map(drop))
        },
        &|x| {
            let mut large = stream.zeroed(3 << 20)?;
            stream.copy(&*x, large.slice_mut((3 << 20) - 2..)?)?;
            stream.to_host(&large).or_else(|_| block_on(stream.to_host_async(&large))).map(drop)
        },
        &|x| {
            let error = dlpack::export(x.split_off(0)?, &[2], stream).unwrap_err();
            *x = error.take_back().unwrap();
            Err(error)
        },
    ];
    for (way, index) in ways.into_iter().zip(7..) {
        let mut answer = server.request(stream, index)?;
        assert_names(way(&mut answer), index);
        assert_names(way(&mut answer), index);
        rig.context.synchronize()?;
    }

    let mut managed = stream.managed(2)?;
    if managed.read().is_ok() {
        server.answer(stream, 3, &mut managed)?;
        assert_names(managed.read(), 3);
        assert_names(managed.write(), 3);
    }
    Ok(())
}

fn failed_download_leaves_the_slice_alone(rig: &Rig) -> Result<()> {
    let mut slice = [5, 6];
    let answer = Server::new(rig)?.request(&rig.stream, 7)?;
    assert_names(rig.stream.download(&answer, &mut slice), 7);
    assert_eq!(slice, [5, 6]);
    Ok(())
}

fn copies_carry_poison_byte_by_byte(rig: &Rig) -> Result<()> {
    let stream = &rig.stream;
    let mut x = stream.zeroed::<u32>(8)?;
    Server::new(rig)?.answer(stream, 7, x.slice_mut(2..6)?)?;
    let mut shifted = stream.zeroed(8)?;
    stream.copy(x.slice(1..)?, shifted.slice_mut(..7)?)?;
    let mut rows = stream.zeroed(8)?;
    stream.copy_2d(
        x.slice(1..)?,
        &mut rows,
        Rectangle::new(2, 2).source_pitch(4).destination_pitch(3),
    )?;
    let mut pinned = [rig.context.pinned(8)?, rig.context.pinned(8)?];
    let [first, second] = &mut pinned;
    stream.copy(&x, &mut *first)?;
    stream.copy(&*first, &mut *second)?;
    stream.copy_2d(
        &stream.zeroed(2)?,
        first.slice_mut(2..)?,
        Rectangle::new(1, 2).destination_pitch(2),
    )?;
    let tail = x.split_off(5)?.cast::<u8>()?;

    assert_eq!(pattern(stream, &x), "..xxx");
    assert_eq!(pattern(stream, &shifted), ".xxxx...");
    assert_eq!(pattern(stream, &rows), ".x.x....");
    assert_eq!(pattern(stream, first), "...x.x..");
    assert_eq!(pattern(stream, second), "..xxxx..");
    assert_names(stream.to_host(tail.slice(3..4)?), 7);
    assert_eq!(stream.to_host(tail.slice(4..)?)?, [0; 8]);
    assert_eq!(*second.split_off(6)?.read()?, [0; 2]);
    Ok(())
}

fn kernels_spread_it_through_dropped_buffers_and_other_streams(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let unchecked = rig.context.library(PTX)?.kernel("look_up")?;
    let streams = [rig.context.stream()?, rig.context.stream()?, rig.context.stream()?];
    let mut chains = [server.request(&rig.stream, 7)?, server.request(&rig.stream, 1)?];
    for round in 0..400 {
        let stream = &streams[round % 3];
        for from in &mut chains {
            let mut to = stream.zeroed(2)?;
            match round % 4 {
                0 => stream.copy(&*from, &mut to)?,
                1 => unsafe {
                    stream.launch(&unchecked, Launch::new(1, 2), (&*from, 0u32, &mut to))?
                },
                _ => server.pick(stream, from.view(), 0, to.view_mut())?,
            }
            *from = to;
        }
    }
    assert_eq!(rig.stream.to_host(&chains[1])?, [101; 2]);
    assert_names(rig.stream.to_host(&chains[0]), 7);
    rig.context.synchronize()
}

fn it_crosses_to_another_context(rig: &Rig) -> Result<()> {
    let device = rig.driver.devices()?.pop().unwrap();
    let far = device.create_context()?.stream()?;
    let mut there = far.zeroed(4)?;
    far.copy(&Server::new(rig)?.request(&rig.stream, 7)?, there.slice_mut(1..3)?)?;
    assert_eq!(pattern(&far, &there), ".xx.");
    assert_eq!(pattern(&rig.stream, &there), ".xx.");
    Ok(())
}

fn sound_data_and_new_buffers_clear_it(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let stream = &rig.stream;
    let mut x = stream.zeroed::<u32>(7)?;
    server.answer(stream, 7, &mut x)?;
    stream.upload(&[1], x.slice_mut(1..2)?)?;
    stream.fill(x.slice_mut(3..4)?, 2)?;
    stream.copy(server.table.slice(..1)?, x.slice_mut(5..6)?)?;
    assert_eq!(pattern(stream, &x), "x.x.x.x");

    // Each gets the memory of the failed one, before or after that is known.
    for waits in [false, true] {
        drop(server.request(stream, 7)?);
        assert_eq!(waits && stream.synchronize().is_err(), waits);
        let mut unset = unsafe { stream.uninit::<u32>(2)? };
        server.answer(stream, 0, &mut unset)?;
        assert_eq!(stream.to_host(&unset)?, [100; 2]);
        drop(unset);
        drop(server.request(stream, 7)?);
        assert_eq!(stream.to_host(&stream.to_device(&[1u32, 2])?)?, [1, 2]);
    }
    Ok(())
}

fn reused_output_recovers_once_the_program_has_been_told(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let stream = &rig.stream;
    let mut out = stream.zeroed::<u32>(2)?;
    server.answer(stream, 7, &mut out)?;
    let between = stream.event()?;
    server.answer(stream, 0, &mut out)?;
    assert_names(between.synchronize(), 7);
    assert_names(stream.to_host(&out), 7);

    server.answer(stream, 8, &mut out)?;
    server.answer(stream, 1, &mut out)?;
    assert_names(stream.to_host(&out), 8);
    server.answer(stream, 1, out.slice_mut(1..)?)?;
    assert_eq!(pattern(stream, &out), "x.");
    server.answer(stream, 2, &mut out)?;
    assert_eq!(stream.to_host(&out)?, [102; 2]);

    // A sum reads its output.
    server.answer(stream, 9, &mut out)?;
    assert_names(stream.synchronize(), 9);
    stream.run(
        &rig.checked("mix")?,
        Launch::linear(2),
        (None::<&Buffer<u32>>, &mut out, 1u32, 2u32),
    )?;
    assert_names(stream.to_host(&out), 9);
    stream.synchronize()
}

fn launch_that_the_driver_refuses_recovers_nothing(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let mut out = server.request(&rig.stream, 7)?;
    assert_names(rig.stream.synchronize(), 7);
    for len in [2, 1] {
        let arguments = (&server.table, 0u32, out.slice_mut(..len)?);
        assert!(rig.stream.run(&server.look_up, Launch::new(1, 4096), arguments).is_err());
    }
    assert_eq!(pattern(&rig.stream, &out), "xx");
    Ok(())
}

fn clearing_takes_its_place_in_the_order(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let other = rig.context.stream()?;
    let [mut before, mut after] = [other.zeroed(2)?, other.zeroed(2)?];
    let (open, gate) = mpsc::channel::<()>();
    let mut x = server.request(&rig.stream, 0)?;
    rig.stream.callback(move |_| _ = gate.recv())?;
    server.answer(&rig.stream, 7, &mut x)?;
    other.copy(&x, &mut before)?;
    x.clear_poison();
    other.copy(&x, &mut after)?;
    drop(open);

    assert_eq!(other.to_host(&after)?, [100; 2]);
    assert_eq!(other.to_host(&x)?, [100; 2]);
    assert_names(other.to_host(&before), 7);

    server.answer(&rig.stream, 8, &mut x)?;
    x.clear_poison();
    assert_eq!(rig.stream.to_host(&x)?, [100; 2]);
    assert_names(rig.stream.synchronize(), 8);
    Ok(())
}

fn graph_gives_no_earlier_requests_answer(rig: &Rig) -> Result<()> {
    let look_up_by = rig.context.library(PTX)?.checked("look_up_by")?;
    let streams = [rig.context.stream()?, rig.context.stream()?];
    let table = rig.stream.to_device(&[100u32, 101, 102])?;
    let [mut index, mut out] = [rig.stream.zeroed::<u32>(1)?, rig.stream.zeroed(1)?];
    let (graph, own) = rig.context.record(|stream| {
        let mut own = stream.zeroed::<u32>(1)?;
        stream.run(&look_up_by, Launch::new(1, 1), (&table, &index, &mut own))?;
        stream.copy(&own, &mut out).map(|()| own)
    })?;
    let requests = [2, 7, 1, 8, 9, 0];
    let mut answers = Vec::new();
    for (wanted, stream) in requests.into_iter().zip(streams.iter().cycle()) {
        stream.upload(&[wanted], &mut index)?;
        stream.replay(&graph)?;
        let mut answer = rig.context.pinned(1)?;
        stream.copy(&out, &mut answer)?;
        answers.push(answer);
    }
    assert_eq!(rig.stream.to_host(&own)?, [100]);
    for (wanted, answer) in requests.into_iter().zip(&answers).rev() {
        match wanted {
            ..3 => assert_eq!(*answer.read()?, [100 + wanted]),
            _ => (0..2).for_each(|_| assert_names(answer.read(), wanted)),
        }
    }
    rig.context.synchronize()
}

fn graph_poisons_only_what_comes_from_its_failed_launch(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let unchecked = rig.context.library(PTX)?.kernel("look_up")?;
    let (graph, [first, sound, second]) = rig.context.record(|stream| {
        let mut first = stream.zeroed(2)?;
        server.pick(stream, server.request(stream, 7)?.view(), 0, first.view_mut())?;
        Ok::<_, cuvise::Error>([first, server.request(stream, 1)?, server.request(stream, 8)?])
    })?;
    let (with_no_checks, passed_on) = rig.context.record(|stream| {
        let mut to = stream.zeroed::<u32>(2)?;
        unsafe { stream.launch(&unchecked, Launch::new(1, 2), (&first, 0u32, &mut to)) }
            .map(|()| to)
    })?;
    rig.stream.replay(&graph)?;
    rig.stream.replay(&with_no_checks)?;
    assert_eq!(rig.stream.to_host(&sound)?, [101; 2]);
    assert_names(rig.stream.to_host(&second), 8);
    assert_names(rig.stream.to_host(&passed_on), 7);
    first.clear_poison();
    rig.stream.replay(&with_no_checks)?;
    assert_eq!(pattern(&rig.stream, &passed_on), "..");
    rig.stream.synchronize()
}

fn variables_carry_it_until_they_are_written(rig: &Rig) -> Result<()> {
    let library = rig.context.library(PTX)?;
    let [keep, recall] = [library.checked("keep")?, library.checked("recall")?];
    let server = Server::new(rig)?;
    let other = rig.context.stream()?;
    let one = Launch::new(1, 1);
    let mut out = other.zeroed::<u32>(3)?;
    rig.stream.run(&keep, one, (&server.table, 7u32))?;
    other.run(&recall, one, (out.slice_mut(..1)?,))?;
    unsafe { other.launch(&library.kernel("recall")?, one, (out.slice_mut(1..2)?,))? };
    assert_names(other.read_global::<u32>(keep.module(), "kept"), 7);
    assert_names(other.read_global::<u32>(keep.module(), "kept"), 7);

    // It could be an array, of which a right launch writes one element.
    rig.stream.run(&keep, one, (&server.table, 1u32))?;
    assert_names(other.read_global::<u32>(keep.module(), "kept"), 7);

    other.write_global(keep.module(), "kept", &[5u32])?;
    rig.stream.run(&recall, one, (out.slice_mut(2..)?,))?;
    assert_eq!(pattern(&other, &out), "xx.");
    assert_eq!(other.read_global::<u32>(keep.module(), "kept")?, [5]);

    // A launch that fails poisons no variable that it only reads.
    rig.stream.run(&recall, one, (out.slice_mut(..0)?,))?;
    assert_eq!(rig.stream.read_global::<u32>(keep.module(), "kept")?, [5]);
    assert_eq!(kind(rig.stream.synchronize()), Violation);
    Ok(())
}

fn download_is_judged_at_its_own_place(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let stream = &rig.stream;
    for (first, second) in [(7, 1), (1, 7)] {
        let x = server.request(stream, first)?;
        let (open, gate) = mpsc::channel::<()>();
        stream.callback(move |_| _ = gate.recv())?;
        let mut download = Box::pin(stream.to_host_async(&x));
        assert!(futures_util::FutureExt::now_or_never(download.as_mut()).is_none());
        stream.fill(x.alias_mut(), 0)?;
        server.answer(stream, second, x.alias_mut())?;
        drop(open);
        assert_names(stream.synchronize(), 7);
        assert_eq!(block_on(download).ok(), (first == 1).then(|| vec![101; 2]));
    }
    Ok(())
}

fn each_of_many_failures_reaches_its_own_download(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let index_of = |number: u32| if number.is_multiple_of(3) { 1 } else { 10 + number };
    let requests = (0..600).map(|number| server.request(&rig.stream, index_of(number)));
    let answers = requests.collect::<Result<Vec<_>>>()?;
    for (answer, number) in answers.iter().zip(0..600).rev() {
        match index_of(number) {
            1 => assert_eq!(rig.stream.to_host(answer)?, [101; 2]),
            index => assert_names(rig.stream.to_host(answer), index),
        }
    }
    rig.context.synchronize()
}

fn each_of_many_failures_reaches_its_own_event(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let mut events = Vec::new();
    for number in 0..200 {
        for later in 0..number % 5 {
            server.request(&rig.stream, 10 * (number + 1) + later)?;
        }
        events.push(rig.stream.event()?);
    }
    rig.context.trim()?;
    for (event, number) in events.iter().zip(0..) {
        match number % 5 {
            0 => event.synchronize()?,
            _ => assert_names(event.synchronize(), 10 * (number + 1)),
        }
    }
    rig.context.synchronize()
}

fn each_failure_reaches_its_own_callback(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let (sender, outcomes) = mpsc::channel();
    for index in (0..300).map(|number| if number % 3 == 0 { number + 3 } else { 1 }) {
        server.request(&rig.stream, index)?;
        let sender = sender.clone();
        rig.stream.callback(move |outcome| sender.send((index, outcome)).unwrap())?;
    }
    for (index, outcome) in outcomes.iter().take(300) {
        if index == 1 { outcome? } else { assert_names(outcome, index) }
    }
    assert_names(rig.stream.synchronize(), 3);
    Ok(())
}

fn write_through_a_loaded_address_recovers_only_a_sole_output(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let store_at = rig.context.library(PTX)?.checked("store_at")?;
    let stream = &rig.stream;
    let mut pages = [stream.zeroed::<u32>(1)?, stream.zeroed(1)?];
    server.answer(stream, 7, &mut pages[0])?;
    assert_names(stream.synchronize(), 7);
    let store = |pages: &mut [Buffer<u32>]| {
        let address = stream.to_device(&[pages[pages.len() - 1].address()])?;
        let mut arguments = ArgList::new();
        arguments.push(&address);
        pages.iter_mut().for_each(|page| _ = arguments.writes(page));
        stream.run(&store_at, Launch::new(1, 1), arguments)
    };
    store(&mut pages)?;
    assert_names(stream.to_host(&pages[0]), 7);
    assert_eq!(stream.to_host(&pages[1])?, [5]);
    store(&mut pages[..1])?;
    assert_eq!(stream.to_host(&pages[0])?, [5]);
    Ok(())
}

fn wait_takes_no_violation_of_a_stream_that_has_only_other_bytes(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let keep = rig.context.library(PTX)?.checked("keep")?;
    let [failing, right] = [rig.context.stream()?, rig.context.stream()?];
    let mut slots = rig.stream.zeroed::<u32>(200)?;
    for at in (0..200).step_by(2) {
        server.answer(&failing, if at == 0 { 7 } else { 1 }, slots.slice_mut(at..=at)?)?;
    }
    server.answer(&right, 1, slots.slice_mut(1..2)?)?;
    assert_eq!(right.read_global::<u32>(keep.module(), "kept")?, [0]);
    right.synchronize()?;
    assert_names(failing.synchronize(), 7);
    Ok(())
}

fn dropped_part_of_a_split_passes_its_poison_on_and_clears_no_other(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let other = rig.context.stream()?;
    let mut slots = rig.stream.zeroed::<u32>(4)?;
    let mut copy = other.zeroed::<u32>(1)?;
    server.answer(&rig.stream, 7, slots.slice_mut(1..)?)?;
    let mut tail = slots.split_off(2)?;
    let last = tail.split_off(1)?;
    other.copy(&last, &mut copy)?;
    drop(last);
    assert_eq!([&slots, &tail, &copy].map(|it| pattern(&other, it)), [".x", "x", "x"]);
    Ok(())
}

fn graph_cannot_clear_its_output(rig: &Rig) -> Result<()> {
    let server = Server::new(rig)?;
    let mut out = rig.stream.zeroed::<u32>(1)?;
    let recorded = rig
        .context
        .record(|stream| server.answer(stream, 7, &mut out).map(|()| out.clear_poison()));
    assert_refused(recorded, cuvise::ErrorKind::InvalidState, "outside the graph");
    Ok(())
}
