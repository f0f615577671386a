//! Loading code, and the kernels that it gives.
//!
//! It may use `ranges`, `driver`, `order`, `context`, `memory` and `args`.
//!
//! | Part | Job |
//! |---|---|
//! | [`library`] | The front door: it cuts out each kernel that is asked for, with checks or without |
//! | [`linker`] | Takes PTX, machine code or source to the driver's compiler, or else to a toolkit's |
//! | [`module`] | What the driver gives back: functions, variables and the report |
//! | [`kernel`], [`checked`] | The two kinds of kernel. A checked one chooses its variant and its bounds for each launch |

pub(crate) mod checked;
pub(crate) mod kernel;
pub(crate) mod library;
pub(crate) mod linker;
pub(crate) mod module;
