//! Single instructions, against answers that were worked out from the manual.

use cuvise::Launch;

use super::host::Host;
use super::kernel;
use super::trials::{Need, Test, tests_of};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ArchFrom(80))]
    those_of_sm_80_give_what_the_manual_says,
    #[needs(Need::ArchFrom(90))]
    those_of_sm_90_give_what_the_manual_says,
    each_section_has_a_test,
];

/// A line has a result, three inputs and PTX, with `|` between the first five. The PTX gets the
/// inputs in `%a`, `%b` and `%c` and its lane in `%lane`, and lane 5 must leave the result in `%r`.
const CASES: &str = include_str!("instructions.txt");

fn word(text: &str) -> u32 {
    let text = text.trim();
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).unwrap(),
        None if text.contains('.') => text.parse::<f32>().unwrap().to_bits(),
        None => text.parse::<i64>().unwrap() as u32,
    }
}

fn module(body: &str, arch: u16) -> String {
    format!(
        ".version 8.0 .target sm_{arch} .address_size 64
        .visible .entry k(.param .u64 out, .param .u32 a, .param .u32 b, .param .u32 c) {{
            .reg .b32 %a, %b, %c, %r, %lane, %t<4>; .reg .b64 %d<3>; .reg .b16 %h<4>; .reg .pred %p, %q;
            .shared .align 16 .b8 s[512];
            ld.param.u32 %a, [a]; ld.param.u32 %b, [b]; ld.param.u32 %c, [c]; mov.u32 %lane, %laneid;
            {body}
            ld.param.u64 %d0, [out]; setp.eq.u32 %p, %lane, 5; @%p st.u32 [%d0], %r; ret;
        }}"
    )
}

fn those_of_sm_80_give_what_the_manual_says() {
    check_section(80);
}

fn those_of_sm_90_give_what_the_manual_says() {
    check_section(90);
}

fn each_section_has_a_test() {
    assert!(CASES.lines().filter(|line| line.starts_with("sm_")).eq(["sm_80", "sm_90"]));
}

/// Runs the cases that follow the line `sm_ARCH`.
fn check_section(arch: u16) {
    let ptxas = std::env::var("CUVISE_PTXAS").map(|path| format!("ptxas={path}"));
    let host = Host::new(&format!("gpu=h100,{}", ptxas.unwrap_or_default()));
    let stream = host.context.stream().unwrap();
    let mut out = stream.zeroed::<u32>(1).unwrap();
    let heading = format!("sm_{arch}");
    let section = CASES.lines().skip_while(|line| *line != heading).skip(1);
    let section = section.take_while(|line| !line.starts_with("sm_"));
    let cases = Vec::from_iter(section.filter(|line| !line.is_empty() && !line.starts_with('#')));
    assert!(!cases.is_empty());
    let mut wrong = Vec::new();
    for line in cases {
        let fields: Vec<_> = line.splitn(5, '|').collect();
        let [expected, a, b, c] = [0, 1, 2, 3].map(|index| word(fields[index]));
        let kernel = kernel(&host.context, &module(fields[4], arch), "k");
        unsafe { stream.launch(&kernel, Launch::new(1, 32), (&mut out, a, b, c)) }.unwrap();
        let actual = stream.to_host(&out).unwrap_or_else(|error| panic!("{line}\n{error}"))[0];
        if actual != expected {
            wrong.push(format!("{actual:#x} from {line}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
