//! The engine on devices that only unit tests can make.

mod limits;
mod variants;
