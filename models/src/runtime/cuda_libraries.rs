//! NVIDIA's libraries that the GPU runtime needs, and does not bring.

use std::error::Error;

/// A shared library, and how to get it.
#[derive(Debug)]
pub struct CudaLibrary {
    /// The name by which the runtime asks for it.
    pub file: &'static str,
    /// What it is.
    pub product: &'static str,
    /// NVIDIA's Python package that holds it, as pip takes it. The driver has none.
    pub package: Option<&'static str>,
}

/// Those that ONNX Runtime 1.32's CUDA provider links, and cuDNN, which it loads when it needs it.
#[rustfmt::skip]
const LIBRARIES: &[CudaLibrary] = &[
    CudaLibrary { file: "libcuda.so.1", product: "the NVIDIA driver", package: None },
    CudaLibrary { file: "libcudart.so.13", product: "the CUDA 13 runtime", package: Some("nvidia-cuda-runtime~=13.0") },
    CudaLibrary { file: "libcublasLt.so.13", product: "cuBLASLt 13", package: Some("nvidia-cublas~=13.0") },
    CudaLibrary { file: "libcublas.so.13", product: "cuBLAS 13", package: Some("nvidia-cublas~=13.0") },
    CudaLibrary { file: "libcurand.so.10", product: "cuRAND 10", package: Some("nvidia-curand~=10.0") },
    CudaLibrary { file: "libcudnn.so.9", product: "cuDNN 9", package: Some("nvidia-cudnn-cu13~=9.0") },
];

/// Tries to load each library. Returns those that fail, with the system's reason.
pub fn missing() -> Vec<(&'static CudaLibrary, String)> {
    let failures = LIBRARIES.iter().filter_map(|library| {
        let error = ort::util::preload_dylib(library.file).err()?;
        Some((library, error.source().unwrap_or(&error).to_string()))
    });
    failures.collect()
}
