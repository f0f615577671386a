//! Files that are easy to fit wrongly, or to refuse needlessly.

use cuvise::ptx::{Fitter, Outline, RefusalKind};
use cuvise::{Launch, Pod, PtxVersion, bf16, f16};
use cuvise_sim::Machine;

fn fitter(driver: &str, gpu: &str) -> Fitter {
    Fitter::new(driver.parse().unwrap(), gpu.parse().unwrap())
}

/// Loads the whole module, and runs one of its kernels on `data` in one block.
fn run<T: Pod + Send + Sync>(
    machine: &str,
    ptx: &str,
    kernel: &str,
    threads: u32,
    data: &[T],
) -> Vec<T> {
    let context = machine.parse::<Machine>().unwrap().context().unwrap();
    let stream = context.stream().unwrap();
    let kernel = context.load_ptx(ptx).unwrap().kernel(kernel).unwrap();
    let mut data = stream.to_device(data).unwrap();
    unsafe { stream.launch(&kernel, Launch::new(1, threads), (&mut data,)).unwrap() };
    stream.to_host(&data).unwrap()
}

#[test]
fn parameter_space_keeps_its_qualifier_unless_that_is_the_default_there() {
    let ptx = include_str!("../data/fit/param_entry_in_func.ptx");
    let refusal = fitter("12.2", "sm_80").fit(ptx).unwrap_err();
    assert_eq!(refusal.construct(), Some("ld.param::entry.u32"));
    assert_eq!((refusal.line(), refusal.needs()), (Some(9), Some(PtxVersion::new(8, 3))));
    assert!(fitter("12.3", "sm_80").fit(ptx).unwrap().changes().is_empty());

    for (function, load, fits) in [
        (".entry", "ld.param::entry.u64 %a, [p]", true),
        (".entry", "ld.param::entry.u64 %a, [%a]", true),
        (".entry", ".param .b64 q; ld.param::func.u64 %a, [q]", true),
        (".entry", "ld.param::func.u64 %a, [%a]", false),
        (".func", "ld.param::func.u64 %a, [p]", true),
        (".func", "ld.param::func.u64 %a, [%a]", true),
        (".func", "ld.param::entry.v2.u32 {_, _}, [%a+8]", false),
    ] {
        let ptx = format!(
            ".version 8.3\n.target sm_80\n{function} f(.param .u64 p) {{ .reg .b64 %a; {load}; }}"
        );
        assert_eq!(fitter("12.2", "sm_80").fit(&ptx).is_ok(), fits, "{function} {load}");
    }
}

#[test]
fn newer_modifier_of_an_old_instruction_is_refused_with_its_version() {
    let ptx = include_str!("../data/fit/ignore_oob.ptx");
    for driver in ["12.2", "13.0", "13.1"] {
        let refusal = fitter(driver, "sm_90").fit(ptx).unwrap_err();
        assert_eq!(refusal.kind(), RefusalKind::NeedsNewerDriver);
        assert_eq!((refusal.line(), refusal.needs()), (Some(11), Some(PtxVersion::new(9, 2))));
    }
    assert!(fitter("13.2", "sm_90").fit(ptx).is_ok());
}

#[test]
fn module_with_fp8_loads_whole_where_that_is_not_native() {
    let ptx = include_str!("../data/fit/fp8_module.ptx");
    // 1.5 and -448 as e4m3, then 0.3, which is nearest to 0.3125.
    let input = [0xfe3c, 0.3f32.to_bits()];
    let halves = [1.5, -448.0].map(|value| u32::from(f16::from_f32(value).to_bits()));
    for machine in ["driver=11.8,gpu=sm_89", "driver=12.2,gpu=sm_86", "driver=12.2,gpu=sm_89"] {
        assert_eq!(run(machine, ptx, "fine", 1, &input), input);
        let [widened, narrowed] = run(machine, ptx, "fp8", 1, &input)[..] else { unreachable!() };
        assert_eq!((widened, narrowed & 0xffff), (halves[1] << 16 | halves[0], 0x2a2a));
    }
}

#[test]
fn module_with_a_bf16_atomic_loads_whole_below_sm_90() {
    let ptx = include_str!("../data/fit/atom_bf16.ptx");
    for machine in ["driver=12.2,gpu=sm_86", "driver=11.0,gpu=sm_75"] {
        assert_eq!(run(machine, ptx, "fine", 1, &[bf16::ONE]), [bf16::ONE]);
        assert_eq!(run(machine, ptx, "add", 100, &[bf16::ONE]), [bf16::from_f32(101.0)]);
    }
}

