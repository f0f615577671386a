//! Planted bugs, which the simulator must find, and their correct twins, which it must pass.

use cuvise::{Context, ErrorKind, Launch, Result};
use cuvise_sim::Kind::{self, *};
use cuvise_sim::Machine;

use super::host::Host;
use super::kernel;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ArchFrom(80))]
    correct_twins_pass,
    each_mistake_is_found_and_the_error_carries_it,
    each_switch_turns_off_its_own_check_and_no_other,
    with_warnings_a_program_outlives_every_mistake_and_hears_of_each_once,
    only_the_used_part_of_a_widened_load_must_be_in_bounds,
    global_access_reaches_no_other_space,
];

const PTX: &str = include_str!("kernels/mistakes.ptx");

struct Mistake {
    name: &'static str,
    kind: Kind,
    /// Part of the report.
    words: &'static str,
    /// The first word of what the twin computes.
    answer: u32,
}

const fn mistake(name: &'static str, kind: Kind, words: &'static str, answer: u32) -> Mistake {
    Mistake { name, kind, words, answer }
}

const MISTAKES: &[Mistake] = &[
    mistake("sum", GlobalRace, "races with the read by thread 31", 256 * 257 / 2),
    mistake("sum_of_blocks", GlobalRace, "the write by another block", 4),
    mistake("reverse", GlobalRace, "races with the read by thread 31", 1063),
    mistake("neighbour_in_warp", GlobalRace, "races with the write by thread 1", 1001),
    mistake("blur_in_place", GlobalRace, "the read by another block", 64),
    mistake("flag", GlobalRace, "races with the write by thread 0", 1),
    mistake("flag_of_blocks", GlobalRace, "the write by another block", 1),
    mistake("narrow_scope", GlobalRace, "block-scoped atomic access", 256),
    mistake("bytes_side_by_side", GlobalRace, "write of 1 bytes at offset 0", 0x0403_0201),
    mistake("last_block_without_fence", GlobalRace, "the write by another block", 388),
    mistake("last_block_with_narrow_fence", GlobalRace, "the write by another block", 388),
    mistake("spinlock", GlobalRace, "races with the write by thread", 256),
    mistake("message", GlobalRace, "the write by another block", 7),
    mistake("grid_barrier", GlobalRace, "of block [", 1255),
    mistake("shared_sum", SharedRace, "of shared `sum`", 64),
    mistake("shared_flag", SharedRace, "races with the write by thread 0", 1),
    mistake("barrier_in_branch", DivergentBarrier, "thread 0 is at the one on PTX line", 63),
    mistake("barrier_by_warp", DivergentBarrier, "thread 0 is at the one on PTX line", 1),
    mistake("shuffle_after_exit", Uninitialised, "which takes no part in it", 20),
    mistake("undefined_sum", Uninitialised, "a result that is stored depends on that", 1),
    mistake("undefined_branch", Uninitialised, "a branch depends on that", 4),
    mistake("undefined_address", Uninitialised, "an address depends on that", 0),
    mistake("undefined_copy", Uninitialised, "That value is downloaded", 0),
    mistake("undefined_counter", Uninitialised, "an atomic depends on that", 1),
    mistake("undefined_local", Uninitialised, "of local memory, which nothing has written", 2),
    mistake("copy_without_wait", Uninitialised, "before the asynchronous copy", 64),
];

/// Runs four blocks of 64 threads, and gives the first word of the result.
fn run(context: &Context, name: &str, bug: bool) -> Result<u32> {
    let stream = context.stream()?;
    let mut x = stream.to_device(&Vec::from_iter(0..256u32))?;
    let mut y = stream.zeroed::<u32>(256)?;
    let launch = Launch::new(4, 64);
    let launch = if name == "grid_barrier" { launch.cooperative() } else { launch };
    unsafe { stream.launch(&kernel(context, PTX, name), launch, (&mut x, &mut y, bug))? };
    Ok(stream.to_host(&y)?[0])
}

