//! The tests whose outcome could depend on the crate's features. CI runs them without the default ones.

mod beside_ndarray_linalg;
#[path = "../suite/devices.rs"]
mod devices;
#[path = "../suite/generic.rs"]
mod generic;
#[path = "../suite/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the main suite uses the rest")]
mod support;
