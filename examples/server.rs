//! Serves several requests at once from one thread, each awaiting a stream of its own.

mod machine;

use cuvise::{CheckedKernel, Context, Launch};

async fn serve(
    context: &Context,
    saxpy: &CheckedKernel,
    request: Vec<f32>,
) -> cuvise::Result<Vec<f32>> {
    let stream = context.stream()?;
    let len = request.len();
    let x = stream.to_device(&request)?;
    let mut y = stream.filled(len, 1.0f32)?;
    stream.run(saxpy, Launch::linear(len), (2.0f32, &x, &mut y, u32::try_from(len)?))?;
    stream.to_host_async(&y).await
}

fn main() -> cuvise::Result<()> {
    let context = machine::context()?;
    let saxpy = context.library(kernels::SAXPY)?.checked("saxpy")?;
    let requests = (1..=8).map(|client| serve(&context, &saxpy, vec![client as f32; client]));
    let replies = pollster::block_on(futures_util::future::try_join_all(requests))?;
    assert!(
        replies
            .iter()
            .zip(1..)
            .all(|(reply, client)| *reply == vec![2.0 * client as f32 + 1.0; client])
    );
    Ok(())
}
