//! Triton's matrix products and attention, from safe code.

use cuvise::ErrorKind::{InvalidArgument, Unsupported, Violation};
use cuvise::internal::with_all_tests;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ArgList, ByValue, CheckedKernel, Result, Stream, f16};

use super::products::{Job, PROGRAMS};
use super::trials::{Need, Test, tests_of};
use super::{assert_error, host};

pub const TESTS: &[Test] = tests_of![
    #[needs(Need::ExactArch(90))]
    products_give_the_bits_that_they_do_unchecked,
    #[needs(Need::ExactArch(90))]
    attention_gives_the_bits_that_it_does_unchecked,
    #[needs(Need::ExactArch(120))]
    product_for_blackwell_gives_the_bits_that_it_does_unchecked,
    #[needs(Need::ExactArch(90))]
    each_short_buffer_is_reported,
    #[needs(Need::ExactArch(90))]
    short_shared_memory_is_reported,
    #[needs(Need::ExactArch(120))]
    short_shared_memory_is_reported_on_blackwell,
    #[needs(Need::ExactArch(90))]
    each_tile_of_a_wrong_size_is_refused,
    #[needs(Need::ExactArch(90))]
    what_is_not_the_map_that_the_kernel_needs_is_refused,
    #[needs(Need::ExactArch(90))]
    kernel_that_makes_its_own_maps_is_refused_with_the_way_out,
];

/// Calls `test` for each program of that GPU whose name has `words`, with a job that goes round its pipeline.
fn each(arch: u16, words: &str, test: impl Fn(&Stream, Job) -> Result<()>) {
    let host = host(arch);
    let programs = PROGRAMS.iter().filter(|it| it.arch == arch && it.name.contains(words));
    assert_ne!(programs.clone().count(), 0);
    for program in programs {
        println!("{}", program.name);
        let sizes = if program.is_attention() { [1, 0, 192] } else { [144, 128, 272] };
        test(&host.context.stream().unwrap(), program.job(sizes)).unwrap();
    }
    host.finish();
}

fn run(stream: &Stream, kernel: &CheckedKernel, job: &Job) -> Result<Vec<f16>> {
    let mut buffers = job.upload(stream)?;
    job.with_args(&mut buffers, |args| stream.run(kernel, job.launch(), args))?;
    stream.to_host(buffers.last().unwrap())
}

/// The same in plain Rust.
fn expected(job: &Job) -> Vec<f32> {
    let matrix = |index: usize| {
        let values = job.tensors[index].values(index);
        let rows = values.chunks(job.tensors[index].columns as usize);
        rows.map(|row| row.iter().map(|it| it.to_f32()).collect()).collect::<Vec<Vec<f32>>>()
    };
    let mix = |weights: &[f32], rows: &[Vec<f32>]| {
        let sum = |at: usize| weights.iter().zip(rows).map(|(weight, row)| weight * row[at]).sum();
        (0..rows[0].len()).map(sum).collect::<Vec<f32>>()
    };
    let [first, second, third] = [0, 1, 2].map(matrix);
    if job.tensors.len() == 3 {
        return first.iter().flat_map(|row| mix(row, &second)).collect();
    }
    let attend = |query: &Vec<f32>| {
        let score = |key: &Vec<f32>| query.iter().zip(key).map(|(a, b)| a * b).sum::<f32>();
        let weights: Vec<_> = second.iter().map(|key| (score(key) / 4.0).exp2()).collect();
        let total: f32 = weights.iter().sum();
        mix(&weights, &third).into_iter().map(move |it| it / total)
    };
    first.iter().flat_map(attend).collect()
}

fn is_proved_and_right(stream: &Stream, job: Job) -> Result<()> {
    let (unchecked, checked) = job.program.load(&stream.context())?;
    let mut buffers = job.upload(stream)?;
    let proof = job.with_args(&mut buffers, |args| {
        unsafe { stream.launch(&unchecked, job.launch(), &mut *args) }?;
        checked.proof(job.launch(), args)
    })?;
    let bits = stream.to_host(buffers.last().unwrap())?;
    assert!(bits.iter().zip(expected(&job)).all(|(a, b)| (a.to_f32() - b).abs() < 2e-3));
    assert!(run(stream, &checked, &job)? == bits);
    assert!(run(stream, &with_all_tests(&checked)?, &job)? == bits);
    // The warps of a specialised kernel find their jobs in shared memory.
    let is_specialised = job.program.name.ends_with("specialised");
    assert!(proof.is_complete() != is_specialised && !proof.needs_all_tests(), "{proof}");
    Ok(())
}

fn products_give_the_bits_that_they_do_unchecked() {
    each(90, "matmul", is_proved_and_right);
}

fn attention_gives_the_bits_that_it_does_unchecked() {
    each(90, "attention", is_proved_and_right);
}

fn product_for_blackwell_gives_the_bits_that_it_does_unchecked() {
    each(120, "matmul", is_proved_and_right);
}

