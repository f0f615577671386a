//! What a kernel can use, of the language and of `cuvise-device`.

use cuvise::{ErrorKind, Launch, f16};
use test_kernels::features::{Sign, Window, approximations, language, maths, remainders};

use super::launchers as gpu;
use super::{Host, on_one_driver, ptx};

const ONE: fn() -> Launch = || Launch::new(1, 1);

#[test]
fn struct_and_enum_of_the_kernels_crate_are_passed_and_count_in_the_proof() {
    on_one_driver(|stream, library| {
        let x = stream.to_device(&[1.0, 2.0, 3.0, 4.0])?;
        let mut y = stream.zeroed::<f32>(2)?;
        let window = Window { start: 2, len: 2, gain: 0.5 };
        let cut = gpu::Cut::new(library);
        let mut is_proved = |window| {
            let args = gpu::Cut::args(&x, window, Sign::Flip, &mut y);
            cut.checked()?.proof(Launch::linear(2), args).map(|it| it.is_complete())
        };
        assert!(is_proved(window)? && !is_proved(Window { start: 3, ..window })?);
        cut.run(stream, Launch::linear(2), &x, window, Sign::Flip, y.slice_mut(..)?)?;
        assert_eq!(stream.to_host(&y)?, [-1.5, -2.0]);
        cut.run(stream, Launch::linear(2), x.slice(..)?, window, Sign::Keep, &mut y)?;
        assert_eq!(stream.to_host(&y)?, [1.5, 2.0]);
        Ok(())
    });
}

#[test]
fn values_of_each_size_arrive_whatever_their_names() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed::<f64>(8)?;
        let half = f16::from_f32(0.25);
        gpu::Loop::new(library).run(
            stream,
            ONE(),
            200,
            -300,
            true,
            0.1,
            [-1, 0, 5],
            half,
            3 << 100,
            &mut out,
        )?;
        assert_eq!(stream.to_host(&out)?, [200.0, -300.0, 1.0, -1.0, 5.0, 0.1, 0.25, 3.0]);
        gpu::Nothing::new(library).run(stream, ONE())
    });
}

#[test]
fn launchers_keep_the_names_and_the_docs() {
    let launchers = include_str!(concat!(env!("OUT_DIR"), "/rust.launchers.rs"));
    for expected in [
        r#""Computes `y = a * x + y`.\n\n- `a`: The factor, *a*.\n""#,
        "a: f32, x: impl Into<::cuvise::View<'a, f32>>, y: impl Into<::cuvise::ViewMut<'a, f32>>",
        r#"\"quotes\", a backslash \\, {braces}, 100%, größe, */ and an example:\n\n```text\nthis is"#,
    ] {
        assert!(launchers.contains(expected), "{expected}");
    }
}

#[test]
fn each_slice_has_the_length_of_its_view_and_an_empty_one_is_still_a_slice() {
    on_one_driver(|stream, library| {
        let empty = stream.zeroed::<u8>(0)?;
        let bytes = stream.zeroed::<u8>(20)?;
        let [b, c, d, e, f, g, h, i, j, k, l] =
            std::array::from_fn(|at| bytes.slice(at..2 * at).unwrap());
        let mut out = stream.zeroed::<usize>(12)?;
        gpu::Lengths::new(library).run(
            stream,
            ONE(),
            &empty,
            b,
            c,
            d,
            e,
            f,
            g,
            h,
            i,
            j,
            k,
            l,
            &mut out,
        )?;
        assert_eq!(stream.to_host(&out)?, [0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
        Ok(())
    });
}

#[test]
fn positions_have_three_dimensions() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(8 * 9 * 10)?;
        gpu::Positions::new(library).run(stream, Launch::new([2, 3, 5], [4, 3, 2]), &mut out)?;
        let expected = |at: u32| {
            let [x, y, z] = [at % 8, at / 8 % 9, at / 72];
            [x % 4, y % 3, z % 2, x / 4, y / 3, z / 2, 4, 3, 2, 2, 3, 5]
        };
        assert_eq!(stream.to_host(&out)?, Vec::from_iter((0..720).map(expected)));
        Ok(())
    });
}

