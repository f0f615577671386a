//! What a library asks of the driver, and which build it takes each kernel from.

use std::thread;

use cuvise::ptx::join_builds;
use cuvise::{Arch, Context, ErrorKind, Kernel, Launch, Policy};
use cuvise_sim::{Machine, SAXPY};

const OUT_OF_MEMORY: u32 = 2;

fn context(driver: &str, gpu: &str) -> Context {
    Machine::new(driver, gpu).unwrap().context().unwrap()
}

fn loads(calls: &[&str]) -> usize {
    calls.iter().filter(|call| call.starts_with("cuModuleLoad")).count()
}

/// A build whose kernels each write its architecture, after the statements that are given for them.
fn build(arch: u16, kernels: &[(&str, &str)]) -> String {
    let kernel = |(name, extra): &(&str, &str)| {
        format!(
            ".visible .entry {name}(.param .u64 p) {{ .reg .b64 %a; .reg .b32 %r<4>; {extra}
                ld.param.u64 %a, [p]; st.u32 [%a], {arch}; }}\n"
        )
    };
    let kernels: String = kernels.iter().map(kernel).collect();
    format!(".version 9.0\n.target sm_{arch}\n.address_size 64\n.global .u32 shared;\n{kernels}")
}

fn built_for(kernel: &Kernel) -> u32 {
    let stream = kernel.module().context().stream().unwrap();
    let mut out = stream.zeroed::<u32>(1).unwrap();
    unsafe { stream.launch(kernel, Launch::new(1, 1), (&mut out,)).unwrap() };
    stream.to_host(&out).unwrap()[0]
}

/// A fatbin of entries of these kinds (1 is PTX), architectures and contents.
fn fatbin(entries: &[(u64, u64, &str)]) -> Vec<u8> {
    let entry = |&(kind, arch, text): &(u64, u64, &str)| {
        let mut payload = text.as_bytes().to_vec();
        payload.resize((payload.len() + 1).next_multiple_of(8), 0);
        let header = [64 << 32 | kind, payload.len() as u64, 0, arch << 32, 0, 0, 0, 0];
        [header.map(u64::to_le_bytes).concat(), payload].concat()
    };
    let entries: Vec<_> = entries.iter().flat_map(entry).collect();
    let header = [0x0010_0001_ba55_ed50, entries.len() as u64];
    [header.map(u64::to_le_bytes).concat(), entries].concat()
}

#[test]
fn library_is_made_from_any_kind_of_text_and_compiles_nothing() {
    let machine = Machine::default();
    let context = machine.context().unwrap();
    let saved = format!("\u{feff}{}\0", SAXPY.replace('\n', "\r\n"));
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (libraries, calls) = machine.calls(|| {
        [
            context.library(SAXPY),
            context.library(SAXPY.as_bytes()),
            context.library(saved),
            context.library(utf16),
        ]
    });
    assert_eq!(calls, [""; 0]);
    for library in libraries {
        assert_eq!(library.unwrap().kernel("saxpy").unwrap().parameter_sizes().unwrap().len(), 4);
    }
}

