//! Sums a buffer over every GPU with NCCL, one thread to a rank. Across machines, send the `Id` to
//! the other ranks instead. It needs GPUs and NCCL.

use cudarc::nccl::{Comm, Id, ReduceOp};
use cuvise::{Device, Driver};
use cuvise_cudarc::Bridge;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn rank(device: &Device, ranks: usize, id: Id) -> Result<()> {
    let context = device.primary_context()?;
    let stream = context.stream()?;
    let _current = context.enter()?;
    // SAFETY: `comm` is dropped first.
    let bridge = unsafe { Bridge::new(&stream)? };
    let comm = Comm::from_rank(bridge.cudarc_stream().clone(), device.ordinal(), ranks, id)
        .map_err(|error| format!("{error:?}"))?;

    let own = stream.filled(4, 1.0f32)?;
    let mut sum = stream.zeroed::<f32>(4)?;
    bridge.lend(|lender| -> Result<_> {
        Ok(comm
            .all_reduce(&lender.read(&own)?, &mut lender.write(&mut sum)?, &ReduceOp::Sum)
            .map_err(|error| format!("{error:?}"))?)
    })??;
    assert_eq!(stream.to_host(&sum)?, [ranks as f32; 4]);
    Ok(())
}

pub(crate) fn main() -> Result<()> {
    let devices = Driver::load()?.devices()?;
    let id = Id::new().map_err(|error| format!("{error:?}"))?;
    let ranks = devices.len();
    let threads: Vec<_> = devices
        .into_iter()
        .map(|device| std::thread::spawn(move || rank(&device, ranks, id)))
        .collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("a rank panicked"))
}
