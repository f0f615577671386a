use cuvise::ErrorKind::*;
use cuvise::tensor_map::{Layout, TensorMap};
use cuvise::{ArgList, Attribute, ByValue, KernelAttribute, Launch, Result, bf16, f16};
use cuvise_sim::Kind;

use crate::{Rig, Test, kind, mix};

pub const TESTS: &[Test] = tests_of![
    wrong_arguments_are_refused_before_the_driver_sees_them,
    bad_shapes_name_the_limit,
    linear_launch_covers_every_element_and_may_be_empty,
    halves_are_elements_and_arguments,
    padded_struct_reaches_a_declared_buffer,
    large_shared_memory_needs_the_opt_in,
    cooperative_blocks_wait_for_each_other,
    clusters_share_memory_where_the_gpu_has_them,
    dependent_launch_sees_its_predecessor,
    tensor_maps_are_checked_and_passed,
    #[alone]
    every_error_after_a_fault_names_it,
];

#[derive(Clone, Copy)]
#[repr(C)]
struct Padded {
    small: i8,
    out: u64,
    count: i16,
}

fn wrong_arguments_are_refused_before_the_driver_sees_them(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let mut x = rig.stream.zeroed::<u32>(4)?;
    assert_eq!(kernel.parameter_sizes(), Some(&[8, 8, 4, 4][..]));
    let few =
        unsafe { rig.stream.launch(&kernel, Launch::linear(4), (0u64, &mut x, 1u32)) }.unwrap_err();
    assert!(
        few.kind() == InvalidArgument && few.to_string().contains("takes 4 arguments, and got 3"),
        "{few}"
    );
    let wide =
        unsafe { rig.stream.launch(&kernel, Launch::linear(4), (0u64, &mut x, 1u32, 4usize)) }
            .unwrap_err();
    assert!(wide.to_string().contains("argument 4 has 8 bytes, and the parameter has 4"), "{wide}");
    assert_eq!(rig.stream.to_host(&x)?, [0; 4]);
    Ok(())
}

fn bad_shapes_name_the_limit(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("reverse")?;
    let mut x = rig.stream.zeroed::<u32>(4)?;
    assert_eq!(kernel.default_block(), [64, 1, 1]);
    for (shape, hint) in [
        (Launch::new(1, 65), "1 to 64 threads"),
        (Launch::new(1, 0), "1 to 64"),
        (Launch::new((1, 70_000), 1), "65,535"),
        (Launch::linear(usize::MAX), "2,147,483,647"),
    ] {
        let error = unsafe { rig.stream.launch(&kernel, shape, (&mut x, 0u32)) }.unwrap_err();
        assert!(error.kind() == InvalidArgument && error.fix().contains(hint), "{error}");
    }
    Ok(())
}

fn linear_launch_covers_every_element_and_may_be_empty(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    for len in [0, 1, 255, 256, 257, 1000] {
        let mut x = rig.stream.filled(len, 1u32)?;
        mix(&rig.stream, &kernel, None, &mut x, 4)?;
        assert_eq!(rig.stream.to_host(&x)?, vec![7; len]);
    }
    Ok(())
}

fn halves_are_elements_and_arguments(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.to_device(&[f16::from_f32(1.5); 3])?;
    let mut y = rig.stream.to_device(&[bf16::from_f32(-3.0); 3])?;
    unsafe {
        rig.stream.launch(
            &rig.kernel("scale_halves")?,
            Launch::new(1, 3),
            (f16::from_f32(2.0), &mut x, bf16::from_f32(0.5), &mut y),
        )?
    };
    assert_eq!(rig.stream.to_host(&x)?, [f16::from_f32(3.0); 3]);
    assert_eq!(rig.stream.to_host(&y)?, [bf16::from_f32(-1.5); 3]);
    Ok(())
}

fn padded_struct_reaches_a_declared_buffer(rig: &Rig) -> Result<()> {
    let mut out = rig.context.stream()?.zeroed::<f64>(3)?;
    let mut args = ArgList::new();
    args.push(ByValue(Padded { small: 5, out: out.address(), count: 2 }))
        .push(true)
        .push_bytes(&[1])
        .writes(&mut out);
    unsafe { rig.stream.launch(&rig.kernel("padded")?, Launch::new(1, 3), args)? };
    assert_eq!(rig.context.stream()?.to_host(&out)?, [-4.0, -4.0, 0.0]);
    Ok(())
}

fn large_shared_memory_needs_the_opt_in(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("reverse")?;
    let words = Vec::from_iter(0..14_000u32);
    let mut x = rig.stream.to_device(&words)?;
    let shape = Launch::grid(1).shared_memory(56_000);
    let error = unsafe { rig.stream.launch(&kernel, shape, (&mut x, 14_000u32)) }.unwrap_err();
    assert!(error.fix().contains("allow_shared_memory(56000)"), "{error}");
    assert_eq!(kind(kernel.allow_shared_memory(1 << 30)), InvalidArgument);
    kernel.allow_shared_memory(56_000)?;
    kernel.allow_shared_memory(1)?;
    assert_eq!(kernel.attribute(KernelAttribute::MAX_DYNAMIC_SHARED_BYTES)?, 56_000);
    unsafe { rig.stream.launch(&kernel, shape, (&mut x, 14_000u32))? };
    assert!(rig.stream.to_host(&x)?.into_iter().eq((0..14_000).rev()));
    Ok(())
}