#[test]
fn what_is_not_ptx_is_refused_at_once() {
    let context = context("12.2", "sm_86");
    let no_ptx = fatbin(&[(8, 80, "")]);
    for (input, kind, words) in [
        (&b"__global__ void k() {}"[..], ErrorKind::InvalidCode, "CUDA C++"),
        (&SAXPY.as_bytes()[..700], ErrorKind::InvalidCode, "never closed"),
        (b"", ErrorKind::InvalidCode, "empty"),
        (&no_ptx[..40], ErrorKind::InvalidCode, "truncated"),
        (&no_ptx, ErrorKind::IncompatibleCode, "no PTX, only LTO-IR for sm_80"),
    ] {
        let error = context.library(input).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert_eq!(context.linker().library().unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn kernel_is_compiled_once_however_many_threads_ask() {
    let machine = Machine::default();
    let library = machine.context().unwrap().library(kernels::SHARING).unwrap();
    let ((), calls) = machine.calls(|| {
        thread::scope(|scope| {
            for name in ["count", "read_count", "greet_once"].repeat(4) {
                scope.spawn(|| library.clone().kernel(name).unwrap());
            }
        });
        library.prepare(["count", "greet_once", "count"]).unwrap();
    });
    assert_eq!(loads(&calls), 2);
}

#[test]
fn prepare_does_the_rest_when_one_name_fails() {
    let machine = Machine::default();
    let library = machine.context().unwrap().library(kernels::SHARING).unwrap();
    assert_eq!(library.prepare(["nothing", "count"]).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(machine.calls(|| library.kernel("count").unwrap()).1, [""; 0]);
}

#[test]
fn refusal_is_remembered_and_a_passing_failure_is_not() {
    let machine = Machine::default();
    let ptx = build(75, &[("good", ""), ("bad", "frobnicate;")]);
    let library = machine.context().unwrap().library(ptx).unwrap();
    library.kernel("bad").unwrap_err();
    assert_eq!(loads(&machine.calls(|| library.kernel("bad").unwrap_err()).1), 0);

    // A load is tried again once by itself, after caches are emptied.
    machine.fail("cuModuleLoadDataEx", OUT_OF_MEMORY);
    machine.fail("cuModuleLoadDataEx", OUT_OF_MEMORY);
    assert_eq!(library.kernel("good").unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(built_for(&library.kernel("good").unwrap()), 75);
}

#[test]
fn policy_and_name_come_from_the_linker() {
    let context = context("12.2", "sm_75");
    let linker = || context.linker().ptx(build(80, &[("k", "")])).named("new.ptx");
    let kernel = linker().library().unwrap().kernel("k").unwrap();
    assert!(kernel.module().report().to_string().contains("new.ptx: .target sm_80 -> sm_75"));
    let strict = linker().policy(Policy::Strict).library().unwrap();
    assert_eq!(strict.kernel("k").unwrap_err().kind(), ErrorKind::IncompatibleCode);
}

/// `common` is in all three builds, but needs CUDA 12 in the newest. `ampere` is in two.
fn three_builds() -> [String; 3] {
    let mma = "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 \
               {%r0,%r1}, {%r0,%r1,%r2,%r3}, {%r0,%r1}, {%r0,%r1};";
    let unused = |statement| format!("bra over; {statement} over:");
    [
        build(60, &[("common", "")]),
        build(90, &[("common", &unused("fence.proxy.async;")), ("ampere", &unused(mma))]),
        build(80, &[("common", ""), ("ampere", &unused(mma))]),
    ]
}

#[test]
fn all_kernels_come_from_the_best_build_that_fits() {
    let builds = three_builds();
    let entries = [(1, 60, &builds[0][..]), (1, 90, &builds[1]), (1, 80, &builds[2])];
    for input in [join_builds(&builds).into_bytes(), fatbin(&entries)] {
        for (driver, gpu, common, ampere) in [
            ("12.2", "sm_61", 60, None),
            ("12.2", "sm_75", 60, None),
            ("12.2", "sm_80", 80, Some(80)),
            ("12.2", "sm_89", 80, Some(80)),
            ("12.2", "sm_90", 90, Some(90)),
            ("11.8", "sm_90", 80, Some(80)),
        ] {
            let library = context(driver, gpu).library(&input).unwrap();
            assert_eq!(library.signatures().len(), 2);
            assert_eq!(built_for(&library.kernel("common").unwrap()), common, "{driver} {gpu}");
            let expected = ampere.ok_or(ErrorKind::IncompatibleCode);
            let actual = library.kernel("ampere").map(|it| built_for(&it)).map_err(|it| it.kind());
            assert_eq!(actual, expected, "{driver} {gpu}");
        }
    }
}

#[test]
fn whole_module_is_the_best_build_that_fits_whole() {
    for (driver, gpu, expected) in
        [("12.2", "sm_75", 60), ("12.2", "sm_90", 90), ("11.8", "sm_90", 80)]
    {
        let module = context(driver, gpu).load_ptx(join_builds(three_builds())).unwrap();
        assert_eq!(built_for(&module.kernel("common").unwrap()), expected);
    }
}

#[test]
fn kernel_that_fails_in_the_chosen_build_says_how_to_choose_another() {
    let stack = ".reg .b64 top; stacksave.u64 top;";
    let builds = join_builds([
        build(75, &[("fine", ""), ("refused", ""), ("uncheckable", ""), ("dropped", "")]),
        build(80, &[("fine", ""), ("refused", "frobnicate;"), ("uncheckable", stack)]),
    ]);
    let context = context("12.2", "sm_86");
    let library = context.library(&builds).unwrap();
    let errors = [
        library.kernel("refused").unwrap_err(),
        library.checked("uncheckable").unwrap_err(),
        library.kernel("dropped").unwrap_err(),
    ];
    for error in errors {
        assert!(error.to_string().contains("come from its build for sm_80"), "{error}");
        assert!(error.fix().contains("build for sm_75, with `Linker::build_for`"), "{error}");
    }
    assert_eq!(["fine", "uncheckable"].map(|it| built_for(&library.kernel(it).unwrap())), [80; 2]);

    let older = context.linker().ptx(&builds).build_for(Arch::new(75)).library().unwrap();
    older.checked("uncheckable").unwrap();
    assert_eq!(
        ["fine", "refused", "dropped"].map(|it| built_for(&older.kernel(it).unwrap())),
        [75; 3]
    );
}

#[test]
fn each_source_has_a_build_of_its_own() {
    let first = join_builds([build(80, &[("a", "")]), build(90, &[("a", "fence.proxy.async;")])]);
    let second = join_builds([build(75, &[("b", "")]), build(90, &[("b", "")])]);
    let context = context("11.8", "sm_90");
    let linker = || context.linker().ptx(&first).ptx(&second);
    for (linker, expected) in [(linker(), [80, 90]), (linker().build_for(Arch::new(75)), [80, 75])]
    {
        let library = linker.library().unwrap();
        assert_eq!(["a", "b"].map(|name| built_for(&library.kernel(name).unwrap())), expected);
    }
}

#[test]
fn plain_build_can_be_chosen_over_one_with_a_suffix() {
    let exact = build(90, &[("a", "frobnicate;")]).replace("sm_90", "sm_90a");
    let builds = join_builds([build(90, &[("a", "")]), exact]);
    let context = context("12.2", "sm_90");
    let error = context.library(&builds).unwrap().kernel("a").unwrap_err();
    assert!(error.fix().contains("build for sm_90, with `Linker::build_for`"), "{error}");

    let library = |arch| context.linker().ptx(&builds).build_for(Arch::new(arch)).library();
    library(90).unwrap().kernel("a").unwrap();
    assert!(library(80).unwrap_err().to_string().contains("no input has a build for sm_80"));
}

#[test]
fn kernel_far_down_a_file_keeps_its_line_numbers() {
    let gap = "\n".repeat(5000);
    let kernel = |name: &str, statement: &str| {
        format!(
            "{gap}.visible .entry {name}(.param .u64 p) {{ .reg .b64 %a; ld.param.u64 %a, [p];\n{statement}\n}}"
        )
    };
    let statements = [
        ("damaged", "frobnicate;"),
        ("unfit", "fence.proxy.async;"),
        ("uncheckable", "alloca.u64 %a, 8;"),
        ("overruns", "st.u32 [%a+4], 1;"),
    ];
    let kernels: String =
        statements.iter().map(|(name, statement)| kernel(name, statement)).collect();
    let ptx = format!(".version 9.0\n.target sm_80\n.address_size 64{kernels}");
    let machine = Machine::new("12.2", "sm_86").unwrap();
    let context = machine.context().unwrap();
    let stream = context.stream().unwrap();
    let library = context.library(&ptx).unwrap();
    let mut x = stream.zeroed::<u32>(1).unwrap();
    let one = Launch::new(1, 1);
    stream.run(&library.checked("overruns").unwrap(), one, (&mut x,)).unwrap();
    let violation = stream.synchronize().unwrap_err();
    unsafe { stream.launch(&library.kernel("overruns").unwrap(), one, (&mut x,)).unwrap() };
    let errors = [
        (0, library.kernel("damaged").unwrap_err()),
        (1, library.kernel("unfit").unwrap_err()),
        (2, library.checked("uncheckable").unwrap_err()),
        (3, violation),
    ];
    let finding = (3, stream.synchronize().unwrap_err());
    for (index, error) in errors.into_iter().chain([finding]) {
        let line = 1 + ptx.lines().position(|line| line == statements[index].1).unwrap();
        assert!(error.to_string().contains(&format!("line {line}")), "{line}: {error}");
    }
}

#[test]
fn load_that_the_driver_refuses_during_a_recording_says_to_get_the_kernel_first() {
    const CAPTURE_UNSUPPORTED: u32 = 900;
    for function in ["cuModuleLoadDataEx", "cuModuleGetFunction"] {
        let machine = Machine::new("12.2", "sm_86").unwrap();
        let context = machine.context().unwrap();
        let library = context.library(kernels::SAXPY).unwrap();
        machine.fail(function, CAPTURE_UNSUPPORTED);
        let error = context.record(|_| library.checked("saxpy")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidState);
        assert!(error.fix().contains("get the kernel before `record`"), "{error}");
        library.checked("saxpy").unwrap();
    }
}

#[test]
fn kernels_that_share_a_variable_come_from_one_build() {
    let touch = "red.global.add.u32 [shared], 1;";
    let too_new = &format!("{touch} fence.proxy.async;")[..];
    let builds = join_builds([
        build(80, &[("a", touch), ("b", touch), ("alone", "")]),
        build(90, &[("a", touch), ("b", too_new), ("alone", "")]),
    ]);
    for order in [["a", "b", "alone"], ["b", "a", "alone"]] {
        let context = context("11.8", "sm_90");
        let library = context.library(&builds).unwrap();
        assert_eq!(order.map(|name| built_for(&library.kernel(name).unwrap())), [80; 3]);
        let module = library.kernel("a").unwrap().module().clone();
        assert_eq!(context.stream().unwrap().read_global::<u32>(&module, "shared").unwrap(), [2]);
    }

    let apart = join_builds([build(75, &[("old", touch)]), build(80, &[("new", touch)])]);
    let error = context("12.2", "sm_86").library(apart).unwrap().kernel("old").unwrap_err();
    assert!(error.to_string().contains("the build for sm_80 does not have it"), "{error}");
}

#[test]
fn missing_kernel_of_an_old_build_points_to_the_architecture() {
    let context = context("12.2", "sm_80");
    let ptx = build(60, &[("common", "")]);
    let from_library = context.library(&ptx).unwrap().kernel("ampere");
    for error in [from_library, context.load_ptx(&ptx).unwrap().kernel("ampere")] {
        assert!(error.unwrap_err().fix().contains("build for sm_80 as well as for sm_60"));
    }
    let current = context.library(build(80, &[("common", "")])).unwrap();
    assert!(!current.kernel("ampere").unwrap_err().fix().contains("__CUDA_ARCH__"));
}

#[test]
fn each_fatbin_of_a_section_is_a_source_with_its_own_variables() {
    let touch = "red.global.add.u32 [shared], 1;";
    let section = [
        fatbin(&[(1, 75, &build(75, &[("one", touch)]))]),
        vec![0; 8],
        fatbin(&[(8, 80, "")]),
        fatbin(&[(1, 80, &build(80, &[("two", touch)]))]),
    ];
    let beside = fatbin(&[(1, 75, &build(75, &[])), (2, 75, ""), (2, 90, "")]);
    let error = context("12.2", "sm_90").library(beside).unwrap().kernel("newer").unwrap_err();
    assert!(error.to_string().contains("no PTX of its machine code for sm_90\n"), "{error}");

    let library = context("12.2", "sm_86").library(section.concat()).unwrap();
    assert_eq!(["one", "two"].map(|name| built_for(&library.kernel(name).unwrap())), [75, 80]);
    let error = library.kernel("three").unwrap_err().to_string();
    assert!(error.contains("(fatbin 2) has no PTX, only LTO-IR for sm_80"), "{error}");
}
