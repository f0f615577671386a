//! The standard headers that kernels include and NVRTC lacks. Their text is in `include/`.

/// One file, and each name that it goes by.
pub(crate) struct Header {
    pub names: &'static [&'static str],
    pub text: &'static str,
}

macro_rules! header {
    ($file:literal $(, $other:literal)*) => {
        Header { names: &[$file $(, $other)*], text: include_str!(concat!("../../include/", $file)) }
    };
}

/// nvcc gives these to every source unasked.
const IMPLIED: [Header; 7] = [
    header!("math.h", "cmath"),
    header!("limits.h", "climits"),
    header!("stdint.h", "cstdint"),
    header!("float.h", "cfloat"),
    header!("stddef.h"),
    header!("stdlib.h", "cstdlib"),
    header!("sys/types.h"),
];

const OTHERS: [Header; 15] = [
    header!("cstddef"),
    header!("inttypes.h", "cinttypes"),
    header!("stdio.h", "cstdio"),
    header!("string.h", "cstring", "memory.h"),
    header!("time.h", "ctime"),
    header!("cuda.h"),
    header!("algorithm"),
    header!("array"),
    header!("limits"),
    header!("tuple"),
    header!("type_traits"),
    header!("utility"),
    header!("cuvise-algorithm.h"),
    header!("cuvise-config.h"),
    Header {
        names: &[
            "assert.h",
            "cassert",
            "stdarg.h",
            "cstdarg",
            "stdbool.h",
            "cstdbool",
            "stdalign.h",
            "iso646.h",
            "initializer_list",
            "new",
        ],
        text: "// NVRTC has all of this header built in.\n",
    },
];

/// This one goes before libcu++'s file of the same name, which it includes.
pub(crate) const WRAPPER: Header = header!("cuda/std/cmath");

/// Each name, with its text.
pub(crate) fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    let headers = IMPLIED.iter().chain(&OTHERS);
    headers.flat_map(|header| header.names.iter().map(|name| (*name, header.text)))
}

pub(crate) fn has(name: &str) -> bool {
    all().any(|(known, _)| known == name)
}

/// Whether a program that includes `name` is likely to use libcu++.
pub(crate) fn leads_to_libcudacxx(name: &str) -> bool {
    let of_cuda = ["cuda/", "cub/", "thrust/", "cute/", "cutlass/", "cooperative_groups"];
    let ours = ["algorithm", "array", "limits", "tuple", "type_traits", "utility"];
    ours.contains(&name) || of_cuda.iter().any(|start| name.starts_with(start))
}

/// The header that defines `identifier`, if it is one that code for nvcc need not include.
pub(crate) fn implied_by(identifier: &str) -> Option<&'static str> {
    let definitions = [
        format!("#define {identifier} "),
        format!("#define {identifier}("),
        format!("using ::{identifier};"),
    ];
    let type_name = format!(" {identifier};");
    let defines = |line: &str| {
        definitions.iter().any(|definition| line.contains(definition))
            || line.starts_with("typedef") && line.ends_with(&type_name)
    };
    let header = IMPLIED.iter().find(|header| header.text.lines().any(defines))?;
    Some(header.names[0])
}

/// Whether `name` looks like a header of the host's C or C++ library.
pub(crate) fn is_of_host(name: &str) -> bool {
    const OF_C: [&str; 14] = [
        "complex.h",
        "ctype.h",
        "dlfcn.h",
        "errno.h",
        "fcntl.h",
        "fenv.h",
        "getopt.h",
        "malloc.h",
        "omp.h",
        "pthread.h",
        "signal.h",
        "unistd.h",
        "wchar.h",
        "windows.h",
    ];
    let is_of_cpp = !name.contains(['.', '/']);
    is_of_cpp || OF_C.contains(&name) || name.starts_with("sys/") || name.starts_with("bits/")
}
