//! Traces a scene on the GPU, or else on the simulator, and compares that with the CPU's image.
//!
//! ```sh
//! cargo run --release --package trace -- trace.png [WIDTH [PATHS]]
//! ```

#![forbid(unsafe_code)]

#[path = "../../machine/mod.rs"]
mod machine;

use std::error::Error;
use std::fs::File;

use trace::{Scene, gpu};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().unwrap_or("trace.png".into());
    let mut number = |usual| arguments.next().map_or(Ok(usual), |it| it.parse());
    let scene = Scene::new(number(320)?, number(16)?);

    let context = machine::context()?;
    let image = scene.render(&context.stream()?, &context.library(gpu::KERNELS)?)?;

    let mut encoder =
        png::Encoder::new(File::create(&file)?, scene.camera.width, scene.camera.height);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(image.as_flattened())?;
    writer.finish()?;

    let different =
        image.iter().zip(scene.render_on_cpu()).filter(|(own, cpu)| *own != cpu).count();
    println!("Wrote {file}. Of its {} pixels, {different} differ from the CPU's.", image.len());
    Ok(())
}
