//! What fitting makes of things whose meaning no run can show: orderings, scopes and hints. The
//! simulator runs one order of threads, so it would not miss a fence.

use cuvise_ptx::{Change, Fitter, Policy, Refusal};

/// A driver and a GPU.
type Machine = (&'static str, &'static str);

const PASCAL: Machine = ("12.2", "sm_61");
const VOLTA: Machine = ("11.4", "sm_70");
const AMPERE: Machine = ("11.4", "sm_80");
const HOPPER: Machine = ("12.2", "sm_90");

fn fitter((driver, gpu): Machine) -> Fitter {
    Fitter::new(driver.parse().unwrap(), gpu.parse().unwrap()).policy(Policy::AllowPreVolta)
}

/// What becomes of `line`, which is the fourth of a module.
fn fit_line(machine: Machine, before: &str, line: &str, after: &str) -> Result<String, Refusal> {
    let ptx =
        format!(".version 9.5\n.target sm_100a\n.address_size 64 {before}\n{line}\n{after}\n");
    let fitted = fitter(machine).fit(&ptx)?;
    let words: Vec<_> = fitted.text().lines().nth(3).unwrap().split_whitespace().collect();
    Ok(words.join(" ").replace(" ;", ";"))
}

fn fit_statement(machine: Machine, statement: &str) -> Result<String, Refusal> {
    let head = ".entry k() { .reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 a;";
    fit_line(machine, head, statement, "}")
}

#[track_caller]
fn assert_becomes(machine: Machine, pairs: &[(&str, &str)]) {
    for (statement, expected) in pairs {
        assert_eq!(fit_statement(machine, statement).unwrap(), *expected, "{statement}");
    }
}

#[track_caller]
fn assert_refused(machine: Machine, statements: &[&str]) {
    for statement in statements {
        assert_eq!(fit_statement(machine, statement).unwrap_err().line(), Some(4), "{statement}");
    }
}

#[test]
fn ordering_before_sm_70_becomes_a_fence_on_the_side_that_it_orders() {
    assert_becomes(
        PASCAL,
        &[
            ("ld.weak.u32 r, [a];", "ld.u32 r, [a];"),
            ("ld.relaxed.gpu.u32 r, [a];", "ld.volatile.u32 r, [a];"),
            ("ld.acquire.sys.u32 r, [a];", "{ ld.volatile.u32 r, [a];membar.sys; }"),
            ("st.release.cta.u32 [a], r;", "{ membar.cta;st.volatile.u32 [a], r; }"),
            ("st.release.gpu.u32 [a], r;", "{ membar.gl;st.volatile.u32 [a], r; }"),
            ("atom.relaxed.sys.add.u32 r, [a], 1;", "atom.sys.add.u32 r, [a], 1;"),
            (
                "atom.acq_rel.sys.add.u32 r, [a], 1;",
                "{ membar.sys;atom.sys.add.u32 r, [a], 1;membar.sys; }",
            ),
            ("@p fence.sc.sys;", "@p membar.sys;"),
        ],
    );
    assert_refused(PASCAL, &["ld.mmio.relaxed.sys.u32 r, [a];", "fence.proxy.async;"]);
}

#[test]
fn ordering_or_scope_that_is_too_new_becomes_the_next_stronger_one() {
    assert_becomes(
        VOLTA,
        &[
            ("ld.acquire.cluster.u32 r, [a];", "ld.acquire.gpu.u32 r, [a];"),
            ("ld.relaxed.cluster.u32 r, [a];", "ld.relaxed.gpu.u32 r, [a];"),
            ("fence.acquire.sys;", "fence.acq_rel.sys;"),
        ],
    );
    assert_becomes(
        HOPPER,
        &[
            ("fence.release.cluster;", "fence.acq_rel.cluster;"),
            ("fence.release.sync_restrict::shared::cta.cluster;", "fence.acq_rel.cluster;"),
            (
                "mbarrier.arrive.relaxed.cluster.b64 a, [a];",
                "mbarrier.arrive.release.cluster.b64 a, [a];",
            ),
            (
                "mbarrier.try_wait.relaxed.cluster.b64 p, [a], a;",
                "mbarrier.try_wait.acquire.cluster.b64 p, [a], a;",
            ),
        ],
    );
    assert_becomes(
        ("11.8", "sm_90"),
        &[("barrier.cluster.arrive.relaxed;", "barrier.cluster.arrive;")],
    );
    assert_refused(HOPPER, &["fence.proxy.tensormap::generic.release.gpu;"]);
    assert_refused(AMPERE, &["mbarrier.arrive.release.cluster.b64 a, [a];"]);
}

