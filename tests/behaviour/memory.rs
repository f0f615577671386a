use cuvise::ErrorKind::*;
use cuvise::memory::{Advice, IpcEvent, IpcMemory};
use cuvise::{Attribute, Rectangle, Result, Settings, dlpack};
use cuvise_sim::Kind;

use crate::{Rig, Test, kind, mix};

pub const TESTS: &[Test] = tests_of![
    every_size_round_trips_and_the_slice_is_free_at_once,
    many_uploads_wrap_the_ring_without_mixing,
    bad_lengths_are_errors,
    out_of_memory_is_its_own_error_and_passes,
    any_value_fills_any_view,
    rectangle_is_copied_row_by_row,
    pinned_buffer_waits_before_it_is_read_reused_or_freed,
    pinned_buffer_forgotten_mid_copy_only_leaks,
    managed_memory_is_borrowed_only_where_that_is_sound,
    #[alone]
    trim_gives_back_what_is_cached_and_pooled,
    buffer_grows_in_place,
    #[alone]
    another_process_writes_a_shared_buffer,
    dlpack_round_trips_without_a_copy,
];

fn pattern(len: usize) -> Vec<u32> {
    (0..len as u32).map(|index| index.wrapping_mul(2_654_435_761)).collect()
}

fn every_size_round_trips_and_the_slice_is_free_at_once(rig: &Rig) -> Result<()> {
    let tuned = Settings::default().chunk_bytes(64 << 10).copy_threads(3);
    for settings in
        [tuned, Settings::default().staging(false).block_cache(false), Settings::default()]
    {
        rig.context.configure(settings);
        let stream = rig.context.stream()?;
        for len in [0, 1, 1000, 32_768, 32_769, 600_001, 2_200_003] {
            let mut data = pattern(len);
            let expected = data.clone();
            let buffer = stream.to_device(&data)?;
            data.fill(0);
            assert!(stream.to_host(&buffer)? == expected, "{len}");
            stream.download(&buffer, &mut data)?;
            assert!(data == expected, "{len}");
        }
    }
    Ok(())
}

fn many_uploads_wrap_the_ring_without_mixing(rig: &Rig) -> Result<()> {
    let buffers = (0..60)
        .map(|index| rig.stream.to_device(&vec![index; 9001]))
        .collect::<Result<Vec<_>>>()?;
    for (buffer, index) in buffers.iter().zip(0u32..) {
        assert!(rig.stream.to_host(buffer)? == vec![index; 9001]);
    }
    Ok(())
}

fn bad_lengths_are_errors(rig: &Rig) -> Result<()> {
    let a = rig.stream.zeroed::<u32>(3)?;
    let mut b = rig.stream.zeroed::<u32>(4)?;
    assert_eq!(kind(rig.stream.copy(&a, &mut b)), InvalidArgument);
    assert_eq!(kind(rig.stream.upload(&[1], &mut b)), InvalidArgument);
    assert_eq!(kind(rig.stream.download(&a, &mut [0])), InvalidArgument);
    assert_eq!(kind(rig.stream.zeroed::<u64>(usize::MAX / 4)), InvalidArgument);
    assert_eq!(kind(a.slice(..=usize::MAX)), InvalidArgument);
    assert_eq!(kind(b.split_at_mut(5)), InvalidArgument);
    assert_eq!(kind(a.view().cast::<u64>()), InvalidArgument);
    assert_eq!(kind(b.slice(1..3)?.cast::<u64>()), InvalidArgument);
    assert_eq!(rig.stream.to_host(&rig.stream.zeroed::<()>(5)?)?.len(), 5);
    Ok(())
}

fn out_of_memory_is_its_own_error_and_passes(rig: &Rig) -> Result<()> {
    let error = rig.stream.zeroed::<u8>(4 * rig.context.device().total_memory()?).unwrap_err();
    assert!(
        error.kind() == OutOfMemory && error.call().unwrap().starts_with("cuMemAlloc"),
        "{error}"
    );
    assert_eq!(rig.stream.to_host(&rig.stream.filled(2, 9u8)?)?, [9, 9]);
    Ok(())
}

