//! The text that linking gives. What its kernels do is tested with the library.

use cuvise_ptx::internal::cut::{Index, groups};

fn module(text: &str) -> String {
    format!(".version 7.0\n.target sm_70\n.address_size 64\n{text}")
}

fn groups_of(texts: &[&str]) -> Vec<Vec<usize>> {
    let modules: Vec<_> = texts.iter().map(|text| module(text)).collect();
    groups(&Vec::from_iter(modules.iter().map(|text| ("input", &text[..]))), &[]).unwrap()
}

#[test]
fn only_modules_that_need_each_other_are_linked() {
    let [uses_f, has_f] = [".extern .func f();", ".visible .func f() { ret; }"];
    let [weak_f, weak_n] = [".weak .func f() { ret; }", ".weak .global .u32 n;"];
    assert_eq!(groups_of(&[uses_f, weak_n, "", has_f, weak_n]), [[0, 3], [1, 4]]);
    assert_eq!(groups_of(&[weak_f, has_f]), [[0, 1]]);
    for alone in [uses_f, has_f, weak_f, ".visible .global .u32 n;", ".extern .shared .b8 tile[];"]
    {
        assert!(groups_of(&[alone, alone]).is_empty(), "{alone}");
    }
}

#[test]
fn series_of_variables_is_respelled_with_its_members() {
    let a = module(
        ".global .u32 g<2>; .extern .func f(); .entry k() { st.global.u32 [g1], 1; call f; }",
    );
    let b = module(".global .u32 g<2>; .visible .func f() { st.global.u32 [g1], 2; }");
    let text = Index::linking(&[("a", &a), ("b", &b)]).unwrap().cut(&["k"]);
    for wanted in ["input1$g<2>", "[input1$g1], 1", "input2$g<2>", "[input2$g1], 2"] {
        assert!(text.contains(wanted), "{text}");
    }
}