#[test]
fn qualifier_is_dropped_only_where_it_is_the_default() {
    assert_becomes(
        AMPERE,
        &[
            ("mbarrier.arrive.release.cta.b64 a, [a];", "mbarrier.arrive.b64 a, [a];"),
            ("mbarrier.arrive.relaxed.cta.b64 a, [a];", "mbarrier.arrive.b64 a, [a];"),
            ("ld.acquire.cta.shared::cta.u32 r, [r];", "ld.acquire.cta.shared.u32 r, [r];"),
            ("ld.relaxed.gpu.shared::cta.u32 r, [r];", "ld.relaxed.gpu.shared.u32 r, [r];"),
        ],
    );
    assert_becomes(
        HOPPER,
        &[
            ("cvta.param::entry.u64 a, a;", "cvta.param.u64 a, a;"),
            (".param .b32 x; st.param::func.b32 [x], r;", ".param .b32 x; st.param.b32 [x], r;"),
            (
                "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [r], [a], 16, [r];",
                "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [r], [a], 16, [r];",
            ),
        ],
    );
}

#[test]
fn rule_does_not_lose_a_modifier_that_it_does_not_know() {
    assert_refused(
        PASCAL,
        &[
            "bmsk.wrap.novel.b32 r, r, r;",
            "cvt.rn.novel.f16x2.e4m3x2 r, h;",
            "cvt.rz.satfinite.e4m3x2.f32 h, r, r;",
        ],
    );
}

#[test]
fn instruction_that_is_too_new_only_with_some_operands_is_refused_only_with_those() {
    let old = ("11.0", "sm_80");
    let kept = "mbarrier.arrive.b64 a, [a];";
    assert_becomes(old, &[(kept, kept)]);
    assert_refused(old, &["mbarrier.arrive.b64 _, [a];"]);

    let blackwell = ("12.8", "sm_100");
    let kept = "st.bulk [a], a, 0;";
    assert_becomes(blackwell, &[(kept, kept)]);
    assert_refused(blackwell, &["st.bulk [a], r, 0;"]);

    let hopper = ("12.8", "sm_90");
    let kept = "tensormap.replace.tile.elemtype.b1024.b32 [a], 12;";
    assert_becomes(hopper, &[(kept, kept)]);
    assert_refused(hopper, &["tensormap.replace.tile.elemtype.b1024.b32 [a], 13;"]);
}

#[test]
fn hint_that_is_too_new_is_dropped_and_other_directives_are_refused() {
    let old = ("11.1", "sm_75");
    assert_becomes(
        old,
        &[
            (".pragma \"used_bytes_mask 0xf\"; ret;", "ret;"),
            (".pragma \"nounroll\";", ".pragma \"nounroll\";"),
            (".loc 1 2 3, function_name f, inlined_at 1 4 5", ".loc 1 2 3"),
            ("t: .callprototype _ () .abi_preserve 4;", "t: .callprototype _ ();"),
            ("griddepcontrol.wait; @p griddepcontrol.wait; ret;", "ret;"),
        ],
    );
    assert_refused(old, &[".reg .b128 wide;"]);

    let top = |line| fit_line(old, "", line, "");
    assert_eq!(top(".entry k() .maxclusterrank 8 { }").unwrap(), ".entry k() { }");
    assert_eq!(top(".pragma \"frequency 4\";").unwrap(), "");
    assert!(top(".entry k() .reqnctapercluster 2 { }").is_err());
    assert!(top(".func f(.param .b128 wide) { }").is_err());
}

