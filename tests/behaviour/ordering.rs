use std::sync::mpsc;

use cuvise::{ArgList, ErrorKind, Result};
use pollster::block_on;

use crate::{Rig, Test, kind, mix};

pub const TESTS: &[Test] = tests_of![
    buffer_dropped_on_another_stream_outlives_its_kernel,
    buffer_outlives_its_stream,
    writer_waits_for_two_readers,
    split_views_on_two_streams_overlap,
    three_stream_pipeline_is_near_its_ideal_length,
    events_time_and_order,
    callback_may_drop_buffers_but_not_call_the_driver,
    futures_wake_and_can_be_cancelled,
    foreign_work_on_a_borrowed_stream_is_ordered,
];

fn buffer_dropped_on_another_stream_outlives_its_kernel(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let other = rig.context.stream()?;
    for len in [100, 300_000] {
        let from = rig.stream.filled(len, 4u32)?;
        let mut to = other.zeroed::<u32>(100)?;
        mix(&other, &kernel, Some(from.view()), &mut to, 0)?;
        drop(from);
        let _reused = rig.stream.filled(len, 9u32)?;
        rig.stream.synchronize()?;
        assert_eq!(other.to_host(&to)?, [4; 100]);
    }
    Ok(())
}

fn buffer_outlives_its_stream(rig: &Rig) -> Result<()> {
    let mut buffer = rig.context.stream()?.filled(10, 1u32)?;
    mix(&rig.context.stream()?, &rig.kernel("mix")?, None, &mut buffer, 1)?;
    assert_eq!(rig.stream.to_host(&buffer)?, [4; 10]);
    Ok(())
}

fn writer_waits_for_two_readers(rig: &Rig) -> Result<()> {
    let readers = [rig.context.stream()?, rig.context.stream()?];
    let mut source = rig.stream.filled(50, 1u32)?;
    let mut copies = [readers[0].zeroed(50)?, readers[1].zeroed(50)?];
    readers.iter().zip(&mut copies).try_for_each(|(reader, copy)| reader.copy(&source, copy))?;
    rig.stream.fill(&mut source, 2)?;
    assert_eq!(rig.stream.to_host(&source)?, [2; 50]);
    assert_eq!([rig.stream.to_host(&copies[0])?, rig.stream.to_host(&copies[1])?], [[1; 50]; 2]);
    Ok(())
}

fn split_views_on_two_streams_overlap(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let other = rig.context.stream()?;
    let mut buffer = rig.stream.zeroed::<u32>(4)?;
    let (mut left, mut right) = buffer.split_at_mut(2)?;
    for _ in 0..5 {
        mix(&rig.stream, &kernel, None, &mut left, 1)?;
        mix(&other, &kernel, None, &mut right, 2)?;
    }
    assert_eq!(rig.stream.to_host(&buffer)?, [121, 121, 242, 242]);
    // The fill, five launches side by side, and the download. The first wait may cover one more.
    rig.machine
        .iter()
        .for_each(|machine| assert!(machine.critical_path() <= 8, "{}", machine.critical_path()));
    Ok(())
}

fn three_stream_pipeline_is_near_its_ideal_length(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let up = rig.context.stream()?;
    let compute = rig.context.stream()?;
    let down = rig.context.stream()?;

    let mut inputs = [(); 2].map(|()| up.zeroed::<u32>(32).unwrap());
    let mut outputs = [(); 2].map(|()| down.zeroed::<u32>(32).unwrap());
    let mut source = rig.context.pinned::<u32>(3200)?;
    let mut results = rig.context.pinned::<u32>(3200)?;
    source.write()?.fill(1);
    for chunk in 0..100 {
        let input = &mut inputs[chunk % 2];
        let output = &mut outputs[chunk % 2];
        let range = 32 * chunk..32 * chunk + 32;
        up.copy(source.slice(range.clone())?, &mut *input)?;
        mix(&compute, &kernel, Some(input.view()), &mut *output, 0)?;
        down.copy(&*output, results.slice_mut(range)?)?;
    }
    let expected = (0..50).fold(0u32, |value, _| value.wrapping_mul(3).wrapping_add(1));
    assert_eq!(results.read()?[3136..], [expected; 64]);
    rig.machine.iter().for_each(|machine| {
        assert!(machine.critical_path() <= 112, "{} where 102 is ideal", machine.critical_path())
    });
    Ok(())
}

fn events_time_and_order(rig: &Rig) -> Result<()> {
    let start = rig.stream.timed_event()?;
    let urgent = rig.context.stream_with_priority(i32::MIN)?;
    assert!(urgent.priority()? < 0);
    urgent.wait(&start)?;
    let end = urgent.timed_event()?;
    assert!(end.elapsed_since(&start)?.as_secs() < 60 && start.is_done()? && urgent.is_done()?);
    assert_eq!(kind(urgent.event()?.elapsed_since(&start)), ErrorKind::InvalidArgument);
    Ok(())
}

fn callback_may_drop_buffers_but_not_call_the_driver(rig: &Rig) -> Result<()> {
    let buffer = rig.stream.zeroed::<u8>(2 << 20)?;
    let stream = rig.stream.clone();
    let (sender, receiver) = mpsc::channel();
    rig.stream.callback(move |status| {
        drop(buffer);
        sender.send((status.is_ok(), kind(stream.synchronize()))).unwrap();
    })?;
    assert_eq!(receiver.recv().unwrap(), (true, ErrorKind::InvalidState));
    rig.stream.synchronize()?;
    Ok(())
}

fn futures_wake_and_can_be_cancelled(rig: &Rig) -> Result<()> {
    let buffer = rig.stream.filled(700_000, 3u32)?;
    let mut cancelled = Box::pin(rig.stream.to_host_async(&buffer));
    let _ = cancelled.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
    drop((cancelled, rig.stream.into_future()));
    let event = rig.stream.event()?;
    let downloaded = block_on(async {
        (&event).await?;
        (&rig.stream).await?;
        rig.stream.to_host_async(&buffer).await
    })?;
    assert!(downloaded == vec![3; 700_000]);
    Ok(())
}

fn foreign_work_on_a_borrowed_stream_is_ordered(rig: &Rig) -> Result<()> {
    let owner = rig.context.stream()?;
    let mut buffer = rig.stream.filled(8, 1u32)?;
    let borrowed = unsafe { rig.context.borrow_stream(owner.as_raw())? };
    let address = buffer.address();
    let memset = rig.driver.table().cuMemsetD32Async.unwrap();
    assert_eq!(
        borrowed
            .external(ArgList::new().writes(&mut buffer), |raw| unsafe {
                memset(address, 5, 8, raw)
            })?
            .0,
        0
    );
    assert_eq!(rig.stream.to_host(&buffer)?, [5; 8]);
    drop(borrowed);
    owner.synchronize()?;
    Ok(())
}
