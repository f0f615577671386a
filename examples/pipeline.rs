//! Uploads, computes and downloads on three streams at once, with two buffers and no events.

mod machine;

use cuvise::Launch;

const CHUNK: usize = 1024;
const CHUNKS: usize = 16;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
    let up = context.stream()?;
    let compute = context.stream()?;
    let down = context.stream()?;
    let mut input = context.pinned::<f32>(CHUNK * CHUNKS)?;
    let mut output = context.pinned::<f32>(CHUNK * CHUNKS)?;
    input.write()?.iter_mut().enumerate().for_each(|(index, value)| *value = index as f32);

    let ones = up.filled(CHUNK, 1.0f32)?;
    let mut buffers = [up.zeroed(CHUNK)?, up.zeroed(CHUNK)?];
    for chunk in 0..CHUNKS {
        let buffer = &mut buffers[chunk % 2];
        let range = chunk * CHUNK..(chunk + 1) * CHUNK;
        up.copy(input.slice(range.clone())?, &mut *buffer)?;
        let arguments = (0.5f32, &ones, &mut *buffer, u32::try_from(CHUNK)?);
        compute.run(&saxpy, Launch::linear(CHUNK), arguments)?;
        down.copy(&*buffer, output.slice_mut(range)?)?;
    }
    assert!(output.read()?.iter().enumerate().all(|(index, &value)| value == index as f32 + 0.5));
    Ok(())
}