fn any_value_fills_any_view(rig: &Rig) -> Result<()> {
    let mut bytes = rig.stream.zeroed::<u8>(16)?;
    rig.stream.fill(bytes.slice_mut(1..13)?.cast::<[u8; 4]>()?, [1, 2, 3, 4])?;
    assert_eq!(rig.stream.to_host(&bytes)?, [0, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 0, 0, 0]);
    assert_eq!(rig.stream.to_host(&rig.stream.filled(7, 0.1f64)?)?, [0.1; 7]);
    assert_eq!(rig.stream.to_host(&rig.stream.filled(3, 0x1234u16)?)?, [0x1234; 3]);
    Ok(())
}

fn rectangle_is_copied_row_by_row(rig: &Rig) -> Result<()> {
    let from = rig.stream.to_device(&[0u16, 1, 2, 3, 4, 5, 6, 7, 8])?;
    let mut to = rig.stream.zeroed(4)?;
    rig.stream.copy_2d(from.slice(4..)?, &mut to, Rectangle::new(2, 2).source_pitch(3))?;
    assert_eq!(rig.stream.to_host(&to)?, [4, 5, 7, 8]);
    assert_eq!(
        kind(rig.stream.copy_2d(from.slice(5..)?, &mut to, Rectangle::new(2, 2).source_pitch(3))),
        InvalidArgument
    );
    Ok(())
}

fn pinned_buffer_waits_before_it_is_read_reused_or_freed(rig: &Rig) -> Result<()> {
    let mut pinned = rig.context.pinned::<u32>(64)?;
    let mut device = rig.stream.zeroed(64)?;
    pinned.write()?.fill(1);
    rig.stream.copy(&pinned, &mut device)?;
    pinned.write()?.fill(2);
    rig.stream.copy(&device, &mut pinned)?;
    assert_eq!(*pinned.read()?, [1; 64]);
    pinned.write()?.fill(3);
    rig.stream.copy(&pinned, &mut device)?;
    drop(pinned);
    assert_eq!(rig.stream.to_host(&device)?, [3; 64]);
    Ok(())
}

fn pinned_buffer_forgotten_mid_copy_only_leaks(rig: &Rig) -> Result<()> {
    let mut pinned = rig.context.pinned::<u32>(4)?;
    let mut device = rig.stream.zeroed(4)?;
    let mut guard = pinned.write()?;
    guard.fill(6);
    std::mem::forget(guard);
    rig.stream.copy(&pinned, &mut device)?;
    rig.plant(Kind::Leak);
    std::mem::forget(pinned);
    assert_eq!(rig.stream.to_host(&device)?, [6; 4]);
    Ok(())
}

fn managed_memory_is_borrowed_only_where_that_is_sound(rig: &Rig) -> Result<()> {
    let mut managed = rig.stream.managed::<u32>(8)?;
    managed.advise(Advice::Prefer(rig.context.device()))?;
    rig.stream.prefetch(&managed, Some(rig.context.device()))?;
    mix(&rig.stream, &rig.kernel("mix")?, None, &mut managed, 5)?;
    match rig.context.device().attribute(Attribute::CONCURRENT_MANAGED_ACCESS)? {
        0 => assert_eq!(kind(managed.read()), Unsupported),
        _ => assert_eq!(*managed.read()?, [5; 8]),
    }
    assert_eq!(rig.stream.to_host(&managed)?, [5; 8]);
    Ok(())
}

