//! Records ten launches once, and replays them in a loop.

mod machine;

use cuvise::Launch;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let stream = context.stream()?;
    let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
    let mut position = stream.zeroed::<f32>(64)?;

    let (ten_steps, ()) = context.record(|stream| {
        let velocity = stream.filled(64, 2.0f32)?;
        (0..10).try_for_each(|_| {
            stream.run(&saxpy, Launch::linear(64), (0.25f32, &velocity, &mut position, 64u32))
        })
    })?;
    for _ in 0..20 {
        stream.replay(&ten_steps)?;
    }
    assert_eq!(stream.to_host(&position)?, [100.0; 64]);
    Ok(())
}
