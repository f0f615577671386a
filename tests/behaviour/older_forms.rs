//! Rewrites whose meaning involves several threads, against plain Rust. Each runs as it is written,
//! which on a new GPU is the native instruction, and as it is fitted for sm_75 under CUDA 11.0.

use cuvise::ptx::{Change, Fitter};
use cuvise::{Arch, CudaVersion, Kernel, Launch, Result, bf16};

use crate::{Rig, Test};

pub const TESTS: &[Test] = tests_of![
    contended_bf16_atomics_lose_no_update,
    reduction_covers_exactly_the_members,
    election_has_one_winner_that_all_agree_on,
];

/// A kernel with the address of its argument in `%base`, its thread's word of that at `%own`, and
/// its lane in `%lane`.
fn both_forms(rig: &Rig, body: &str) -> Result<[Kernel; 2]> {
    let ptx = format!(
        ".version 9.5\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {{
            .reg .b64 %base, %own; .reg .b32 %lane, %r<3>; .reg .b16 %h<2>; .reg .pred %p;
            ld.param.u64 %base, [p]; mov.u32 %lane, %laneid; mad.wide.u32 %own, %lane, 4, %base;
            {body}
        }}"
    );
    let older = Fitter::new(CudaVersion::new(11, 0), Arch::new(75)).fit(&ptx)?;
    assert!(older.changes().iter().any(|change| matches!(change, Change::Rewrote { .. })));
    let load = |ptx: &str| rig.context.load_ptx(ptx)?.kernel("k");
    Ok([load(&ptx)?, load(older.text())?])
}

fn run_one_warp(rig: &Rig, kernel: &Kernel, words: &[u32]) -> Result<Vec<u32>> {
    let mut words = rig.stream.to_device(words)?;
    unsafe { rig.stream.launch(kernel, Launch::new(1, 32), (&mut words,))? };
    rig.stream.to_host(&words)
}

fn contended_bf16_atomics_lose_no_update(rig: &Rig) -> Result<()> {
    let body = "mov.b16 %h0, 0x3f80; atom.add.noftz.bf16 %h1, [%base+2], %h0;
        mov.b32 %r0, 0x40003f00; red.add.noftz.bf16x2 [%base+4], %r0;";
    for kernel in both_forms(rig, body)? {
        let mut sums = rig.stream.filled(4, bf16::ONE)?;
        unsafe { rig.stream.launch(&kernel, Launch::new(3, 40), (&mut sums,))? };
        assert_eq!(rig.stream.to_host(&sums)?, [1.0, 121.0, 61.0, 241.0].map(bf16::from_f32));
    }
    Ok(())
}

/// Has only the lanes of `mask` go on, with `%r1` holding the mask and `%r0` their word.
fn only(mask: u32) -> String {
    format!(
        "ld.u32 %r0, [%own]; mov.b32 %r1, {mask:#x}; bfe.u32 %r2, %r1, %lane, 1;
         setp.eq.u32 %p, %r2, 0; @%p exit;"
    )
}

const MASKS: [u32; 6] = [u32::MAX, 0xffff, 0x7fff_ffff, 0x8421_1248, 0x0700_0000, 0x8000_0000];

fn is_member(mask: u32, lane: u32) -> bool {
    mask >> lane & 1 == 1
}

fn reduction_covers_exactly_the_members(rig: &Rig) -> Result<()> {
    let words: Vec<u32> = (0..32).map(|lane| lane * lane + 1).collect();
    for mask in MASKS {
        let body = format!("{} redux.sync.add.u32 %r0, %r0, %r1; st.u32 [%own], %r0;", only(mask));
        let members = (0..32).filter(|&lane| is_member(mask, lane));
        let sum = members.map(|lane| words[lane as usize]).sum();
        let after = |lane| if is_member(mask, lane) { sum } else { words[lane as usize] };
        let expected: Vec<_> = (0..32).map(after).collect();
        for kernel in both_forms(rig, &body)? {
            assert_eq!(run_one_warp(rig, &kernel, &words)?, expected, "{mask:#x}");
        }
    }
    Ok(())
}

fn election_has_one_winner_that_all_agree_on(rig: &Rig) -> Result<()> {
    const WON: u32 = 0x100;
    for mask in MASKS {
        let body = format!(
            "{} elect.sync %r0|%p, %r1; @%p or.b32 %r0, %r0, {WON}; st.u32 [%own], %r0;",
            only(mask)
        );
        for kernel in both_forms(rig, &body)? {
            let words = run_one_warp(rig, &kernel, &[0; 32])?;
            let winner = words.iter().position(|word| word & WON != 0).unwrap() as u32;
            let after = |lane| match is_member(mask, lane) {
                true if lane == winner => winner | WON,
                true => winner,
                false => 0,
            };
            assert_eq!(words, (0..32).map(after).collect::<Vec<_>>(), "{mask:#x}");
        }
    }
    Ok(())
}