#[test]
fn thread_owns_a_row_or_a_pixel_and_a_launch_with_another_dimension_is_reported() {
    on_one_driver(|stream, library| {
        let mut numbers =
            Vec::from_iter((0..3 * 40 + 2_u32).map(|it| it.wrapping_mul(0x9e37_79b9)));
        let mut matrix = stream.to_device(&numbers)?;
        let sort = gpu::SortRows::new(library);
        sort.run(stream, Launch::linear(4), &mut matrix, 40)?;
        numbers.chunks_exact_mut(40).for_each(<[u32]>::sort_unstable);
        assert_eq!(stream.to_host(&matrix)?, numbers);
        sort.run(stream, Launch::new(1, (4, 2)), &mut matrix, 40)?;
        let error = stream.to_host(&matrix).unwrap_err().to_string();
        assert!(error.contains("features.rs") && error.contains("along y and z is 1"), "{error}");

        let mut image = stream.zeroed(15)?;
        let number = gpu::NumberPixels::new(library);
        let launch = Launch::new((2, 2), (4, 2));
        let proof = number.checked()?.proof(launch, gpu::NumberPixels::args(&mut image, 5))?;
        assert!(proof.is_complete(), "{proof}");
        number.run(stream, launch, &mut image, 5)?;
        assert_eq!(stream.to_host(&image)?, Vec::from_iter((0..15).map(|at| [at % 5, at / 5])));
        number.run(stream, Launch::linear(15), &mut image, 5)?;
        assert!(stream.to_host(&image).unwrap_err().to_string().contains("along y too"));
        Ok(())
    });
}

#[test]
fn traits_constants_recursion_and_slices_give_what_the_cpu_gives() {
    on_one_driver(|stream, library| {
        let text = b"eleven is not one or three";
        let mut out = stream.zeroed(40)?;
        gpu::RunLanguage::new(library).run(
            stream,
            Launch::linear(40),
            &stream.to_device(text)?,
            &mut out,
        )?;
        assert_eq!(stream.to_host(&out)?, Vec::from_iter((0..40).map(|i| language(i, text))));

        let mut ticket = stream.zeroed::<u32>(1)?;
        (0..3).try_for_each(|_| gpu::TakeTicket::new(library).run(stream, ONE(), &mut ticket))?;
        assert_eq!(stream.to_host(&ticket)?, [2]);
        Ok(())
    });
}

#[test]
fn maths_has_the_bits_of_the_cpu() {
    let mut random = fastrand::Rng::with_seed(7);
    let edges = [
        0.0,
        -0.0,
        1.0,
        -4.0,
        0.1,
        2.5,
        -3.5,
        1e10,
        1e-40,
        1e300,
        65520.0,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut pairs = Vec::from_iter(edges.iter().flat_map(|&x| edges.map(|y| [x, y])));
    pairs.extend((0..100).map(|_| [(); 2].map(|()| (random.f64() - 0.4) * 50.0)));
    // Rounding this by way of an `f32` goes down.
    pairs.push([1.0 + 2f64.powi(-11) + 2f64.powi(-40), 1.0]);
    on_one_driver(|stream, library| {
        let mut single = stream.zeroed(pairs.len())?;
        let mut double = stream.zeroed(pairs.len())?;
        let mut rests = stream.zeroed(pairs.len())?;
        let given = stream.to_device(&pairs)?;
        let launch = Launch::linear(pairs.len());
        gpu::RunMaths::new(library).run(
            stream,
            launch,
            &given,
            &mut single,
            &mut double,
            &mut rests,
        )?;
        let all = (stream.to_host(&single)?, stream.to_host(&double)?, stream.to_host(&rests)?);
        // The text of a float tells all its bits, but for those of a NaN.
        for (at, &[x, y]) in pairs.iter().enumerate() {
            let expected = (maths(x as f32, y as f32), maths(x, y), remainders(x as f32));
            assert_eq!(
                format!("{:?}", (all.0[at], all.1[at], all.2[at])),
                format!("{expected:?}"),
                "{x}, {y}"
            );
        }
        Ok(())
    });
}

#[test]
fn fast_forms_are_near_and_halves_are_exact() {
    on_one_driver(|stream, library| {
        let x = Vec::from_iter((1..60_u8).map(|it| f32::from(it) * 0.05));
        let mut out = stream.zeroed(x.len())?;
        let launch = Launch::linear(x.len());
        gpu::RunApproximations::new(library).run(
            stream,
            launch,
            &stream.to_device(&x)?,
            &mut out,
        )?;
        for (&x, all) in x.iter().zip(stream.to_host(&out)?) {
            let exact = [x.recip(), x.sqrt(), x.powf(-0.5), x.exp2(), x.log2(), x.sin(), x.cos()];
            let exact = exact.into_iter().chain([x.exp(), x.ln(), x.tanh(), 3.0 / x, x.powf(1.5)]);
            for ((gpu, cpu), exact) in all.into_iter().zip(approximations(x)).zip(exact) {
                let error = (gpu - exact).abs().max((cpu - exact).abs());
                assert!(error <= 2e-6 * exact.abs().max(1.0), "{x}: {gpu} and {cpu} for {exact}");
            }
        }

        let halves = [0.1, -3.0, 6e-8, 40_000.0].map(f16::from_f32);
        let mut doubled = stream.zeroed(4)?;
        gpu::DoubleHalves::new(library).run(
            stream,
            launch,
            &stream.to_device(&halves)?,
            &mut doubled,
        )?;
        assert_eq!(stream.to_host(&doubled)?, halves.map(|it| [it + it; 2]));
        Ok(())
    });
}

#[test]
fn atomics_lose_no_update() {
    on_one_driver(|stream, library| {
        let mut unsigned = stream.to_device(&[0, 0, 0, 0, u32::MAX, 0, 0, 0, 0, 0])?;
        let mut signed = stream.zeroed(2)?;
        let mut single = stream.zeroed(2)?;
        let mut double = stream.zeroed(2)?;
        let atomics = gpu::Atomics::new(library);
        atomics.run(
            stream,
            Launch::new(2, 50),
            &mut unsigned,
            &mut signed,
            &mut single,
            &mut double,
        )?;
        assert_eq!(stream.to_host(&unsigned)?, [200, 99, 255, 100, !15, 7, 1, 1, 99, 300]);
        assert_eq!(stream.to_host(&signed)?, [-99, -100 << 33]);
        assert_eq!(stream.to_host(&single)?, [50.0, -89.0]);
        assert_eq!(stream.to_host(&double)?, [25.0, 99.0]);

        let mut parts = stream.zeroed(10)?;
        let mut done = stream.zeroed(2)?;
        gpu::HandOver::new(library).run(stream, Launch::new(10, 1), &mut parts, &mut done)?;
        assert_eq!(stream.to_host(&done)?, [10, 55]);
        Ok(())
    });
}

#[test]
fn lanes_exchange_values_of_any_size_and_vote() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(64)?;
        gpu::Lanes::new(library).run(stream, Launch::new(1, 64), &mut out)?;
        let expected = |lane: u64| {
            let up = lane.checked_sub(2).unwrap_or(lane);
            let down = if lane < 29 { lane + 3 } else { lane };
            [5 << 40 | 7, up, down, lane ^ 1, 0x4924_9249, 1, 0, 31 << 40 | 7, 10]
        };
        assert_eq!(stream.to_host(&out)?, Vec::from_iter((0..64).map(|it| expected(it % 32))));
        Ok(())
    });
}

