//! The engine on devices that only unit tests can make.

mod cells;
mod corners;
mod general;
mod interleaving;
mod limits;
mod runs;
mod tensor;
mod variants;
