//! Writing a Rust type for each kernel, whose arguments are those of its C++ signature.

use std::collections::BTreeSet;

use super::signature::Declaration;

const TEMPLATE: &str = include_str!("launcher.rs.in");

/// The most arguments that a tuple may have.
const MAX_TUPLE: usize = 24;

/// A type of number, by its names.
struct Number {
    cpp: &'static str,
    rust: &'static str,
    /// What the names of its vectors start with.
    vector: &'static str,
}

const NUMBERS: [Number; 15] = [
    Number { cpp: "signed char", rust: "i8", vector: "char" },
    Number { cpp: "unsigned char", rust: "u8", vector: "uchar" },
    Number { cpp: "short", rust: "i16", vector: "short" },
    Number { cpp: "unsigned short", rust: "u16", vector: "ushort" },
    Number { cpp: "int", rust: "i32", vector: "int" },
    Number { cpp: "unsigned int", rust: "u32", vector: "uint" },
    Number { cpp: "long", rust: "i64", vector: "long" },
    Number { cpp: "unsigned long", rust: "u64", vector: "ulong" },
    Number { cpp: "long long", rust: "i64", vector: "longlong" },
    Number { cpp: "unsigned long long", rust: "u64", vector: "ulonglong" },
    Number { cpp: "float", rust: "f32", vector: "float" },
    Number { cpp: "double", rust: "f64", vector: "double" },
    Number { cpp: "__half", rust: "::cuvise::f16", vector: "__half" },
    Number { cpp: "__nv_bfloat16", rust: "::cuvise::bf16", vector: "__nv_bfloat16" },
    Number { cpp: "char", rust: "::core::ffi::c_char", vector: "char" },
];

/// A module of the launchers for the source `file`, whose PTX is the constant of that name.
pub(super) fn module(file: &str, constant: &str, kernels: &[Declaration]) -> String {
    let mut name = constant.to_ascii_lowercase();
    if matches!(&*name, "crate" | "self" | "super") {
        name.push('_');
    }
    let mut taken = BTreeSet::from(["Self".to_owned()]);
    let launchers: String =
        kernels.iter().map(|it| launcher(it, &type_name(&it.name, &mut taken))).collect();
    format!(
        "/// The kernels of `{file}`. Each is made from a library of `{constant}`.\n\
         #[allow(dead_code, non_camel_case_types, non_snake_case, unused_lifetimes, clippy::all, clippy::pedantic)]\n\
         pub mod r#{name} {{\n{launchers}}}\n"
    )
}

/// `OpsScaleFloat` for `ops::scale<float>`. An overload gets a number.
fn type_name(kernel: &str, taken: &mut BTreeSet<String>) -> String {
    let words =
        kernel.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut base: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    if !base.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        base.insert_str(0, "Kernel");
    }
    let mut name = base.clone();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}{number}");
    }
    name
}

fn launcher(kernel: &Declaration, name: &str) -> String {
    let mut generics = String::new();
    let mut parameters = String::new();
    let mut arguments = String::new();
    let mut pushes = String::new();
    for (declared, number) in kernel.parameters.iter().zip(1..) {
        let any = format!("T_{number}");
        let ty = parameter_type(declared, &any);
        if ty.contains(&any) {
            generics += &format!(", {any}: 'a");
        }
        parameters += &format!("arg{number}: {ty}, ");
        arguments += &format!("arg{number}, ");
        pushes += &format!("list.push(arg{number}); ");
    }
    let list = match kernel.parameters.len() {
        ..=MAX_TUPLE => format!("({arguments})"),
        _ => format!("let mut list = ::cuvise::ArgList::new(); {pushes}list"),
    };
    let declaration = format!("{}({})", kernel.name, kernel.parameters.join(", "));
    TEMPLATE
        .replace("@Name", name)
        .replace("@generics", &generics)
        .replace("@parameters", &parameters)
        .replace("@arguments", &arguments)
        .replace("@list", &list)
        .replace("@symbol", &format!("{:?}", kernel.symbol))
        .replace("@declaration", &declaration)
}

/// What a parameter takes in Rust. `any` stands for an element that Rust has no name for.
fn parameter_type(declared: &str, any: &str) -> String {
    let declared = without_qualifiers(declared).0;
    let Some(pointee) = declared.strip_suffix(['*', '&']) else {
        return match declared {
            "bool" => "bool".into(),
            _ => value_type(declared).unwrap_or_else(|| "impl ::cuvise::Arg + 'a".into()),
        };
    };
    let (element, is_const) = without_qualifiers(pointee);
    let element = match element {
        // A buffer cannot hold `bool`, as not every byte is one.
        "bool" => "u8".into(),
        _ if element.ends_with('*') => "u64".into(),
        _ => value_type(element).unwrap_or_else(|| any.into()),
    };
    format!("impl ::cuvise::{}<{element}> + 'a", if is_const { "ArgRef" } else { "ArgMut" })
}

/// The type without its own qualifiers, and whether `const` was among them.
fn without_qualifiers(mut ty: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((rest, word @ ("const" | "volatile" | "restrict"))) = ty.rsplit_once(' ') {
        is_const |= word == "const";
        ty = rest;
    }
    (ty, is_const)
}

/// A number, or one of CUDA's vectors as an array.
fn value_type(ty: &str) -> Option<String> {
    NUMBERS.iter().find_map(|&Number { cpp, rust, vector }| match ty.strip_prefix(vector) {
        _ if ty == cpp => Some(rust.to_owned()),
        Some(lanes @ ("1" | "2" | "3" | "4")) => Some(format!("[{rust}; {lanes}]")),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pointer_to_const_is_a_shared_view() {
        for (declared, expected) in [
            ("float const*", "impl ::cuvise::ArgRef<f32> + 'a"),
            ("float* restrict", "impl ::cuvise::ArgMut<f32> + 'a"),
            ("unsigned int const volatile*", "impl ::cuvise::ArgRef<u32> + 'a"),
            ("float const**", "impl ::cuvise::ArgMut<u64> + 'a"),
            ("float* const*", "impl ::cuvise::ArgRef<u64> + 'a"),
            ("__nv_bfloat162*", "impl ::cuvise::ArgMut<[::cuvise::bf16; 2]> + 'a"),
            ("void const*", "impl ::cuvise::ArgRef<T> + 'a"),
            ("long long", "i64"),
            ("longlong2", "[i64; 2]"),
            ("Settings", "impl ::cuvise::Arg + 'a"),
        ] {
            assert_eq!(parameter_type(declared, "T"), expected);
        }
    }

    #[test]
    fn every_kernel_gets_a_type_name_of_its_own() {
        let mut taken = BTreeSet::from(["Self".to_owned()]);
        let kernels = ["ops::scale<float>", "add_one", "add_one", "self", "_2d"];
        let names = kernels.map(|kernel| type_name(kernel, &mut taken));
        assert_eq!(names, ["OpsScaleFloat", "AddOne", "AddOne2", "Self2", "Kernel2d"]);
    }
}