fn machine(settings: &str) -> Machine {
    format!("driver=13.5,{settings}").parse().unwrap()
}

fn correct_twins_pass() {
    let host = Host::new("driver=13.5");
    for Mistake { name, answer, .. } in MISTAKES {
        assert_eq!(run(&host.context, name, false).unwrap(), *answer, "{name}");
    }
    host.finish();
}

fn each_mistake_is_found_and_the_error_carries_it() {
    for Mistake { name, kind, words, .. } in MISTAKES {
        let machine = machine("");
        let Err(error) = run(&machine.context().unwrap(), name, true) else {
            panic!("{name} passed")
        };
        let [report] = &machine.reports()[..] else { panic!("{name}: {:?}", machine.reports()) };
        assert!(report.kind() == *kind && report.to_string().contains(words), "{name}: {report}");
        let site = report.site().unwrap();
        assert!(site.kernel == *name && site.source.is_some(), "{report}");
        assert_eq!(error.kind(), ErrorKind::Fault);
        assert!(
            error.to_string().contains(words) && !error.fix().contains("cuvise-sim"),
            "{error}"
        );
    }
}

fn each_switch_turns_off_its_own_check_and_no_other() {
    let silences = |switch, it: &Mistake| match switch {
        "races" => matches!(it.kind, GlobalRace | SharedRace),
        "global_races" => it.kind == GlobalRace,
        "barriers" => it.kind == DivergentBarrier,
        "shuffles" => it.name == "shuffle_after_exit",
        _ => it.kind == Uninitialised,
    };
    for switch in ["races", "global_races", "barriers", "shuffles", "uninitialised"] {
        for mistake in MISTAKES {
            let context = machine(&format!("{switch}=off")).context().unwrap();
            let passes = run(&context, mistake.name, true).is_ok();
            assert_eq!(passes, silences(switch, mistake), "{} with {switch}=off", mistake.name);
        }
    }
}

fn with_warnings_a_program_outlives_every_mistake_and_hears_of_each_once() {
    let machine = machine("findings=warn");
    let context = machine.context().unwrap();
    for Mistake { name, kind, .. } in MISTAKES {
        let before = machine.reports().len();
        run(&context, name, true).unwrap();
        let reports = machine.reports();
        assert_eq!(reports[before].kind(), *kind, "{name}");
        run(&context, name, true).unwrap();
        assert_eq!(machine.reports(), reports, "{name}");
    }
    drop(context);
    assert_eq!(machine.finish().unwrap_err().kind(), GlobalRace);
}

fn only_the_used_part_of_a_widened_load_must_be_in_bounds() {
    let body = PTX.split_once(".entry widened_load").unwrap().1;
    assert!(body.contains("ld.shared.v4"), "the compiler no longer widens this load");
    for (bytes, is_enough) in [(28, true), (24, false)] {
        let context = machine("").context().unwrap();
        let stream = context.stream().unwrap();
        let mut y = stream.zeroed::<u32>(1).unwrap();
        let launch = Launch::new(1, 1).shared_memory(bytes);
        unsafe { stream.launch(&kernel(&context, PTX, "widened_load"), launch, (&mut y, 5)) }
            .unwrap();
        assert_eq!(stream.to_host(&y).ok(), is_enough.then(|| vec![19]));
    }
}

fn global_access_reaches_no_other_space() {
    for (space, store) in [("local", "st"), ("local", "st.global"), ("shared", "st.global")] {
        let ptx = format!(
            ".version 8.0 .target sm_80 .address_size 64 .visible .entry k() {{ .{space} .b32 own; \
             .reg .b64 %a; cvta.{space}.u64 %a, own; {store}.b32 [%a], 1; ret; }}"
        );
        let context = machine("").context().unwrap();
        let stream = context.stream().unwrap();
        let launched =
            unsafe { stream.launch(&kernel(&context, &ptx, "k"), Launch::new(1, 1), ()) };
        assert_eq!(launched.and_then(|()| stream.synchronize()).is_ok(), store == "st", "{ptx}");
    }
}
