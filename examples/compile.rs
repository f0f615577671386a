//! Compiles CUDA C++ at run time, with whichever install suits this driver and GPU.
//!
//! It needs NVRTC and the CUDA headers. If it finds none, the error says how to install them.

#![forbid(unsafe_code)]

mod machine;

use cuvise::Launch;
use cuvise::toolkit::Program;

const SOURCE: &str = r#"
    #include <cuda_fp16.h>
    template <int POWER> __global__ void raise(float* data) {
        __half base = __float2half(data[threadIdx.x]), product = base;
        for (int i = 1; i < POWER; i++) product = __hmul(product, base);
        data[threadIdx.x] = __half2float(product);
    }"#;

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    println!("choice: {}", context.compiler().choice()?.reason());
    let program = Program::new(SOURCE).name_expression("raise<3>");
    let cube = context.linker().source(program).library()?.checked("raise<3>")?;

    let stream = context.stream()?;
    let mut data = stream.to_device(&[1.0f32, 2.0, 3.0])?;
    stream.run(&cube, Launch::new(1, 3), (&mut data,))?;

    let result = stream.to_host(&data)?;
    assert_eq!(result, [1.0, 8.0, 27.0]);
    println!("result: {result:?}, as expected");
    Ok(())
}
