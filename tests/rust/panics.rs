//! A panic in a kernel is a violation that says what Rust would.

use std::cell::RefCell;
use std::panic;
use std::sync::Once;

use cuvise::{ErrorKind, Launch, Stream};
use test_kernels::panics::{WAYS, fail};

use super::launchers::{AlwaysPanic, FailInPart, Gather, RunFail, Saxpy, WriteThenPanic};
use super::on_one_driver;

const OF_LENGTHS: u32 = 24;

const X: [f32; 3] = [1.5, -2.0, 3.0];

/// The place of a panic on the CPU, from its crate's `src` on, and its message.
fn on_cpu(way: u32) -> (String, String) {
    thread_local!(static SEEN: RefCell<Option<Vec<String>>> = const { RefCell::new(None) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            SEEN.with_borrow_mut(|seen| match seen {
                Some(seen) => seen.extend([
                    info.location().unwrap().to_string(),
                    info.payload_as_str().unwrap().into(),
                ]),
                None => usual(info),
            });
        }));
    });
    SEEN.set(Some(Vec::new()));
    let outcome = panic::catch_unwind(|| fail(way, &X, 7));
    let [place, message] =
        SEEN.take().unwrap().try_into().unwrap_or_else(|_| panic!("{way}: {outcome:?}"));
    (place.replace('\\', "/").rsplit_once("/src/").unwrap().1.into(), message)
}

fn violation(stream: &Stream) -> String {
    let error = stream.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Violation);
    error.to_string()
}

#[test]
fn each_panic_has_the_place_and_the_message_that_it_has_on_the_cpu() {
    compare_with_cpu((0..WAYS).filter(|&way| way != OF_LENGTHS));
}

/// `core` has the code for this type ready, so its own symbols must tell the type.
#[test]
fn assert_eq_of_lengths_has_both() {
    compare_with_cpu([OF_LENGTHS]);
}

fn compare_with_cpu(ways: impl IntoIterator<Item = u32>) {
    on_one_driver(|stream, library| {
        let kernel = RunFail::new(library);
        let x = stream.to_device(&X)?;
        for way in ways {
            let (place, message) = on_cpu(way);
            // Each release of `core` has its own lines.
            let place = place
                .split_inclusive(':')
                .next()
                .filter(|it| *it != "panics.rs:")
                .unwrap_or(&place);
            kernel.run(stream, Launch::new(1, 1), way, &x, 7, &mut stream.zeroed(1)?)?;
            let error = violation(stream);
            let (title, rest) = error.split_once('\n').unwrap();
            assert!(
                title.starts_with("kernel `run_fail` panicked at ") && title.contains(place),
                "{place}: {error}"
            );
            let expected = format!("  {}\n  in block", message.replace('\n', "\n  "));
            assert!(rest.starts_with(&expected), "{way}: {error}\nand not {message}");
        }
        let mut out = stream.zeroed(1)?;
        kernel.run(stream, Launch::new(1, 1), 0, &x, 2, &mut out)?;
        assert_eq!(stream.to_host(&out)?, [3.0]);
        Ok(())
    });
}

#[test]
fn what_a_thread_cannot_report_is_marked() {
    on_one_driver(|stream, library| {
        let messages =
            ["on an `Err` value: <TryFromIntError>\n", "  300 301 _ 300\n", "it is <str>\n"];
        for (way, expected) in (0..).zip(messages) {
            FailInPart::new(library).run(
                stream,
                Launch::new(1, 1),
                way,
                300,
                &mut stream.zeroed(1)?,
            )?;
            let error = violation(stream);
            assert!(error.contains("panics.rs:") && error.contains(expected), "{error}");
        }
        Ok(())
    });
}

#[test]
fn values_are_those_of_the_thread_that_is_named_when_many_panic() {
    on_one_driver(|stream, library| {
        let indices = Vec::from_iter((0..5000).map(|thread| 1 << 50 | thread));
        let mut y = stream.zeroed(indices.len())?;
        let launch = Launch::new(50, 100);
        Gather::new(library).run(
            stream,
            launch,
            &stream.to_device(&X)?,
            &stream.to_device(&indices)?,
            &mut y,
        )?;
        let error = violation(stream);
        let number_after = |words| {
            let rest = error.split_once(words).unwrap_or_else(|| panic!("{error}")).1;
            rest.split([',', '\n'])
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap_or_else(|_| panic!("{error}"))
        };
        let thread = 100 * number_after("block [") + number_after("thread [");
        assert_eq!(number_after("the len is 3 but the index is "), 1 << 50 | thread);
        Ok(())
    });
}

#[test]
fn what_comes_before_a_panic_is_done_and_the_output_is_poisoned() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(1)?;
        WriteThenPanic::new(library).run(stream, Launch::new(1, 1), &mut out)?;
        assert!(stream.to_host(&out).unwrap_err().to_string().contains("\n  done\n"));
        out.clear_poison();
        assert_eq!(stream.to_host(&out)?, [9]);

        AlwaysPanic::new(library).run(stream, Launch::new(1, 1))?;
        assert!(violation(stream).contains("\n  at once\n"));
        Ok(())
    });
}

#[test]
fn panic_in_a_graph_is_reported_whole() {
    on_one_driver(|stream, library| {
        let saxpy = Saxpy::new(library);
        let x = stream.to_device(&X)?;
        let mut y = stream.zeroed(4)?;
        let graph = stream
            .context()
            .record(|stream| saxpy.run(stream, Launch::linear(4), 1.0, &x, &mut y))?
            .0;
        stream.replay(&graph)?;
        assert!(violation(stream).contains("the len is 3 but the index is 3"));
        Ok(())
    });
}
