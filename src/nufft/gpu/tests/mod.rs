//! The engine on devices that only unit tests can make.

mod general;
mod interleaving;
mod limits;
mod tensor;
mod variants;
