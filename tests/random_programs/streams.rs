//! Eight threads run random programs on four shared streams, and each must match a sequential
//! model with no race or leak. `CUVISE_OPERATIONS` sets how many operations there are in all.

use cuvise::{Buffer, Context, Kernel, Launch, Result, Stream};
use fastrand::Rng;

use super::host::Host;

const LEN: usize = 16;

fn mix(from: &[u32], to: &mut [u32], k: u32) {
    to.iter_mut()
        .zip(from)
        .for_each(|(to, from)| *to = to.wrapping_mul(3).wrapping_add(*from).wrapping_add(k));
}

/// `common` is all ones, and every thread reads it.
fn program(
    context: &Context,
    streams: &[Stream],
    kernel: &Kernel,
    common: &Buffer<u32>,
    mut random: Rng,
    operations: usize,
) -> Result<()> {
    let mut slots: Vec<_> =
        (0..4).map(|index| (streams[index].zeroed::<u32>(LEN).unwrap(), [0u32; LEN])).collect();
    for _ in 0..operations {
        random.shuffle(&mut slots);
        let stream = &streams[random.usize(..4)];
        let k = random.u32(..);
        let [(from, from_model), (to, to_model), ..] = &mut slots[..] else { unreachable!() };
        let (start, len) = if random.bool() {
            (0, LEN)
        } else {
            (random.usize(..LEN / 2), random.usize(..=LEN / 2))
        };
        let range = start..start + len;
        let source = from.slice(range.clone())?;
        let target = to.slice_mut(range.clone())?;
        let model = &mut to_model[range.clone()];
        match random.u32(..20) {
            0..5 => unsafe {
                stream
                    .launch(kernel, Launch::new(1, 16), (source, target, k, len as u32))
                    .map(|()| mix(&from_model[range], model, k))?
            },
            5..8 => unsafe {
                stream
                    .launch(kernel, Launch::new(1, 16), (common, target, k, len as u32))
                    .map(|()| mix(&[1; LEN], model, k))?
            },
            8..11 => {
                stream.copy(source, target).map(|()| model.copy_from_slice(&from_model[range]))?
            }
            11..13 => stream.fill(target, k).map(|()| model.fill(k))?,
            13..15 => stream
                .upload(&from_model[range.clone()], target)
                .map(|()| model.copy_from_slice(&from_model[range]))?,
            15..17 => {
                *to = stream.filled(LEN, k)?;
                *to_model = [k; LEN];
            }
            17 => assert_eq!(stream.to_host(source)?, from_model[range]),
            18 => context
                .stream()?
                .copy(source, target)
                .map(|()| model.copy_from_slice(&from_model[range]))?,
            _ => {
                let graph = context.capture(|graph| unsafe {
                    graph.launch(kernel, Launch::new(1, 16), (source, target, k, len as u32))
                })?;
                for _ in 0..2 {
                    streams[random.usize(..4)].replay(&graph)?;
                    mix(&from_model[range.clone()], model, k);
                }
            }
        }
    }
    slots.iter().try_for_each(|(buffer, model)| {
        streams[0].to_host(buffer).map(|actual| assert_eq!(actual, model))
    })
}

#[test]
fn random_programs_match_a_sequential_model() {
    let operations: usize =
        std::env::var("CUVISE_OPERATIONS").map_or(16_000, |count| count.parse().unwrap());
    let test = |context: &Context| {
        let streams = (0..4).map(|_| context.stream()).collect::<Result<Vec<_>>>()?;
        let kernel = context.load_ptx(kernels::RUNTIME)?.kernel("mix")?;
        let common = streams[0].filled(LEN, 1)?;
        let run = |seed| {
            program(context, &streams, &kernel, &common, Rng::with_seed(seed), operations / 16)
        };
        std::thread::scope(|scope| {
            Vec::from_iter((0..8).map(|seed| scope.spawn(move || run(seed))))
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap())
        })
    };
    for settings in ["driver=11.0,gpu=sm_80", "driver=13.0,gpu=sm_80"] {
        let host = Host::new(settings);
        test(&host.context).unwrap();
        host.finish();
    }
}
