//! Stand-ins for the C headers that kernels often include, and that NVRTC does not come with.

use std::fmt::Write;

/// The text of `<stdint.h>`, `<cstdint>` and their like.
pub(super) fn header(name: &str) -> Option<String> {
    let plain = name.strip_suffix(".h");
    let (stem, is_cpp) = (plain.or_else(|| name.strip_prefix('c'))?, plain.is_none());
    let (mut text, names) = match stem {
        "stdint" => (integers(), INTEGER_TYPES),
        "limits" => (LIMITS.to_owned(), ""),
        "float" => (FLOAT.to_owned(), ""),
        "math" => (MATH.to_owned(), MATH_FUNCTIONS),
        "cuda" => (DRIVER.to_owned(), ""),
        // The rest of these is built into the compiler.
        "stddef" => (String::new(), "size_t ptrdiff_t"),
        "stdio" => (String::new(), "printf"),
        "stdlib" => (String::new(), "size_t malloc free abs"),
        "string" => (String::new(), "size_t memcpy memset"),
        "assert" | "stdbool" => (String::new(), ""),
        _ => return None,
    };
    if is_cpp {
        let usings: String =
            names.split_whitespace().map(|name| format!(" using ::{name};")).collect();
        let _ = writeln!(text, "namespace std {{{usings} }}");
    }
    Some(format!("#pragma once\n{}", guard_macros(&text)))
}

/// libcu++ defines some of the same macros.
fn guard_macros(text: &str) -> String {
    let guard = |line: &str| match line
        .strip_prefix("#define ")
        .and_then(|rest| rest.split([' ', '(']).next())
    {
        Some(name) => format!("#ifndef {name}\n{line}\n#endif\n"),
        None => format!("{line}\n"),
    };
    text.lines().map(guard).collect()
}

const INTEGER_TYPES: &str =
    "int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t intptr_t uintptr_t";

/// The 64-bit types are `long long`, as in libcu++, so that both can be included.
fn integers() -> String {
    let mut text = String::new();
    for (bits, ty, suffix) in
        [(8, "char", ""), (16, "short", ""), (32, "int", ""), (64, "long long", "LL")]
    {
        let (max, unsigned) = (u64::MAX >> (64 - bits), if bits < 32 { "" } else { "U" });
        let _ = writeln!(
            text,
            "typedef signed {ty} int{bits}_t;\ntypedef unsigned {ty} uint{bits}_t;\n\
             #define INT{bits}_MAX {}{suffix}\n#define INT{bits}_MIN (-INT{bits}_MAX - 1)\n\
             #define UINT{bits}_MAX {max}{unsigned}{suffix}",
            max / 2
        );
    }
    text + "typedef int64_t intptr_t;\ntypedef uint64_t uintptr_t;\n#define SIZE_MAX UINT64_MAX\n\
            #define INT64_C(n) n##LL\n#define UINT64_C(n) n##ULL\n#define UINT32_C(n) n##U\n"
}

/// All that device code wants from `<cuda.h>`. The real one needs the host's C library.
const DRIVER: &str = "\
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef struct alignas(64) CUtensorMap_st { unsigned long long words[16]; } CUtensorMap;
";

const LIMITS: &str = "\
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ULL
";

const FLOAT: &str = "\
#define FLT_MIN 1.1754943508222875e-38f
#define FLT_MAX 3.4028234663852886e38f
#define FLT_EPSILON 1.1920928955078125e-7f
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e308
#define DBL_EPSILON 2.220446049250313e-16
";

const MATH: &str = "\
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LOG2E 1.4426950408889634
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
";

const MATH_FUNCTIONS: &str = "abs acos asin atan atan2 cbrt ceil copysign cos cosh erf exp exp2 \
    fabs floor fma fmax fmin fmod hypot isfinite isinf isnan log log10 log2 pow round sin sinh \
    sqrt tan tanh trunc";
