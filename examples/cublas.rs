//! Multiplies matrices with cuBLAS in cuvise's buffers, directly and in a recorded graph. It needs a GPU
//! and cuBLAS.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cuvise::{Buffer, Driver, Stream};
use cuvise_cudarc::Bridge;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TWO_BY_TWO: GemmConfig<f32> = GemmConfig {
    transa: CUBLAS_OP_N,
    transb: CUBLAS_OP_N,
    m: 2,
    n: 2,
    k: 2,
    alpha: 1.0,
    lda: 2,
    ldb: 2,
    beta: 0.0,
    ldc: 2,
};

/// A cuBLAS handle, and a bridge to the stream that it was last used on.
struct Blas {
    // Declared first, so that it is dropped before the bridge.
    handle: CudaBlas,
    bridge: Bridge,
}

impl Blas {
    fn new(stream: &Stream) -> Result<Self> {
        // SAFETY: the handle is dropped first.
        let bridge = unsafe { Bridge::new(stream)? };
        Ok(Self { handle: CudaBlas::new(bridge.cudarc_stream().clone())?, bridge })
    }

    /// Has later calls go to `stream`, which may be the one inside `record`.
    fn follow(&mut self, stream: &Stream) -> Result<()> {
        if self.bridge.cudarc_stream().cu_stream().addr() == stream.as_raw().addr() {
            return Ok(());
        }
        // SAFETY: the handle lets go of the old bridge's stream before that bridge is dropped. This
        // program waits for each product before the next, so no two share cuBLAS's workspace at once.
        unsafe {
            let bridge = Bridge::new(stream)?;
            self.handle.set_stream(bridge.cudarc_stream().clone())?;
            self.bridge = bridge;
        }
        Ok(())
    }
}

fn square(stream: &Stream, blas: &mut Blas, matrix: &Buffer<f32>) -> Result<Buffer<f32>> {
    blas.follow(stream)?;
    let mut product = stream.zeroed(4)?;
    blas.bridge.lend(|lender| -> Result<()> {
        let matrix = lender.read(matrix)?;
        let mut product = lender.write(&mut product)?;
        // SAFETY: each matrix is 2 by 2.
        Ok(unsafe { blas.handle.gemm(TWO_BY_TWO, &matrix, &matrix, &mut product) }?)
    })??;
    Ok(product)
}

pub(crate) fn main() -> Result<()> {
    let context = Driver::load()?.device(0)?.primary_context()?;
    let stream = context.stream()?;
    let mut blas = Blas::new(&stream)?;
    let mut matrix = stream.to_device(&[1.0, 2.0, 3.0, 4.0])?;
    assert_eq!(stream.to_host(&square(&stream, &mut blas, &matrix)?)?, [7.0, 10.0, 15.0, 22.0]);

    // The graph may use the handle's workspace, so the handle must outlive it.
    let (graph, product) = context.record(|stream| square(stream, &mut blas, &matrix))?;
    for value in [1.0, 3.0] {
        stream.fill(&mut matrix, value)?;
        stream.replay(&graph)?;
        assert_eq!(stream.to_host(&product)?, [2.0 * value * value; 4]);
    }
    Ok(())
}
