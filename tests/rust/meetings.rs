//! The compiler copies barriers, shuffles and votes into both arms of a branch. That must do no harm.

use cuvise::ptx::{Fitter, RefusalKind};
use cuvise::{ErrorKind, Launch};

use super::launchers::{CopiedBarrier, CopiedShuffle, CopiedVote, PanicBeforeBarrier};
use super::{gpu, on_each_driver, on_one_driver, ptx};

/// How often a kernel has `mnemonic`.
fn count(ptx: &str, kernel: &str, mnemonic: &str) -> usize {
    let body = ptx.split_once(&format!(".entry {kernel}(")).unwrap().1.split_once("\n}").unwrap().0;
    body.matches(mnemonic).count()
}

#[test]
fn checked_in_kernels_have_copies() {
    let copied = [
        ("copied_barrier", "barrier.sync"),
        ("copied_shuffle", "shfl.sync"),
        ("copied_vote", "vote.sync"),
    ];
    for (kernel, mnemonic) in copied {
        assert_eq!(count(gpu::RUST, kernel, mnemonic), 2, "`{kernel}` no longer shows a copy");
    }
}

#[test]
fn threads_meet_at_different_copies() {
    on_each_driver(&ptx(), |stream, library| {
        let mut out = stream.zeroed(64)?;
        CopiedBarrier::new(library).run(stream, Launch::new(1, 64), &mut out)?;
        assert_eq!(
            stream.to_host(&out)?,
            Vec::from_iter((0..64).map(|it| if it == 37 { 0 } else { 5 }))
        );

        let x = stream.to_device(&[1, 2, 3])?;
        let mut out = stream.zeroed(3)?;
        CopiedShuffle::new(library).run(stream, Launch::new(1, 32), &x, &mut out)?;
        assert_eq!(stream.to_host(&out)?, [9, 9, 1009]);
        CopiedVote::new(library).run(stream, Launch::new(1, 32), &x, &mut out)?;
        assert_eq!(stream.to_host(&out)?, [3, 6, 9].map(|it| !7 ^ it));
        Ok(())
    });
}

#[test]
fn no_form_needs_the_lanes_at_one_copy_and_a_gpu_that_does_is_refused() {
    let ptx = ptx();
    for form in ["bar.sync", "bar.red", ".aligned", "activemask"] {
        assert!(!ptx.contains(form), "{form}");
    }
    let pascal = Fitter::new("12.2".parse().unwrap(), "sm_61".parse().unwrap());
    assert_eq!(pascal.fit(&ptx).unwrap_err().kind(), RefusalKind::Policy);
}

#[test]
fn shared_array_is_named_by_its_line() {
    let mut source = include_str!("kernels/src/algorithms.rs").lines();
    let line = 1 + source.position(|it| it.contains("shared![")).unwrap();
    assert!(ptx().contains(&format!("$shared_on_line_{line}_")));
}

#[test]
fn panic_leaves_no_thread_waiting() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(64)?;
        PanicBeforeBarrier::new(library).run(
            stream,
            Launch::new(1, 64),
            &stream.zeroed(63)?,
            &mut out,
        )?;
        let error = stream.to_host(&out).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Violation);
        assert!(
            error.to_string().contains("the index is 63\n  in block [0, 0, 0], thread [63, 0, 0]"),
            "{error}"
        );
        Ok(())
    });
}
