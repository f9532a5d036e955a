//! The transform summed term by term in `f64`: slow, and the measure of every tolerance.
