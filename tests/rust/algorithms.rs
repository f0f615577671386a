//! Whole algorithms against plain Rust, and the proofs of their launches.

use cuvise::{Args, CheckedKernel, Launch, Result};
use test_kernels::algorithms::{BLOCK, TILE};

use super::launchers::{AddTotals, Gather, Histogram, Matmul, Reduce, Saxpy, Scan};
use super::{on_each_driver, on_one_driver, ptx, ptx_of};

/// Small whole numbers, whose sums are exact in any order.
fn numbers(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.i8(-9..10).into()).collect()
}

#[track_caller]
fn assert_proved(kernel: Result<&CheckedKernel>, launch: Launch, args: impl Args) {
    let proof = kernel.unwrap().proof(launch, args).unwrap();
    assert!(proof.is_complete(), "{proof}");
}

#[test]
fn saxpy_is_right_and_proved_with_any_number_of_threads() {
    on_each_driver(&ptx(), |stream, library| {
        let saxpy = Saxpy::new(library);
        for (len, launch) in
            [(1000, Launch::linear(1000)), (1000, Launch::new(3, 33)), (0, Launch::new(1, 1))]
        {
            let [x, y] = [1, 2].map(|seed| numbers(len, seed));
            let on_gpu = stream.to_device(&x)?;
            let mut result = stream.to_device(&y)?;
            assert_proved(saxpy.checked(), launch, Saxpy::args(2.5, &on_gpu, &mut result));
            saxpy.run(stream, launch, 2.5, &on_gpu, &mut result)?;
            let expected = Vec::from_iter(x.iter().zip(&y).map(|(x, y)| 2.5 * x + y));
            assert_eq!(stream.to_host(&result)?, expected);
        }
        Ok(())
    });
}

#[test]
fn reduction_is_right_and_proved() {
    on_each_driver(&ptx(), |stream, library| {
        let x = numbers(10_007, 3);
        let on_gpu = stream.to_device(&x)?;
        let mut total = stream.zeroed::<f32>(1)?;
        let reduce = Reduce::new(library);
        let launch = Launch::new(5, BLOCK as u32);
        assert_proved(reduce.checked(), launch, Reduce::args(&on_gpu, &mut total));
        reduce.run(stream, launch, &on_gpu, &mut total)?;
        assert_eq!(stream.to_host(&total)?, [x.iter().sum::<f32>()]);
        Ok(())
    });
}

#[test]
fn scan_is_right_and_proved() {
    on_each_driver(&ptx(), |stream, library| {
        let x = Vec::from_iter((0..3001_u32).map(|it| it.wrapping_mul(0x9e37_79b9)));
        let blocks = x.len().div_ceil(BLOCK);
        let on_gpu = stream.to_device(&x)?;
        let [mut sums, mut totals, mut before, mut all] =
            [x.len(), blocks, blocks, 1].map(|len| stream.zeroed::<u32>(len).unwrap());
        let scan = Scan::new(library);
        let launch = Launch::new(blocks as u32, BLOCK as u32);
        assert_proved(scan.checked(), launch, Scan::args(&on_gpu, &mut sums, &mut totals));
        scan.run(stream, launch, &on_gpu, &mut sums, &mut totals)?;
        scan.run(stream, Launch::new(1, BLOCK as u32), &totals, &mut before, &mut all)?;
        let add = AddTotals::new(library);
        assert_proved(add.checked(), launch, AddTotals::args(&before, &mut sums));
        add.run(stream, launch, &before, &mut sums)?;
        let running = x.iter().scan(0_u32, |sum, it| {
            *sum = sum.wrapping_add(*it);
            Some(*sum)
        });
        assert_eq!(stream.to_host(&sums)?, Vec::from_iter(running));
        Ok(())
    });
}

#[test]
fn histogram_is_right_and_proved() {
    on_each_driver(&ptx(), |stream, library| {
        let mut bytes = vec![0; 9001];
        fastrand::Rng::with_seed(4).fill(&mut bytes);
        let mut expected = [0_u32; 256];
        bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
        let mut counts = stream.zeroed::<u32>(256)?;
        let bytes = stream.to_device(&bytes)?;
        let histogram = Histogram::new(library);
        assert_proved(
            histogram.checked(),
            Launch::new(3, 96),
            Histogram::args(&bytes, &mut counts),
        );
        histogram.run(stream, Launch::new(3, 96), &bytes, &mut counts)?;
        assert_eq!(stream.to_host(&counts)?, expected);
        Ok(())
    });
}

#[test]
fn matmul_is_right_and_proved_with_ragged_sizes() {
    on_each_driver(&ptx(), |stream, library| {
        let [m, n, k] = [37, 21, 50];
        let [a, b] = [(m * k, 5), (k * n, 6)].map(|(len, seed)| numbers(len, seed));
        let [of_a, of_b] = [&a, &b].map(|it| stream.to_device(it).unwrap());
        let mut c = stream.zeroed::<f32>(m * n)?;
        let matmul = Matmul::new(library);
        let launch =
            Launch::new([n, m, 1].map(|it| it.div_ceil(TILE) as u32), (TILE as u32, TILE as u32));
        assert_proved(matmul.checked(), launch, Matmul::args(&of_a, &of_b, &mut c, m, n, k));
        matmul.run(stream, launch, &of_a, &of_b, &mut c, m, n, k)?;
        let element =
            |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum::<f32>();
        assert_eq!(stream.to_host(&c)?, Vec::from_iter((0..m * n).map(element)));

        let proof =
            matmul.checked()?.proof(launch, Matmul::args(&of_a, &of_b, &mut c, m, n, k + 1))?;
        assert!(proof.to_string().contains("algorithms.rs:"), "{proof}");
        assert!(proof.to_string().contains("a thread may panic here"), "{proof}");
        Ok(())
    });
}

#[test]
fn index_from_memory_keeps_its_own_test_and_no_other() {
    on_one_driver(|stream, library| {
        let x = stream.to_device(&[5.0, 6.0, 7.0])?;
        let indices = stream.to_device(&[2, 0, 1, 2])?;
        let mut y = stream.zeroed::<f32>(4)?;
        let gather = Gather::new(library);
        let proof =
            gather.checked()?.proof(Launch::linear(4), Gather::args(&x, &indices, &mut y))?;
        assert_eq!(
            proof.to_string().matches("this panic depends on what is loaded").count(),
            1,
            "{proof}"
        );
        gather.run(stream, Launch::linear(4), &x, &indices, &mut y)?;
        assert_eq!(stream.to_host(&y)?, [7.0, 5.0, 6.0, 7.0]);
        Ok(())
    });
}

#[test]
fn traced_image_is_that_of_the_cpu() {
    let scene = trace::Scene::new(if cfg!(feature = "gpu") { 320 } else { 28 }, 3);
    let expected = scene.render_on_cpu();
    on_each_driver(&ptx_of("trace-kernels", trace::gpu::KERNELS), |stream, library| {
        assert!(scene.render(stream, library)? == expected);
        Ok(())
    });
}
