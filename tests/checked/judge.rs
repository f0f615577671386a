//! The simulator holds unchecked launches to their views.

use cuvise::{ArgList, Buffer, Kernel, Launch, Result, Stream};
use cuvise_sim::{Kind, Machine};

/// What the simulator finds in `work`, which gets a kernel and two buffers of four floats.
fn finding(
    settings: &str,
    name: &str,
    work: impl FnOnce(&Stream, &Kernel, &mut Buffer<f32>, &mut Buffer<f32>) -> Result<()>,
) -> Option<String> {
    let machine: Machine = settings.parse().unwrap();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let kernel = context.library(kernels::EVERYDAY).unwrap().kernel(name).unwrap();
    let [mut x, mut y] = [(); 2].map(|()| stream.zeroed(4).unwrap());
    work(&stream, &kernel, &mut x, &mut y).unwrap();
    let outcome = stream.synchronize();
    let report = machine.reports().pop();
    assert_eq!(outcome.is_err(), report.is_some());
    report.inspect(|report| assert_eq!(report.kind(), Kind::OutOfBounds)).map(|it| it.to_string())
}

#[test]
fn overrun_of_a_view_is_found_inside_its_allocation_unless_that_is_turned_off() {
    let overrun = |settings| {
        finding(settings, "add_bias", |stream, kernel, x, y| unsafe {
            stream.launch(kernel, Launch::linear(3), (x.slice_mut(..2)?, &*y, 3u32))
        })
    };
    assert!(
        overrun("")
            .unwrap()
            .contains("at offset 8 of the 8 bytes of argument 1, outside that view")
    );
    assert_eq!(overrun("views=off"), None);
}

#[test]
fn write_through_a_shared_view_is_found_in_a_graph_too() {
    let found = finding("", "add_bias", |stream, kernel, x, y| {
        let record = |graph: &cuvise::Capture| unsafe {
            graph.launch(kernel, Launch::linear(1), (&*x, &*y, 1u32))
        };
        stream.replay(&stream.context().capture(record)?)
    });
    assert!(found.unwrap().contains("of argument 1, which was passed as `&`"));
}

#[test]
fn buffer_behind_a_table_must_be_declared() {
    let sum = |declares| {
        finding("", "add_all", |stream, kernel, x, y| {
            let [inputs, output] =
                [x.address(), y.address()].map(|it| stream.to_device(&[it]).unwrap());
            let mut args = ArgList::new();
            args.push(&inputs).push(1u32).push(&output).push(4u32).writes(y);
            if declares {
                args.reads(&*x);
            }
            unsafe { stream.launch(kernel, Launch::linear(4), args) }
        })
    };
    assert_eq!(sum(true), None);
    assert!(sum(false).unwrap().contains("which the launch was not given"));
}

#[test]
fn raw_pointer_declares_its_allocation_unless_its_view_is_declared() {
    let through_raw = |declared: Option<usize>| {
        finding("", "add_bias", |stream, kernel, x, y| {
            let mut args = ArgList::new();
            args.push((x.address() + 4) as *mut f32).push(&*y).push(3u32);
            if let Some(len) = declared {
                args.reads(x.slice(..len)?);
            }
            unsafe { stream.launch(kernel, Launch::linear(3), args) }
        })
    };
    assert_eq!(through_raw(None), None);
    assert!(through_raw(Some(4)).unwrap().contains("read-only"));
    assert!(through_raw(Some(1)).unwrap().contains("outside that view"));
}

/// The finding of an unchecked launch of `body`, with `%a` at `bytes[1]` and 64 bytes of shared memory.
fn finding_in(body: &str) -> Option<String> {
    let ptx = format!(
        ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k(.param .u64 x) {{
        .reg .b32 %v; .reg .b64 %a; ld.param.u64 %a, [x]; {body} ret; }}"
    );
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let kernel = context.library(ptx).unwrap().kernel("k").unwrap();
    let mut bytes = stream.zeroed::<u8>(4).unwrap();
    let launch = Launch::new(1, 1).shared_memory(64);
    unsafe { stream.launch(&kernel, launch, (bytes.slice_mut(1..3).unwrap(),)) }.unwrap();
    let outcome = stream.synchronize();
    let report = machine.reports().pop();
    assert_eq!(outcome.is_err(), report.is_some());
    report.inspect(|report| assert_eq!(report.kind(), Kind::OutOfBounds)).map(|it| it.to_string())
}

#[test]
fn word_may_overhang_a_view_only_for_an_atomic_that_leaves_those_bytes() {
    let on_word = |code| finding_in(&format!("and.b64 %a, %a, -4; {code}"));
    assert_eq!(on_word("ld.global.u32 %v, [%a]; atom.global.cas.b32 %v, [%a], %v, 0x100;"), None);
    assert_eq!(on_word("red.global.or.b32 [%a], 0x00ffff00;"), None);
    for wrong in [
        "ld.global.u32 %v, [%a]; atom.global.cas.b32 %v, [%a], %v, 0x101;",
        "red.global.or.b32 [%a], 0x01000000;",
        "red.global.add.u32 [%a], 0x100;",
        "st.global.u32 [%a], 0;",
    ] {
        assert!(on_word(wrong).is_some(), "{wrong}");
    }
}

#[test]
fn dynamic_shared_memory_starts_at_zero_and_ends_where_the_launch_says() {
    assert_eq!(finding_in("mov.u64 %a, 60; st.shared.u32 [%a], 1;"), None);
    assert!(finding_in("mov.u64 %a, 64; st.shared.u32 [%a], 1;").is_some());
}

#[test]
fn finding_in_a_checked_kernel_has_the_names_of_its_source() {
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let slopes = context.library(kernels::FIDELITY).unwrap().checked("slopes").unwrap();
    let x = stream.zeroed::<f32>(33).unwrap();
    let mut y = stream.zeroed::<f32>(32).unwrap();
    stream.run(&slopes, Launch::new(1, 32), (&x, &mut y)).unwrap();
    stream.synchronize().unwrap_err();
    let report = machine.reports().remove(0);
    let message = report.to_string();
    assert_eq!(report.kind(), Kind::SharedRace);
    assert!(message.contains("`found`") && !message.contains('$'), "{message}");
}

#[test]
fn finding_has_the_chain_of_inlined_calls() {
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let slopes = context.library(kernels::FIDELITY).unwrap().kernel("slopes").unwrap();
    let [x, mut y] = [(); 2].map(|()| stream.zeroed::<f32>(1).unwrap());
    unsafe { stream.launch(&slopes, Launch::new(1, 1), (&x, &mut y)) }.unwrap();
    stream.synchronize().unwrap_err();

    let source = include_str!("../../kernels/fidelity.cu");
    let place = |words| {
        format!("fidelity.cu:{}", 1 + source.lines().position(|it| it.contains(words)).unwrap())
    };
    let report = machine.reports().remove(0);
    let site = report.site().unwrap();
    assert_eq!(site.source, Some(place("float element(")));
    assert_eq!(site.called_at, ["float slope(", "= slope("].map(place));
}
