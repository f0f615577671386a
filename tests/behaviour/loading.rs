use cuvise::ErrorKind::*;
use cuvise::{Launch, Result, Route};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    ptx_newer_than_the_driver_runs_loaded_or_linked,
    two_modules_link_and_each_is_fitted,
    undefined_symbol_is_named_in_the_log,
    bad_ptx_gives_the_drivers_log_with_the_users_line,
    source_code_given_as_ptx_is_recognised,
    construct_with_no_older_form_is_refused_with_its_line,
    unknown_kernel_lists_the_near_ones,
    module_variables_are_ordered_against_every_stream,
    queued_kernel_outlives_its_module,
];

fn ptx_newer_than_the_driver_runs_loaded_or_linked(rig: &Rig) -> Result<()> {
    let linker = || {
        rig.context
            .linker()
            .ptx(kernels::SAXPY)
            .optimization(3)
            .max_registers(64)
            .line_info(true)
            .verbose(true)
    };
    for module in [rig.context.load_ptx(kernels::SAXPY)?, linker().load()?, linker().link()?] {
        let changes: Vec<_> =
            module.report().inputs()[0].changes().iter().map(ToString::to_string).collect();
        let limit = rig.driver.max_ptx();
        assert_eq!(
            changes,
            Vec::from_iter(
                (limit.to_string().as_str() < "9.5").then(|| format!(".version 9.5 -> {limit}"))
            )
        );
        assert_eq!(module.report().route(), Route::Driver);

        let x = rig.stream.to_device(&[1.0f32, 2.0, 3.0])?;
        let mut y = rig.stream.to_device(&[10.0f32, 20.0, 30.0])?;
        unsafe {
            rig.stream.launch(
                &module.kernel("saxpy")?,
                Launch::linear(3),
                (2.0f32, &x, &mut y, 3u32),
            )?
        };
        assert_eq!(rig.stream.to_host(&y)?, [12.0, 24.0, 36.0]);
    }
    Ok(())
}

fn two_modules_link_and_each_is_fitted(rig: &Rig) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bibliothèque 1.ptx"), kernels::LIBRARY).unwrap();
    let module = rig
        .context
        .linker()
        .ptx(kernels::CALLER)
        .ptx_file(folder.path().join("bibliothèque 1.ptx"))
        .link()?;
    assert_eq!(module.report().inputs()[0].changes(), module.report().inputs()[1].changes());
    let mut x = rig.stream.to_device(&[1.0f32, 5.0])?;
    unsafe { rig.stream.launch(&module.kernel("call_library")?, Launch::new(1, 2), (&mut x,))? };
    assert_eq!(rig.stream.to_host(&x)?, [9.0, 33.0]);
    Ok(())
}

fn undefined_symbol_is_named_in_the_log(rig: &Rig) -> Result<()> {
    let error = rig.context.linker().ptx(kernels::CALLER).link().unwrap_err();
    assert!(
        error.log().unwrap().contains("scaled") || error.log().unwrap().contains("factor"),
        "{error}"
    );
    assert_eq!(kind(rig.context.linker().link()), InvalidArgument);
    assert_eq!(kind(rig.context.linker().ptx_file("no such file").link()), Io);
    Ok(())
}

fn bad_ptx_gives_the_drivers_log_with_the_users_line(rig: &Rig) -> Result<()> {
    let line = 1 + kernels::SAXPY.lines().position(|line| line.contains("fma.rn")).unwrap();
    let saved = format!(
        "\u{feff}{}// Größe\0",
        kernels::SAXPY.replace("fma.rn", "fmaa.rn").replace('\n', "\r\n")
    );
    for (error, call) in [
        (rig.context.load_ptx(&saved).unwrap_err(), "cuModuleLoadDataEx"),
        (rig.context.linker().ptx(&saved).link().unwrap_err(), "cuLink"),
    ] {
        assert_eq!(error.kind(), InvalidCode);
        assert!(
            error.call().unwrap().starts_with(call)
                && error.log().unwrap().contains(&format!("line {line};")),
            "{error}"
        );
    }
    Ok(())
}

fn source_code_given_as_ptx_is_recognised(rig: &Rig) -> Result<()> {
    let error = rig.context.load_ptx("extern \"C\" __global__ void k() {}").unwrap_err();
    assert!(error.kind() == InvalidCode && error.to_string().contains("CUDA C++"), "{error}");
    Ok(())
}

fn construct_with_no_older_form_is_refused_with_its_line(rig: &Rig) -> Result<()> {
    let ptx = ".version 9.5\n.target sm_107a\n.address_size 64\n.entry k() {\n.reg .b32 %r;\nadd.u8x4 %r, %r, %r;\ntcgen05.fence::before_thread_sync;\n}";
    let error = rig.context.load_ptx(ptx).unwrap_err();
    assert!(
        error.kind() == IncompatibleCode
            && error.refusal().unwrap().line() >= Some(6)
            && error.log().is_some(),
        "{error}"
    );
    Ok(())
}

fn unknown_kernel_lists_the_near_ones(rig: &Rig) -> Result<()> {
    let error = rig.kernel("revrese").unwrap_err();
    assert_eq!((error.kind(), error.call()), (NotFound, Some("cuModuleGetFunction")));
    assert!(error.fix().contains("nearest are `reverse`"), "{error}");
    assert_eq!(kind(rig.kernel("mix\0")), NotFound);
    Ok(())
}

fn module_variables_are_ordered_against_every_stream(rig: &Rig) -> Result<()> {
    let weigh = rig.kernel("weigh")?;
    let other = rig.context.stream()?;
    let mut x = other.filled(4, 1.0f32)?;
    unsafe { other.launch(&weigh, Launch::new(1, 4), (&mut x,))? };
    rig.stream.write_global(weigh.module(), "weights", &[10.0f32; 4])?;
    let later = rig.context.stream()?;
    unsafe { later.launch(&weigh, Launch::new(1, 4), (&mut x,))? };
    assert_eq!(later.to_host(&x)?, [10.0, 20.0, 30.0, 40.0]);
    assert_eq!(rig.stream.read_global::<u32>(weigh.module(), "launches")?, [7]);
    assert_eq!(
        kind(rig.stream.write_global(weigh.module(), "weights", &[1.0f32])),
        InvalidArgument
    );
    assert!(
        rig.stream
            .read_global::<u32>(weigh.module(), "lunches")
            .unwrap_err()
            .fix()
            .contains("`launches`")
    );
    Ok(())
}

fn queued_kernel_outlives_its_module(rig: &Rig) -> Result<()> {
    let mut x = rig.stream.filled(8, 1u32)?;
    crate::mix(&rig.stream, &rig.kernel("mix")?, None, &mut x, 2)?;
    assert_eq!(rig.stream.to_host(&x)?, [5; 8]);
    Ok(())
}
