//! Multiplies two matrices with cuBLAS, in cuvise's buffers. It needs a GPU and cuBLAS.

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cuvise::Driver;
use cuvise_cudarc::Bridge;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let stream = Driver::load()?.device(0)?.primary_context()?.stream()?;
    // SAFETY: `blas` is dropped first.
    let bridge = unsafe { Bridge::new(&stream)? };
    let blas = CudaBlas::new(bridge.cudarc_stream().clone())?;

    let (a, mut square) = (stream.to_device(&[1.0f32, 2.0, 3.0, 4.0])?, stream.zeroed::<f32>(4)?);
    let shape = GemmConfig {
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
    bridge.lend(|lender| -> Result<()> {
        let (a, mut square) = (lender.read(&a)?, lender.write(&mut square)?);
        // SAFETY: each matrix is 2 by 2.
        unsafe { blas.gemm(shape, &a, &a, &mut square) }?;
        Ok(())
    })??;
    assert_eq!(stream.to_host(&square)?, [7.0, 10.0, 15.0, 22.0]);
    Ok(())
}