#[test]
fn each_shared_array_is_its_own_and_the_dynamic_one_has_the_launchs_size() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(64)?;
        let reverse = gpu::Reverse::new(library);
        reverse.run(stream, Launch::new(1, 64).shared_memory(8 * 70 + 3), &mut out)?;
        let expected = (0..64).rev().map(|other| [other, other + 100, other + 200, 70]);
        assert_eq!(stream.to_host(&out)?, Vec::from_iter(expected));

        reverse.run(stream, Launch::new(1, 64).shared_memory(8 * 63), &mut out)?;
        let error = stream.to_host(&out).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Violation);
        assert!(error.to_string().contains("the len is 63 but the index is 63"), "{error}");
        Ok(())
    });
}

#[test]
fn printing_gives_what_rust_would() -> cuvise::Result<()> {
    let host = Host::new("driver=12.2");
    let stream = host.context.stream()?;
    let show = gpu::Show::new(&host.context.library(ptx())?);
    show.run(&stream, ONE(), &stream.to_device(&[0.1, 12.5])?, -2)?;
    show.run(&stream, ONE(), &stream.zeroed(0)?, 1 << 41 | 0xab)?;
    gpu::ShowChanged::new(&host.context.library(ptx())?).run(&stream, ONE(), 11, 0.0)?;
    stream.synchronize()?;
    let expected = "x[00] = 0.1 or    +0.10, 100% false |  né\nx[01] = 12.5 or   +12.50, 100% true  |  né\n\
                    -2 0x00fe -2 \n200000000AB \n0 5\n12 +12 0C 0xc  |*ab** 0\n";
    match &host.machine {
        Some(machine) => assert_eq!(machine.output(), expected),
        None => println!("the driver should have printed:\n{expected}"),
    }
    Ok(())
}

#[test]
fn distance_between_pointers_is_a_number_wherever_they_come_from() {
    on_one_driver(|stream, library| {
        let mut out = stream.zeroed(2)?;
        gpu::Distances::new(library).run(stream, ONE(), 1, &mut out)?;
        assert_eq!(stream.to_host(&out)?, [24, 9]);
        Ok(())
    });
}
