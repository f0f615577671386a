//! Libraries: each kernel is cut out and loaded when it is asked for.

use cuvise::ErrorKind::*;
use cuvise::{Kernel, Launch, Library, Result};

use crate::{Rig, Test, kind};

pub const TESTS: &[Test] = tests_of![
    kernel_of_a_library_runs,
    kernels_that_share_a_variable_see_one_copy_in_any_order,
    host_write_reaches_every_kernel_that_shares_the_variable,
    function_pointers_pass_between_kernels_and_the_host,
    printf_survives_the_cut_and_its_strings_tie_nothing,
    unfit_kernel_fails_alone_even_if_it_shares_a_variable,
    kernel_that_only_the_driver_refuses_fails_alone,
    unknown_name_lists_the_near_ones,
    kernel_outlives_its_library,
];

/// Three kernels that share `total`. The body of `odd` is filled in.
const FAMILY: &str = ".version 9.5
.target sm_75
.address_size 64
.global .u32 total;
.visible .entry add() { red.global.add.u32 [total], 3; }
.visible .entry odd() { .reg .b32 %r; ld.global.u32 %r, [total];
    ODD
}
.visible .entry get(.param .u64 out) {
    .reg .b32 %r; .reg .b64 %a;
    ld.param.u64 %a, [out]; ld.global.u32 %r, [total]; st.u32 [%a], %r;
}
";

fn one_thread() -> Launch {
    Launch::new(1, 1)
}

/// What a kernel with one argument writes there.
fn result_of<T: cuvise::Pod + Send + Sync>(rig: &Rig, kernel: &Kernel) -> Result<T> {
    let mut out = rig.stream.zeroed::<T>(1)?;
    unsafe { rig.stream.launch(kernel, one_thread(), (&mut out,))? };
    Ok(rig.stream.to_host(&out)?[0])
}

fn names_in_module_of(library: &Library, kernel: &str) -> Result<Vec<String>> {
    let kernel = library.kernel(kernel)?;
    Ok(kernel.module().signatures().iter().map(|it| it.name().to_owned()).collect())
}

fn kernel_of_a_library_runs(rig: &Rig) -> Result<()> {
    let library = rig.context.linker().ptx(kernels::RUNTIME).max_registers(32).library()?;
    let whole = rig.context.load_ptx(kernels::RUNTIME)?;
    assert_eq!(library.signatures(), whole.signatures());
    library.prepare(["mix", "reverse"])?;
    assert_eq!(names_in_module_of(&library, "mix")?, ["mix"]);

    let mut x = rig.stream.filled(8, 1u32)?;
    crate::mix(&rig.stream, &library.kernel("mix")?, None, &mut x, 2)?;
    assert_eq!(rig.stream.to_host(&x)?, [5; 8]);
    Ok(())
}

fn kernels_that_share_a_variable_see_one_copy_in_any_order(rig: &Rig) -> Result<()> {
    for first in ["count", "read_count", "first_gain"] {
        let library = rig.context.library(kernels::SHARING)?;
        library.kernel(first)?;
        unsafe { rig.stream.launch(&library.kernel("count")?, Launch::new(1, 4), (10u32,))? };
        assert_eq!(result_of::<u32>(rig, &library.kernel("read_count")?)?, 45);
        assert_eq!(names_in_module_of(&library, "count")?, ["count", "read_count"]);
    }
    Ok(())
}

fn host_write_reaches_every_kernel_that_shares_the_variable(rig: &Rig) -> Result<()> {
    for (written, read, expected) in
        [("first_gain", "second_gain", 8.0), ("second_gain", "first_gain", 7.0)]
    {
        let library = rig.context.library(kernels::SHARING)?;
        rig.stream.write_global(library.kernel(written)?.module(), "gains", &[7.0f32, 8.0])?;
        assert_eq!(result_of::<f32>(rig, &library.kernel(read)?)?, expected);

        let error = rig.stream.read_global::<u32>(library.kernel(read)?.module(), "counter");
        assert!(error.unwrap_err().fix().contains("a kernel that uses this one"));
    }
    Ok(())
}