fn trim_gives_back_what_is_cached_and_pooled(rig: &Rig) -> Result<()> {
    drop((rig.stream.zeroed::<u8>(1000)?, rig.stream.zeroed::<u8>(64 << 20)?));
    rig.stream.synchronize()?;
    let before = rig.context.memory_usage()?;
    assert!(
        before.cached == 1000 && before.pool_reserved.is_none_or(|bytes| bytes >= 64 << 20),
        "{before:?}"
    );
    rig.context.trim()?;
    let after = rig.context.memory_usage()?;
    assert_eq!((after.cached, after.pool_reserved.unwrap_or(0)), (0, 0));
    rig.context.set_pool_limit(0)?;
    drop(rig.stream.zeroed::<u8>(64 << 20)?);
    rig.stream.synchronize()?;
    assert_eq!(rig.context.memory_usage()?.pool_reserved.unwrap_or(0), 0);
    Ok(())
}

fn buffer_grows_in_place(rig: &Rig) -> Result<()> {
    let mut buffer = rig.context.growable::<u32>(1 << 24)?;
    rig.stream.grow(&mut buffer, 3)?;
    let address = buffer.address();
    rig.stream.upload(&[1, 2, 3], &mut buffer)?;
    rig.context.stream()?.grow(&mut buffer, 600_000)?;
    let grown = rig.stream.to_host(&buffer)?;
    assert!(
        buffer.address() == address && grown[..3] == [1, 2, 3] && grown[3..] == vec![0; 599_997]
    );
    assert_eq!(kind(rig.stream.grow(&mut buffer, 1 << 25)), InvalidArgument);
    Ok(())
}

fn another_process_writes_a_shared_buffer(rig: &Rig) -> Result<()> {
    if let Ok(input) = std::env::var("CUVISE_TEST_INPUT") {
        let bytes: Vec<u8> = input.split(',').map(|byte| byte.parse().unwrap()).collect();
        let mut shared = unsafe {
            rig.context
                .open_shared::<u32>(IpcMemory::from_bytes(bytes[..72].try_into().unwrap()))?
        };
        let ready = unsafe {
            rig.context.open_shared_event(IpcEvent::from_bytes(bytes[72..].try_into().unwrap()))?
        };
        let twice = unsafe {
            rig.context
                .open_shared::<u32>(IpcMemory::from_bytes(bytes[..72].try_into().unwrap()))?
        };
        assert_eq!((twice.address(), twice.len()), (shared.address(), 4));
        drop(twice);
        rig.stream.wait(&ready)?;
        mix(&rig.stream, &rig.kernel("mix")?, None, &mut shared, 1)?;
        return rig.stream.synchronize();
    }
    let mut buffer = rig.stream.plain::<u32>(4)?;
    rig.stream.fill(&mut buffer, 2)?;
    let memory = buffer.share()?;
    let (_event, event) = rig.stream.shared_event()?;
    rig.rerun(
        &memory
            .to_bytes()
            .iter()
            .chain(&event.to_bytes())
            .map(u8::to_string)
            .collect::<Vec<_>>()
            .join(","),
    );
    assert_eq!(rig.stream.to_host(&buffer)?, [7; 4]);
    Ok(())
}

fn dlpack_round_trips_without_a_copy(rig: &Rig) -> Result<()> {
    let buffer = rig.stream.to_device(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let consumer = rig.context.stream()?;
    let address = buffer.address();
    let (back, shape) =
        unsafe { dlpack::import::<f32>(dlpack::export(buffer, &[2, 3], &consumer)?, &consumer)? };
    assert_eq!(
        (back.address(), shape, rig.stream.to_host(back.slice(4..)?)?),
        (address, vec![2, 3], vec![5.0, 6.0])
    );
    assert_eq!(
        kind(unsafe { dlpack::import::<i32>(dlpack::export(back, &[6], &consumer)?, &consumer) }),
        InvalidArgument
    );
    assert_eq!(
        kind(dlpack::export(rig.stream.zeroed::<u8>(5)?, &[2, 3], &consumer)),
        InvalidArgument
    );
    Ok(())
}
