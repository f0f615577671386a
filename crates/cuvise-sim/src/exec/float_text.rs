//! A float as C's `printf` writes it. The crate that does the other conversions gets 0 and the last digits wrong.

/// `specification` is what stands between the `%` and the `conversion`, which is `f`, `e` or `g` in either case.
pub(super) fn float_text(specification: &str, conversion: &str, value: f64) -> Option<String> {
    let (field, precision) = specification.split_once('.').unwrap_or((specification, "6"));
    let width = field.trim_start_matches(['-', '+', ' ', '#', '0']);
    let has = |flag: char| field[..field.len() - width.len()].contains(flag);
    let number = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<usize>().ok() };
    // One that is negative comes from a `*`, and counts as none.
    let precision = if precision.starts_with('-') { 6 } else { number(precision)? };

    let letter = conversion.to_lowercase();
    let mut text = match value.is_finite() {
        true => magnitude(value.abs(), &letter, precision, has('#')),
        false => value.abs().to_string().to_lowercase(),
    };
    if letter != conversion {
        text.make_ascii_uppercase();
    }
    let signs = [(value.is_sign_negative(), "-"), (has('+'), "+"), (has(' '), " ")];
    let sign = signs.iter().find(|it| it.0).map_or("", |it| it.1);
    let spare = number(width)?.saturating_sub(sign.len() + text.len());
    Some(if has('-') {
        [sign, &text, &" ".repeat(spare)].concat()
    } else if has('0') && value.is_finite() {
        [sign, &"0".repeat(spare), &text].concat()
    } else {
        [&" ".repeat(spare), sign, &text].concat()
    })
}

fn magnitude(value: f64, letter: &str, precision: usize, is_alternate: bool) -> String {
    let places = if letter == "g" { precision.saturating_sub(1) } else { precision };
    let scientific = format!("{value:.places$e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: isize = exponent.parse().unwrap_or(0);
    let fixed_places = match letter {
        "f" => Some(places),
        "g" if exponent >= -4 => places.checked_add_signed(-exponent),
        _ => None,
    };
    let (mut digits, end) = match fixed_places {
        Some(places) => (format!("{value:.places$}"), String::new()),
        None => (mantissa.to_owned(), format!("e{exponent:+03}")),
    };
    match (is_alternate, digits.contains('.')) {
        (true, false) => digits.push('.'),
        (false, true) if letter == "g" => {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        _ => {}
    }
    digits + &end
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::ffi::{CStr, CString};

    #[test]
    fn each_form_is_that_of_the_c_library() {
        let values = [
            0.0,
            -0.0,
            0.1,
            0.5,
            2.5,
            -1_234_567.5,
            1e-4,
            9.9999e-5,
            1e23,
            5e-324,
            f64::INFINITY,
            f64::NAN,
        ];
        for specification in ["", ".0", "#.", ".15", "+14.3", "-9.1", "012.2", " #", ".30"] {
            for (conversion, value) in
                ["f", "F", "e", "E", "g", "G"].iter().flat_map(|it| values.map(|value| (it, value)))
            {
                let format = CString::new(format!("%{specification}{conversion}")).unwrap();
                let mut text = [0_u8; 256];
                // SAFETY: the format takes one float, and the length is that of `text`.
                unsafe {
                    libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), value)
                };
                let expected = CStr::from_bytes_until_nul(&text).unwrap().to_str().ok();
                let ours = super::float_text(specification, conversion, value);
                assert_eq!(ours.as_deref(), expected, "{format:?} of {value:e}");
            }
        }
    }
}
