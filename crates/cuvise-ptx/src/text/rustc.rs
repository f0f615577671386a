//! Mending what rustc emits and no driver takes. Lines never move.

use std::borrow::Cow;

use memchr::memmem;

use crate::Change;

/// LLVM puts this label between two debug sections, where PTX has no labels. Their data is no PTX either.
const STRAY_LABEL: &str = "\n$L__sec_end";
const IMPORT: &str = ".extern .func ";

const MEMCMP: &str = " { .reg .b64 a, b, n; .reg .b32 x, y; .reg .pred p; ld.param.b64 a, [memcmp_param_0]; \
    ld.param.b64 b, [memcmp_param_1]; ld.param.b64 n, [memcmp_param_2]; mov.b32 x, 0; \
    next: setp.eq.u64 p, n, 0; @p bra done; ld.u8 x, [a]; ld.u8 y, [b]; sub.s32 x, x, y; \
    add.u64 a, a, 1; add.u64 b, b, 1; sub.u64 n, n, 1; setp.eq.s32 p, x, 0; @p bra next; \
    done: st.param.b32 [func_retval0], x; ret; }";

pub(super) fn mend<'a>(mut text: Cow<'a, str>, changes: &mut Vec<Change>) -> Cow<'a, str> {
    if let Some(mended) = without_debug_sections(&text) {
        changes.push(Change::Cleaned { what: "removed rustc's debug sections" });
        text = mended.into();
    }
    if let Some(mended) = with_imports_defined(&text) {
        changes.push(Change::Cleaned {
            what: "defined what rustc only declares: `memcmp`, or a panic as `trap`",
        });
        text = mended.into();
    }
    text
}

fn without_debug_sections(text: &str) -> Option<String> {
    memmem::find(text.as_bytes(), STRAY_LABEL.as_bytes())?;
    let mut is_inside = false;
    let mut keep = |line: &str| {
        let mut words = line.split_whitespace();
        is_inside |= words.next() == Some(".section") && words.any(|it| it.starts_with(".debug_"));
        let is_dropped = is_inside || line.starts_with(&STRAY_LABEL[1..]);
        is_inside &= !line.contains('}');
        !is_dropped
    };
    Some(text.split_inclusive('\n').map(|line| if keep(line) { line } else { "\n" }).collect())
}

/// rustc only declares `memcmp`, and with no link-time optimisation the panics of `core` too. Each definition is
/// weak, so another input's still counts.
fn with_imports_defined(text: &str) -> Option<String> {
    let mut out = String::new();
    let mut copied = 0;
    for start in memmem::find_iter(text.as_bytes(), IMPORT) {
        let (head, _) = text[start + IMPORT.len()..].split_once(';')?;
        if let Some(body) = body_for(head).filter(|_| start >= copied) {
            out.extend([&text[copied..start], ".weak .func ", head, body]);
            copied = start + IMPORT.len() + head.len() + 1;
        }
    }
    (copied > 0).then(|| out + &text[copied..])
}

/// `head` is the declaration, from after `.func`.
fn body_for(head: &str) -> Option<&'static str> {
    let name = head.split(['(', ' ', '\n']).next()?;
    if (name.starts_with("_R") || name.starts_with("_ZN")) && name.contains("4core") {
        return (name.contains("panic") || name.contains("_fail")).then_some(" { trap; }");
    }
    ["(.param .b32 func_retval0) memcmp", "memcmp_param_2"]
        .iter()
        .all(|it| head.contains(it))
        .then_some(MEMCMP)
}