fn cooperative_blocks_wait_for_each_other(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("rendezvous")?;
    let mut arrived = rig.stream.zeroed::<u32>(1)?;
    let mut seen = rig.stream.zeroed::<u32>(6)?;
    let room = kernel.blocks_per_multiprocessor(1, 0)?
        * rig.context.device().attribute(Attribute::MULTIPROCESSORS)? as u32;
    assert!(kernel.best_occupancy(0)?.1 >= 32);
    assert_eq!(
        kind(unsafe {
            rig.stream.launch(
                &kernel,
                Launch::new(room + 1, 1).cooperative(),
                (&mut arrived, &mut seen),
            )
        }),
        InvalidArgument
    );
    unsafe {
        rig.stream.launch(&kernel, Launch::new(6, 1).cooperative(), (&mut arrived, &mut seen))?
    };
    assert_eq!(rig.stream.to_host(&seen)?, [6; 6]);
    Ok(())
}

fn clusters_share_memory_where_the_gpu_has_them(rig: &Rig) -> Result<()> {
    let module = rig.context.load_ptx(kernels::CLUSTER);
    if rig.context.device().arch().number() < 90 {
        assert!(module.unwrap_err().to_string().contains("needs sm_90 or later"));
        return rig.skip("it has no clusters");
    }
    let mut out = rig.stream.zeroed::<u32>(4)?;
    unsafe {
        rig.stream.launch(
            &module?.kernel("swap_ranks")?,
            Launch::new(4, 1).cluster(2),
            (&mut out,),
        )?
    };
    assert_eq!(rig.stream.to_host(&out)?, [10, 0, 30, 20]);
    Ok(())
}

fn dependent_launch_sees_its_predecessor(rig: &Rig) -> Result<()> {
    let ptx = ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {\n.reg .b64 %a;\n\
        griddepcontrol.wait;\nld.param.u64 %a, [p];\nred.add.u32 [%a], 1;\n}";
    let kernel = rig.context.load_ptx(ptx)?.kernel("k")?;
    let mut x = rig.stream.zeroed::<u32>(1)?;
    for _ in 0..3 {
        unsafe { rig.stream.launch(&kernel, Launch::new(1, 1).dependent(), (&mut x,))? };
    }
    assert_eq!(rig.stream.to_host(&x)?, [3]);
    Ok(())
}

fn tensor_maps_are_checked_and_passed(rig: &Rig) -> Result<()> {
    let tensor = rig.stream.zeroed::<f32>(4096)?;
    let mut is_set = rig.stream.zeroed::<u32>(1)?;
    for layout in [
        Layout::tiled(&[64, 65], &[8, 8]),
        Layout::tiled(&[64, 64], &[8]),
        Layout::tiled(&[64, 64], &[8, 8]).strides(&[128]),
    ] {
        assert_eq!(kind(TensorMap::reading(&tensor, &layout)), InvalidArgument);
    }
    for layout in
        [Layout::tiled(&[64, 64], &[8, 8]), Layout::im2col(&[16, 16, 16], &[0], &[0], 16, 8)]
    {
        match TensorMap::reading(&tensor, &layout) {
            Ok(map) => unsafe {
                rig.stream.launch(
                    &rig.kernel("takes_map")?,
                    Launch::new(1, 1),
                    (&map, &mut is_set),
                )?
            },
            Err(error) => assert!(
                rig.context.device().arch().number() < 90
                    && matches!(error.kind(), MissingFunction | Unsupported),
                "{error}"
            ),
        }
    }
    if rig.context.device().arch().number() < 90 {
        return rig.skip("it has no tensor maps");
    }
    assert_eq!(rig.stream.to_host(&is_set)?, [1]);
    Ok(())
}

fn every_error_after_a_fault_names_it(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("mix")?;
    let x = rig.stream.zeroed::<u32>(4)?;
    rig.plant(Kind::OutOfBounds);
    unsafe { rig.stream.launch(&kernel, Launch::linear(4), (0u64, 256u64, 1u32, 4u32))? };
    let woken = pollster::block_on(rig.stream.into_future()).unwrap_err();
    let later = [
        rig.stream.synchronize().unwrap_err(),
        rig.stream.to_host(&x).unwrap_err(),
        rig.context.stream().unwrap_err(),
        rig.kernel("mix").unwrap_err(),
    ];
    for error in later.into_iter().chain([woken]) {
        assert!(error.kind() == Fault && error.fix().contains("must restart"), "{error}");
        assert!(
            error.to_string().contains("the first fault was CUDA_ERROR_ILLEGAL_ADDRESS"),
            "{error}"
        );
    }
    Ok(())
}
