//! What a parameter is taken for, by its declaration and its uses.

use cuvise_ptx::internal::check::Kind;

use crate::check_module;

#[test]
fn kind_is_what_the_declaration_and_the_uses_agree_on() {
    for (ty, uses, kind) in [
        ("f32", "", Kind::Float),
        ("b32", "add.f32 x, x, x;", Kind::Float),
        ("b32", "", Kind::Unknown),
        ("b32", "add.u32 x, x, 1;", Kind::Integer),
        ("u32", "", Kind::Integer),
        ("u32", "add.f32 x, x, x;", Kind::Unknown),
        ("b32", "add.f32 r, x, x; add.u32 r, x, 1;", Kind::Unknown),
        ("b16", "add.u16 x, x, 1;", Kind::Unknown),
        ("u64", "st.u32 [x], 1;", Kind::Pointer),
        ("u64", "setp.eq.u64 p, x, 0;", Kind::NotFloat),
        ("u64", "add.u64 x, x, 8;", Kind::NotFloat),
        ("u64", "mad.lo.u64 x, 2, 3, x;", Kind::NotFloat),
        ("u64", ".reg .b64 y; mov.u64 y, 5; setp.lt.u64 p, x, y;", Kind::Integer),
        ("u64", "mul.lo.u64 x, x, 3;", Kind::Integer),
    ] {
        let bits = &ty[1..];
        let ptx = format!(
            ".version 8.8\n.target sm_90\n.address_size 64\n.entry k(.param .{ty} a) {{
             .reg .pred p; .reg .b32 r; .reg .b{bits} x; ld.param.b{bits} x, [a]; {uses} }}"
        );
        assert_eq!(check_module(&ptx).unwrap().plan.kinds, [kind], "{ty} {uses}");
    }
}