fn each_short_buffer_is_reported() {
    each(90, "", |stream, right| {
        let (_, kernel) = right.program.load(&stream.context())?;
        for (index, missing) in (0..right.tensors.len()).flat_map(|it| [(it, 1), (it, 5000)]) {
            let mut job = right.clone();
            job.tensors[index].len -= missing;
            let length = job.tensors[index].len;
            let (kind, words) = match job.program.has_maps() {
                true => (InvalidArgument, format!("a tensor within {length} elements")),
                false => (Violation, format!("the length of argument {} is {length}", index + 1)),
            };
            assert_error(run(stream, &kernel, &job), kind, &words);
        }
        Ok(())
    });
}

fn lacks_shared_memory(stream: &Stream, right: Job) -> Result<()> {
    let (_, kernel) = right.program.load(&stream.context())?;
    for shared_bytes in [0, right.shared_bytes / 2, right.shared_bytes - 16] {
        let job = Job { shared_bytes, ..right.clone() };
        assert_error(run(stream, &kernel, &job), Violation, "dynamic shared memory");
    }
    Ok(())
}

fn short_shared_memory_is_reported() {
    each(90, "", lacks_shared_memory);
}

fn short_shared_memory_is_reported_on_blackwell() {
    each(120, "", lacks_shared_memory);
}

/// With too few bytes, or too many, the phase of an `mbarrier` would never end.
fn each_tile_of_a_wrong_size_is_refused() {
    each(90, "", |stream, right| {
        let (_, kernel) = right.program.load(&stream.context())?;
        let inputs = if right.program.has_maps() { 0..right.tensors.len() - 1 } else { 0..0 };
        for (index, rows) in inputs.flat_map(|it| [(it, 32), (it, 256)]) {
            let mut job = right.clone();
            job.tensors[index].tile[0] = rows;
            let words = format!("bytes through argument {}", 5 * index + 1);
            assert_error(run(stream, &kernel, &job), InvalidArgument, &words);
        }
        Ok(())
    });
}

fn what_is_not_the_map_that_the_kernel_needs_is_refused() {
    #[derive(Clone, Copy)]
    #[repr(C, align(64))]
    struct Forgery([u64; 16]);

    each(90, "matmul_by_maps", |stream, job| {
        let (_, kernel) = job.program.load(&stream.context())?;
        let [a, b, mut c] = job.upload(stream)?.try_into().unwrap();
        let inputs = [(&a, 0), (&b, 1)]
            .map(|(it, index)| TensorMap::reading(it, &job.tensors[index].layout()).unwrap());
        let with = |map: Option<&TensorMap<'_>>, forge: &dyn Fn(&mut ArgList<'_>)| {
            let mut args = ArgList::new();
            job.tensors[0].describe(args.push(&inputs[0]));
            job.tensors[1].describe(args.push(&inputs[1]));
            match map {
                Some(map) => _ = args.push(map),
                None => forge(&mut args),
            }
            job.tensors[2].describe(&mut args);
            job.finish(&mut args);
            stream.run(&kernel, job.launch(), args)
        };
        let words = [c.address(); 16];
        let forgeries: [&dyn Fn(&mut ArgList<'_>); 3] = [
            &|args| _ = args.push(ByValue(Forgery(words))),
            &|args| _ = args.push(words),
            &|args| _ = args.push_bytes(words.map(u64::to_le_bytes).as_flattened()),
        ];
        for forge in forgeries {
            assert_error(with(None, forge), InvalidArgument, "argument 11 is plain bytes");
        }
        let with = |map: TensorMap<'_>| with(Some(&map), &|_| ());
        let read_only = TensorMap::reading(&c, &job.tensors[2].layout())?;
        assert_error(with(read_only), InvalidArgument, "argument 11 is a read-only map");
        let flat = TensorMap::writing(&mut c, &Layout::tiled(&[1024], &[64]))?;
        assert_error(
            with(flat),
            InvalidArgument,
            "of rank 1, and the kernel's copies are of rank 2",
        );
        let columns = Layout::im2col(&[64, 16, 2], &[0], &[0], 64, 8);
        assert_error(
            with(TensorMap::writing(&mut c, &columns)?),
            InvalidArgument,
            "map of columns",
        );
        let ragged = Layout::tiled(&[61, 2], &[64, 128]).strides(&[64]);
        let ragged = TensorMap::writing(c.slice_mut(..125)?, &ragged)?;
        assert_error(
            with(ragged),
            InvalidArgument,
            "of 250 bytes, and a store to its last row writes up to 256",
        );
        with(TensorMap::writing(&mut c, &Layout::tiled(&[128, 144], &[256, 256]))?)?;
        assert_error(stream.synchronize(), Violation, "dynamic shared memory");
        Ok(())
    });
}

fn kernel_that_makes_its_own_maps_is_refused_with_the_way_out() {
    let ptx = include_str!("../data/triton/hopper/matmul_by_own_maps.ptx");
    let refusal = host(90).context.library(ptx).unwrap().checked("matmul_by_own_maps");
    assert_error(refusal, Unsupported, "Triton's `TensorDescriptor`");
}