fn function_pointers_pass_between_kernels_and_the_host(rig: &Rig) -> Result<()> {
    for first in ["choose", "apply"] {
        let library = rig.context.library(kernels::SHARING)?;
        library.kernel(first)?;
        let apply = library.kernel("apply")?;
        let mut step = rig.stream.zeroed::<u64>(1)?;
        let mut x = rig.stream.filled(1, 3i32)?;
        for which in [1i32, 0] {
            unsafe {
                rig.stream.launch(&library.kernel("choose")?, one_thread(), (&mut step, which))?;
                rig.stream.launch(&apply, one_thread(), (&step, &mut x))?;
            }
        }
        let negated = rig.stream.read_global::<u64>(apply.module(), "for_the_host")?;
        rig.stream.write_global(apply.module(), "for_the_host", &negated)?;
        rig.stream.upload(&negated, &mut step)?;
        unsafe { rig.stream.launch(&apply, one_thread(), (&step, &mut x))? };
        assert_eq!(rig.stream.to_host(&x)?, [-18]);
    }
    Ok(())
}

fn printf_survives_the_cut_and_its_strings_tie_nothing(rig: &Rig) -> Result<()> {
    let library = rig.context.library(kernels::SHARING)?;
    for name in ["greet_next", "greet_once"] {
        assert_eq!(names_in_module_of(&library, name)?, [name]);
        unsafe { rig.stream.launch(&library.kernel(name)?, one_thread(), (7i32,))? };
    }
    rig.stream.synchronize()?;
    // A GPU prints to standard output, which the bundle's results keep.
    if let Some(machine) = &rig.machine {
        assert_eq!(machine.output(), "hello 8\nhello 7\n");
    }
    let module = library.kernel("greet_once")?.module().clone();
    let text = rig.stream.read_global::<u8>(&module, "$str")?;
    assert_eq!(kind(rig.stream.write_global(&module, "$str", &text)), InvalidArgument);
    Ok(())
}

/// Asks for the kernels of [`FAMILY`] in each order, and returns the error of `odd`.
fn error_of_odd(rig: &Rig, odd: &str) -> Result<cuvise::Error> {
    let mut errors = Vec::new();
    for first in ["add", "odd", "get"] {
        let library = rig.context.library(FAMILY.replace("ODD", odd))?;
        assert_eq!(library.kernel(first).is_ok(), first != "odd");
        unsafe { rig.stream.launch(&library.kernel("add")?, Launch::new(1, 2), ())? };
        assert_eq!(result_of::<u32>(rig, &library.kernel("get")?)?, 6);
        errors.push(library.prepare(["add", "odd", "get"]).unwrap_err());
    }
    assert!(errors.iter().all(|error| error.to_string().contains("kernel `odd`")), "{errors:?}");
    Ok(errors.remove(0))
}

fn unfit_kernel_fails_alone_even_if_it_shares_a_variable(rig: &Rig) -> Result<()> {
    let odd = "tcgen05.fence::before_thread_sync;";
    assert_eq!(error_of_odd(rig, odd)?.refusal().unwrap().line(), Some(7));

    let whole = rig.context.load_ptx(FAMILY.replace("ODD", odd)).unwrap_err().to_string();
    assert!(whole.contains("this stops `odd`; `Context::library`"), "{whole}");
    Ok(())
}

fn kernel_that_only_the_driver_refuses_fails_alone(rig: &Rig) -> Result<()> {
    let error = error_of_odd(rig, "frobnicate.b32 %r;")?;
    assert!(error.kind() == InvalidCode && error.log().unwrap().contains("line 7;"), "{error}");
    Ok(())
}

fn unknown_name_lists_the_near_ones(rig: &Rig) -> Result<()> {
    let library = rig.context.library(kernels::SHARING)?;
    let error = library.kernel("raed_count").unwrap_err();
    assert!(
        error.kind() == NotFound && error.fix().contains("nearest are `read_count`"),
        "{error}"
    );
    for name in ["count\0", "", "counter", "_Z4bumpj"] {
        assert_eq!(kind(library.kernel(name)), NotFound);
    }
    Ok(())
}

fn kernel_outlives_its_library(rig: &Rig) -> Result<()> {
    let kernel = rig.context.library(kernels::SHARING)?.kernel("read_count")?;
    assert_eq!(result_of::<u32>(rig, &kernel)?, 5);
    Ok(())
}