#[test]
fn rewritten_bf16_rounds_after_each_step() {
    let ptx = include_str!("../data/fit/bf16_contraction.ptx");
    let x = bf16::from_f32(1.0 + 1.0 / 128.0);
    let minus_rounded_square = -(x * x);
    let input = [x, x, minus_rounded_square, bf16::ZERO];
    // Fused, this would leave the 2^-14 that rounding the product loses.
    assert_eq!(run("driver=12.2,gpu=sm_80", ptx, "m", 1, &input)[0], bf16::ZERO);
    assert_eq!(run("driver=12.2,gpu=sm_75", ptx, "k", 1, &[-x; 3]), [-x, x, x]);
}

#[test]
fn offsets_of_ptx_are_those_of_the_text() {
    let outline = Outline::parse(include_str!("../data/fit/align128.ptx")).unwrap();
    let parameters = outline.kernels()[0].parameters().unwrap();
    let layout: Vec<_> = parameters.iter().map(|it| (it.offset(), it.size())).collect();
    assert_eq!(layout, [(0, 4), (128, 128)]);
}

#[test]
fn construct_that_an_old_assembler_lacks_is_rewritten_under_an_unchanged_header() {
    let ptx = ".version 7.1\n.target sm_80\n.entry k() {
        .reg .b16 %h; .reg .f32 %f; cvt.f32.bf16 %f, %h;
    }";
    for (driver, is_rewritten) in [("11.1", true), ("11.4", true), ("11.6", true), ("11.7", false)]
    {
        let fitted = fitter(driver, "sm_80").fit(ptx).unwrap();
        assert_eq!(fitted.text().contains("cvt.f32.bf16"), !is_rewritten, "{driver}");
    }
}

#[test]
fn register_counts_by_its_declaration_and_not_by_its_name() {
    let fit = |body: &str| {
        let ptx = format!(".version 9.0\n.target sm_90\n.entry k() {{ .reg .b64 a; {body}; }}");
        fitter("12.2", "sm_75").fit(&ptx).map(|fitted| fitted.text().to_owned())
    };
    let copy = "cp.async.ca.shared.global [a], [a], 8";
    assert!(fit(&format!(".reg .pred %r1; {copy}, %r1")).unwrap().contains("0, 8, %r1"));
    assert!(!fit(&format!(".reg .u32 %p1; {copy}, %p1")).unwrap().contains("selp"));
    assert!(fit(".reg .b32 %cluster_ctarank, r; mov.u32 r, %cluster_ctarank").is_ok());
    assert!(fit(".reg .b32 r; mov.u32 r, %cluster_ctarank").is_err());
}

#[test]
fn new_form_is_found_however_it_is_laid_out() {
    let fit = |body: &str| {
        let ptx = format!(
            ".version 9.0\n.target sm_90\n.entry k() {{ .reg .b16 h; .reg .b64 a; {body}; }}"
        );
        fitter("11.8", "sm_80").fit(&ptx).map(|fitted| fitted.text().to_owned())
    };
    for add in ["add .bf16", "add/* a.b */.bf16", "add.rn // note\n.bf16"] {
        assert!(fit(&format!("{add} h, h, h")).unwrap().contains("fma.rn.bf16"), "{add}");
    }
    assert!(fit("ld.global.u64 a, [a].unified").is_err());
    assert!(fit(".reg .v2 .b16 v; red.global.add.noftz.v2.f16 [a], v").is_err());
}

#[test]
fn forms_of_data_that_old_assemblers_lack_are_worked_out_or_dropped() {
    let ptx = ".version 9.0\n.target sm_75, debug\n.global .u8 b[2] = {0xff00(1000 + 546), 1};
        .entry k() { start: ret; end: }\n.section .debug_info { .b32 end-start }\n";
    let fitted = fitter("11.2", "sm_75").fit(ptx).unwrap();
    let words: Vec<_> = fitted.text().split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        ".version 7.2 .target sm_75 .global .u8 b[2] = {6, 1}; .entry k() { start: ret; end: }"
    );
    assert_eq!(fitter("11.8", "sm_75").fit(ptx).unwrap().changes().len(), 1);
}