#[test]
fn arguments_of_over_4352_bytes_are_refused_only_in_a_kernel_for_an_old_driver() {
    let fits = |machine, kind, bytes| {
        fit_line(machine, "", &format!("{kind} f(.param .b8 a[{bytes}]) {{ }}"), "").is_ok()
    };
    assert!(fits(AMPERE, ".entry", 4352));
    assert!(!fits(AMPERE, ".entry", 4353));
    assert!(!fits(AMPERE, ".entry", 8000));
    assert!(fits(AMPERE, ".func", 8000));
    assert!(fits(HOPPER, ".entry", 8000));
}

#[test]
fn mask_of_an_address_is_refused_wherever_it_stands_in_an_initialiser() {
    for list in ["0xff(x), 1", "1, 0xff(x)", "0xff(x), 0xff00(x)"] {
        let line = format!(".global .u8 bytes[2] = {{{list}}};");
        assert!(fit_line(("11.0", "sm_75"), ".global .u32 x;", &line, "").is_err(), "{list}");
        assert_eq!(fit_line(("11.2", "sm_75"), ".global .u32 x;", &line, "").unwrap(), line);
    }
}

#[test]
fn refusal_names_the_fix_that_suits_its_cause() {
    let refusal = |machine, header: &str, body: &str| {
        let (version, target) = header.split_once(' ').unwrap();
        let ptx =
            format!(".version {version}\n.target {target}\n.entry k() {{ .reg .b32 r; {body} }}");
        fitter(machine).fit(&ptx).unwrap_err().to_string()
    };
    let cluster = "mov.u32 r, %cluster_ctarank;";
    let product = "wgmma.fence.sync.aligned;";
    for (message, words) in [
        (refusal(AMPERE, "8.0 sm_90", cluster), "`%cluster_ctarank` needs sm_90 or later"),
        (refusal(AMPERE, "8.0 sm_90", cluster), "fix: compile the source for sm_80, or run on"),
        (refusal(PASCAL, "8.0 sm_90", cluster), "for sm_61, with CUDA 12.9 or older as later"),
        (
            refusal(("12.8", "sm_100"), "8.0 sm_90a", product),
            "fix: put it behind `#if __CUDA_ARCH__`",
        ),
        (refusal(HOPPER, "8.0 sm_90", product), "fix: compile the source again for sm_90a"),
        (
            refusal(("13.1", "sm_70"), "7.0 sm_70", ""),
            "fix: install a driver for CUDA 13.0 or older",
        ),
    ] {
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn target_that_is_lowered_only_for_the_driver_is_no_matter_for_the_policy() {
    let ptx = ".version 9.0\n.target sm_89\n.entry k() { }";
    let fitted = fitter(("11.7", "sm_89")).policy(Policy::Strict).fit(ptx).unwrap();
    assert!(matches!(fitted.changes(), [_, Change::Target { older_gpu: false, .. }]));
}

#[test]
fn report_counts_each_use_of_a_rewrite() {
    let ptx = ".version 9.0\n.target sm_75\n.entry k() { .reg .b32 r;\n\
        bmsk.wrap.b32 r, r, r;\nbmsk.wrap.b32 r, r, r; }";
    let fitted = fitter(VOLTA).fit(ptx).unwrap();
    assert!(matches!(fitted.changes(), [.., Change::Rewrote { line: 4, count: 2, .. }]));
}

#[test]
fn feature_of_one_gpu_is_refused_for_its_neighbour() {
    let product = "tcgen05.mma.cta_group::1.kind::i8 [r], a, a, r, p;";
    assert_becomes(("13.0", "sm_100"), &[(product, product)]);
    assert_refused(("13.0", "sm_103"), &[product]);
}
