//! A block that cuvise uses again counts as new, and as freed in between.

use cuvise::{Launch, Result, Stream};
use cuvise_sim::{Kind, Machine};

use super::kernel;
use super::trials::{Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    recycled_block_holds_nothing_of_its_last_use,
    block_in_the_cache_is_freed_only_for_work_that_comes_after_the_drop,
];

/// The kind of the first report, with pools and without, which must agree.
fn finding(settings: &str, program: impl Fn(&Stream) -> Result<()>) -> Option<Kind> {
    let [pooled, plain] = ["on", "off"].map(|pools| {
        let machine: Machine = format!("pools={pools},{settings}").parse().unwrap();
        let outcome = program(&machine.context().unwrap().stream().unwrap());
        let kind = machine.reports().first().map(|report| report.kind());
        assert_eq!(outcome.is_err(), kind.is_some());
        kind
    });
    assert_eq!(pooled, plain);
    pooled
}

fn recycled_block_holds_nothing_of_its_last_use() {
    let program = |is_written: bool| {
        move |stream: &Stream| {
            let first = stream.filled(8, 5u32)?;
            let address = first.address();
            drop(first);
            let mut second = unsafe { stream.uninit::<u32>(8)? };
            assert_eq!(second.address(), address);
            stream.fill(second.slice_mut(..if is_written { 8 } else { 7 })?, 1)?;
            stream.to_host(&second).map(drop)
        }
    };
    assert_eq!(finding("", program(true)), None);
    assert_eq!(finding("", program(false)), Some(Kind::Uninitialised));
    assert_eq!(finding("recycling=off", program(false)), None);
}

fn block_in_the_cache_is_freed_only_for_work_that_comes_after_the_drop() {
    let program = |drops_first: bool| {
        move |stream: &Stream| {
            let saxpy = kernel(&stream.context(), kernels::SAXPY, "saxpy");
            let mut y = stream.zeroed::<f32>(4)?;
            let mut x = Some(stream.filled(3, 1.0f32)?);
            let address = x.as_ref().unwrap().address();
            x.take_if(|_| drops_first);
            unsafe { stream.launch(&saxpy, Launch::linear(3), (2.0f32, address, &mut y, 3u32))? };
            drop(x);
            stream.synchronize()
        }
    };
    assert_eq!(finding("", program(false)), None);
    assert_eq!(finding("", program(true)), Some(Kind::UseAfterFree));
    assert_eq!(finding("recycling=off", program(true)), None);
}
