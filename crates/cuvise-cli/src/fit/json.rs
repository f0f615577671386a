//! A refusal as JSON.

use cuvise::ptx::Refusal;
use serde_json::{Value, json};

pub(super) fn refusal_json(refusal: &Refusal) -> Value {
    json!({
        "line": refusal.line(),
        "construct": refusal.construct(),
        "cause": refusal.cause(),
        "fix": refusal.fix(),
    })
}

pub(super) fn plain_refusal_json(cause: &str) -> Value {
    json!({ "line": null, "construct": null, "cause": cause, "fix": null })
}
