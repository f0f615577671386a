//! Marks a program's steps for a profiler. To see them:
//!
//! ```sh
//! nsys profile --capture-range=cudaProfilerApi --stats=true target/debug/examples/profile
//! ```

mod machine;

use cuvise::NvtxRange;

pub(crate) fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let stream = context.stream()?;
    context.set_name("engine");
    stream.set_name("requests");
    println!("context {:p}, stream {:p}", context.as_raw(), stream.as_raw());

    context.start_profiler()?;
    let request = NvtxRange::start("one request");
    let upload = NvtxRange::start("upload");
    let numbers = stream.to_device(&[1u32, 2, 3])?;
    drop(upload);
    assert_eq!(stream.to_host(&numbers)?, [1, 2, 3]);
    drop(request);
    context.stop_profiler()
}
