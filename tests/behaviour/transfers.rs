//! Copies and fills that take more than one plain call of the driver.

use std::fmt::Debug;

use cuvise::sys::CUresult;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{Launch, Pod, Rectangle, Result, Settings};
use pollster::block_on;

use crate::{Rig, Test};

pub const TESTS: &[Test] = tests_of![
    long_values_fill_long_views_and_nothing_beside,
    graph_fills_with_a_long_value_and_can_change_it,
    pinned_buffers_are_copied_and_filled_in_stream_order,
    rectangle_of_pinned_memory_is_copied_in_stream_order,
    async_downloads_of_every_size_run_side_by_side,
    any_stream_transfers_to_and_from_any_gpu,
    shared_buffer_has_a_zeroed_block_of_its_own,
    kernel_fetches_a_tile_of_a_small_strided_tensor,
];

fn pattern(len: usize) -> Vec<u32> {
    (0..len as u32).map(|index| index.wrapping_mul(2_654_435_761)).collect()
}

/// Fills `len` values that start `offset` bytes into a buffer.
fn check_fill<T: Pod + Debug>(rig: &Rig, offset: usize, len: usize, value: T) -> Result<()> {
    let end = offset + len * size_of::<T>();
    let mut bytes = rig.stream.filled(end + 8, 0xeeu8)?;
    rig.stream.fill(bytes.slice_mut(offset..end)?.cast()?, value)?;
    let filled = cuvise::bytemuck::bytes_of(&value).repeat(len);
    let expected = [&vec![0xee; offset][..], &filled, &[0xee; 8]].concat();
    assert!(rig.stream.to_host(&bytes)? == expected, "{len} of {value:?} at {offset}");
    Ok(())
}

fn long_values_fill_long_views_and_nothing_beside(rig: &Rig) -> Result<()> {
    for len in [1, 5000, 70_001] {
        check_fill(rig, 8, len, 0.1f64)?;
        check_fill(rig, 4, len, [7u32, 9, 7])?;
        check_fill(rig, 2, len, [1u16, 2, 3])?;
        check_fill(rig, 1, len, [1u8, 2, 3, 4])?;
    }
    Ok(())
}

fn graph_fills_with_a_long_value_and_can_change_it(rig: &Rig) -> Result<()> {
    let mut buffer = rig.stream.zeroed::<f64>(70_001)?;
    let mut graph = rig.context.capture(|graph| graph.fill(&mut buffer, 0.1))?;
    rig.stream.replay(&graph)?;
    assert!(rig.stream.to_host(&buffer)? == [0.1; 70_001]);
    graph.update(|graph| graph.fill(&mut buffer, 0.3))?;
    rig.stream.replay(&graph)?;
    assert!(rig.stream.to_host(&buffer)? == [0.3; 70_001]);
    Ok(())
}

fn pinned_buffers_are_copied_and_filled_in_stream_order(rig: &Rig) -> Result<()> {
    // Longer than one turn of the relay.
    let mut data = pattern((1 << 20) + 6);
    let mut from = rig.context.pinned::<u32>(data.len())?;
    let mut to = rig.context.pinned::<u32>(data.len())?;
    rig.stream.upload(&data, &mut from)?;
    rig.stream.fill(from.slice_mut(..4)?.cast()?, [1u32, 2])?;
    rig.context.stream()?.copy(&from, &mut to)?;
    data[..4].copy_from_slice(&[1, 2, 1, 2]);
    assert!(rig.stream.to_host(&to)? == data && *to.read()? == data);
    Ok(())
}

fn rectangle_of_pinned_memory_is_copied_in_stream_order(rig: &Rig) -> Result<()> {
    // Two rows at a time fit the relay.
    const WIDTH: usize = 400_000;
    let data = pattern(3 * (WIDTH + 1));
    let mut from = rig.context.pinned::<u32>(data.len())?;
    let mut to = rig.context.pinned::<u32>(3 * WIDTH)?;
    from.write()?.copy_from_slice(&data);
    rig.stream.copy_2d(&from, &mut to, Rectangle::new(WIDTH, 3).source_pitch(WIDTH + 1))?;
    let rows: Vec<_> = data.chunks(WIDTH + 1).map(|row| &row[..WIDTH]).collect();
    assert!(*to.read()? == rows.concat());
    Ok(())
}

fn async_downloads_of_every_size_run_side_by_side(rig: &Rig) -> Result<()> {
    let context = rig.context.device().create_context()?;
    // Together the downloads want more chunks than there are.
    context.configure(Settings::default().chunk_bytes(64 << 10));
    let stream = context.stream()?;
    let lens = [0, 1, 32_768, 32_769, 200_001, 200_002, 200_003];
    let buffers = lens.map(|len| stream.to_device(&pattern(len)).unwrap());
    let downloads = buffers.iter().map(|buffer| stream.to_host_async(buffer));
    assert!(block_on(futures_util::future::try_join_all(downloads))? == lens.map(pattern));
    Ok(())
}

fn any_stream_transfers_to_and_from_any_gpu(rig: &Rig) -> Result<()> {
    let devices = rig.driver.devices()?;
    let Some(device) = devices.get(1) else { return rig.skip("it needs two GPUs") };
    let far = device.create_context()?.stream()?;
    let data = pattern(100_000);
    let mut first = rig.stream.zeroed::<u32>(data.len())?;
    let mut second = rig.stream.zeroed::<u32>(data.len())?;
    let mut pinned = rig.context.pinned::<u32>(data.len())?;
    far.upload(&data, &mut first)?;
    far.copy(&first, &mut second)?;
    far.copy(&second, &mut pinned)?;
    assert!(*pinned.read()? == data && far.to_host(&second)? == data);
    Ok(())
}

fn shared_buffer_has_a_zeroed_block_of_its_own(rig: &Rig) -> Result<()> {
    let buffer = rig.stream.plain::<u8>(3)?;
    let find = rig.driver.table().cuMemGetAddressRange_v2.unwrap();
    let mut base = 0;
    let mut bytes = 0;
    let _current = rig.context.enter()?;
    assert_eq!(unsafe { find(&mut base, &mut bytes, buffer.address()) }, CUresult::CUDA_SUCCESS);
    assert_eq!((base, bytes, buffer.len()), (buffer.address(), 2 << 20, 3));
    let block = unsafe { rig.stream.adopt::<u8>(base, bytes, ()) }?;
    assert!(rig.stream.to_host(&block)? == vec![0; bytes]);
    Ok(())
}

fn kernel_fetches_a_tile_of_a_small_strided_tensor(rig: &Rig) -> Result<()> {
    if rig.context.device().arch().number() < 90 {
        return rig.skip("it needs sm_90 or later");
    }
    let data = pattern(64 * 32);
    let tensor = rig.stream.to_device(&data)?;
    let map = TensorMap::reading(&tensor, &Layout::tiled(&[48, 32], &[8, 8]).strides(&[64]))?;
    let kernel = rig.context.load_ptx(kernels::TILE)?.kernel("fetch_tile")?;
    let mut tile = rig.stream.zeroed::<u32>(64)?;
    unsafe { rig.stream.launch(&kernel, Launch::new(1, 1), (&map, 16i32, 3i32, &mut tile))? };
    let rows: Vec<_> = data.chunks(64).skip(3).take(8).map(|row| &row[16..24]).collect();
    assert_eq!(rig.stream.to_host(&tile)?, rows.concat());
    Ok(())
}
